package walk

import (
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A processor is all that the walk knows of HotSpot's port to one architecture.
// On each, a frame ends in the caller's frame pointer and the return address.
type processor struct {
	*arch.Arch
	// The interpreter's registers. method and senderSP are set on the way into a method.
	method, bcp, senderSP, operands arch.Reg
	// throwingPC has the return address that a jump to an exception's handler passes over.
	throwingPC arch.Reg
	// kept has the registers that the interpreter needs after it has called a stub, and scratch those that a call may change.
	kept, scratch uint32
	// fpPlace is the VMReg of the frame pointer.
	fpPlace uint32
	// hasLink says that a call leaves its return address in a register, and SP as it is.
	hasLink bool
	// callSlack is how far a stub may have moved SP for a call to C++.
	callSlack process.Addr
	// signature has the bits of a return address that are not of the address.
	signature process.Addr

	// step runs the instruction at an offset in code, unless it is one that ends a path.
	step func(m *machine, code []byte, offset int) (o outcome, target value)
	// atCall returns the caller of code that has just been called.
	atCall func(m *machine) (caller, bool)
	// readMarks is given the marksWithin bytes before an address, and up to as many after.
	readMarks func(before, after []byte) marks
	// readShape fills in a shape from its code.
	readShape func(s *codeletShape)
}

const marksWithin = 8

// marks are what the instructions around an address say of it.
type marks struct {
	followsCall bool
	// dropsSlack says that what was pushed for the call before is still there.
	dropsSlack bool
	// loadsEntry says that SP is set to the thread's ContinuationEntry.
	loadsEntry bool
	// inTrampoline says that this is the second leg of a call whose target is out of reach.
	inTrampoline bool
}

func processorOf(v *vm.VM) *processor {
	if v.Arch == arch.ARM64 {
		return processorARM64(v.Release, v.PointerMask())
	}
	return processorAMD64()
}

// isFP reports whether a place is the only register that survives a Java call.
func (p *processor) isFP(place vm.Place) bool { return !place.OnStack && place.Index == p.fpPlace }
