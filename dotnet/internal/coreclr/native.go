package coreclr

import (
	"bytes"
	"fmt"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A routine is one of the runtime's assembly functions whose CFI misleads. Its
// library is stripped, so they are known by their bytes.
type routine uint8

const (
	// hijackStub is OnHijackTripThread, where a method returns to when a collection
	// waits for it. No call enters it, but its CFI assumes one.
	hijackStub routine = 1 + iota
	// faultWrapper is CallSignalHandlerWrapper, a frame that the runtime fakes to handle
	// a fault outside the signal's stack. Its return address is the faulting instruction.
	faultWrapper
)

// A nativeSite is what matters to managed frames about a place in native code.
type nativeSite struct {
	afterCall bool
	site      *site // nil outside a routine
}

func (s *stepper) nativeAt(addr process.Addr) *nativeSite {
	const (
		reach        = 96
		wrapperCall  = "\x55\xe8"                                     // push rbp; call
		wrapperEnd   = "\x5d\xc3"                                     // pop rbp; ret
		hijackProlog = "\x50\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54" // push rax, rbp, rbx, r15 to r12
	)
	if known, ok := s.native.Load(addr); ok {
		return known.(*nativeSite)
	}
	n := new(nativeSite)
	code := (&process.Reader{Memory: s.snapshot.Memory}).Bytes(addr-reach, reach+len(hijackProlog))
	if code == nil {
		return n
	}
	n.afterCall = x86.EndsInCall(code[reach-longestCall : reach])
	if string(code[reach-6:reach-4]) == wrapperCall && string(code[reach:reach+2]) == wrapperEnd {
		n.site = &site{function: "CallSignalHandlerWrapper", routine: faultWrapper}
	}
	if start := bytes.LastIndex(code, []byte(hijackProlog)); start >= 0 && n.site == nil {
		if frame, ok := hijackFrame(code[start:reach]); ok {
			n.site = &site{function: "OnHijackTripThread", frame: frame, afterCall: true, routine: hijackStub}
		}
	}
	s.native.Store(addr, n)
	return n
}

// leaveFaultWrapper steps to the instruction that faulted. The wrapper's CFI assumes that
// it lies just below that frame, but a stack overflow is handled on a stack of its own.
// The true stack pointer is in rbx (pal/src/arch/amd64/signalhandlerhelper.cpp).
func (s *stepper) leaveFaultWrapper(c *stack.Cursor) error {
	sp, ok := c.Regs.Get(arch.RBX)
	if !ok {
		return fmt.Errorf("the frame that faulted is found through rbx, but %w", stack.ErrNoRegister)
	}
	r := process.Reader{Memory: c.Stack}
	fp, pc := r.U64(c.SP()), r.Pointer(c.SP()+8)
	c.Regs.Keep(0)
	c.Regs.Set(arch.RSP, sp)
	c.Regs.Set(arch.RBP, fp)
	c.PC = stack.Exact(pc)
	return r.Err
}

// hijackFrame returns the frame after the start of OnHijackTripThread. Its first instruction
// makes room for the true return address, so before that the frame is empty.
func hijackFrame(code []byte) (frame x86.Frame, within bool) {
	if len(code) == 0 {
		return frame, true
	}
	return x86.FrameAfter(code[1:])
}

// longestCall is the length of a call through an indexed operand with a prefix.
const longestCall = 8
