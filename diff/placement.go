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

// An addressPair is where one constant is on each side.
type addressPair [2]uint64

// noteAddresses records where two equal constants are, if the program can tell.
func (c *comparer) noteAddresses(a, b *code.Target) {
	if ca, cb := &c.fa.Constants[a.Index], &c.fb.Constants[b.Index]; ca.AddressTaken && cb.AddressTaken {
		c.taken = append(c.taken, addressPair{ca.Address + uint64(a.Offset), cb.Address + uint64(b.Offset)})
	}
}

// keepAddresses returns what noteAddresses recorded for one pair, in storage that many pairs share.
func (c *comparer) keepAddresses() []addressPair {
	const chunk = 1024
	if cap(c.kept)-len(c.kept) < len(c.taken) {
		c.kept = make([]addressPair, 0, max(chunk, len(c.taken)))
	}
	c.kept = append(c.kept, c.taken...)
	return c.kept[len(c.kept)-len(c.taken):]
}

// doubtCopies looks at constants whose address is taken. They are compared by
// content, but a program can also ask whether two of them are at one address, as
// it does of a sentinel. So those that share an address on one side must on the other.
func doubtCopies(outcomes []outcome) {
	crossed := crossedAddresses(outcomes)
	for i := 0; i < len(outcomes) && len(crossed) > 0; i++ {
		if o := &outcomes[i]; o.doubt == "" && slices.ContainsFunc(o.taken, func(p addressPair) bool { return crossed[p] }) {
			o.doubt = "it takes the address of another copy of an equal constant, which matters if the program compares addresses"
		}
	}
}

// crossedAddresses returns the pairs to leave out so that the rest are one to one.
// It keeps those that most references agree on, and then those with the fewest rivals.
func crossedAddresses(outcomes []outcome) map[addressPair]bool {
	var all []addressPair
	for i := range outcomes {
		if outcomes[i].changed == 0 {
			all = append(all, outcomes[i].taken...)
		}
	}
	// The number of other addresses that one stands opposite, where there are several.
	rivals := [2]map[uint64]int{{}, {}}
	distinct := slices.Clone(all)
	for side := range rivals {
		slices.SortFunc(distinct, func(p, q addressPair) int {
			if p[side] != q[side] {
				return cmp.Compare(p[side], q[side])
			}
			return cmp.Compare(p[1-side], q[1-side])
		})
		distinct = slices.Compact(distinct)
		for i := 1; i < len(distinct); i++ {
			if distinct[i][side] == distinct[i-1][side] {
				rivals[side][distinct[i][side]]++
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
