package heap

import (
	"cmp"
	"slices"
)

// An accumulation is one object in which memory gathers, or many alike.
type accumulation struct {
	nodes    []node // the largest first
	retained uint64
}

func (a *accumulation) add(t *tree, n node) {
	a.nodes, a.retained = append(a.nodes, n), a.retained+t.retained(n)
	if last := len(a.nodes) - 1; t.retained(n) > t.retained(a.nodes[0]) {
		a.nodes[0], a.nodes[last] = a.nodes[last], a.nodes[0]
	}
}

// An ownerSearch goes down the dominator tree for the places that a person would name.
type ownerSearch struct {
	*tree
	// least is the size of an owner worth naming.
	least   uint64
	pending []node
	alike   map[likeness]*accumulation
	found   []*accumulation
}

// A likeness is what the objects of one row share: their class, and what refers to them.
type likeness struct {
	class, referrer string
	// from is the holder, and step its reference, where those tell the object from all others.
	from object
	step string
}

// leastShare is the part of the heap, as one in so many, below which nothing is an owner.
const leastShare = 500

func (t *tree) accumulations() []*accumulation {
	s := &ownerSearch{tree: t, least: max(t.retained(0)/leastShare, 1), alike: map[likeness]*accumulation{}}
	for s.divide(0); len(s.pending) > 0; {
		last := len(s.pending) - 1
		n := s.pending[last]
		s.pending = s.pending[:last]
		s.descend(n)
	}
	s.found = slices.DeleteFunc(s.found, func(a *accumulation) bool { return a.retained < s.least })
	slices.SortStableFunc(s.found, func(a, b *accumulation) int { return cmp.Compare(b.retained, a.retained) })
	return s.found
}

// divide considers each thing that a node retains by itself.
func (s *ownerSearch) divide(n node) {
	for child := range s.children(n) {
		if s.retained(child) >= s.least || s.isHolder(child) {
			s.pending = append(s.pending, child)
		} else {
			s.add(child)
		}
	}
}

func (s *ownerSearch) isHolder(n node) bool { c := s.classAt(n); return c.Holder || c.Statics }

// descend follows the chain of objects that each retain nearly all that n does. Its first is the
// owner, unless the chain leads to a holder, or to an object that only ties unlike things together.
func (s *ownerSearch) descend(n node) {
	nearlyAll := s.retained(n) - s.retained(n)/10
	for end := n; ; {
		if s.isHolder(end) {
			s.divide(end)
			return
		}
		var large []node
		for child := range s.children(end) {
			if s.retained(child) >= s.least {
				large = append(large, child)
			}
		}
		switch i := slices.IndexFunc(large, func(child node) bool { return s.retained(child) >= nearlyAll }); {
		case i >= 0:
			end = large[i]
			continue
		case s.tiesTogether(end, large):
			s.divide(end)
		default:
			s.add(n)
		}
		return
	}
}

// tiesTogether tells an application's object, with a cache here and a queue there, from a node
// or an array of a collection. The large things in a collection are of its own class, or hold more like it.
func (s *ownerSearch) tiesTogether(n node, large []node) bool {
	var sum uint64
	for _, child := range large {
		if s.isHolder(child) {
			return true
		}
		if s.classAt(child).Name == s.classAt(n).Name {
			return false
		}
		sum += s.retained(child)
	}
	if s.classAt(n).Counting != nil { // such as a queue, with a segment at each end
		return false
	}
	isArray := func(n node) bool { return s.classAt(n).Fields == nil }
	// Several arrays side by side are the keys and values of one table.
	return len(large) > 1 && !isArray(n) && slices.ContainsFunc(large, func(child node) bool { return !isArray(child) }) && sum >= s.retained(n)/4*3
}

func (s *ownerSearch) add(n node) {
	o := s.objectAt[n]
	from := s.referrer[o]
	key := likeness{class: s.classOf(o).Name, referrer: s.classOf(from).Name}
	// What is small joins its like, so that a thousand threads' buffers are one row. What is large and has a name of its own stays apart.
	if s.retained(n) >= s.least && s.classOf(from).Fields != nil {
		key.step = s.step(s.firstReference(o), false)
		if s.classOf(from).Statics {
			key.from = from
		}
	} else if s.retained(n) >= s.least && from == top {
		key.step = withoutNumbers(s.step(s.firstReference(o), false))
	}
	a := s.alike[key]
	if a == nil {
		a = new(accumulation)
		s.alike[key], s.found = a, append(s.found, a)
	}
	a.add(s.tree, n)
}

// withoutNumbers makes the threads of a pool alike.
func withoutNumbers(label string) string {
	return string(slices.DeleteFunc([]byte(label), func(c byte) bool { return '0' <= c && c <= '9' }))
}

func (t *tree) owners(names *classNames) []Owner {
	found := t.accumulations()
	objects := make([]object, len(found))
	for i, a := range found {
		objects[i] = t.objectAt[a.nodes[0]]
	}
	others := t.otherPaths(objects)
	owners := make([]Owner, len(found))
	for i, a := range found {
		o := objects[i]
		owners[i] = Owner{
			Address: t.index.address(o), Class: t.classOf(o).Name, Count: uint64(len(a.nodes)), Retained: a.retained,
			Path: t.path(t.firstReference(o), false), SharedWith: others[o],
			Entries: t.entries(len(a.nodes), func(i int) object { return t.objectAt[a.nodes[i]] }),
		}
		owners[i].Objects, owners[i].Contents = t.contents(a.nodes, names)
	}
	return owners
}

// contents counts what some nodes retain, and returns its largest classes.
func (t *tree) contents(nodes []node, names *classNames) (objects uint64, largest []Content) {
	const most = 3
	all := make([]Content, len(names.names))
	for _, n := range nodes {
		objects += uint64(t.span[n])
		for _, o := range t.objectAt[n : n+t.span[n]] {
			c := &all[names.of[t.class[o]]]
			c.Instances, c.Bytes = c.Instances+1, c.Bytes+t.bytes(o)
		}
	}
	for i, c := range all {
		if c.Instances > 0 {
			largest = append(largest, Content{names.names[i], c.Instances, c.Bytes})
		}
	}
	slices.SortStableFunc(largest, func(a, b Content) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return objects, slices.Clone(largest[:min(len(largest), most)])
}
