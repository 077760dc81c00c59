package arm64

import "encoding/binary"

// This file writes the instructions that sonde puts in a process. Operands are 64 bits wide,
// no instruction sets the flags, and a constant that does not fit its field is the caller's fault.

// ZR is register 31 where that reads as zero.
const ZR Reg = 31

// The instructions that take no operand.
const (
	Nop        Inst = 0xd503201f
	Yield      Inst = 0xd503203f
	SystemCall Inst = 0xd4000001 // svc #0
	// Jump26 is "b .", to be given its offset.
	Jump26 Inst = 0x14000000
)

// Append appends the instruction's bytes.
func (in Inst) Append(code []byte) []byte { return binary.LittleEndian.AppendUint32(code, uint32(in)) }

// WithOffset returns a Relative instruction, other than adrp, that names the
// address offset bytes from its own, and whether it reaches so far.
func (in Inst) WithOffset(offset int64) (Inst, bool) {
	form, _ := in.Relative(0)
	field := Inst(offset >> 2 << 5)
	switch form {
	case Branch:
		field = Inst(offset >> 2)
	case ADR:
		field = field&0x00ffffe0 | Inst(offset&3)<<29
	}
	in = in&^Inst(form.Mask()) | field&Inst(form.Mask())
	_, target := in.Relative(0)
	return in, target == uint64(offset)
}

// FromRegister turns a Literal instruction into the same load from the address in a register.
func (in Inst) FromRegister(base Reg) Inst {
	loads := [4]Inst{0xb9400000, 0xf9400000, 0xb9800000, 0xf9800000} // ldr w, ldr x, ldrsw, prfm
	if in.isVector() {
		loads = [4]Inst{0xbd400000, 0xfd400000, 0x3dc00000} // ldr s, d and q
	}
	return loads[in>>30].with(in.Rd(), base, 0)
}

// LoadsGeneral reports whether a Literal instruction loads one of x0 to x30.
func (in Inst) LoadsGeneral() bool { return !in.isVector() && in.LiteralSize() > 0 && in.Rd() != ZR }

func (in Inst) with(d, n, m Reg) Inst { return in | Inst(d) | Inst(n)<<5 | Inst(m)<<16 }

// These are Relative, with an offset of 0.

// Address is "adr d, .".
func Address(d Reg) Inst { return Inst(0x10000000).with(d, 0, 0) }

// LoadLiteral is "ldr t, .".
func LoadLiteral(t Reg) Inst { return Inst(0x58000000).with(t, 0, 0) }

// IfZero is "cbz t, .".
func IfZero(t Reg) Inst { return Inst(0xb4000000).with(t, 0, 0) }

// IfNotZero is "cbnz t, .".
func IfNotZero(t Reg) Inst { return Inst(0xb5000000).with(t, 0, 0) }

// IfNegative is "tbnz t, #63, .".
func IfNegative(t Reg) Inst { return Inst(0xb7f80000).with(t, 0, 0) }

// JumpTo is "br n".
func JumpTo(n Reg) Inst { return Inst(0xd61f0000).with(0, n, 0) }

// Set is "movz d, #value".
func Set(d Reg, value uint16) Inst { return (0xd2800000 | Inst(value)<<5).with(d, 0, 0) }

// SetSecondHalfword is "movk d, #value, lsl 16".
func SetSecondHalfword(d Reg, value uint16) Inst { return (0xf2a00000 | Inst(value)<<5).with(d, 0, 0) }

// AddSmall is "add d, n, #value", or the sub of its negation, below 4096. Register 31 is SP.
func AddSmall(d, n Reg, value int) Inst {
	if value < 0 {
		return (0xd1000000 | Inst(-value)<<10).with(d, n, 0)
	}
	return (0x91000000 | Inst(value)<<10).with(d, n, 0)
}

// AddShifted is "add d, n, m, lsl #shift".
func AddShifted(d, n, m Reg, shift int) Inst { return (0x8b000000 | Inst(shift)<<10).with(d, n, m) }

