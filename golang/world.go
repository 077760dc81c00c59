// Package golang is the world of Go programs: their frames, their goroutines,
// what those wait for, and their panics. Only their variables need DWARF.
//
// Frames are stepped by Go's own tables, from Go 1.18 on. Goroutines are read
// without a stop, so each is read twice, and is believed only if it did not run between.
package golang

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// World is Go's runtime.
var World = world.World{
	Name:   "go",
	Detect: func(target *process.Target) bool { return len(goModules(target)) > 0 },
	Version: func(target *process.Target) string {
		for _, m := range goModules(target) {
			if file, err := modulefile.Of(m); err == nil {
				return strings.TrimPrefix(pclntab.Version(file), "go")
			}
		}
		return ""
	},
	Runtime:  func(target *process.Target, o *world.Options) stack.Runtime { return newRuntime(target, o) },
	Plumbing: isPlumbing,
}

// goModules returns the modules with Go code, the executable first. A library is known
// only by the note with its build ID, so that a process's other files need not be opened.
func goModules(target *process.Target) (modules []*process.Module) {
	for _, m := range target.Modules() {
		if m.Path != target.Exe {
			if m.HasNote("Go") {
				modules = append(modules, m)
			}
		} else if file, err := modulefile.Of(m); err == nil && pclntab.IsGo(file) {
			modules = slices.Insert(modules, 0, m)
		}
	}
	return modules
}

// machinery leaves out most of the standard library: a goroutine that is wholly
// in net/http is the program's concern, as one of the collector's is not.
var (
	machinery = world.Machinery{
		Runtime: "go",
		Functions: []string{
			"runtime.", "runtime/internal/", "runtime/cgo", "internal/", "sync.", "syscall.", "time.Sleep", "unique.",
			"os/signal.signal_recv", "os/signal.loop", "golang.org/x/sys/unix.", "_cgo",
		},
	}
	cgoMachinery = world.Machinery{Runtime: "native", Functions: []string{"_cgo_", "x_cgo_", "crosscall", "threadentry"}}
)

func isPlumbing(f *stack.Frame) bool {
	if f.Runtime == "go" { // only the runtime's assembly has names without a package
		return machinery.Has(f) || !strings.Contains(f.Function, ".")
	}
	return cgoMachinery.Has(f)
}
