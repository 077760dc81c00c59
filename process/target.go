// Package process reads a Linux process, live or from a core file, through one
// type: its memory, mappings, modules and threads. It knows no language;
// package stack, the next layer, turns the threads into frames.
//
// A core opens on any system. A live process needs Linux.
package process

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/process/arch"
)

// A Target is a live process or a core. It is safe for concurrent use.
type Target struct {
	// PID is the process's number as the caller sees it, and NSPID as the process itself does.
	PID, NSPID int
	// Command is the command line, with no secret masked.
	Command []string
	// Exe is the executable's path, in the target's view of the file system. For
	// a program that was started as an argument of the loader, it is the program's.
	Exe  string
	Arch *arch.Arch
	// Core is the path of the core file, or empty for a live process.
	Core string
	// PointerMask has the bits of a code pointer that hold its signature, on arm64.
	PointerMask Addr

	// loader is the file that the kernel ran, if that is not Exe.
	loader string
	source source
	layout atomic.Pointer[layout]

	spare      spareCopies
	background sync.WaitGroup // what reads the source, and so must end before Close

	mu       sync.Mutex
	warnings []warning
	retired  []*Module // unloaded since the target was opened, and perhaps still in use
}

type warning struct {
	text      string
	afterExit bool
}

// A source is what differs between a live process and a core.
type source interface {
	// read fills each chunk, and shortens those that are not wholly readable.
	read(chunks []chunk)
	whyUnreadable(addr Addr) string
	capture(plan *Plan, snapshot *Snapshot) error
	moved(thread *Thread) bool
	stillWaits(thread *Thread) bool
	// open opens a path within the target's root.
	open(path string) (*os.File, error)
	// candidates lists the ways to a mapping's file, the best first.
	candidates(m *Mapping) []candidate
	close() error
}

// A candidate is one way to a mapped file.
type candidate struct {
	open  func() (*os.File, error)
	exact bool // it is the very file that is mapped, and needs no check
}

// layout is the address space at one moment.
type layout struct {
	mappings []Mapping
	modules  []*Module
	copies   []*Module // see Module.Original
}

// A Mapping is one range of the address space.
type Mapping struct {
	Range
	// Path is the mapped file, a kernel name such as "[stack]", or empty.
	Path   string
	Offset uint64
	// Deleted says that the path no longer leads to the mapped file.
	Deleted                        bool
	Readable, Writable, Executable bool
	// LeftOut says that a core has none of its bytes. The kernel leaves out anonymous memory that was never written.
	LeftOut bool
	// Module is the ELF module that the mapping is a segment of, or nil.
	Module *Module

	inode       uint64
	unknownMode bool // a core names the mapping but has no segment for it
}

// MayHoldCode reports whether the mapping is executable, or is one whose mode a core does not give.
func (m *Mapping) MayHoldCode() bool { return m != nil && (m.Executable || m.unknownMode) }

// Mappings returns the address space, in order. The caller must not change it.
func (t *Target) Mappings() []Mapping { return t.layout.Load().mappings }

// MappingAt returns the mapping that holds addr, or nil.
func (t *Target) MappingAt(addr Addr) *Mapping {
	mappings := t.Mappings()
	i := sort.Search(len(mappings), func(i int) bool { return mappings[i].End > addr })
	if i < len(mappings) && mappings[i].Start <= addr {
		return &mappings[i]
	}
	return nil
}

// Modules returns the loaded ELF modules, in address order.
func (t *Target) Modules() []*Module { return t.layout.Load().modules }

// ModuleAt returns the module that holds addr, or nil.
func (t *Target) ModuleAt(addr Addr) *Module {
	if m := t.MappingAt(addr); m != nil {
		return m.Module
	}
	return nil
}

// Open opens a regular file as the target would see it: in its mount namespace,
// or under the sysroot of a core. Symbolic links cannot lead out of that root.
func (t *Target) Open(path string) (*os.File, error) { return t.source.open(path) }

// Dirs returns where the caller finds the target's root and its working directory, which is "" for a core.
func (t *Target) Dirs() (root, working string) {
	if c, ok := t.source.(*core); ok {
		return cmp.Or(c.options.Sysroot, "/"), ""
	}
	return fmt.Sprintf("/proc/%d/root", t.PID), fmt.Sprintf("/proc/%d/cwd", t.PID)
}

// OpenMapped opens the file behind a mapping, even a deleted one where the
// kernel allows. For a core it is whatever file now has that path, so check it
// against memory.
func (t *Target) OpenMapped(m *Mapping) (*os.File, error) {
	err := fmt.Errorf("no file is mapped at %v", m.Start)
	for _, c := range t.source.candidates(m) {
		var f *os.File
		if f, err = c.open(); err == nil {
			if t.Core != "" || c.exact || !m.Deleted {
				return f, nil
			}
			f.Close()
			err = fmt.Errorf("%s was replaced after it was loaded", m.Path)
		}
	}
	return nil, err
}

// Warnf records something that a user should know about this target, once.
func (t *Target) Warnf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.ContainsFunc(t.warnings, func(w warning) bool { return w.text == text }) {
		t.warnings = append(t.warnings, warning{text, t.Exited()})
	}
}

// Warnings returns the warnings so far, sorted.
func (t *Target) Warnings() []string { return t.listWarnings(true) }

// WarningsBeforeExit is Warnings without those that came after the process had Exited, and so may say only that.
func (t *Target) WarningsBeforeExit() []string { return t.listWarnings(false) }

func (t *Target) listWarnings(afterExit bool) (texts []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.warnings {
		if afterExit || !w.afterExit {
			texts = append(texts, w.text)
		}
	}
	slices.Sort(texts)
	return texts
}

// Exited reports whether a live process has ended.
func (t *Target) Exited() bool {
	live, ok := t.source.(interface{ exited() bool })
	return ok && live.exited()
}

// Close releases the target's files. Nothing that was read in place from a module's file may be used afterwards.
func (t *Target) Close() error {
	t.background.Wait()
	if l := t.layout.Load(); l != nil {
		for _, m := range slices.Concat(l.modules, t.retired) {
			m.close()
		}
	}
	return t.source.close()
}
