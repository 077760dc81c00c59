package coreclr

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// runtimeName is the Runtime of a managed frame.
const runtimeName = "dotnet"

// A stepper walks the managed frames of one thread.
type stepper struct {
	*Runtime
	snapshot *process.Snapshot
	thread   *vm.Thread // nil if the runtime did not list it

	site *site // of the frame that Owns accepted last

	calls     []vm.NativeCall
	callsRead bool

	trail trail
}

// stub is the site of any code that the runtime wrote and that is no method:
// precodes, dispatch stubs, import thunks and the write barrier.
var stub = &site{note: "a stub of the runtime"}

// replaced is the site of collectible code that cannot be verified.
var replaced = &site{note: "a dynamic method or unloadable code that may have been freed since"}

func (s *stepper) Owns(c *stack.Cursor) bool {
	if module := s.target.ModuleAt(c.PC.Lookup()); module == s.vm.Library {
		s.site = s.nativeAt(c.PC.Addr()).site
		return s.site != nil
	} else if module != nil {
		return false
	}
	s.site = s.siteAt(c.PC)
	switch {
	case s.site == nil:
		return false
	case s.site.stamp != nil && !s.verified(c):
		s.site = replaced
		c.Thread.Outdate()
	}
	return true
}

// siteAt returns the site of a PC, or nil if it is not the runtime's.
func (s *stepper) siteAt(pc stack.PC) *site {
	if cached, ok := s.sites.Load(pc); ok {
		if found := cached.(*site); found.stamp == nil || found.current(s.vm.View(s.snapshot.Memory)) {
			return found
		}
	}
	found := s.lookUp(s.snapshot.Memory, pc)
	// The snapshot may have read a page before the JIT wrote this method into it.
	if s.target.Core == "" && (found == nil || found.method == nil) {
		found = s.lookUp(s.target.NewCache(), pc)
	}
	if found.isWhole() || found != nil && found.method != nil && s.target.Core != "" {
		s.sites.Store(pc, found)
	}
	return found
}

func (s *stepper) lookUp(memory process.Memory, pc stack.PC) *site {
	v := s.vm.View(memory)
	section := v.SectionAt(pc.Lookup())
	if section != nil {
		if found := newSite(v, section, pc); found != nil {
			return found
		}
		if section.Collectible && !pc.IsExact() {
			return replaced
		}
	}
	// Stubs make no calls, and not all of them are in a section.
	mapping := s.target.MappingAt(pc.Addr())
	if pc.IsExact() && (section != nil || mapping != nil && strings.HasPrefix(mapping.Path, "/memfd:doublemapper")) {
		return stub
	}
	return nil
}

// verified reports whether the collectible code of the current site was there when the stack was copied.
func (s *stepper) verified(c *stack.Cursor) bool {
	return s.history.verify(s.site, c.Thread.Copied) || !s.target.Moved(&c.Thread.Thread)
}

func (s *stepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	if c.Thread.WantsVars && s.site.code != nil {
		s.leaveTransitionBlock(c, frames)
	}
	f := c.Frame()
	f.Runtime = runtimeName
	if s.site.routine != 0 {
		f.Runtime, f.Module = "native", s.vm.Library
	}
	if declaration := s.pinvoke(c); declaration != nil {
		call := f
		call.Inlined, call.Note = true, "P/Invoke"
		call.Function, call.Signature = declaration.Function(), signature(s.vm.View(s.snapshot.Memory), declaration)
		frames = append(frames, call)
	}
	site := s.site
	f.Function, f.Signature, f.Tier, f.Note = site.function, site.signature, site.tier, site.note
	f.File, f.Line = site.file, site.line
	if c.Thread.WantsVars {
		f.Scope = s.scope(c)
	}
	return append(frames, f)
}

