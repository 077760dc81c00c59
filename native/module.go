package native

import (
	"cmp"
	"sync"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/process"
)

// A module holds the tables of a loaded ELF file, each read when first needed.
type module struct {
	*process.Module
	names func() *symbols.Table
	// frames are the sources of call frame information, the cheapest first.
	frames []func() *cfi.Table
	// entries are the likely starts of functions, for code that no table covers.
	entries func() *entries
}

func (r *Runtime) module(loaded *process.Module) *module {
	if loaded.Original != nil { // the same tables, at another bias
		shared := *r.module(loaded.Original)
		shared.Module = loaded
		return &shared
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.modules[loaded]; m != nil {
		return m
	}
	m := &module{Module: loaded}
	m.names = sync.OnceValue(func() *symbols.Table {
		if f := m.file(); f != nil {
			return symbols.New(f, m.Path, r.searchFor(loaded))
		}
		return symbols.NewByID(m.BuildID, m.Path, r.searchFor(loaded))
	})
	m.frames = []func() *cfi.Table{
		fromFile(m.file, cfi.Loaded),
		fromFile(m.file, r.debugFrame),
		fromFile(func() *elf.File { return m.names().Debug() }, r.debugFrame),
	}
	m.entries = fromFile(m.file, findEntries)
	r.modules[loaded] = m
	return m
}

// fromFile returns a function that reads something from a file once, and gives nil if there is no file.
func fromFile[T any](file func() *elf.File, read func(*elf.File) *T) func() *T {
	return sync.OnceValue(func() *T {
		if f := file(); f != nil {
			return read(f)
		}
		return nil
	})
}

// file returns the module's file, or nil. The target has then warned of it.
func (m *module) file() *elf.File {
	f, _ := modulefile.Of(m.Module)
	return f
}

// function returns the extent of the function that holds an address, by its unwind table or else its symbol.
func (r *Runtime) function(addr process.Addr) (extent process.Range) {
	loaded := r.target.ModuleAt(addr)
	if loaded == nil {
		return extent
	}
	m := r.module(loaded)
	if fde, found, _ := m.fde(m.FileAddr(addr)); found {
		return process.Range{Start: m.Bias + process.Addr(fde.Start), End: m.Bias + process.Addr(fde.End)}
	}
	if start, size, named := m.names().Function(m.FileAddr(addr)); named {
		return process.Range{Start: m.Bias + process.Addr(start), End: m.Bias + process.Addr(start+size)}
	}
	return extent
}

func (m *module) close() { m.names().Close() }

func (r *Runtime) debugFrame(f *elf.File) *cfi.Table {
	section := cmp.Or(f.Section(".debug_frame"), f.Section(".zdebug_frame"))
	if section == nil {
		return nil
	}
	data, err := dwarf.ELFSection(f, section).All()
	if err != nil {
		r.target.Warnf("%v", err)
	}
	return cfi.DebugFrame(f.Name, data)
}

// fde finds the call frame information for an address of the file.
func (m *module) fde(addr uint64) (fde cfi.FDE, found bool, firstErr error) {
	for _, table := range m.frames {
		fde, found, err := table().Find(addr)
		if found {
			return fde, true, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return fde, false, firstErr
}
