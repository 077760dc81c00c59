package world

import (
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/stack"
)

// Machinery is the usual way to write a World's Plumbing.
type Machinery struct {
	// Libraries are prefixes of the base names of modules.
	Libraries []string
	// Functions are prefixes of the names of frames whose Runtime is Runtime.
	Functions []string
	Runtime   string
}

// Has reports whether a frame is of the machinery.
func (m *Machinery) Has(f *stack.Frame) bool {
	starts := func(name string, prefixes []string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	return f.Runtime == "native" && f.Module != nil && starts(path.Base(f.Module.Path), m.Libraries) ||
		f.Runtime == m.Runtime && starts(f.Function, m.Functions)
}
