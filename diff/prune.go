package diff

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/code"
)

// pruneCandidates spares fingerprinting the functions that have neither a namesake nor
// one with the same bytes on the other side. That misses one that was renamed and
// had a jump lengthened too, so it is done only between builds that differ widely.
func (m *matcher) pruneCandidates() error {
	const many, fewNameless = 200, 16
	least := min(len(m.left[0]), len(m.left[1]))
	if least < many {
		return nil
	}
	var lists [2][]int32
	var keys [2]map[uint64]bool
	for i, s := range m.sides {
		nameless := 0
		for _, at := range m.left[i] {
			if symbol := s.symbol(at); !symbol.Datum {
				if lists[i] = append(lists[i], at); symbol.Anonymous {
					nameless++
				}
			}
		}
		if nameless > fewNameless {
			return nil
		}
		keys[i] = make(map[uint64]bool, len(lists[i]))
		for _, at := range lists[i] {
			keys[i][xxh3.HashString(s.symbol(at).PairKey())] = true
		}
	}
	lists, err := m.withCounterparts(lists, func(_ *hasher, s *side, at int32) uint64 { return s.symbol(at).Size })
	if err == nil {
		lists, err = m.withCounterparts(lists, (*hasher).maskedCode)
	}
	if mostlyRenamed := 2*min(len(lists[0]), len(lists[1])) > least; mostlyRenamed || err != nil {
		return err
	}
	for i, s := range m.sides {
		m.left[i] = slices.DeleteFunc(m.left[i], func(at int32) bool {
			symbol := s.symbol(at)
			_, hasTwin := slices.BinarySearch(lists[i], at)
			return !symbol.Datum && !symbol.Anonymous && !hasTwin && !keys[1-i][xxh3.HashString(symbol.PairKey())]
		})
	}
	return nil
}

// withCounterparts keeps the symbols that have the same measure as one in the other list.
func (m *matcher) withCounterparts(lists [2][]int32, measure func(*hasher, *side, int32) uint64) (kept [2][]int32, err error) {
	var measures [2][]uint64
	var has [2]map[uint64]bool
	for i, s := range m.sides {
		measures[i], has[i] = make([]uint64, len(lists[i])), map[uint64]bool{}
		if err := inBatches(len(lists[i]), func(h *hasher, n int) { measures[i][n] = measure(h, s, lists[i][n]) }); err != nil {
			return kept, err
		}
		for _, value := range measures[i] {
			has[i][value] = true
		}
	}
	for i, list := range lists {
		for n, at := range list {
			if has[1-i][measures[i][n]] {
				kept[i] = append(kept[i], at)
			}
		}
	}
	return kept, nil
}

// maskedCode hashes a function's bytes outside its references.
func (h *hasher) maskedCode(s *side, at int32) uint64 {
	if h.form = h.form[:0]; s.source.Load(int(at), code.Code.Set(), &h.f) == nil {
		for i := range h.f.Blocks {
			h.form = appendMasked(h.form, wholeOf(&h.f.Blocks[i]))
		}
	}
	return xxh3.Hash(h.form)
}
