package plan

import (
	stdelf "debug/elf"
	"fmt"

	"github.com/sonde-tools/sonde/internal/format/elf"
)

// A machine is what a plan has to know of an instruction set.
type machine interface {
	// scan fills in the instruction at in.Addr, where code starts.
	scan(in *inst, code []byte)
	// sweep calls found for each address that the instructions from pc up to end name.
	sweep(code []byte, pc, end uint64, found func(target, from uint64))
	// markWaysIn marks where the body's operands and indirect jumps lead, and the jumps
	// that are tail calls. pointers are the relocated pointers into the function.
	markWaysIn(b *body, pointers []uint64)
	// inFrame reports whether, at an instruction, the function has more on the stack than its caller put there.
	inFrame(b *body, i int) bool
	// coverEntry gives an empty layout the entry's windows.
	coverEntry(l *layout) error
}

// traits are a machine's constants.
type traits struct {
	jumpLen uint64
	// sp is the stack pointer's DWARF number, and entryDepth how far below the CFA a call leaves it.
	sp         uint16
	entryDepth int64
	// sigreturn is how the routine that returns from signal handlers starts.
	sigreturn string
	// The types of two relocations.
	relative, irelative uint32
}

func machineOf(file *elf.File) (machine, traits, error) {
	switch file.Machine {
	case stdelf.EM_X86_64:
		return amd64Machine{fixed: file.Type == stdelf.ET_EXEC}, amd64Traits, nil
	case stdelf.EM_AARCH64:
		return arm64Machine{}, arm64Traits, nil
	}
	return nil, traits{}, fmt.Errorf("its module is for %v", file.Machine)
}
