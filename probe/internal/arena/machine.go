package arena

import (
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A machine is what differs between the arenas of two instruction sets.
type machine interface {
	writer(*builder) writer
	// magic starts an arena. A later sonde has to read what an earlier one left behind, so a new format needs a new one.
	magic() string
	// reach returns the part of a module that its arena must reach, and how far a jump goes.
	reach(module process.Range, mappings []process.Mapping) (process.Range, process.Addr)
	// unwind goes from a row of a routine, or one of a stub, to the SP of the stub. It returns the
	// saved registers and, in a routine, the instruction of the stub that is to run next.
	unwind(row Row, sp uint64, stack *process.Reader) (stubSP, stubPC uint64, saved []Saved)
}

func machineOf(a *arch.Arch) machine {
	if a == arch.ARM64 {
		return arm64Machine{}
	}
	return amd64Machine{}
}

// A writer writes one instruction set's code for a builder.
type writer interface {
	// The routines are what the stubs of an arena share. They change no register and no flag, and make no system call.
	entryRoutine()
	exitRoutine()
	// stub runs a routine for the function being built.
	stub(routine *label)
	// patch records the jumps that lead from a window to the next instruction.
	patch(*plan.Window)
	// relocate writes what does the same as an instruction, and reports whether that runs on past its end.
	relocate(*plan.Inst) (goesOn bool)
	jump(to *label)
	// link aims the instruction that ends at an offset of the code.
	link(end int, to uint64)
	// align is called where no instruction runs into the next.
	align()
}
