package golang

import (
	"errors"
	"sync"

	"github.com/sonde-tools/sonde/golang/internal/rt"
	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/internal/wiring/dwarfvars"
	"github.com/sonde-tools/sonde/internal/wiring/linkreg"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// A runtime is the Go code of one target.
type runtime struct {
	target  *process.Target
	modules map[*process.Module]*module
	// vm is nil if goroutines cannot be read, and whyNot then says why.
	vm     *rt.Runtime
	whyNot error

	sites sync.Map // of stack.PC to *site
	mounts

	search symbols.Search
	vars   *dwarfvars.Reader
	links  linkreg.Finder
}

var _ interface {
	stack.Copier
	stack.Scheduler
	stack.Finisher
	stack.Sharer
} = (*runtime)(nil)

// A module is a loaded file with Go code.
type module struct {
	*process.Module
	table *pclntab.Table
	// wrapperID is the Func.ID of the functions that the compiler writes to adapt a call, or 0.
	wrapperID uint8
	// names is there for its DWARF, and reads nothing until variables are wanted.
	names *symbols.Table
}

func newRuntime(target *process.Target, o *world.Options) *runtime {
	r := &runtime{target: target, modules: map[*process.Module]*module{}}
	r.search = symbols.Search{Open: target.Open, Dirs: o.DebugDirs, Debuginfod: o.Debuginfod, NoDWARF: o.NamesOnly}
	r.links = linkreg.Finder{Target: target, Function: r.extent, Step: r.stepPlain}
	r.vars = dwarfvars.New(target, func(loaded *process.Module) *symbols.Table {
		if m := r.modules[loaded]; m != nil {
			return m.names
		}
		return nil
	})
	return r
}

// Close releases the debug files.
func (r *runtime) Close() error {
	for _, m := range r.modules {
		if m != nil {
			m.names.Close()
		}
	}
	return nil
}

// Prepare implements stack.Runtime. Frames can be stepped even if goroutines cannot be read, so it never fails.
func (r *runtime) Prepare() error {
	loaded := goModules(r.target)
	for _, m := range loaded {
		if _, known := r.modules[m]; !known {
			r.modules[m] = r.openModule(m)
			r.sites.Clear()
		}
	}
	if len(loaded) > 0 && r.vm == nil && (r.whyNot == nil || errors.Is(r.whyNot, rt.ErrStarting)) {
		if m := r.modules[loaded[0]]; m != nil {
			r.vm, r.whyNot = rt.Open(r.target, m.Module, m.table)
		}
	}
	// Plugins use the executable's runtime, but each library for C has its own.
	if len(loaded) > 1 && loaded[0].Path != r.target.Exe {
		r.target.Warnf("several libraries have a Go runtime; only the goroutines of %s are listed", loaded[0].Path)
	}
	r.findMachines()
	r.expected, r.found = map[int]process.Addr{}, map[copyOf]*rt.G{}
	return nil
}

func (r *runtime) openModule(loaded *process.Module) *module {
	file, err := modulefile.Of(loaded)
	if err != nil {
		return nil // the target has a warning about it
	}
	table, err := pclntab.Open(file)
	if table == nil {
		if r.vm == nil {
			r.whyNot = err
		}
		return nil
	}
	m := &module{Module: loaded, table: table, names: symbols.New(file, loaded.Path, &r.search)}
	for f := range table.Funcs() {
		if f.ID != 0 && f.Name() == "runtime.deferreturn" { // which tracebacks hide as one
			m.wrapperID = f.ID
			break
		}
	}
	return m
}

// function returns the Go function that holds an address.
func (r *runtime) function(addr process.Addr) (*module, pclntab.Func, bool) {
	m := r.modules[r.target.ModuleAt(addr)]
	if m == nil {
		return nil, pclntab.Func{}, false
	}
	f, ok := m.table.Find(m.FileAddr(addr))
	return m, f, ok
}

// extent returns that function's code.
func (r *runtime) extent(addr process.Addr) process.Range {
	m, f, ok := r.function(addr)
	if !ok {
		return process.Range{}
	}
	start := m.Bias + process.Addr(f.Entry)
	return process.Range{Start: start, End: start + process.Addr(f.Size())}
}

// Stepper implements stack.Runtime.
func (r *runtime) Stepper(_ *process.Snapshot, thread *stack.Thread) stack.Stepper {
	return &stepper{runtime: r, g: r.mountedOn(&thread.Thread)}
}
