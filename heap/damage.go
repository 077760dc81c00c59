package heap

import (
	"cmp"
	"slices"
	"sort"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
)

// A stray is a reference that leads to no object.
type stray struct {
	from object
	to   process.Addr
}

// mostStrays bounds those that a graph keeps.
const mostStrays = 1 << 20

// countDangling looks only at reachable objects, since garbage may refer to what is long gone.
func (t *tree) countDangling() (count uint64) {
	if t.expectsDangling || !slices.Contains(t.target, top) {
		return 0
	}
	for _, o := range t.objectAt {
		for _, target := range t.refs(o) {
			if target == top && !t.classOf(o).Untyped {
				count++
			}
		}
	}
	return count
}

// checkSizes fails if the program refers to many places within one large object.
// Its length is then corrupt, and would make an owner of whatever holds it.
func (t *tree) checkSizes() error {
	const large, many = 4 << 10, 8
	if t.estimatesSizes {
		return nil
	}
	strays := slices.DeleteFunc(slices.Clone(t.strays), func(s stray) bool { return t.nodeOf[s.from] == unreachable || t.classOf(s.from).Untyped })
	slices.SortFunc(strays, func(a, b stray) int { return cmp.Compare(a.to, b.to) })
	strays = slices.CompactFunc(strays, func(a, b stray) bool { return a.to == b.to })
	for i := range t.class {
		o := object(i)
		if t.bytes(o) < large || t.nodeOf[o] == unreachable {
			continue
		}
		start := t.index.address(o)
		end := start + process.Addr(t.bytes(o))
		lastStray := sort.Search(len(strays), func(i int) bool { return strays[i].to > start }) + many - 1
		if lastStray < len(strays) && strays[lastStray].to < end || i+many < len(t.class) && t.index.address(o+many) < end {
			return advice.Damagedf("the %s at %v claims %d bytes, but other objects lie there, so no size can be trusted", t.classOf(o).Name, start, t.bytes(o))
		}
	}
	return nil
}