// leaveTransitionBlock restores the registers that the frame's callee has pushed, if that is one of the runtime's
// assembly routines, such as .NET 10's allocators. Their CFI does not say so. No compiler pushes in their order.
func (s *stepper) leaveTransitionBlock(c *stack.Cursor, callees []stack.Frame) {
	const pushes, longestRoutine = "\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54", 256
	pushed := []arch.Reg{arch.RBP, arch.RBX, arch.R15, arch.R14, arch.R13, arch.R12}
	if len(callees) == 0 || c.PC.IsExact() {
		return
	}
	callee, code, slots := &callees[len(callees)-1], process.Reader{Memory: s.snapshot.Memory}, process.Reader{Memory: c.Stack}
	if !s.vm.Library.Contains(callee.PC.Addr()) || c.SP()-callee.SP < 8*process.Addr(len(pushed)+1) || c.FoundBy != "" ||
		!bytes.Contains(code.Bytes(callee.PC.Addr()-longestRoutine, longestRoutine), []byte(pushes)) {
		return
	}
	for i, register := range pushed {
		c.Regs.Set(register, slots.U64(c.SP()-16-8*process.Addr(i)))
	}
}

// nativeCalls returns the thread's notes of its calls into native code, if they were copied with its stack.
func (s *stepper) nativeCalls(c *stack.Cursor) []vm.NativeCall {
	if !s.callsRead && s.thread != nil {
		s.calls = s.vm.View(c.Stack).NativeCalls(s.thread)
	}
	s.callsRead = true
	return s.calls
}

// pinvoke returns the declaration of the native function that the frame is calling, or nil.
func (s *stepper) pinvoke(c *stack.Cursor) *vm.Method {
	for _, call := range s.nativeCalls(c) {
		// The noted address is that of the call or of what follows it.
		if call.SP != c.SP() || s.site.code == nil || !s.site.code.Contains(call.PC) || c.PC.IsExact() || call.PC-c.PC.Addr() > longestCall {
			continue
		}
		v := s.vm.View(s.snapshot.Memory)
		if m := v.Method(call.Method); v.Err == nil && m.Kind == vm.PInvoke && m.Addr != s.site.code.Method && m.Type.Module.Metadata != nil {
			return m
		}
	}
	return nil
}

func (s *stepper) Step(c *stack.Cursor) error {
	switch {
	case s.site.routine == faultWrapper:
		return s.leaveFaultWrapper(c)
	case s.site == stub:
		return s.leaveStub(c)
	case s.site == replaced && !c.PC.IsExact():
		return s.leaveByFramePointer(c)
	case s.site == replaced:
		return errors.New(replaced.note)
	case s.site.problem != nil:
		return s.site.problem
	case !c.PC.IsExact() && !s.site.afterCall:
		return fmt.Errorf("the return address %v follows no call", c.PC.Addr())
	}
	return s.apply(c, &s.site.frame, c.Arch.CalleeSaved)
}

// apply steps out of a frame. Of the registers that it does not restore, those in keep stay known.
func (s *stepper) apply(c *stack.Cursor, frame *x86.Frame, keep uint32) error {
	sp := c.SP() + process.Addr(frame.Depth)
	if frame.FP != 0 {
		fp, ok := c.FP()
		if !ok {
			return fmt.Errorf("the frame at %v is found through its frame pointer, but %w", c.PC.Addr(), stack.ErrNoRegister)
		}
		if sp = fp + process.Addr(frame.FP); sp < c.SP() {
			return fmt.Errorf("the frame pointer %v lies below its frame", fp)
		}
	}
	r := process.Reader{Memory: c.Stack}
	c.Regs.Keep(keep)
	for register, distance := range frame.CalleeSaved() {
		c.Regs.Set(register, r.U64(sp-process.Addr(distance)))
		s.trail.savedAt[register] = sp - process.Addr(distance)
	}
	s.trail.sp = sp
	caller := r.Pointer(sp - 8)
	if r.Err != nil {
		return r.Err
	}
	// To stop a thread for a collection, the runtime swaps a return address for a stub's.
	swapped := s.vm.Library.Contains(caller) && s.nativeAt(caller).site != nil && s.nativeAt(caller).site.routine == hijackStub
	if swapped || s.site.routine == hijackStub {
		if original, ok := s.hijacked(c, sp-8); ok {
			caller = original
		} else if swapped || !s.isReturnAddress(caller) {
			return errors.New("the runtime has borrowed the return address to stop the thread for a collection")
		}
	}
	c.Regs.Set(arch.RSP, uint64(sp))
	c.PC = stack.Return(caller)
	return nil
}

