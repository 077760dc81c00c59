package heap

import (
	"cmp"
	"slices"
	"strings"
)

// classNames merges the classes that have one name.
type classNames struct {
	names []string
	of    []uint32 // by ClassID
}

func newClassNames(classes []Class) *classNames {
	c, index := &classNames{of: make([]uint32, len(classes))}, map[string]uint32{}
	for id, class := range classes {
		if _, known := index[class.Name]; !known {
			index[class.Name], c.names = uint32(len(c.names)), append(c.names, class.Name)
		}
		c.of[id] = index[class.Name]
	}
	return c
}

func (t *tree) classTotals(names *classNames) []ClassTotal {
	totals := make([]ClassTotal, len(names.names))
	for o := top + 1; int(o) < len(t.class); o++ {
		c := &totals[names.of[t.class[o]]]
		if t.nodeOf[o] == unreachable {
			c.UnreachableInstances, c.UnreachableBytes = c.UnreachableInstances+1, c.UnreachableBytes+t.bytes(o)
		} else {
			c.Instances, c.Bytes = c.Instances+1, c.Bytes+t.bytes(o)
		}
	}
	// An instance that another of its class retains is not counted twice.
	countedUpTo := make([]node, len(totals))
	for n := node(1); int(n) < len(t.objectAt); n++ {
		if name := names.of[t.class[t.objectAt[n]]]; n >= countedUpTo[name] {
			totals[name].Retained, countedUpTo[name] = totals[name].Retained+t.retained(n), n+t.span[n]
		}
	}
	for i := range totals {
		totals[i].Name = names.names[i]
	}
	totals = slices.DeleteFunc(totals, func(c ClassTotal) bool { return c.Instances+c.UnreachableInstances == 0 })
	slices.SortFunc(totals, func(a, b ClassTotal) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Name, b.Name))
	})
	return totals
}

// holders groups the reachable instances of some classes by where their paths start, and by the class that refers to them.
func (t *tree) holders(picks func(class string) bool) []Holding {
	picked := make([]bool, len(t.classes))
	for id, class := range t.classes {
		picked[id] = class.Name != "" && picks(class.Name)
	}
	type key struct {
		start           object
		class, referrer ClassID
	}
	type group struct {
		Holding
		example object
	}
	var groups []*group
	index := map[key]*group{}
	start := make([]object, len(t.class))
	for _, o := range t.nearestFirst {
		from := t.referrer[o]
		if start[o] = start[from]; t.startsPath(from) {
			start[o] = o
		}
		if !picked[t.class[o]] {
			continue
		}
		k := key{start[o], t.class[o], t.class[from]}
		if index[k] == nil {
			index[k] = &group{Holding{Class: t.classOf(o).Name}, o}
			groups = append(groups, index[k])
		}
		index[k].Instances++
		index[k].Bytes += t.bytes(o)
	}
	const most = 100
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(b.Bytes, a.Bytes) })
	holdings := make([]Holding, min(len(groups), most))
	for i := range holdings {
		g := groups[i]
		g.Example, g.Path = t.index.address(g.example), t.path(t.firstReference(g.example), false)
		holdings[i] = g.Holding
	}
	return holdings
}
