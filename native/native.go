// Package native is the stack.Runtime for machine code in ELF modules: C, C++
// and Rust. It also takes any frame that no other runtime owns.
//
// A frame is stepped by the first of these that applies: the kernel's signal
// frame, call frame information, an analysis of the function's
// instructions, and the frame pointer. The last two are marked in Frame.FoundBy.
package native

import (
	"fmt"
	"path"
	"sync"

	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/internal/wiring/dwarfvars"
	"github.com/sonde-tools/sonde/internal/wiring/linkreg"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Options say where to look for debug files, besides the target's own /usr/lib/debug.
type Options struct {
	// DebugDirs are directories on the caller's side.
	DebugDirs []string
	// Debuginfod holds the URLs of servers. If it is empty, the network is not used.
	Debuginfod []string
	// CacheDir, if set, keeps what large debug files said of each address, so that a later look need not read them.
	CacheDir string
	// NamesOnly leaves DWARF unread, so that frames have no lines or inlined calls.
	NamesOnly bool
	// NamesOnlyIn, if set, picks more modules whose DWARF is left unread.
	NamesOnlyIn func(*process.Module) bool
}

// A Runtime walks and names the native frames of one target.
type Runtime struct {
	target              *process.Target
	search, namesSearch symbols.Search
	namesOnlyIn         func(*process.Module) bool

	vars  *dwarfvars.Reader
	links linkreg.Finder

	mu      sync.RWMutex
	modules map[*process.Module]*module
	sites   map[stack.PC]*site

	perfMap     func() *symbols.PerfMap // read at most once after each Prepare
	perfNames   *symbols.PerfMap
	perfMapSize int64
}

// New returns the runtime of a target. Close it before the target.
func New(target *process.Target, options Options) *Runtime {
	r := &Runtime{
		target:      target,
		search:      symbols.Search{Open: target.Open, Dirs: options.DebugDirs, Debuginfod: options.Debuginfod, NoDWARF: options.NamesOnly, CacheDir: options.CacheDir},
		namesOnlyIn: options.NamesOnlyIn,
		modules:     map[*process.Module]*module{},
		sites:       map[stack.PC]*site{},
	}
	r.namesSearch = symbols.Search{Open: target.Open, Dirs: options.DebugDirs, Debuginfod: options.Debuginfod, NoDWARF: true}
	r.links = linkreg.Finder{Target: target, Function: r.function, Step: func(c *stack.Cursor) error { return r.site(c.PC).rule(&stepper{Runtime: r}, c) }}
	r.vars = dwarfvars.New(target, func(m *process.Module) *symbols.Table { return r.module(m).names() })
	// Nearly every stack starts in the C library, and inflating its debug file is
	// most of a small dump's time. So that begins now, beside the other runtimes' preparations.
	for _, loaded := range target.Modules() {
		if path.Base(loaded.Path) == "libc.so.6" && !r.searchFor(loaded).NoDWARF {
			if clone, ok := loaded.Lookup("clone"); ok {
				r.module(loaded).names().Prefetch(uint64(clone - loaded.Bias))
			}
		}
	}
	return r
}

func (r *Runtime) searchFor(m *process.Module) *symbols.Search {
	if r.namesOnlyIn == nil || !r.namesOnlyIn(m) {
		return &r.search
	}
	return &r.namesSearch
}

var _ interface {
	stack.Finisher
	stack.Sharer
} = (*Runtime)(nil)

// Close releases the debug files, and passes their warnings on to the target.
func (r *Runtime) Close() error {
	r.warnOfDebugFiles()
	for _, m := range r.modules {
		m.close()
	}
	return nil
}

// Prepare implements stack.Runtime. It forgets the code that may have been replaced since the last time.
func (r *Runtime) Prepare() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for pc, s := range r.sites {
		if s.loaded == nil || s.loaded != r.target.ModuleAt(pc.Lookup()) {
			delete(r.sites, pc)
		}
	}
	r.perfMap = sync.OnceValue(r.readPerfMap)
	return nil
}

// readPerfMap reads the names that a JIT compiler publishes for perf, unless they are as before.
func (r *Runtime) readPerfMap() *symbols.PerfMap {
	f, err := r.target.Open(fmt.Sprintf("/tmp/perf-%d.map", r.target.NSPID))
	if err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() != r.perfMapSize {
		r.perfMapSize = info.Size()
		if r.perfNames, err = symbols.ParsePerfMap(f); err != nil {
			r.target.Warnf("%s: %v", f.Name(), err)
		}
	}
	return r.perfNames
}

// Stepper implements stack.Runtime.
func (r *Runtime) Stepper(*process.Snapshot, *stack.Thread) stack.Stepper {
	return &stepper{Runtime: r}
}

// Finish implements stack.Finisher: it finds what threads wait for, and why one crashed.
func (r *Runtime) Finish(snapshot *process.Snapshot, dump *stack.Dump) {
	r.findWaits(dump.Threads)
	if dump.Crash != nil {
		r.explainCrash(snapshot.Memory, dump.Crash)
	}
	r.warnOfDebugFiles()
}

func (r *Runtime) warnOfDebugFiles() {
	for _, m := range r.modules {
		for _, warning := range m.names().Warnings() {
			r.target.Warnf("%s", warning)
		}
	}
}
