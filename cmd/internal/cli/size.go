package cli

import (
	"bufio"

	"github.com/spf13/cobra"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/cmd/internal/report"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/size"
)

func init() { register("size", newSizeCommand) }

func newSizeCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "size SOURCE [SOURCE]",
		Short: "Say where a file's bytes are, or where they grew",
		Long:  "Divide a source into rows that add up to its size. With two sources, show the rows that changed.\n\n" + sourceHelp,
		Example: `  sonde size libfoo.so
  sonde size --by template old/app new/app
  sonde size --max-growth 50% old/app new/app`,
		Args: cobra.RangeArgs(1, 2),
	}
	options := targetFlags(cmd)
	by := cmd.Flags().String("by", string(size.Section), "the `KIND` of row: section, unit, package, function, template or inlined")
	most := cmd.Flags().Int("top", 20, "show `N` rows, or all if 0; JSON always has all")
	var maxGrowth percentFlag
	cmd.Flags().Var(&maxGrowth, "max-growth", "exit 1 if the whole grew by more than this")
	cmd.RunE = func(cmd *cobra.Command, sources []string) error {
		if maxGrowth.text != "" && len(sources) != 2 {
			return usage(cmd, "--max-growth needs two sources")
		}
		keepHeapTight(sources[0])
		var tables []*size.Table
		private := false
		for _, source := range sources {
			table, fromMemory, err := sonde.Size(source, *options, size.By(*by))
			if err != nil {
				return err
			}
			e.warn(table.Warnings...)
			tables, private = append(tables, table), private || fromMemory
		}
		a, b := tables[0], tables[len(tables)-1]
		err := e.printEither(modeFor(private), func(w *bufio.Writer) error { return report.SizeJSON(w, tables) }, func(w *bufio.Writer, style report.Style) {
			if len(tables) == 1 {
				report.SizeText(w, a, style, *most)
			} else {
				report.SizeChangeText(w, a, b, style, *most)
			}
		})
		if err == nil && maxGrowth.text != "" && float64(b.Total) > float64(a.Total)*(1+maxGrowth.value/100) {
			return exit{exitNo, advice.Errorf("it grew from %d to %d bytes; the limit is %g%%", a.Total, b.Total, maxGrowth.value)}
		}
		return err
	}
	return e.outputFlag(cmd)
}
