package native

import (
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A layout is the shape of an x86-64 frame at one instruction, worked out by
// following the function's code from its entry. Distances run down from the CFA.
type layout struct {
	reached bool
	// depth is the distance to SP, or 0 if that depends on data (alloca, alignment).
	depth int32
	// fp is the distance to where rbp points, or 0 if rbp is not a frame pointer here.
	fp int32
	// saved is the distance to each register that was pushed, by its number in the encoding.
	saved [16]int32
	// outermost says that rbp was cleared without being saved, as the ABI asks of a thread's first frame.
	outermost bool
}

// join keeps what is true on both of two paths to an instruction.
func (l layout) join(other layout) layout {
	agree := func(a *int32, b int32) {
		if *a != b {
			*a = 0
		}
	}
	agree(&l.depth, other.depth)
	agree(&l.fp, other.fp)
	for i := range l.saved {
		agree(&l.saved[i], other.saved[i])
	}
	l.outermost = l.outermost && other.outermost
	return l
}

func (l *layout) grow(by int64) {
	const largest = 1 << 28
	if next := int64(l.depth) + by; l.depth == 0 || next < 8 || next > largest {
		l.depth = 0
	} else {
		l.depth = int32(next)
	}
}

func (l *layout) pop(reg x86.Reg) {
	if int(reg) < len(l.saved) && (l.saved[reg] == l.depth || l.depth == 0) {
		l.saved[reg] = 0
	}
	l.grow(-8)
	l.write(reg)
}

// write records that a register gets a value which is not followed.
func (l *layout) write(reg x86.Reg) {
	switch reg {
	case x86.RSP:
		l.depth = 0
	case x86.RBP:
		l.fp = 0
	}
}

// point records that a register gets another's value plus an offset.
func (l *layout) point(to, from x86.Reg, offset int64) {
	source := layout{}
	switch from {
	case x86.RSP:
		source.depth = l.depth
	case x86.RBP:
		source.depth = l.fp
	}
	switch source.grow(-offset); to {
	case x86.RSP:
		l.depth = source.depth
	case x86.RBP:
		l.fp = source.depth
	}
}

// apply moves past one instruction.
func (l *layout) apply(in *x86.Inst, text []byte) {
	if in.Encoding != x86.Legacy || in.Map != x86.Map1Byte {
		return
	}
	switch op := in.Opcode; {
	case op >= 0x50 && op <= 0x57: // push; the first of a register is its save
		l.grow(8)
		if reg := in.OpcodeReg(); int(reg) < len(l.saved) && l.saved[reg] == 0 {
			l.saved[reg] = l.depth
		}
	case op >= 0x58 && op <= 0x5f:
		l.pop(in.OpcodeReg())
	case op == 0x68, op == 0x6a, op == 0x9c, op == 0xff && in.Digit() == 6: // other pushes
		l.grow(8)
	case op == 0x8f, op == 0x9d: // other pops
		l.grow(-8)
	case op == 0xc9: // leave
		l.depth = l.fp
		l.pop(x86.RBP)
	case op == 0xc8, op == 0x94: // enter, xchg
		l.depth = 0
	case (op == 0x81 || op == 0x83) && in.Digit() == 0: // add
		l.point(in.RM(), in.RM(), in.Imm(text))
	case (op == 0x81 || op == 0x83) && in.Digit() == 5: // sub
		l.point(in.RM(), in.RM(), -in.Imm(text))
	case (op == 0x81 || op == 0x83) && in.Digit() != 7:
		l.write(in.RM())
	case op == 0x89:
		l.point(in.RM(), in.Reg(), 0)
	case op == 0x8b:
		l.point(in.Reg(), in.RM(), 0)
	case op == 0x8d: // lea
		if operand, _ := in.Memory(); operand.Index == x86.NoReg {
			l.point(in.Reg(), operand.Base, in.Disp(text))
		} else {
			l.write(in.Reg())
		}
	case (op == 0x31 || op == 0x33) && in.Reg() == x86.RBP && in.RM() == x86.RBP: // xor
		l.fp, l.outermost = 0, l.saved[x86.RBP] == 0 && l.depth == 8
	case op < 0x38 && op&7 == 1: // arithmetic into r/m
		l.write(in.RM())
	case op < 0x38 && op&7 == 3: // arithmetic into reg
		l.write(in.Reg())
	}
}
