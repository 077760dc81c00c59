package elfcode

import (
	"cmp"
	"slices"
)

// joinColdParts gives each function the parts that the compiler split off and
// named after it.
func (f *file) joinColdParts(hotOf map[uint64]uint64) {
	wanted := map[string][]*name{}
	for i := range f.names {
		if n := &f.names[i]; !n.isPlain {
			if hot, ok := hotName(n.text); ok {
				wanted[hot] = nil
			}
		}
	}
	if len(wanted) == 0 {
		return
	}
	var lengths [256]bool // spares fetching the text of most names
	for hot := range wanted {
		lengths[uint8(len(hot))] = true
	}
	for i := range f.names {
		if !lengths[uint8(len(f.names[i].text))] {
			continue
		}
		if candidates, ok := wanted[f.names[i].text]; ok && len(candidates) < maxNamesakes {
			wanted[f.names[i].text] = append(candidates, &f.names[i])
		}
	}
	for i := range f.named.all {
		it := &f.named.all[i]
		if it.kind != kindFunction || it.nameCount != 1 || f.names[it.firstName].exported || f.names[it.firstName].isPlain {
			continue
		}
		cold := &f.names[it.firstName]
		hot, ok := hotName(cold.text)
		if !ok {
			continue
		}
		candidates := wanted[hot]
		if len(candidates) > 1 {
			candidates = slices.DeleteFunc(slices.Clone(candidates), func(n *name) bool { return n.scope != cold.scope })
		}
		if len(candidates) == 1 {
			hotOf[it.start] = candidates[0].address
		}
	}
}

// maxNamesakes bounds the search among static functions of one name. A cold
// part that is not placed by name is still placed by who jumps to it.
const maxNamesakes = 256

func sortJumps(jumps []jump) []jump {
	slices.SortFunc(jumps, func(a, b jump) int {
		if a.to != b.to {
			return cmp.Compare(a.to, b.to)
		}
		return cmp.Compare(a.from, b.from)
	})
	return slices.Compact(jumps)
}

// joinByJumps finds the cold parts of a stripped file: code that only one
// function reaches, and in a way that no function is entered.
func (f *file) joinByJumps(jumps []jump, hotOf map[uint64]uint64) {
	for jumps = sortJumps(jumps); len(jumps) > 0; {
		first, n, telling := jumps[0], 0, false
		for ; n < len(jumps) && jumps[n].to == first.to; n++ {
			telling = telling || jumps[n].telling
		}
		sole := first.from != 0 && jumps[n-1].from == first.from
		// A cold part jumps back into its hot part, which may have no other caller.
		if jumps = jumps[n:]; sole && f.unwind.startsInFrame(first.from) {
			continue
		}
		if sole && (telling || f.unwind.startsInFrame(first.to)) {
			hotOf[first.to] = first.from
		}
	}
}

// setColdParts records which items are parts of others. Only one that is no part itself can have parts.
func (f *file) setColdParts(hotOf map[uint64]uint64) {
	f.cold = make(map[uint64][]span, len(hotOf))
	for i := 0; i < len(f.named.all) && len(hotOf) > 0; i++ {
		it := &f.named.all[i]
		it.part = 0
		hot, ok := hotOf[it.start]
		if _, isPart := hotOf[hot]; !ok || isPart {
			continue
		}
		if owner := f.named.at(hot); owner != nil && owner.start == hot && owner.kind == kindFunction && len(f.cold[hot]) < maxParts {
			f.cold[hot] = append(f.cold[hot], it.span)
			it.part = uint8(len(f.cold[hot]))
		}
	}
}

// maxParts bounds the cold parts of one function; any more are functions of their own.
const maxParts = 64
