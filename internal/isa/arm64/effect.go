package arm64

import (
	"math/bits"

	"github.com/sonde-tools/sonde/process/arch"
)

// Zero is the zero register in an Effect, where it has to be told from SP.
const Zero Reg = 32

// DWARF returns the number that a thread's registers have for one of X0 to SP.
func (r Reg) DWARF() arch.Reg { return arch.Reg(r) }

// An Effect is one thing that an instruction does to a general register, or to a word of
// memory. Together they cover moves, constants and address arithmetic on 64 bits:
// compilers compute neither a stack address nor a return address with anything else.
type Effect struct {
	// Op is Add (To = From + N), Load (To = [From+N]), Store ([To+N] = From), or one of those below.
	Op              Op
	To, From, Other Reg
	N               int64
}

// The operations that only an Effect has.
const (
	AddRegister Op = Prefetch + 1 + iota // To = From + N*Other
	And                                  // To = From & N
	Overwrite                            // To = a value that is not followed
)

// AppendEffects appends what the instruction at pc does, in order. A signature is
// taken to be no part of a pointer, so that signing one has no effect. Nor has a call.
func (in Inst) AppendEffects(effects []Effect, pc uint64) []Effect {
	const addMask, addImmediate, addShifted, addExtended = 0xbfe0fc00, 0x91000000, 0x8b000000, 0x8b206000
	rd, rn, sign := in.Rd(), in.Rn(), 1-2*int64(in.bits(30, 1))
	wide, isWide := in.MoveWide()
	logical, isLogical := in.Logical()
	switch form, target := in.Relative(pc); {
	case in.isSigning(), in.Flow() != Next:
		return effects
	case form == ADR || form == ADRP:
		return append(effects, Effect{Op: Add, To: orZero(rd), From: Zero, N: int64(target)})
	case in&0xbf800000 == addImmediate:
		return append(effects, Effect{Op: Add, To: rd, From: rn, N: sign * int64(in.bits(10, 12)) << (12 * in.bits(22, 1))})
	case in&addMask == addShifted:
		return append(effects, Effect{AddRegister, orZero(rd), orZero(rn), orZero(in.Rm()), sign})
	case in&addMask == addExtended:
		return append(effects, Effect{AddRegister, rd, rn, orZero(in.Rm()), sign})
	case in&0xffe0ffe0 == 0xaa0003e0: // mov
		return append(effects, Effect{Op: Add, To: orZero(rd), From: orZero(in.Rm())})
	case isWide && wide.Op != MOVK:
		return append(effects, Effect{Op: Add, To: orZero(rd), From: Zero, N: int64(wide.Into(0))})
	case isWide:
		rd = orZero(rd)
		return append(effects, Effect{Op: And, To: rd, From: rd, N: int64(wide.Into(^uint64(0)) &^ wide.Value())}, Effect{Op: Add, To: rd, From: rd, N: int64(wide.Value())})
	case isLogical && logical.Op == AND:
		return append(effects, Effect{Op: And, To: rd, From: orZero(rn), N: int64(logical.Value)})
	case isLogical && logical.Op == ORR && orZero(rn) == Zero:
		return append(effects, Effect{Op: Add, To: rd, From: Zero, N: int64(logical.Value)})
	case in.isMemory():
		return in.appendAccess(effects)
	case rd == SP && in.mayComputeSP():
		return append(effects, Effect{Op: Overwrite, To: SP})
	}
	return appendOverwrites(effects, in.Writes())
}

// Source is the register that a store of one register reads.
func (in Inst) Source() Reg { return orZero(in.Rd()) }

func orZero(r Reg) Reg {
	if r == SP {
		return Zero
	}
	return r
}

func appendOverwrites(effects []Effect, set RegSet) []Effect {
	for ; set != 0; set &= set - 1 {
		effects = append(effects, Effect{Op: Overwrite, To: Reg(bits.TrailingZeros32(uint32(set)))})
	}
	return effects
}

// isSigning reports whether the instruction adds, checks or strips the signature of a code pointer.
func (in Inst) isSigning() bool {
	return in&0xffffff1f == 0xd503231f || in == 0xd50320ff || in&0xffff8000 == 0xdac10000
}

// mayComputeSP reports whether a destination of 31 is SP: in add, sub and the logical
// operations that set no flags and shift no register, and in addvl and addpl.
func (in Inst) mayComputeSP() bool {
	logical, isLogical := in.Logical()
	return in&0x3f000000 == 0x11000000 || in&0x3fe00000 == 0x0b200000 || isLogical && logical.Op != ANDS || in&0xffa0f800 == 0x04205000
}

