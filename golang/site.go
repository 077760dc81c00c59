package golang

import (
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A role says how a function's caller is found.
type role uint8

const (
	// plain functions have their caller's frame just above their own.
	plain role = iota
	// injected ones are not called: the runtime fakes a call from wherever a signal arrived.
	injected
	// fromC is crosscall2 on arm64, which keeps its frame record at the top of its frame.
	fromC
	// bottom ones start a stack.
	bottom
	// between ones are on their way from one stack to another, with no caller to be found.
	between
	// The rest call on another stack than the one that they were called on.
	moreStack
	systemStack
	cgoCall
	cgoCallback
	otherSwitch
)

// A site is all that is known of one PC in Go code.
type site struct {
	pc     stack.PC
	module *module
	name   string // of the function whose frame it is
	role   role
	// size is how far SP is below its value at the function's entry, if hasSize.
	size    process.Addr
	hasSize bool
	// inPrologue says that the frame pointer is still the caller's.
	inPrologue bool
	// frames are the calls at the PC, innermost first, without what a cursor knows.
	frames       []stack.Frame
	livePointers func() []int64
}

// site returns nil for a PC that is not in Go code.
func (r *runtime) site(pc stack.PC) *site {
	if r.modules[r.target.ModuleAt(pc.Lookup())] == nil {
		return nil
	}
	known, ok := r.sites.Load(pc)
	if !ok {
		known, _ = r.sites.LoadOrStore(pc, r.newSite(pc))
	}
	return known.(*site)
}

func (r *runtime) newSite(pc stack.PC) *site {
	// The return from a signal handler is in Go's assembly, but its frame is the kernel's.
	if _, f, ok := r.function(pc.Addr()); ok && strings.HasPrefix(f.Name(), "runtime.sigreturn") {
		return nil
	}
	m, f, ok := r.function(pc.Lookup())
	if !ok {
		return nil
	}
	addr := m.FileAddr(pc.Lookup())
	calls, err := f.Frames(addr)
	if err != nil {
		r.target.Warnf("%s: some inlined frames or lines are missing: %v", m.Path, err)
	}
	if len(calls) == 0 {
		return nil // the padding after it
	}
	size, hasSize := f.SPDelta(addr)
	prologue := uint64(4)
	if r.target.Arch == arch.ARM64 {
		prologue = 12
	}
	s := &site{pc: pc, module: m, name: f.Name(), size: process.Addr(size), hasSize: hasSize, inPrologue: pc.IsExact() && addr-f.Entry < prologue}
	s.livePointers = sync.OnceValue(func() []int64 { return s.findLivePointers(r.target.Arch) })
	s.role = roleOf(s, f, addr == f.Entry)
	if r.target.Arch == arch.ARM64 && s.name == "crosscall2" {
		s.role = fromC
	}
	for _, call := range calls {
		s.frames = append(s.frames, stack.Frame{
			PC: pc, Runtime: "go", Module: m.Module, Function: withoutShapes(call.Function), File: call.File, Line: call.Line, Inlined: true,
		})
	}
	for i := range s.frames {
		s.frames[i].Plumbing = isPlumbing(&s.frames[i])
	}
	outer := &s.frames[len(s.frames)-1]
	outer.Inlined, outer.Plumbing = false, outer.Plumbing || f.ID != 0 && f.ID == m.wrapperID
	return s
}

func roleOf(s *site, f pclntab.Func, atEntry bool) role {
	switch s.name {
	case "runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0":
		return injected
	case "runtime.sigtramp": // a top frame to the runtime, but a signal frame follows it
		return plain
	case "runtime.mcall", "runtime.morestack", "gogo", "runtime.clone":
		switch {
		case atEntry:
			return plain
		case s.pc.IsExact() || s.name == "gogo" || s.name == "runtime.clone":
			return between
		case s.name == "runtime.mcall": // it leaves a goroutine for good, and starts afresh on the thread's own stack
			return bottom
		}
		return moreStack
	}
	switch {
	case f.TopFrame():
		return bottom
	case !f.WritesSP() || s.inPrologue || s.size == 0 && hasFrame(f):
		return plain
	case s.name == "runtime.systemstack":
		return systemStack
	case s.name == "runtime.asmcgocall":
		return cgoCall
	case s.name == "runtime.cgocallback":
		return cgoCallback
	case s.size == 0:
		return plain
	}
	return otherSwitch
}

func hasFrame(f pclntab.Func) bool {
	for run := range f.SPDeltas() {
		if run.Value > 0 {
			return true
		}
	}
	return false
}

// withoutShapes shortens the name of a generic function as the runtime's tracebacks do.
func withoutShapes(name string) string {
	open, end := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']')
	if open < 0 || end < open {
		return name
	}
	return name[:open] + "[...]" + name[end+1:]
}

// resumePC returns the PC that a goroutine goes on at. It is a return address, unless the goroutine has not started.
func (r *runtime) resumePC(addr process.Addr) stack.PC {
	if m, f, ok := r.function(addr); ok && m.FileAddr(addr) == f.Entry {
		return stack.Exact(addr)
	}
	return stack.Return(addr)
}
