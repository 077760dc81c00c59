package walk

import (
	"fmt"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// leave returns the caller of a frame. At an entry to Java it also takes the
// anchor of the Java frames further out.
func (s *Stepper) leave(a *activation) caller {
	switch a.form {
	case atSafepoint, wholeStub:
		return a.callerAt(a.sp + a.blob.FrameSize)
	case interpreted:
		to := a.callerByFP()
		to.sp = a.slot(s.code.layout.SenderSP)
		return to
	case entryFrame:
		to := a.callerByFP()
		s.readAnchor(a, s.wrapperAnchor(a))
		return to
	case upcall:
		if a.blob.UpcallData != 0 {
			s.readAnchor(a, a.sp+a.blob.UpcallData)
		}
		return a.callerByFP()
	}
	return a.ahead
}

// callerAt is for a frame that ends in a saved frame pointer and a return address, just below sp.
func (a *activation) callerAt(sp process.Addr) caller {
	return caller{pc: a.returnAddress(sp - word), sp: sp, fp: value{a.word(sp - 2*word), true}, fpAt: sp - 2*word}
}

func (a *activation) callerByFP() caller {
	if !a.fp.known {
		a.fail(errNoFramePointer)
		return caller{}
	}
	return a.callerAt(a.fp.n + 2*word)
}

// wrapperAnchor finds the anchor in an entry frame's JavaCallWrapper, which is a
// local variable of the caller.
func (s *Stepper) wrapperAnchor(a *activation) process.Addr {
	const farthest = 1 << 20
	if a.fault() != nil {
		return 0
	}
	slot, offset := s.code.vm.EntryFrame()
	wrapper := a.word(a.fp.n + slot)
	if wrapper <= a.fp.n || wrapper-a.fp.n >= farthest {
		a.fail(fmt.Errorf("the entry frame at %v has no JavaCallWrapper", a.fp.n))
	}
	return wrapper + offset
}

func (s *Stepper) readAnchor(a *activation, addr process.Addr) {
	if a.fault() == nil {
		r := process.Reader{Memory: a.stack.Memory} // a sample may end before it
		s.Anchor = s.code.vm.DecodeAnchor(r.Bytes(addr, vm.AnchorSize))
	}
}