func (s *stepper) hijacked(c *stack.Cursor, slot process.Addr) (process.Addr, bool) {
	if s.thread == nil {
		return 0, false
	}
	return s.vm.View(c.Stack).Hijacked(s.thread, slot)
}

// leaveByFramePointer steps out of a method whose unwind info is gone. The JIT gives
// a frame pointer to all but the smallest frames. In one of those it is still the
// caller's, which shows in a return address whose own frame ends just there.
func (s *stepper) leaveByFramePointer(c *stack.Cursor) error {
	const smallFrame = 64
	c.FoundBy = "frame pointer"
	fp, _ := c.FP()
	r := process.Reader{Memory: c.Stack}
	for size := process.Addr(16); size <= smallFrame && c.SP()+size <= fp; size += 16 {
		if address := r.Pointer(c.SP() + size - 8); s.target.ModuleAt(address) == nil {
			caller := s.siteAt(stack.Return(address))
			if caller != nil && caller.afterCall && caller.frame.FP == 0 && c.SP()+size+process.Addr(caller.frame.Depth) == fp+16 {
				return s.apply(c, &x86.Frame{Depth: int32(size)}, 1<<arch.RBP)
			}
		}
	}
	return s.apply(c, &x86.Frame{FP: 16, Saved: [16]int32{x86.RBP: 16}}, 0)
}

// leaveStub steps out of a stub. Stubs have no unwind info and build no frame,
// but some push an argument or two for the helper that they jump to.
func (s *stepper) leaveStub(c *stack.Cursor) error {
	const mostPushed = 2
	r := process.Reader{Memory: c.Stack}
	for pushed := range process.Addr(mostPushed + 1) {
		if caller := r.Pointer(c.SP() + 8*pushed); s.isReturnAddress(caller) {
			return s.apply(c, &x86.Frame{Depth: 8 + 8*int32(pushed)}, c.Arch.CalleeSaved)
		}
	}
	return fmt.Errorf("the stub at %v has no return address at the top of the stack", c.PC.Addr())
}

func (s *stepper) isReturnAddress(addr process.Addr) bool {
	if s.target.ModuleAt(addr) != nil {
		return s.nativeAt(addr).afterCall
	}
	site := s.siteAt(stack.Return(addr))
	return site != nil && site.afterCall
}

// Resume implements [stack.Resumer]. It passes native code that cannot be unwound,
// by the note that managed code left when it called that code.
func (s *stepper) Resume(c *stack.Cursor) bool {
	// Some of the runtime's assembly routines go on from a stub, and their CFI misses what it pushed.
	if c.PC.IsExact() && s.vm.Library.Contains(c.PC.Addr()) {
		before := *c
		if s.site = stub; s.leaveStub(c) == nil && s.target.ModuleAt(c.PC.Addr()) == nil {
			c.FoundBy = "stack scan"
			return true
		}
		*c = before
	}
	for _, call := range s.nativeCalls(c) {
		if call.SP <= c.SP() {
			continue
		}
		if site := s.siteAt(stack.Return(call.PC)); site != nil && site.afterCall {
			c.Regs.Keep(0)
			c.Regs.Set(arch.RSP, uint64(call.SP))
			c.Regs.Set(arch.RBP, uint64(call.FP))
			c.PC, c.FoundBy = stack.Return(call.PC), "P/Invoke frame"
			return true
		}
	}
	return false
}
