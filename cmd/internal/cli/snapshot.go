package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
)

func init() { register("snapshot", newSnapshotCommand) }

func newSnapshotCommand(e *env) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "snapshot SOURCE -o FILE",
		Short: "Save the code of a file or process, to compare later",
		Long: `Save the code of a source, with every facet, in one compressed file. diff, funcs and
disasm take that file in place of the source, in this release and every later one.

` + sourceHelp,
		Example: `  sonde snapshot build/ -o before.snap
  sonde diff before.snap build/`,
		Args: cobra.ExactArgs(1),
	}
	options := targetFlags(cmd)
	cmd.Flags().StringVarP(&file, "output", "o", "", "the `FILE` to write")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if file == "" {
			return usage(cmd, "say where to write, with -o")
		}
		keepHeapTight(args[0])
		s, err := sonde.SaveSnapshot(args[0], file, *options)
		if err != nil {
			return err
		}
		e.warn(s.Warnings...)
		if len(s.Skipped) > 0 {
			first := s.Skipped[0]
			what := strings.TrimLeft(strings.Trim(first.File+": "+first.Name, ": ")+": "+first.Reason, ": ")
			e.warn(fmt.Sprintf("the snapshot lists %s as skipped, starting with %s", report.Plural(len(s.Skipped), "item"), what))
		}
		if e.json {
			return report.JSON(e.out, struct {
				Schema    int    `json:"schema"`
				File      string `json:"file"`
				Functions int    `json:"functions"`
			}{report.Schema, file, s.Functions})
		}
		return nil
	}
	return cmd
}
