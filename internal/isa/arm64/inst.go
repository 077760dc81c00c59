// Package arm64 finds the address operands of A64 instructions, and prints them.
//
// An address beyond 1 MB is built in two steps: adrp puts its page in a
// register, and a later add, load or store supplies the low twelve bits.
// Relative decodes the first, Offset the second, and Writes tells when the
// register stops holding the page. Encodings follow chapter C4 of the Arm
// Architecture Reference Manual.
package arm64

import (
	"encoding/binary"

	"github.com/sonde-tools/sonde/internal/isa"
)

// Len is the length of every instruction.
const Len = 4

// Inst is one instruction.
type Inst uint32

// At returns the instruction at the start of code, which must hold Len bytes.
func At(code []byte) Inst { return Inst(binary.LittleEndian.Uint32(code)) }

// Reg is a general register. Number 31 is SP or the zero register, by instruction.
type Reg uint8

// The registers that have names.
const (
	FP Reg = 29
	LR Reg = 30
	SP Reg = 31
)

// Rd is the register in bits 0 to 4: the destination, or what is loaded or stored.
func (in Inst) Rd() Reg { return Reg(in & 31) }

// Rn is the register in bits 5 to 9: the first source, or the base of an address.
func (in Inst) Rn() Reg { return Reg(in >> 5 & 31) }

// Rt2 is the register in bits 10 to 14: the second of a pair.
func (in Inst) Rt2() Reg { return Reg(in >> 10 & 31) }

// Rm is the register in bits 16 to 20: the second source, or an index.
func (in Inst) Rm() Reg { return Reg(in >> 16 & 31) }

func (in Inst) bits(low, n uint) uint32 { return uint32(in) >> low & (1<<n - 1) }

func (in Inst) signedBits(low, n uint) int64 { return int64(int32(in) << (32 - low - n) >> (32 - n)) }

// Form is a way of naming an address relative to the PC.
type Form uint8

// The forms.
const (
	None          Form = iota
	Branch             // b and bl
	CondBranch         // b.cond and bc.cond
	CompareBranch      // cbz and cbnz
	TestBranch         // tbz and tbnz
	ADR
	ADRP
	Literal // ldr, ldrsw and prfm of a label
)

// Mask covers the bits of an instruction that hold the offset.
func (f Form) Mask() uint32 {
	switch f {
	case Branch:
		return 0x03ffffff
	case CondBranch, CompareBranch, Literal:
		return 0x00ffffe0
	case TestBranch:
		return 0x0007ffe0
	case ADR, ADRP:
		return 0x60ffffe0
	}
	return 0
}

// Relative returns the instruction's PC-relative form and the address it names
// when it is at pc; for ADRP that is a page.
func (in Inst) Relative(pc uint64) (Form, uint64) {
	switch {
	case in&0x10000000 == 0:
	case in&0x7c000000 == 0x14000000:
		return Branch, pc + uint64(in.signedBits(0, 26)*4)
	case in&0x1f000000 == 0x10000000:
		offset := uint64(in.signedBits(5, 19)<<2) | uint64(in.bits(29, 2))
		if in>>31 == 0 {
			return ADR, pc + offset
		}
		return ADRP, pc&^0xfff + offset<<12
	case in&0xff000000 == 0x54000000:
		return CondBranch, pc + uint64(in.signedBits(5, 19)*4)
	case in&0x7e000000 == 0x34000000:
		return CompareBranch, pc + uint64(in.signedBits(5, 19)*4)
	case in&0x7e000000 == 0x36000000:
		return TestBranch, pc + uint64(in.signedBits(5, 14)*4)
	case in&0x3b000000 == 0x18000000:
		return Literal, pc + uint64(in.signedBits(5, 19)*4)
	}
	return None, 0
}

// LiteralSize is how many bytes a Literal instruction loads; none for prfm.
func (in Inst) LiteralSize() int {
	if in.isVector() {
		return [4]int{4, 8, 16, 0}[in>>30]
	}
	return [4]int{4, 8, 4, 0}[in>>30]
}

// isVector tells a load or store of SIMD registers from one of general registers.
func (in Inst) isVector() bool { return in&(1<<26) != 0 }

