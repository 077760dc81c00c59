package elf

import (
	"debug/elf"
	"encoding/binary"
	"iter"

	"github.com/sonde-tools/sonde/internal/binread"
)

// SectionRELR is SHT_RELR, the packed form of relative relocations.
const SectionRELR elf.SectionType = 19

// A Relocation is an entry of a 64-bit SHT_RELA section.
type Relocation struct {
	Offset       uint64
	Symbol, Type uint32
	Addend       int64
}

// RelocationSize is the size of such an entry.
const RelocationSize = 24

// Relocations yields the entries of a 64-bit SHT_RELA section.
func Relocations(s *Section) iter.Seq[Relocation] {
	return func(yield func(Relocation) bool) {
		le := binary.LittleEndian
		for b := s.Data; len(b) >= RelocationSize; b = b[RelocationSize:] {
			if !yield(Relocation{le.Uint64(b), le.Uint32(b[12:]), le.Uint32(b[8:]), int64(le.Uint64(b[16:]))}) {
				return
			}
		}
	}
}

// PackedRelocations yields the addresses in a 64-bit SHT_RELR section. An even
// entry is an address, and an odd one a bitmap of the 63 words that follow.
func PackedRelocations(s *Section) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		var next uint64
		for r := binread.New(s.Name, s.Data); r.Len() >= 8; {
			entry := r.U64()
			bits, words := entry>>1, uint64(63)
			if entry&1 == 0 {
				next, bits, words = entry, 1, 1
			}
			for address := next; bits != 0; bits, address = bits>>1, address+8 {
				if bits&1 != 0 && !yield(address) {
					return
				}
			}
			next += 8 * words
		}
	}
}
