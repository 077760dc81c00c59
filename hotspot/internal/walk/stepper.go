package walk

import (
	"errors"
	"fmt"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Runtime is the Runtime of every frame that this package makes.
const Runtime = "jvm"

// A Stepper walks one thread. Each frame goes through three stages: examine finds
// its form (form.go), describe names it (frames.go), and leave finds its caller (caller.go).
type Stepper struct {
	// Anchor is the youngest Java frame of the thread, if it was running other
	// code and that was captured. The walk replaces it at each entry frame.
	Anchor vm.Anchor
	// AnchorInDoubt says that Anchor was read around a sample, not with it. It then
	// serves only where native frames cannot be unwound, and if the sample has a call there.
	AnchorInDoubt bool
	// Carrier is nil if nothing is known of the virtual thread that may be mounted.
	Carrier Carrier
	// Moved reports whether the thread has run since its stack was copied.
	Moved func() bool
	// Inspect, if set, is given each variable of the frames whose variables are read.
	Inspect func(*stack.Values, *Variable)
	// Locks is filled in with the objects that frames have locked.
	Locks []FrameLock

	code    *Code
	copied  time.Time
	arrival arrival    // at the cursor, unless another stepper has moved it since
	current activation // what Describe found, for Step
	scan    *Scan      // takes the frames' references, if it is set
}

// An arrival is what the frame before says of its caller.
type arrival struct {
	pc, sp process.Addr
	// atCall says that the caller is at a safepoint: it called a Java method, the
	// VM, or a stub of known shape. Other stubs are called with a frame in any shape.
	atCall bool
	// fpAt is the stack word that its frame pointer came from, or zero.
	fpAt process.Addr
	// callee is the frame before. Its blob is nil unless it is in generated code.
	callee struct {
		blob   *vm.Blob
		pc, sp process.Addr
		method *method // its outermost, if it has one
	}
}

// NewStepper returns a stepper for one walk of a stack that was copied at the
// given time, or later. The code must have been refreshed since.
func (c *Code) NewStepper(copied time.Time) *Stepper {
	c.admit(copied)
	return &Stepper{code: c, copied: copied, Moved: func() bool { return true }}
}

// Owns implements stack.Stepper.
func (s *Stepper) Owns(c *stack.Cursor) bool { return s.code.contains(c.PC.Addr()) }

// Describe implements stack.Stepper.
func (s *Stepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	at, from := *c, s.arrival
	if c.PC.IsExact() || c.PC.Addr() != from.pc || c.SP() != from.sp {
		from = s.enterJava(&at)
	}
	frame := at.Frame()
	frame.Runtime = Runtime
	a, before := &s.current, len(frames)
	*a = activation{cpu: s.code.cpu, pc: at.PC.Addr(), sp: at.SP(), exact: at.PC.IsExact(), from: from, stack: process.Reader{Memory: at.Stack}}
	a.fp.n, a.fp.known = at.FP()
	if s.examine(a, &at.Regs); a.site != nil {
		frames = s.describe(a, frame, frames)
	}
	if len(frames) == before {
		frames = append(frames, frame)
	}
	return frames
}

// Step implements stack.Stepper.
func (s *Stepper) Step(c *stack.Cursor) error {
	a := &s.current
	if err := a.fault(); err != nil {
		return err
	}
	to := s.leave(a)
	// On arm64 an interpreter frame goes by its frame pointer. Its SP may lie below the frames that it has called.
	if a.cpu.hasLink && a.blob.Kind == vm.InterpreterBlob && a.blob.Code.Contains(to.pc) {
		to.sp = max(to.sp, a.sp, to.fpAt+2*word)
	}
	if err := a.fault(); err != nil {
		return err
	}
	// An alternate signal stack never has Java frames, so the stack only rises.
	if to.sp < a.sp && !a.exact {
		return fmt.Errorf("the caller of the frame at %v lies below it, at %v", a.sp, to.sp)
	}
	atCall, err := s.checkReturn(a, to.pc)
	if err != nil {
		return err
	}
	if s.Anchor.SP < to.sp && a.form != entryFrame {
		s.Anchor = vm.Anchor{} // it was set for a call that had not begun, or was over
	}
	s.arrival = a.arrivalAt(to, atCall)
	s.moveTo(c, to)
	return nil
}

// Resume implements stack.Resumer: native frames that cannot be unwound cost
// none of the Java frames beneath them.
func (s *Stepper) Resume(c *stack.Cursor) bool {
	if s.AnchorInDoubt && !s.sampleHasAnchor(c) {
		return false
	}
	to, ok := s.takeAnchor(c.Stack)
	if ok {
		s.moveTo(c, to)
		s.arrival, c.FoundBy = arrival{pc: to.pc, sp: to.sp, atCall: true}, "frame anchor"
	}
	return ok
}

// sampleHasAnchor reports whether the anchored frame has called the native code at the cursor.
func (s *Stepper) sampleHasAnchor(c *stack.Cursor) bool {
	anchor, cpu, r := s.Anchor, s.code.cpu, process.Reader{Memory: c.Stack}
	if !cpu.hasLink {
		return anchor.SP > c.SP() && s.code.contains(r.Pointer(anchor.SP-word))
	}
	// The callee has the return address somewhere in its frame, after the frame pointer. The interpreter's
	// is known by that. Otherwise no other frame of generated code may come between.
	const farthest = 64 << 10
	for at := anchor.SP - word; at > c.SP() && anchor.SP-at < farthest && r.Err == nil; at -= word {
		if pc := r.Pointer(at) &^ cpu.signature; s.code.contains(pc) && (anchor.FP == 0 || r.Pointer(at-word) == anchor.FP) {
			return s.code.inSameBlob(pc, anchor.PC)
		}
	}
	return false
}

// enterJava is for a frame that another stepper has led to. If native code was
// called from there, the anchor is more exact: the call may have aligned SP.
func (s *Stepper) enterJava(at *stack.Cursor) arrival {
	if s.AnchorInDoubt {
		s.takeAnchor(at.Stack) // the native frames have done without it
	}
	if at.PC.IsExact() {
		return arrival{}
	}
	to, ok := s.takeAnchor(at.Stack)
	if !ok {
		return arrival{}
	}
	if !to.fp.known {
		to.fp.n, to.fp.known = at.FP()
	}
	s.moveTo(at, to)
	return arrival{atCall: true}
}

// takeAnchor returns the anchored frame, if one is still ahead, and forgets it.
func (s *Stepper) takeAnchor(memory process.Memory) (caller, bool) {
	anchor := s.Anchor
	s.Anchor, s.AnchorInDoubt = vm.Anchor{}, false
	if anchor.SP == 0 {
		return caller{}, false
	}
	if anchor.PC == 0 {
		r := process.Reader{Memory: memory}
		anchor.PC = r.Pointer(anchor.SP - word)
	}
	anchor.PC &^= s.code.cpu.signature
	return caller{pc: anchor.PC, sp: anchor.SP, fp: value{anchor.FP, anchor.FP != 0}}, s.code.contains(anchor.PC)
}

func (s *Stepper) moveTo(c *stack.Cursor, to caller) {
	cpu := s.code.cpu
	c.PC = stack.Return(to.pc)
	if c.Regs.Keep(0); to.regs != nil {
		c.Regs = *to.regs
		c.Regs.Keep(cpu.kept)
	}
	c.Regs.Set(cpu.SP, uint64(to.sp))
	if to.fp.known {
		c.Regs.Set(cpu.FP, uint64(to.fp.n))
	}
}

// checkReturn keeps a word that is no return address from becoming a frame. It
// reports whether the frame that a returns to is at a safepoint.
func (s *Stepper) checkReturn(a *activation, pc process.Addr) (atCall bool, err error) {
	if !s.code.contains(pc) {
		if calledByNative := a.blob.Kind == vm.StubBlob || a.blob.Kind == vm.UpcallBlob; calledByNative {
			return false, nil
		}
		return false, fmt.Errorf("the return address %v is not in Java code", pc)
	}
	site, err := s.code.site(pc)
	switch {
	case (err != nil || !site.returnedTo) && s.outdated(site):
		return false, errCodeFreed
	case err != nil:
		return false, err
	case !site.returnedTo:
		return false, fmt.Errorf("the return address %v does not follow a call", pc)
	case a.form == wholeStub && a.blob.Deoptimizes() && site.blob.Kind == vm.InterpreterBlob:
		return false, errUnpacking
	case a.form == anywhere && a.blob.NMethod == nil:
		return site.settled || site.resumesInterpreter() || site.deoptimizes(pc), nil
	}
	return true, nil
}

// errUnpacking ends a walk at interpreter frames that deoptimisation has made
// room for and not yet filled in.
var errUnpacking = errors.New("the frames below are being rebuilt for the interpreter")