// Op is what an instruction does with a register plus a constant.
type Op uint8

// The operations.
const (
	Add Op = iota + 1
	Load
	Store
	Prefetch
)

// OffsetMask covers the bits that hold the constant of an Offset.
const OffsetMask = 0x003ffc00

// Offset is a register plus an unsigned twelve-bit constant: the forms that a
// :lo12: relocation can fill.
type Offset struct {
	Op    Op
	Base  Reg
	Size  uint8  // bytes loaded or stored
	Value uint32 // in bytes, already scaled
}

// Offset decodes the instructions that can complete an adrp: a 64-bit add of an
// unshifted immediate, and a load, store or prefetch with an unsigned offset.
func (in Inst) Offset() (Offset, bool) {
	if in&0xffc00000 == 0x91000000 {
		return Offset{Op: Add, Base: in.Rn(), Value: in.bits(10, 12)}, true
	}
	if in&0x3b000000 != 0x39000000 {
		return Offset{}, false
	}
	op, scale, opc := Load, in.bits(30, 2), in.bits(22, 2)
	if in.isVector() {
		scale, opc = scale|opc>>1<<2, opc&1
	}
	switch {
	case scale > 4:
		return Offset{}, false
	case opc == 0:
		op = Store
	case scale == 3 && opc == 2:
		op = Prefetch
	}
	return Offset{Op: op, Base: in.Rn(), Size: 1 << scale, Value: in.bits(10, 12) << scale}, true
}

// StubSlot returns the GOT slot of the PLT stub that code starts with: "adrp x16, page; ldr x17, [x16, offset]", after any landing pad.
func StubSlot(code []byte, pc uint64) (uint64, bool) {
	const btiC, x16 = 0xd503245f, 16
	if len(code) >= Len && At(code) == btiC {
		code, pc = code[Len:], pc+Len
	}
	if len(code) < 2*Len {
		return 0, false
	}
	form, page := At(code).Relative(pc)
	within, ok := At(code[Len:]).Offset()
	return page + uint64(within.Value), ok && form == ADRP && At(code).Rd() == x16 && within.Base == x16
}

// Move decodes the 64-bit "mov Rd, Rm", which carries a page to another register.
func (in Inst) Move() (to, from Reg, ok bool) {
	return in.Rd(), in.Rm(), in&0xffe0ffe0 == 0xaa0003e0 && in.Rd() != 31 && in.Rm() != 31
}

// Flow tells where execution goes after an instruction.
type Flow = isa.Flow

// The kinds of flow.
const (
	Next         = isa.Next
	Call         = isa.Call
	Jump         = isa.Jump
	CondJump     = isa.CondJump
	IndirectCall = isa.IndirectCall
	IndirectJump = isa.IndirectJump
	Return       = isa.Return
	Trap         = isa.Trap // brk, hlt and udf
)

// EndsInCall reports whether a call ends where code does, as one must before a return address.
func EndsInCall(code []byte) bool {
	return len(code) >= Len && At(code[len(code)-Len:]).Flow().IsCall()
}

// Flow classifies the instruction, pointer-authenticating branches included.
func (in Inst) Flow() Flow {
	switch {
	case in>>16 == 0:
		return Trap
	case in&0x1c000000 != 0x14000000:
		return Next
	case in>>26 == 0x25:
		return Call
	case in>>26 == 0x05:
		return Jump
	case in>>24 == 0x54, in&0x7c000000 == 0x34000000:
		return CondJump
	case in&0xfee00000 == 0xd6000000:
		return IndirectJump
	case in&0xfee00000 == 0xd6200000:
		return IndirectCall
	case in&0xfe000000 == 0xd6000000:
		return Return
	case in>>21 == 0x6a1, in>>21 == 0x6a2, in>>21 == 0x6a5: // brk, hlt, and dcps, which is for debuggers
		return Trap
	}
	return Next
}

// IsNop reports whether the instruction is nop.
func (in Inst) IsNop() bool { return in == Nop }

// IsPadding reports whether the instruction is one that linkers put between
// functions: nop, zero, or lld's trap.
func (in Inst) IsPadding() bool { return in.IsNop() || in == 0 || in == 0xd4d4d4d4 }
