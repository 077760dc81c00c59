package cli

import (
	"io"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/report"
)

func savePage(file string, c *sonde.Comparison) error {
	mode := atomicfile.Public
	if c.FromMemory() {
		mode = atomicfile.Private
	}
	return atomicfile.Write(file, mode, func(w io.Writer) error { return report.DiffHTML(w, c.Result) })
}
