package cli

import (
	"bufio"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/parallel"
)

func init() { register("ps", newPSCommand) }

func newPSCommand(e *env) *cobra.Command {
	return e.outputFlag(&cobra.Command{
		Use:     "ps",
		Short:   "List the processes that can be inspected, with their runtimes",
		Example: "  sonde ps\n  sonde ps --json | jq '.processes[] | select(.runtime == \"jvm\")'",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			listings, others, err := sonde.Processes()
			if err != nil {
				return err
			}
			rows := make([]report.ProcessRow, len(listings))
			_ = parallel.For(len(rows), func(i int) error { // masking looks for files
				l := listings[i]
				rows[i] = report.ProcessRow{PID: l.PID, Runtime: l.Runtime, Version: l.Version, Threads: l.Threads, Command: e.secrets.OfProcess(l.PID).Args(l.Command)}
				return nil
			})
			return e.print(atomicfile.Private, func(w *bufio.Writer, style report.Style) error {
				if e.json {
					return report.ProcessesJSON(w, rows)
				}
				return report.ProcessesText(w, rows, others, style)
			})
		},
	})
}