// Subtract is "sub d, n, m".
func Subtract(d, n, m Reg) Inst { return Inst(0xcb000000).with(d, n, m) }

// AtLeastZero is "bic d, n, n, asr #63".
func AtLeastZero(d, n Reg) Inst { return Inst(0x8aa0fc00).with(d, n, n) }

// SetLowBit is "orr d, n, #1".
func SetLowBit(d, n Reg) Inst { return Inst(0xb2400000).with(d, n, 0) }

// LeadingZeros is "clz d, n".
func LeadingZeros(d, n Reg) Inst { return Inst(0xdac01000).with(d, n, 0) }

// MultiplyAdd is "madd d, n, m, a".
func MultiplyAdd(d, n, m, a Reg) Inst { return (0x9b000000 | Inst(a)<<10).with(d, n, m) }

// MultiplyHigh is "umulh d, n, m".
func MultiplyHigh(d, n, m Reg) Inst { return Inst(0x9bc07c00).with(d, n, m) }

// Field is "ubfx d, n, #low, #width".
func Field(d, n Reg, low, width int) Inst {
	return (0xd3400000 | Inst(low)<<16 | Inst(low+width-1)<<10).with(d, n, 0)
}

// ShiftPair is "extr d, high, low, #shift".
func ShiftPair(d, high, low Reg, shift int) Inst {
	return (0x93c00000 | Inst(shift)<<10).with(d, high, low)
}

// ThreadPointer is "mrs t, tpidr_el0".
func ThreadPointer(t Reg) Inst { return Inst(0xd53bd040).with(t, 0, 0) }

// VirtualCount is "mrs t, cntvct_el0".
func VirtualCount(t Reg) Inst { return Inst(0xd53be040).with(t, 0, 0) }

// LoadWord is "ldr t, [n, #offset]".
func LoadWord(t, n Reg, offset int) Inst { return (0xf9400000 | Inst(offset/8)<<10).with(t, n, 0) }

// StoreWord is "str t, [n, #offset]".
func StoreWord(t, n Reg, offset int) Inst { return (0xf9000000 | Inst(offset/8)<<10).with(t, n, 0) }

// StoreRelease is "stlr t, [n]".
func StoreRelease(t, n Reg) Inst { return Inst(0xc89ffc00).with(t, n, 0) }

func (in Inst) pair(t, t2, n Reg, offset int) Inst {
	return (in | Inst(offset/8&127)<<15 | Inst(t2)<<10).with(t, n, 0)
}

// LoadPair is "ldp t, t2, [n, #offset]".
func LoadPair(t, t2, n Reg, offset int) Inst { return Inst(0xa9400000).pair(t, t2, n, offset) }

// StorePair is "stp t, t2, [n, #offset]".
func StorePair(t, t2, n Reg, offset int) Inst { return Inst(0xa9000000).pair(t, t2, n, offset) }

// PushPair is "stp t, t2, [sp, #-size]!".
func PushPair(t, t2 Reg, size int) Inst { return Inst(0xa9800000).pair(t, t2, SP, -size) }

// PopPair is "ldp t, t2, [sp], #size".
func PopPair(t, t2 Reg, size int) Inst { return Inst(0xa8c00000).pair(t, t2, SP, size) }

// LoadExclusive is "ldxr t, [n]".
func LoadExclusive(t, n Reg) Inst { return Inst(0xc85f7c00).with(t, n, 0) }

// StoreExclusive is "stxr failed, t, [n]".
func StoreExclusive(failed, t, n Reg) Inst { return Inst(0xc8007c00).with(t, n, failed) }

// FetchAdd is "ldadd value, old, [n]", of Armv8.1.
func FetchAdd(value, old, n Reg) Inst { return Inst(0xf8200000).with(old, n, value) }

// CompareAndSwap is "cas old, value, [n]", of Armv8.1.
func CompareAndSwap(old, value, n Reg) Inst { return Inst(0xc8a07c00).with(value, n, old) }
