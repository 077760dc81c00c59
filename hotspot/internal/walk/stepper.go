package walk

import (
	"errors"
	"fmt"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// Runtime is the Runtime of every frame that this package makes.
const Runtime = "jvm"

// A Stepper walks one thread. Describe does the work of a step, and Step moves
// the cursor to the caller that it found.
type Stepper struct {
	// Anchor is the youngest Java frame of the thread, if it was running other
	// code and that was captured. The walk replaces it at each entry frame.
	Anchor vm.Anchor
	// AnchorInDoubt says that Anchor was read around a sample, not with it. It then
	// serves only where native frames cannot be unwound, and if the sample has a call there.
	AnchorInDoubt bool
	// Chunks are the frames that a mounted virtual thread has in the heap, if HasChunks.
	Chunks    []vm.Chunk
	HasChunks bool
	// Copied is a time before the stack was copied. It starts as that of an old sample.
	Copied time.Time
	// Moved reports whether the thread has run since its stack was copied.
	Moved func() bool
	// Locks is filled in with the objects that frames have locked.
	Locks []FrameLock

	code *Code
	// inJava says that the frame at the cursor called a Java method or a stub of
	// known shape, and so is at a safepoint itself.
	inJava bool
	callee activation // the frame before, if it was in generated code
	fpAt   process.Addr
	next   caller
	err    error
}

// A FrameLock is a reference to an object that a frame has locked, or is locking.
type FrameLock struct {
	Frame int // its index in the thread's frames
	// Ref is the reference as the frame had it, and At the stack word it was in,
	// or zero. Ref is zero too if it cannot be told.
	Ref, At process.Addr
	Narrow  bool
}

// An activation is a frame in generated code.
type activation struct {
	*site
	pc, sp process.Addr
	fp     value
	stack  process.Reader
	chunk  *vm.Chunk // if it is in the heap
}

func (a *activation) word(addr process.Addr) process.Addr { return a.stack.Pointer(addr) }

// NewStepper returns a stepper for one walk.
func (c *Code) NewStepper() *Stepper {
	c.age()
	return &Stepper{code: c, Copied: time.Now().Add(-maxSampleAge)}
}

// Owns implements stack.Stepper.
func (s *Stepper) Owns(c *stack.Cursor) bool { return s.code.contains(c.PC.Addr()) }

// Resume implements stack.Resumer: native frames that cannot be unwound cost
// none of the Java frames beneath them.
func (s *Stepper) Resume(c *stack.Cursor) bool {
	if s.AnchorInDoubt {
		r := process.Reader{Memory: c.Stack}
		if s.Anchor.SP <= c.SP() || !s.code.contains(r.Pointer(s.Anchor.SP-word)) {
			return false
		}
	}
	if !s.toAnchor(c) {
		return false
	}
	c.FoundBy = "frame anchor"
	return true
}

// toAnchor moves the cursor to the anchor, if that is still ahead.
func (s *Stepper) toAnchor(c *stack.Cursor) bool {
	anchor := s.Anchor
	if s.Anchor = (vm.Anchor{}); anchor.SP == 0 {
		return false
	}
	if anchor.PC == 0 {
		r := process.Reader{Memory: c.Stack}
		anchor.PC = r.Pointer(anchor.SP - word)
	}
	if !s.code.contains(anchor.PC) {
		return false
	}
	c.PC = stack.Return(anchor.PC)
	c.Regs.Keep(0)
	c.Regs.Set(arch.RSP, uint64(anchor.SP))
	if anchor.FP != 0 {
		c.Regs.Set(arch.RBP, uint64(anchor.FP))
	}
	s.callee, s.inJava, s.fpAt = activation{}, true, 0
	return true
}

// Describe implements stack.Stepper.
func (s *Stepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	if s.AnchorInDoubt {
		s.Anchor, s.AnchorInDoubt = vm.Anchor{}, false
	}
	if c.PC.IsExact() || c.PC.Addr() != s.next.pc || c.SP() != s.next.sp {
		// The frame before was not ours.
		s.callee, s.inJava, s.fpAt = activation{}, false, 0
		if fp, ok := c.FP(); !c.PC.IsExact() && s.toAnchor(c) && ok && !c.Frame().HasFP {
			c.Regs.Set(arch.RBP, uint64(fp))
		}
		s.inJava = s.inJava || c.FoundBy == "frame anchor"
	}
	a := activation{pc: c.PC.Addr(), sp: c.SP(), stack: process.Reader{Memory: c.Stack}}
	a.fp.n, a.fp.known = c.FP()
	frame := c.Frame()
	frame.Runtime = Runtime
	before := len(frames)
	if a.site, s.err = s.code.site(a.pc); s.err == nil {
		frames, s.err = s.describe(c, &a, frame, frames)
	}
	if s.err == nil {
		s.err = a.stack.Err
	}
	if len(frames) == before {
		frames = append(frames, frame)
	}
	s.callee = a
	return frames
}

func (s *Stepper) describe(c *stack.Cursor, a *activation, frame stack.Frame, frames []stack.Frame) (_ []stack.Frame, err error) {
	exact, b := c.PC.IsExact(), a.blob
	// Some stubs are called with the frame in another shape than at a safepoint.
	atCall := s.inJava
	s.inJava = true
	switch {
	case a.pc == s.code.callStubReturn && !exact:
		return append(frames, stubFrame(frame, "call_stub")), s.leaveEntryFrame(a)
	case a.barrier && !exact:
		return s.crossBarrier(a, frame, frames)
	case b.Kind == vm.InterpreterBlob && atCall:
		return s.interpreted(a, frame, frames, 0)
	case b.Kind == vm.InterpreterBlob:
		return s.interpreterTop(c, a, frame, frames)
	case b.Kind == vm.UpcallBlob && atCall:
		return append(frames, stubFrame(frame, b.Name)), s.leaveUpcall(a)
	case b.NMethod == nil && b.FrameSize > 0 && (atCall || a.settled) && !exact:
		s.leaveWholeFrame(a)
		return append(frames, stubFrame(frame, b.Name)), s.checkUnpacking(a)
	case b.NMethod != nil && (atCall || a.settled && !exact || a.deoptimizes(a.pc)):
		s.leaveWholeFrame(a)
		return s.compiled(a, frame, frames)
	}
	var scopes []scope
	s.next, scopes, err = s.code.ahead(b, newMachine(a.pc, &c.Regs, c.Stack))
	if b.NMethod == nil {
		s.inJava = false
		return append(frames, stubFrame(frame, b.Name)), err
	}
	// Neither of these is a call of the method whose code it is part of.
	if a.pc < b.VerifiedEntry {
		return append(frames, stubFrame(frame, "inline cache check")), err
	} else if b.Kind == vm.CompiledBlob && a.pc >= b.Stubs && a.pc < min(b.ExceptionHandler, b.DeoptHandler) {
		return append(frames, stubFrame(frame, "call to the interpreter")), err
	}
	frames, nameErr := s.betweenSafepoints(a, scopes, frame, frames)
	return frames, errors.Join(err, nameErr)
}

// Step implements stack.Stepper.
func (s *Stepper) Step(c *stack.Cursor) error {
	if s.err != nil {
		return s.err
	}
	// An alternate signal stack never has Java frames, so the stack only rises.
	if s.next.sp < c.SP() && !c.PC.IsExact() {
		return fmt.Errorf("the caller of the frame at %v lies below it, at %v", c.SP(), s.next.sp)
	}
	if err := s.checkReturn(); err != nil {
		return err
	}
	if s.Anchor.SP < s.next.sp && s.callee.pc != s.code.callStubReturn {
		s.Anchor = vm.Anchor{} // it was set for a call that had not begun, or was over
	}
	c.PC = stack.Return(s.next.pc)
	c.Regs.Keep(0)
	c.Regs.Set(arch.RSP, uint64(s.next.sp))
	for reg, v := range [...]value{arch.RBP: s.next.fp, arch.RBX: s.next.rbx, arch.R13: s.next.r13} {
		if v.known {
			c.Regs.Set(arch.Reg(reg), uint64(v.n))
		}
	}
	s.fpAt = s.next.fpAt
	return nil
}

// checkReturn keeps a word that is no return address from becoming a frame.
func (s *Stepper) checkReturn() error {
	pc, kind := s.next.pc, s.callee.blob.Kind
	if !s.code.contains(pc) {
		if kind == vm.StubBlob || kind == vm.UpcallBlob {
			return nil
		}
		return fmt.Errorf("the return address %v is not in Java code", pc)
	}
	site, err := s.code.site(pc)
	if err == nil && !site.returnedTo {
		err = fmt.Errorf("the return address %v does not follow a call", pc)
	}
	if err == nil && !s.inJava {
		s.inJava = site.settled || site.resumesInterpreter() || site.deoptimizes(pc)
	}
	return err
}

func stubFrame(frame stack.Frame, name string) stack.Frame {
	frame.Function, frame.Tier = name, "stub"
	return frame
}

// leaveWholeFrame steps from a frame that has its blob's size.
func (s *Stepper) leaveWholeFrame(a *activation) {
	s.leaveAt(a, a.sp+a.blob.FrameSize)
}

// leaveAt steps from a frame that ends in a saved RBP and a return address, just below sp.
func (s *Stepper) leaveAt(a *activation, sp process.Addr) {
	s.next = caller{pc: a.word(sp - word), sp: sp, fp: value{a.word(sp - 2*word), true}, fpAt: sp - 2*word}
}

var errNoFramePointer = fmt.Errorf("%w: a Java frame needs RBP", stack.ErrNoRegister)

// leaveEntryFrame steps from the stub through which C++ code calls Java.
func (s *Stepper) leaveEntryFrame(a *activation) error {
	if !a.fp.known {
		return errNoFramePointer
	}
	slot, offset := s.code.vm.EntryFrame()
	// The wrapper is a local variable of the caller.
	if wrapper := a.word(a.fp.n + slot); wrapper > a.fp.n && wrapper-a.fp.n < 1<<20 {
		s.readAnchor(a, wrapper+offset)
	} else if a.stack.Err == nil {
		return fmt.Errorf("the entry frame at %v has no JavaCallWrapper", a.fp.n)
	}
	s.leaveAt(a, a.fp.n+2*word)
	return nil
}

// leaveUpcall steps from the stub through which a foreign function calls Java.
func (s *Stepper) leaveUpcall(a *activation) error {
	if !a.fp.known {
		return errNoFramePointer
	}
	if a.blob.UpcallData != 0 {
		s.readAnchor(a, a.sp+a.blob.UpcallData)
	}
	s.leaveAt(a, a.fp.n+2*word)
	return nil
}

func (s *Stepper) readAnchor(a *activation, addr process.Addr) {
	r := process.Reader{Memory: a.stack.Memory} // a sample may end before it
	s.Anchor = s.code.vm.DecodeAnchor(r.Bytes(addr, vm.AnchorSize))
}

// checkUnpacking ends a walk at interpreter frames that deoptimisation has made
// room for and not yet filled in.
func (s *Stepper) checkUnpacking(a *activation) error {
	if !a.blob.Deoptimizes() {
		return nil
	}
	if site, err := s.code.site(s.next.pc); err == nil && site.blob.Kind == vm.InterpreterBlob {
		return errors.New("the frames below are being rebuilt for the interpreter")
	}
	return nil
}
