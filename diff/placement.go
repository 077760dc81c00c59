package diff

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/code"
)

// alignments compares the facts named [code.Alignment].
func (c *comparer) alignments(facet code.Facet) likeness {
	as, bs := alignmentsOf(&c.fa, facet), alignmentsOf(&c.fb, facet)
	for subject, a := range as {
		if b, ok := bs[subject]; ok && a != b {
			return unlike
		}
	}
	const own = ""
	if bs[own] == 0 && misses(c.addresses[1], as[own]) || as[own] == 0 && misses(c.addresses[0], bs[own]) {
		return unlike
	}
	return equal
}

func misses(address, alignment uint64) bool { return alignment != 0 && address%alignment != 0 }

// alignmentsOf returns f's alignments by the name of their subject, which is empty for f itself.
func alignmentsOf(f *code.Function, facet code.Facet) map[string]uint64 {
	found := map[string]uint64{}
	for i := range f.Facts {
		if fact := &f.Facts[i]; fact.Facet == facet && fact.Name == code.Alignment {
			subject := ""
			if len(fact.Targets) > 0 {
				subject = fact.Targets[0].Name
			}
			found[subject], _ = strconv.ParseUint(fact.Value, 10, 64) // what is no number asks for nothing
		}
	}
	return found
}

// An addressPair is where one thing is on each side.
type addressPair [2]uint64

// A constantPair is where a constant is, and where the one is that it follows; see [code.Block].
type constantPair struct{ at, follows addressPair }

// noteAddresses records where two equal constants are, if the program can tell.
func (c *comparer) noteAddresses(a, b *code.Target) {
	ca, cb := &c.fa.Constants[a.Index], &c.fb.Constants[b.Index]
	isInside := uint64(a.Offset) < uint64(max(1, len(ca.Bytes))) // an end is the address of whatever follows
	if ca.AddressTaken && cb.AddressTaken && isInside {
		at := addressPair{ca.Address + uint64(a.Offset), cb.Address + uint64(b.Offset)}
		c.taken = append(c.taken, constantPair{at, addressPair{ca.Follows, cb.Follows}})
	}
}

// keepAddresses returns what noteAddresses recorded for one pair, in storage that many pairs share.
func (c *comparer) keepAddresses() []constantPair {
	const chunk = 1024
	if cap(c.kept)-len(c.kept) < len(c.taken) {
		c.kept = make([]constantPair, 0, max(chunk, len(c.taken)))
	}
	c.kept = append(c.kept, c.taken...)
	return c.kept[len(c.kept)-len(c.taken):]
}

// doubtConstants looks at constants whose address is taken. They are compared by
// content, but a program can also ask whether two of them are at one address, as
// it does of a sentinel, and how far apart two elements of one array are.
func doubtConstants(outcomes []outcome) {
	var all []addressPair
	for i := range outcomes {
		for j := 0; j < len(outcomes[i].taken) && outcomes[i].changed == 0; j++ {
			all = append(all, outcomes[i].taken[j].at)
		}
	}
	distinct := sortedBySide(slices.Clone(all), 0)
	crossed := crossedAddresses(all, distinct)
	for i := range outcomes {
		o := &outcomes[i]
		for _, p := range o.taken {
			if crossed[p.at] {
				o.doubt = cmp.Or(o.doubt, "it takes the address of another copy of an equal constant, which matters if the program compares addresses")
			}
			if p.follows[0] == 0 || p.follows[1] == 0 || !hasSlid(p.at, p.follows) {
				continue
			}
			if _, followsSame := slices.BinarySearchFunc(distinct, p.follows, compareBySide(0)); followsSame {
				o.doubt = cmp.Or(o.doubt, "it may take the address of another element of a nameless constant; compare files with symbols to tell")
			}
		}
	}
}

// hasSlid reports whether something is at another distance from an array, by more than its own alignment explains.
func hasSlid(at, array addressPair) bool {
	const mostAlignment = 4096
	low, apart := at[0]|at[1]|mostAlignment, int64((at[1]-array[1])-(at[0]-array[0]))
	return max(apart, -apart) >= int64(low&-low)
}

func compareBySide(side int) func(p, q addressPair) int {
	return func(p, q addressPair) int {
		if p[side] != q[side] {
			return cmp.Compare(p[side], q[side])
		}
		return cmp.Compare(p[1-side], q[1-side])
	}
}

// sortedBySide sorts pairs in place, and drops those that are repeated.
func sortedBySide(pairs []addressPair, side int) []addressPair {
	slices.SortFunc(pairs, compareBySide(side))
	return slices.Compact(pairs)
}

// crossedAddresses returns the pairs to leave out so that the rest are one to one.
// It keeps those that most references agree on, and then those with the fewest rivals.
func crossedAddresses(all, distinct []addressPair) map[addressPair]bool {
	// The number of other addresses that one stands opposite, where there are several.
	rivals := [2]map[uint64]int{{}, {}}
	for side, sorted := range [2][]addressPair{distinct, sortedBySide(slices.Clone(distinct), 1)} {
		for i := 1; i < len(sorted); i++ {
			if sorted[i][side] == sorted[i-1][side] {
				rivals[side][sorted[i][side]]++
			}
		}
	}
	rivalsOf := func(p addressPair) int { return rivals[0][p[0]] + rivals[1][p[1]] }
	votes := map[addressPair]int{}
	for _, p := range all {
		if rivalsOf(p) > 0 {
			votes[p]++
		}
	}
	crossed, used := map[addressPair]bool{}, [2]map[uint64]bool{{}, {}}
	for _, p := range slices.SortedFunc(maps.Keys(votes), func(p, q addressPair) int {
		return cmp.Or(votes[q]-votes[p], rivalsOf(p)-rivalsOf(q), slices.Compare(p[:], q[:]))
	}) {
		if used[0][p[0]] || used[1][p[1]] {
			crossed[p] = true
		} else {
			used[0][p[0]], used[1][p[1]] = true, true
		}
	}
	return crossed
}
