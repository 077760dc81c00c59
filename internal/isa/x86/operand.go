package x86

import "iter"

// A Placed is an instruction in a block of code.
type Placed struct {
	Inst
	Addr   uint64
	Offset int    // in the block
	Code   []byte // from the instruction to the block's end
}

// Each yields the instructions of a block at addr. It yields the same Placed each time.
func Each(block []byte, addr uint64) iter.Seq[*Placed] {
	return func(yield func(*Placed) bool) {
		var in Placed
		for ; in.Offset < len(block); in.Offset += int(in.Len) {
			in.Addr, in.Code = addr+uint64(in.Offset), block[in.Offset:]
			in.Scan(in.Code)
			if !yield(&in) {
				return
			}
		}
	}
}

// End is the address of the next instruction.
func (in *Placed) End() uint64 { return in.Addr + uint64(in.Len) }

// A Field is the bytes of an operand, which a reference can stand for.
type Field struct {
	Offset uint32 // in the block
	Width  uint16 // 0 if there is no such operand
}

// ImmField is the immediate, or a relative branch's offset.
func (in *Placed) ImmField() Field {
	return Field{uint32(in.Offset) + uint32(in.ImmOff), uint16(in.ImmLen)}
}

// DispField is the displacement.
func (in *Placed) DispField() Field {
	return Field{uint32(in.Offset) + uint32(in.DispOff), uint16(in.DispLen)}
}

// Leaves returns the PC-relative operand, if there is one and it leads out of the block.
func (in *Placed) Leaves() (field Field, target uint64, ok bool) {
	target, ok = in.Target(in.Code, in.Addr)
	if !ok || target-(in.Addr-uint64(in.Offset)) < uint64(in.Offset+len(in.Code)) {
		return field, target, false
	}
	if in.Relative {
		return in.ImmField(), target, true
	}
	return in.DispField(), target, true
}
