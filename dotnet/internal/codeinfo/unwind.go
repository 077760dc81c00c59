package codeinfo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// UnwindInfo is a Windows x64 UNWIND_INFO, which CoreCLR uses on Linux as well.
// A method's body and each of its funclets have one.
type UnwindInfo struct {
	// Raw is the header and the codes. It holds no addresses.
	Raw []byte
	// Size is the distance to what follows: Raw, padding, and the address of the
	// personality routine. In a ReadyToRun image the GC info starts there.
	Size int

	codes []unwindCode // the prolog's last step comes first
}

type unwindCode struct {
	end      uint8 // the offset just after the instruction
	op       uint8
	register uint8
	value    int64
}

// UNWIND_OP_CODES, from the runtime's inc/win64unwind.h.
const (
	opPush          = 0
	opAllocLarge    = 1
	opAllocSmall    = 2
	opSetFrame      = 3
	opSave          = 4
	opSaveFar       = 5
	opSaveXMM       = 8
	opSaveXMMFar    = 9
	opSetFrameLarge = 11 // CoreCLR's own, for Unix
)

// ParseUnwindInfo decodes the unwind info at the start of data.
func ParseUnwindInfo(data []byte) (UnwindInfo, error) { return parseUnwindInfo(data, nil) }

func parseUnwindInfo(data []byte, spare []unwindCode) (UnwindInfo, error) {
	if len(data) < 4 || len(data) < 4+2*int(data[2]) {
		return UnwindInfo{}, fmt.Errorf("unwind info: %w", ErrShort)
	}
	if version := data[0] & 7; version != 1 {
		return UnwindInfo{}, fmt.Errorf("unwind info: unknown version %d", version)
	}
	u := UnwindInfo{Raw: data[:4+2*int(data[2])], codes: slices.Grow(spare[:0], int(data[2]))}
	u.Size = (len(u.Raw) + 3) &^ 3
	switch flags := data[0] >> 3; {
	case flags&4 != 0:
		u.Size += 12 // a cold part has its hot part's RUNTIME_FUNCTION
	case flags&3 != 0:
		u.Size += 4
	}
	r := bitReader{data: u.Raw[4:]}
	for r.err == nil && r.pos < 8*len(r.data) {
		word := r.bits(16)
		c := unwindCode{end: uint8(word), op: uint8(word >> 8 & 15), register: uint8(word >> 12)}
		switch c.op {
		case opPush:
		case opAllocSmall:
			c.value = int64(c.register)*8 + 8
		case opAllocLarge:
			c.op, c.value = opAllocSmall, operand(&r, c.register != 0, 8)
		case opSetFrame:
			c.register, c.value = data[3]&15, int64(data[3]>>4)*16
		case opSetFrameLarge:
			c.op, c.register, c.value = opSetFrame, data[3]&15, int64(r.bits(32))*16
		case opSave, opSaveFar:
			c.op, c.value = opSave, operand(&r, c.op == opSaveFar, 8)
		case opSaveXMM, opSaveXMMFar:
			c.op, c.value = opSaveXMM, operand(&r, c.op == opSaveXMMFar, 16)
		default:
			return UnwindInfo{}, fmt.Errorf("unwind info: unknown operation %d", c.op)
		}
		u.codes = append(u.codes, c)
	}
	if r.err != nil {
		return UnwindInfo{}, errors.New("unwind info: the last code lacks its operand")
	}
	return u, nil
}

// operand reads 32 bits as they are, or 16 bits to be scaled.
func operand(r *bitReader, far bool, scale int64) int64 {
	if far {
		return int64(r.bits(32))
	}
	return int64(r.bits(16)) * scale
}

// A Rule finds the caller's frame. The caller's stack pointer is the value of the
// register Base plus Offset, and the return address lies just below it.
type Rule struct {
	Base   uint8
	Offset int64
	// Saved is where each register was saved, from the caller's stack pointer;
	// zero means that it still has the caller's value.
	Saved [16]int32
}

// LeafRule holds where nothing has been pushed since the call.
func LeafRule() Rule { return Rule{Base: RSP, Offset: 8} }

// RuleAt returns the rule before the instruction at an offset from the function's
// start. It does not hold in an epilog, which has no codes: see EpilogRule.
func (u UnwindInfo) RuleAt(offset uint32) Rule {
	rule := Rule{Base: RSP}
	depth := int64(8) // from rsp up to the caller's, as the prolog goes on
	for i := len(u.codes) - 1; i >= 0 && uint32(u.codes[i].end) <= offset; i-- {
		switch c := u.codes[i]; c.op {
		case opPush:
			depth += 8
			// An OSR method saves registers again that the frame it replaces has saved.
			if rule.Saved[c.register] == 0 {
				rule.Saved[c.register] = int32(-depth)
			}
		case opAllocSmall:
			depth += c.value
		case opSetFrame:
			rule.Base, rule.Offset = c.register, depth-c.value
		case opSave:
			rule.Saved[c.register] = int32(c.value - depth)
		}
	}
	if rule.Base == RSP {
		rule.Offset = depth
	}
	return rule
}

// EpilogRule returns the rule before the first instruction of code, if that is in
// an epilog that has released its frame: pops, then a return or a tail call.
// The code lies at offset in a method of the given size.
func EpilogRule(code []byte, offset, size uint32) (Rule, bool) {
	var popped []uint8
	at := 0
	for at < len(code) {
		if code[at]&0xf8 == 0x58 {
			popped, at = append(popped, code[at]&7), at+1
		} else if at+1 < len(code) && code[at] == 0x41 && code[at+1]&0xf8 == 0x58 {
			popped, at = append(popped, 8+code[at+1]&7), at+2
		} else {
			break
		}
	}
	if !leaves(code[at:], int64(offset)+int64(at), int64(size)) {
		return Rule{}, false
	}
	rule := Rule{Base: RSP, Offset: 8 * int64(len(popped)+1)}
	for i, register := range popped {
		rule.Saved[register] = int32(8*int64(i) - rule.Offset)
	}
	return rule, true
}

// leaves reports whether the instruction is a return or a tail call.
func leaves(code []byte, offset, size int64) bool {
	var in [5]byte
	copy(in[:], code)
	switch in[0] {
	case 0xc3:
		return true
	case 0xe9: // a jump to the prolog is a call of the method itself
		target := offset + 5 + int64(int32(binary.LittleEndian.Uint32(in[1:])))
		return len(code) >= 5 && (target <= 0 || target >= size)
	case 0xff:
		return in[1] == 0x25 // jmp [rip+x]
	}
	// A needless REX.W tells an indirect tail call from the jump of a switch.
	return in[0]&0xf8 == 0x48 && in[1] == 0xff && in[2]&0x38 == 0x20
}
