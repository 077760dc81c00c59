// Package x86 finds the boundaries and fields of x86-64 instructions, prints
// them, and follows the stack pointer through them.
//
// The scanner knows the shape of every encoding (legacy, REX, REX2, VEX, EVEX,
// XOP and 3DNow!) and almost nothing of what an opcode means, so it also
// measures instructions that are newer than it is. golang.org/x/arch/x86/x86asm
// cannot do that job: it rejects endbr64 and other common instructions, and
// BenchmarkScan shows it to be many times slower. It is used for printing.
package x86

import (
	"encoding/binary"

	"github.com/sonde-tools/sonde/internal/isa"
	"github.com/sonde-tools/sonde/process/arch"
)

// MaxLen is the length of the longest instruction the processor accepts.
const MaxLen = 15

// Inst is the shape of one instruction. It holds offsets, not bytes, so the
// methods that read a field take the slice that was scanned.
type Inst struct {
	Len      uint8
	Encoding Encoding
	Map      Map
	Opcode   byte
	// Prefixes include the one implied by the pp field of VEX, EVEX and XOP.
	Prefixes Prefix
	// REX holds the W, R, X and B bits of whichever encoding is used, none of
	// them inverted.
	REX        byte
	ModRM, SIB byte
	// DispOff and DispLen place the displacement of a memory operand. The
	// absolute address of opcodes A0 to A3 counts as one.
	DispOff, DispLen uint8
	// ImmOff and ImmLen place the immediates, or a relative branch's offset.
	ImmOff, ImmLen uint8
	Flow           Flow
	HasModRM       bool
	// RIPRelative says that the displacement counts from the instruction's end.
	RIPRelative bool
	// Relative says that the immediate is a branch offset from the instruction's end.
	Relative bool
}

// Encoding tells how the opcode is introduced.
type Encoding uint8

// The encodings. Legacy includes REX and REX2.
const (
	Legacy Encoding = iota
	VEX
	EVEX
	XOP
)

// Map is an opcode map, numbered as in the VEX, EVEX and XOP prefixes.
type Map uint8

// The maps that have legacy escapes. 3DNow! is Map0F opcode 0F, with its
// selector as the immediate.
const (
	Map1Byte Map = iota
	Map0F
	Map0F38
	Map0F3A
)

// Prefix is a set of legacy prefixes.
type Prefix uint8

// The prefixes.
const (
	OperandSize Prefix = 1 << iota // 66
	Rep                            // F3
	RepNE                          // F2
	AddressSize                    // 67
	Lock                           // F0
	FS                             // 64
	GS                             // 65
	NullSegment                    // 26, 2E, 36 or 3E: branch hints, notrack and padding
)

// The bits of Inst.REX. The last three come from APX.
const (
	REXB = 1 << iota
	REXX
	REXR
	REXW
	rexB4
	rexX4
	rexR4
)

// Flow tells where execution goes after an instruction.
type Flow = isa.Flow

// The kinds of flow.
const (
	Next         = isa.Next
	Call         = isa.Call
	Jump         = isa.Jump
	CondJump     = isa.CondJump // jcc, loop, jrcxz and xbegin
	IndirectCall = isa.IndirectCall
	IndirectJump = isa.IndirectJump
	Return       = isa.Return
	Trap         = isa.Trap // int3, int1, hlt and ud0 to ud2
)

// EndsInCall reports whether a call can end where code does, as one must before a return address.
func EndsInCall(code []byte) bool {
	var in Inst
	for start := len(code) - 2; start >= 0; start-- {
		if in.Scan(code[start:]) && int(in.Len) == len(code)-start && in.Flow.IsCall() {
			return true
		}
	}
	return false
}

// Reg is a register's number in the encoding.
type Reg uint8

// The general registers, and two values that Memory uses.
const (
	RAX Reg = iota
	RCX
	RDX
	RBX
	RSP
	RBP
	RSI
	RDI
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15

	RIP   Reg = 0xfe
	NoReg Reg = 0xff
)

// DWARF returns the number that unwind tables and process.Regs give one of RAX to R15.
func (r Reg) DWARF() arch.Reg {
	if r >= R8 {
		return arch.Reg(r)
	}
	return [...]arch.Reg{arch.RAX, arch.RCX, arch.RDX, arch.RBX, arch.RSP, arch.RBP, arch.RSI, arch.RDI}[r]
}

// Name returns the 64-bit name of one of RAX to R15.
func (r Reg) Name() string { return registerNames[r] }

var registerNames = [16]string{"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"}

// Memory is a memory operand without its displacement. The index of a gather
// or scatter is a vector register.
type Memory struct {
	Base, Index Reg
	Scale       uint8
}

