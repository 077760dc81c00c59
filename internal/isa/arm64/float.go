package arm64

import "math/bits"

// FloatBuilt returns the floating-point number that the instruction at an offset
// helps to build, and its size in bytes, which is zero if it builds none:
//
//	mov  x0, #0x3333333333333333
//	movk x0, #0x3fd3, lsl #48
//	fmov d1, x0                    // 0.3
func FloatBuilt(code []byte, offset int) (value uint64, size int) {
	const reach = 12 * Len // that a scheduler moves them apart
	own := At(code[offset:])
	if _, ok := own.moveInto(0); !ok {
		return 0, 0
	}
	reg, start := own.Rd(), offset
	for in := own; in.isMOVK() || !in.Writes().Has(reg); in = At(code[start:]) {
		if start -= Len; start < max(0, offset-reach) {
			return 0, 0
		}
	}
	for at := start; at+Len <= min(len(code), offset+reach); at += Len {
		in := At(code[at:])
		if size := in.floatFrom(reg); size > 0 && at > offset {
			return value, size
		}
		if in.Flow() != Next && in.Flow() != CondJump {
			break
		}
		if in.Writes().Has(reg) {
			next, ok := in.moveInto(value)
			if !ok || at > start && !in.isMOVK() {
				break
			}
			value = next
		}
	}
	return 0, 0
}

func (in Inst) isMOVK() bool {
	m, ok := in.MoveWide()
	return ok && m.Op == MOVK
}

// moveInto returns what a move of an immediate leaves in a register that held old.
func (in Inst) moveInto(old uint64) (value uint64, ok bool) {
	switch m, isWide := in.MoveWide(); {
	case isWide && m.Op == MOVK:
		value = old&^(0xffff<<m.Shift) | m.Value()
	case isWide && m.Op == MOVN:
		value = ^m.Value()
	case isWide:
		value = m.Value()
	case in&0x7f8003e0 == 0x320003e0: // orr from the zero register
		value = in.bitmask()
	default:
		return 0, false
	}
	if in>>31 == 0 {
		value = uint64(uint32(value))
	}
	return value, true
}

// bitmask decodes the immediate of a logical instruction (DecodeBitMasks): a run of ones, rotated and repeated.
func (in Inst) bitmask() uint64 {
	ones, rotation := in.bits(10, 6), in.bits(16, 6)
	size := uint32(1) << bits.Len32(in.bits(22, 1)<<6|^ones&63|1) / 2
	pattern := uint64(1)<<(ones%size+1) - 1
	for ; size < 64; size *= 2 {
		pattern |= pattern << size
	}
	return bits.RotateLeft64(pattern, -int(rotation))
}

// floatFrom returns the size of the number that an fmov takes from a general register, or zero.
func (in Inst) floatFrom(r Reg) int {
	switch {
	case in.Rn() != r:
	case in&0xfffffc00 == 0x9e670000:
		return 8
	case in&0xfffffc00 == 0x1e270000:
		return 4
	}
	return 0
}

// AccessesVector reports whether the instruction is a load or store of a SIMD or floating-point register.
func (in Inst) AccessesVector() bool { return in.isMemory() && in.isVector() }
