package coreclr

import (
	"bytes"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// A nativeSite is what matters to managed frames about a place in native code. The
// runtime's library is stripped, so its two odd functions are known by their bytes.
type nativeSite struct {
	afterCall bool
	// faultWrapper marks the call in CallSignalHandlerWrapper, with which the runtime
	// handles a fault on the thread's own stack. Its return address is the faulting
	// instruction, which follows no call.
	faultWrapper bool
	// hijackStub is set within OnHijackTripThread, where a method returns to when a
	// collection waits for it. No call enters it, but its CFI assumes one.
	hijackStub *site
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
	n.faultWrapper = string(code[reach-6:reach-4]) == wrapperCall && string(code[reach:reach+2]) == wrapperEnd
	if start := bytes.LastIndex(code, []byte(hijackProlog)); start >= 0 {
		if frame, ok := hijackFrame(code[start:reach]); ok {
			n.hijackStub = &site{function: "OnHijackTripThread", frame: frame, afterCall: true, hijackStub: true}
		}
	}
	s.native.Store(addr, n)
	return n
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