// Is reports whether the instruction has the given legacy opcode.
func (in *Inst) Is(m Map, opcode byte) bool {
	return in.Opcode == opcode && in.Map == m && in.Encoding == Legacy
}

// extend widens a three-bit register field by the REX bit and its APX twin.
func (in *Inst) extend(field, rexBit byte) Reg {
	r := Reg(field & 7)
	if in.REX&rexBit != 0 {
		r |= 8
	}
	if in.REX&(rexBit<<4) != 0 {
		r |= 16
	}
	return r
}

// Digit is the reg field of ModRM as an opcode extension: the manual's /digit.
func (in *Inst) Digit() byte { return in.ModRM >> 3 & 7 }

// Reg is the register in the reg field of ModRM.
func (in *Inst) Reg() Reg { return in.extend(in.ModRM>>3, REXR) }

// RM is the register in the r/m field of ModRM, or NoReg if there is none.
func (in *Inst) RM() Reg {
	if in.ModRM < 0xc0 {
		return NoReg
	}
	return in.extend(in.ModRM, REXB)
}

// OpcodeReg is the register in the opcode's low bits, as in push, pop and mov.
func (in *Inst) OpcodeReg() Reg { return in.extend(in.Opcode, REXB) }

// Memory returns the explicit memory operand, if there is one.
func (in *Inst) Memory() (Memory, bool) {
	m := Memory{Base: NoReg, Index: NoReg, Scale: 1}
	switch {
	case !in.HasModRM:
		return m, in.DispLen != 0
	case in.ModRM >= 0xc0:
		return m, false
	case in.RIPRelative:
		m.Base = RIP
	case in.ModRM&7 != 4:
		m.Base = in.extend(in.ModRM, REXB)
	default:
		if in.SIB&7 != 5 || in.ModRM >= 0x40 {
			m.Base = in.extend(in.SIB, REXB)
		}
		if index := in.extend(in.SIB>>3, REXX); index != RSP {
			m.Index, m.Scale = index, 1<<(in.SIB>>6)
		}
	}
	return m, true
}

// Width is the operand size in bytes that the prefixes select: 2, 4 or 8. It
// does not know the opcodes that fix their own (bytes, push, vectors).
func (in *Inst) Width() int {
	switch {
	case in.REX&REXW != 0:
		return 8
	case in.Prefixes&OperandSize != 0:
		return 2
	}
	return 4
}

// Disp is the sign-extended displacement. EVEX scales a one-byte displacement
// by the operand's size; Disp does not.
func (in *Inst) Disp(code []byte) int64 { return signed(code[in.DispOff:], in.DispLen) }

// Imm is the sign-extended immediate or branch offset; for enter, the frame size.
func (in *Inst) Imm(code []byte) int64 { return signed(code[in.ImmOff:], in.ImmLen) }

func signed(b []byte, width uint8) int64 {
	switch width {
	case 1:
		return int64(int8(b[0]))
	case 2, 3:
		return int64(int16(binary.LittleEndian.Uint16(b)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	case 8:
		return int64(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// Target is the address that a relative branch or a RIP-relative operand names
// when the instruction is at pc.
func (in *Inst) Target(code []byte, pc uint64) (addr uint64, ok bool) {
	end := pc + uint64(in.Len)
	switch {
	case in.Relative:
		return end + uint64(in.Imm(code)), true
	case in.RIPRelative:
		return end + uint64(in.Disp(code)), true
	}
	return 0, false
}

// Condition is the condition code of a jcc, the same for its short and long
// forms. It is not ok for loop, jrcxz and xbegin, which have one form each.
func (in *Inst) Condition() (cc byte, ok bool) {
	return in.Opcode & 15, in.Flow == CondJump && in.Opcode < 0x90
}

// IsEndBranch reports whether the instruction is endbr64.
func (in *Inst) IsEndBranch() bool {
	return in.Is(Map0F, 0x1e) && in.ModRM == 0xfa && in.Prefixes&Rep != 0
}

// IsNop reports whether the instruction is one of the nops that assemblers
// align with: 90 and 0F 1F /0, under any redundant prefixes.
func (in *Inst) IsNop() bool {
	if in.Prefixes&(Rep|RepNE|Lock) != 0 {
		return false
	}
	return in.Is(Map1Byte, 0x90) && in.OpcodeReg() == RAX || in.Is(Map0F, 0x1f) && in.Digit() == 0
}

// IsPadding reports whether the instruction is a nop or int3, the two things
// that linkers put between functions.
func (in *Inst) IsPadding() bool { return in.IsNop() || in.Is(Map1Byte, 0xcc) }
