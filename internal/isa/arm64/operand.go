package arm64

// The instructions that compilers and linkers use to build, move and compare addresses.

// MoveWideMask covers the sixteen bits that movz, movn and movk hold.
const MoveWideMask = 0x001fffe0

// TestedBitMask covers which of the low 32 bits a tbz or tbnz tests.
const TestedBitMask = 0x00f80000

// PageMask covers the offset of an adrp, and the bit that tells it from adr: a
// linker turns one into the other to avoid Cortex-A53 erratum 843419.
const PageMask = 0xe0ffffe0

// MoveOp says what a move of sixteen bits does with the rest of its register.
type MoveOp uint8

// The values are those of the opc field.
const (
	MOVN MoveOp = 0 // zeroes it, and inverts the whole
	MOVZ MoveOp = 2 // zeroes it
	MOVK MoveOp = 3 // keeps it
)

// MoveWide is a move of sixteen bits into Rd.
type MoveWide struct {
	Op    MoveOp
	Is64  bool
	Shift uint8
	Bits  uint16
}

// Value returns the bits in their place.
func (m MoveWide) Value() uint64 { return uint64(m.Bits) << m.Shift }

// MoveWide decodes movn, movz and movk.
func (in Inst) MoveWide() (MoveWide, bool) {
	m := MoveWide{MoveOp(in.bits(29, 2)), in>>31 != 0, uint8(in.bits(21, 2) * 16), uint16(in.bits(5, 16))}
	return m, in&0x1f800000 == 0x12800000 && m.Op != 1
}

// AddHigh decodes "add Xd, Xn, #imm, lsl 12", and returns what it adds.
func (in Inst) AddHigh() (uint64, bool) {
	return uint64(in.bits(10, 12)) << 12, in&0xffc00000 == 0x91400000
}

// ReadsThreadPointer reports whether the instruction is "mrs Xt, tpidr_el0".
func (in Inst) ReadsThreadPointer() bool { return in&^31 == 0xd53bd040 }

// Displacement decodes the instructions that can count back from Rn: ldur and
// stur, ldp and stp, and a 64-bit sub. It scales a pair of SIMD registers as if
// they were general ones.
func (in Inst) Displacement() (int64, bool) {
	switch {
	case in&0x3b200c00 == 0x38000000:
		return in.signedBits(12, 9), true
	case in&0x3a000000 == 0x28000000:
		return in.signedBits(15, 7) * 4 << (in >> 31), true
	case in&0xffc00000 == 0xd1000000:
		return -int64(in.bits(10, 12)), true
	}
	return 0, false
}

// WordAccess is a load or store of Xd, or of Xd and Xt2, at a constant from Rn, which stays as it is.
type WordAccess struct {
	Offset         int16
	IsLoad, IsPair bool
}

// WordAccess decodes the ldr, ldur, ldp and their stores that spill and reload a pointer.
func (in Inst) WordAccess() (WordAccess, bool) {
	a := WordAccess{IsLoad: in.bits(22, 1) != 0}
	switch {
	case in&0xff800000 == 0xf9000000:
		a.Offset = int16(in.bits(10, 12)) * 8
	case in&0xffa00c00 == 0xf8000000:
		a.Offset = int16(in.signedBits(12, 9))
	case in&0xff800000 == 0xa9000000:
		a.Offset, a.IsPair = int16(in.signedBits(15, 7))*8, true
	default:
		return a, false
	}
	return a, true
}

// IndexesOffsets reports whether the instruction is "ldrsw Xt, [Xn, Rm, #2]".
func (in Inst) IndexesOffsets() bool { return in&0xffe01c00 == 0xb8a01800 }

// IndexesPointers reports whether the instruction is "ldr Xt, [Xn, Rm, #3]".
func (in Inst) IndexesPointers() bool { return in&0xffe01c00 == 0xf8601800 }

func (in Inst) hasSource(r Reg) bool { return in.Rn() == r || in.Rm() == r }

// Compares reports whether the instruction is a 64-bit cmp or subs of r and another register.
func (in Inst) Compares(r Reg) bool { return in&0xffe0fc00 == 0xeb000000 && in.hasSource(r) }

// Selects reports whether the instruction is a 64-bit csel that may choose r.
func (in Inst) Selects(r Reg) bool { return in&0xffe00c00 == 0x9a800000 && in.hasSource(r) }

// Adds reports whether the instruction is a 64-bit add of x and y, in either order.
func (in Inst) Adds(x, y Reg) bool {
	return in&0xffe0fc00 == 0x8b000000 && (in.Rn() == x && in.Rm() == y || in.Rn() == y && in.Rm() == x)
}

func (in Inst) isMemory() bool { return in&0x0a000000 == 0x08000000 }

// Stores reports whether the instruction writes a general register to memory.
func (in Inst) Stores(r Reg) bool {
	isPair := in&0x38000000 == 0x28000000
	return in.isMemory() && !in.isVector() && !in.Writes().Has(r) && (in.Rd() == r || isPair && in.Rt2() == r)
}

// ComputesWith reports whether a common instruction uses r as a base or an operand.
func (in Inst) ComputesWith(r Reg) bool {
	if in&0x0e000000 == 0x0a000000 { // data processing, register
		return in.hasSource(r)
	}
	return (in.isMemory() || in&0x1f000000 == 0x11000000) && in.Rn() == r // or add and sub, immediate
}

// The instructions that linkers write in veneers and the PLT.
const (
	BranchX16   Inst = 0xd61f0200 // br x16
	LoadX16     Inst = 0x58000050 // ldr x16, .+8
	LoadFarX16  Inst = 0x58000090 // ldr x16, .+16
	CallLanding Inst = 0xd503245f // bti c
)
