package vm

import (
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/process"
)

// A RelocationKind is a relocInfo::relocType.
type RelocationKind uint8

// The kinds of relocation that matter from outside.
const (
	RelocOop         RelocationKind = 1
	RelocVirtualCall RelocationKind = 2
	RelocDirectCall  RelocationKind = 3 // a virtual call with one possible target
	RelocStaticCall  RelocationKind = 4
	RelocStaticStub  RelocationKind = 5
	RelocExternal    RelocationKind = 7
	RelocInternal    RelocationKind = 8
	RelocSection     RelocationKind = 9
	RelocMetadata    RelocationKind = 12
	relocPrefix      RelocationKind = 15
	RelocPostCallNop RelocationKind = 16
	RelocBarrier     RelocationKind = 18
)

// A Relocation marks an instruction, or a word among the constants, that the VM
// may have to change (relocInfo.hpp).
type Relocation struct {
	Addr   process.Addr
	Kind   RelocationKind
	Format uint8
	// Index is into the nmethod's oops or metadata. It is zero for a value that is
	// only in the instruction, and for a call that is bound by its bytecode.
	Index uint32
	// Cache is the instruction that loads a virtual call's inline cache.
	Cache process.Addr
}

// Relocations decodes an nmethod's relocations, which are in address order.
func (r *Reader) Relocations(b *Blob) []Relocation {
	const valueBits = 16
	port := r.port()
	kindBits, formatBits, unit := r.relocationKindBits(), port.relocationFormatBits, port.relocationUnit
	offsetBits := valueBits - kindBits - formatBits
	lengthFlag := uint16(1) << (valueBits - kindBits - 1)
	s := binread.New("relocations", r.Read(b.Relocations))
	all := make([]Relocation, 0, s.Len()/2)
	var data []int16
	for addr := b.Constants.Start; s.Len() >= 2; {
		value := s.U16()
		kind := RelocationKind(value >> (valueBits - kindBits))
		if small := value & (lengthFlag - 1); kind == relocPrefix && value&lengthFlag == 0 {
			data = append(data[:0], int16(small))
			continue
		} else if kind == relocPrefix {
			for data = data[:0]; len(data) < int(small) && s.Err() == nil; {
				data = append(data, int16(s.U16()))
			}
			continue
		}
		addr += unit * process.Addr(value&(1<<offsetBits-1))
		reloc := Relocation{Addr: addr, Kind: kind, Format: uint8(value >> offsetBits & (1<<formatBits - 1))}
		switch first, second := unpackTwo(data); {
		case kind == RelocVirtualCall && r.Release == 8:
			reloc.Cache = addr - unit*process.Addr(unpackOne(data))
		case kind == RelocVirtualCall:
			reloc.Cache, reloc.Index = addr-unit*process.Addr(first), uint32(second)
		case (kind == RelocOop || kind == RelocMetadata) && !r.code.Immutable.OK:
			reloc.Index = uint32(first)
		default:
			reloc.Index = uint32(unpackOne(data))
		}
		if data = data[:0]; kind != 0 {
			all = append(all, reloc)
		}
	}
	r.Fail(s.Err())
	return all
}

// CheckRelocations fails unless they lie in the nmethod, and those of calls on calls in its code.
func (r *Reader) CheckRelocations(b *Blob, all []Relocation, code []byte) {
	startsWithCall := r.port().startsWithCall
	for _, reloc := range all {
		offset := uint64(reloc.Addr - b.Code.Start)
		isCall := reloc.Kind == RelocVirtualCall || reloc.Kind == RelocDirectCall || reloc.Kind == RelocStaticCall
		if reloc.Addr > b.Code.End || isCall && offset < uint64(len(code)) && !startsWithCall(code[offset:]) {
			r.Failf("its relocations are not in a form that sonde knows")
		}
	}
}

// unpackOne reads an integer of none, one or two shorts.
func unpackOne(data []int16) int32 {
	switch len(data) {
	case 0:
		return 0
	case 1:
		return int32(data[0])
	}
	return int32(data[0])<<16 | int32(uint16(data[1]))
}

func unpackTwo(data []int16) (first, second int32) {
	split := min(1, len(data))
	if len(data) > 2 {
		split = 2
	}
	return unpackOne(data[:split]), unpackOne(data[split:])
}
