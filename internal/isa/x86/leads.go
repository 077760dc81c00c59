package x86

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A Lead is four bytes that would be a PC-relative operand, if what is before them is
// an opcode. Every 32-bit operand of a call, a jump or a RIP-relative access is one.
type Lead struct {
	// End is the offset after the four bytes. Distance counts from there, or from the
	// end of an immediate that follows.
	End      uint32
	Distance int32
}

// Flow returns Call, Jump or CondJump, or Next for an access. code is what the lead was found in.
func (l Lead) Flow(code []byte) Flow {
	switch op := code[l.End-5]; {
	case op == 0xe8:
		return Call
	case op == 0xe9:
		return Jump
	case op&0xf0 == 0x80:
		return CondJump
	}
	return Next
}

// IsLEA reports whether the lead takes an address.
func (l Lead) IsLEA(code []byte) bool {
	return l.Flow(code) == Next && l.End > 5 && code[l.End-6] == 0x8d
}

// AppendLeads appends the leads in the first size bytes of code that go outside those
// bytes. It does not find where instructions start, and so is ten times as quick as Scan.
func AppendLeads(leads []Lead, code []byte, size int) []Lead {
	var before byte
	for start := 0; start+5 <= size; start += 64 {
		var block *leadBlock
		if len(code)-start >= len(leadBlock{}) {
			block = (*leadBlock)(code[start:])
		} else {
			block = new(leadBlock)
			copy(block[:], code[start:])
		}
		opcodes := block.opcodes(before)
		if rest := size - start - 4; rest < 64 {
			opcodes &= 1<<rest - 1
		}
		n := len(leads)
		leads = slices.Grow(leads, 64)[:n+64]
		for ; opcodes != 0; opcodes &= opcodes - 1 {
			at := bits.TrailingZeros64(opcodes) & 63
			end, distance := start+at+5, int32(binary.LittleEndian.Uint32(block[at+1:]))
			leads[n] = Lead{uint32(end), distance}
			if uint(end+int(distance)) >= uint(size) {
				n++
			}
		}
		leads, before = leads[:n], block[63]
	}
	return leads
}

// A leadBlock is 64 bytes that may be opcodes, and an operand for the last.
type leadBlock [64 + 4]byte

// opcodes has a bit for each byte that is E8, E9, 8x after 0F, or a ModRM that means RIP.
func (b *leadBlock) opcodes(before byte) (found uint64) {
	const ones, low7, gather = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	carried := uint64(before)
	for i := 0; i < 64; i += 8 {
		word := binary.LittleEndian.Uint64(b[i:])
		// A byte of each of these is zero where it matches.
		long := (word ^ 0xe8*ones) >> 1 & low7
		rip := word&(0xc7*ones) ^ 0x05*ones
		branch := (word&(0xf0*ones) ^ 0x80*ones) | ((word<<8 | carried) ^ 0x0f*ones)
		others := (long + low7) & (rip&low7 + low7 | rip) & (branch&low7 + low7 | branch)
		found = found>>8 | (^others&^low7)*gather&(0xff<<56)
		carried = word >> 56
	}
	return found
}

// ShortLead returns where a jump of two bytes leads, counted from their start, if they could be one.
func ShortLead(op, distance byte) (int, bool) {
	return 2 + int(int8(distance)), op&0xf0 == 0x70 || op == 0xeb || op&0xfc == 0xe0
}

// StartOf returns the start of the instruction that holds an offset, as scanning from
// the start of code would find it, but from only the bytes just before. It reports
// false if those do not tell, as after a long run of zeros.
//
// That scan meets one of any MaxLen offsets in a row. Scans from different offsets soon
// fall into step, so once those from all of them have, they are in step with it too.
func StartOf(code []byte, offset int) (int, bool) {
	const farthest = 1 << 10
	var in Inst
	for back := 3 * MaxLen; back < farthest; back *= 4 {
		at, starts := offset-back, uint32(1<<MaxLen-1) // a bit for each scan, counted from at
		if at <= 0 {
			at, starts = 0, 1
		}
		for at <= offset {
			in.Scan(code[at:])
			if starts == 1 && at+int(in.Len) > offset {
				return at, true
			}
			starts = starts&^1 | 1<<in.Len
			step := bits.TrailingZeros32(starts)
			at, starts = at+step, starts>>step
		}
	}
	return 0, false
}