// appendAccess is for a load or store. It follows whole general registers, and any change of the base.
func (in Inst) appendAccess(effects []Effect) []Effect {
	const (
		postIndex, preIndex = 1, 3
		structuresMask      = 0xbfa00000
		structuresPostIndex = 0x0c800000
	)
	base, rest := in.Rn(), in.Writes()
	var mode uint32
	var offset int64
	var registers []Reg
	switch isPair := in&0x3a000000 == 0x28000000; {
	case in&structuresMask == structuresPostIndex && in.Rm() != SP:
		return append(effects, Effect{AddRegister, base, base, in.Rm(), 1})
	case in&structuresMask == structuresPostIndex:
		count := [16]int64{0: 4, 2: 4, 4: 3, 6: 3, 7: 1, 8: 2, 10: 2}[in.bits(12, 4)]
		return append(effects, Effect{Op: Add, To: base, From: base, N: count * 8 << in.bits(30, 1)})
	case isPair && in.isVector():
		mode, offset = in.bits(23, 2), in.signedBits(15, 7)*4<<in.bits(30, 2)
	case isPair:
		if mode, offset = in.bits(23, 2), in.signedBits(15, 7)*4<<in.bits(31, 1); in.bits(30, 2) == 2 {
			registers = []Reg{in.Rd(), in.Rt2()}
		}
	case in&0x3b200000 == 0x38000000:
		if mode, offset = in.bits(10, 2), in.signedBits(12, 9); in&0xc4800000 == 0xc0000000 {
			registers = []Reg{in.Rd()}
		}
	case in&0xff800000 == 0xf9000000:
		offset, registers = int64(in.bits(10, 12))*8, []Reg{in.Rd()}
	}
	if mode == preIndex {
		effects, offset = append(effects, Effect{Op: Add, To: base, From: base, N: offset}), 0
	}
	at, first := offset, len(effects)
	if mode == postIndex {
		at = 0
	}
	for i, r := range registers {
		if in.Access() == Store {
			effects = append(effects, Effect{Op: Store, To: base, From: orZero(r), N: at + 8*int64(i)})
		} else {
			effects, rest = append(effects, Effect{Op: Load, To: orZero(r), From: base, N: at + 8*int64(i)}), rest&^only(r)
		}
	}
	if len(registers) == 2 && effects[first].Op == Load && effects[first].To == base { // the second needs the base as it was
		effects[first], effects[first+1] = effects[first+1], effects[first]
	}
	if mode == postIndex {
		effects = append(effects, Effect{Op: Add, To: base, From: base, N: offset})
	}
	if mode == postIndex || mode == preIndex {
		rest &^= only(base)
	}
	return appendOverwrites(effects, rest)
}

// Into returns what the move leaves in a register that held old.
func (m MoveWide) Into(old uint64) uint64 {
	value := m.Value()
	switch m.Op {
	case MOVN:
		value = ^value
	case MOVK:
		value |= old &^ (0xffff << m.Shift)
	}
	if !m.Is64 {
		return uint64(uint32(value))
	}
	return value
}

// LogicalMask covers the bits that encode the constant of a Logical.
const LogicalMask = 0x007ffc00

// LogicalOp is the operation of a Logical.
type LogicalOp uint8

// The values are those of the opc field.
const (
	AND LogicalOp = iota
	ORR
	EOR
	ANDS
)

// Logical is an operation on Rn and a repeating pattern of bits.
type Logical struct {
	Op    LogicalOp
	Value uint64
}

// Logical decodes and, orr, eor and ands with an immediate (DecodeBitMasks).
func (in Inst) Logical() (Logical, bool) {
	rotation, ones := in.bits(16, 6), in.bits(10, 6)
	log := bits.Len32(in.bits(22, 1)<<6|^ones&63) - 1
	if in&0x1f800000 != 0x12000000 || log < 1 {
		return Logical{}, false
	}
	size := uint32(1) << log
	value := uint64(1)<<(ones%size+1) - 1
	for ; size < 64; size *= 2 {
		value |= value << size
	}
	if value = bits.RotateLeft64(value, -int(rotation)); in>>31 == 0 {
		value = uint64(uint32(value))
	}
	return Logical{LogicalOp(in.bits(29, 2)), value}, true
}

// Does reports whether e is all that the instruction does, wherever it is.
func (in Inst) Does(e Effect) bool {
	effects := in.AppendEffects(make([]Effect, 0, 4), 0)
	return len(effects) == 1 && effects[0] == e
}

// IsFarJump reports whether a br stands for a direct jump that would not reach:
// the instruction before completes a constant in its register, after an adrp or a movz.
func (in Inst) IsFarJump(before Inst) bool {
	sum, _ := before.Offset()
	wide, isWide := before.MoveWide()
	return in.Flow() == IndirectJump && before.Rd() == in.Rn() && (sum.Op == Add && sum.Base == in.Rn() || isWide && wide.Op == MOVK)
}

// LoadsTargetOf reports whether the instruction loads, from the word after a br, where that goes.
func (in Inst) LoadsTargetOf(jump Inst) bool {
	return in&^31 == LoadX16&^31 && jump.Flow() == IndirectJump && jump.Rn() == in.Rd()
}
