package x86

// An Effect is what an instruction does to the stack and to the registers that may
// hold addresses in it. It covers moves, pushes, pops and address arithmetic: compilers
// compute neither a stack address nor a return address with anything else.
//
// Everything that follows the stack pointer through code starts from this. [Frame]
// does so without running the code; a walker that has registers can use their values.
type Effect struct {
	Op Op
	// To and From are NoReg where the operand is no register.
	To, From Reg
	N        int64
}

// An Op is the kind of an [Effect].
type Op uint8

// The operations, each on whole 64-bit registers.
const (
	NoEffect   Op = iota
	Push          // From, or an unknown value
	PushMemory    // [From+N]
	Pop           // into To
	Leave         // rsp = rbp, and then pop rbp
	Add           // To = From + N, which covers mov and lea
	And           // To &= N
	Load          // To = [From+N]
	Store         // [To+N] = From
	Clear         // To = 0
	Overwrite     // To = a value that is not followed
)

// Effect decodes the instruction's effect. Calls and branches have none.
func (in *Inst) Effect(code []byte) Effect {
	if in.Encoding != Legacy || in.Map != Map1Byte {
		return Effect{}
	}
	switch op := in.Opcode; {
	case op&^7 == 0x50:
		return Effect{Op: Push, From: in.OpcodeReg()}
	case op == 0x68, op == 0x6a, op == 0x9c: // push imm, pushf
		return Effect{Op: Push, From: NoReg}
	case op == 0xff && in.Digit() == 6:
		return Effect{Op: PushMemory, From: in.base(), N: in.Disp(code)}
	case op&^7 == 0x58:
		return Effect{Op: Pop, To: in.OpcodeReg()}
	case op == 0x8f, op == 0x9d: // pop r/m, popf
		return Effect{Op: Pop, To: NoReg}
	case op == 0xc9:
		return Effect{Op: Leave}
	case op == 0xc8, op == 0x94 && in.OpcodeReg() == RSP: // enter, xchg
		return Effect{Op: Overwrite, To: RSP}
	}
	e := in.assignment(code)
	if in.Width() != 8 && e.Op == Store {
		return Effect{}
	} else if in.Width() != 8 && e.Op != NoEffect && e.Op != Clear {
		e.Op = Overwrite
	}
	return e
}

// assignment decodes a move or arithmetic as if it were 64 bits wide.
func (in *Inst) assignment(code []byte) Effect {
	const add, and, sub, cmp = 0, 4, 5, 7 // the digits of opcode group 1
	op, reg, rm := in.Opcode, in.Reg(), in.RM()
	withImmediate := op == 0x81 || op == 0x83
	switch {
	case op == 0x8d: // lea
		return Effect{Add, reg, in.base(), in.Disp(code)}
	case op == 0x8b && rm == NoReg:
		return Effect{Load, reg, in.base(), in.Disp(code)}
	case op == 0x8b:
		return Effect{Add, reg, rm, 0}
	case op == 0x89 && rm == NoReg:
		return Effect{Store, in.base(), reg, in.Disp(code)}
	case op == 0x89:
		return Effect{Add, rm, reg, 0}
	case op&^7 == 0xb8: // mov reg, imm
		return Effect{Op: Overwrite, To: in.OpcodeReg()}
	case withImmediate && in.Digit() == add:
		return Effect{Add, rm, rm, in.Imm(code)}
	case withImmediate && in.Digit() == sub:
		return Effect{Add, rm, rm, -in.Imm(code)}
	case withImmediate && in.Digit() == and:
		return Effect{And, rm, rm, in.Imm(code)}
	case (op == 0x31 || op == 0x33) && reg == rm: // xor
		return Effect{Op: Clear, To: reg}
	case withImmediate && in.Digit() != cmp, op < 0x38 && op&7 == 1: // other arithmetic into r/m
		return Effect{Op: Overwrite, To: rm}
	case op < 0x38 && op&7 == 3: // arithmetic into reg
		return Effect{Op: Overwrite, To: reg}
	}
	return Effect{}
}

// base returns the register that a memory operand adds its displacement to, or NoReg if it has an index too.
func (in *Inst) base() Reg {
	if m, _ := in.Memory(); m.Index == NoReg {
		return m.Base
	}
	return NoReg
}
