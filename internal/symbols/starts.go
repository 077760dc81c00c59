package symbols

import (
	"bytes"
	stdelf "debug/elf"
	"hash/maphash"
	"slices"
)

// A nameIndex finds the functions of a symbol table by name, in a hash table with open addressing.
type nameIndex struct {
	seed  maphash.Seed
	slots []uint32 // one more than a symbol's index
}

func (s *symbolTable) bareName(i int) []byte {
	name, _, _ := bytes.Cut(s.Name(s.At(i)), []byte("@"))
	return name
}

func (s *symbolTable) indexNames() *nameIndex {
	const mostOfOneName = 256 // and its neighbours; a damaged table may have a million
	x := &nameIndex{maphash.MakeSeed(), make([]uint32, 4*s.Len()+1)}
	for i := range s.Len() {
		if symbol := s.At(i); symbol.Type() != stdelf.STT_FUNC || !symbol.Defined() {
			continue
		}
		at := maphash.Bytes(x.seed, s.bareName(i)) % uint64(len(x.slots))
		for probes := 0; x.slots[at] != 0 && probes < mostOfOneName; probes++ {
			at = (at + 1) % uint64(len(x.slots))
		}
		x.slots[at] = uint32(i + 1)
	}
	return x
}

// Starts returns the addresses of the functions that have a symbol's name. Static ones may share it.
func (t *Table) Starts(name string) (starts []uint64) {
	for _, s := range t.symbolTables() {
		x := s.byName()
		for at := maphash.String(x.seed, name) % uint64(len(x.slots)); x.slots[at] != 0; at = (at + 1) % uint64(len(x.slots)) {
			if i := int(x.slots[at] - 1); string(s.bareName(i)) == name && !slices.Contains(starts, s.At(i).Value) {
				starts = append(starts, s.At(i).Value)
			}
		}
		if s.complete {
			break
		}
	}
	return starts
}
