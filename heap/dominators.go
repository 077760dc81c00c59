package heap

import "context"

// A vertex is a reachable object's number in depth-first order. top's is 1, and 0 is none.
type vertex = uint32

// A search is a depth-first search, and then the SEMI-NCA algorithm (Georgiadis, "Linear-time algorithms
// for dominators and related problems", 2005). Nothing recurses, and each array serves several steps in turn.
type search struct {
	*Graph
	count    vertex
	number   []vertex // by object
	objectAt []object
	parent   []vertex
	semi     []vertex
	label    []vertex
	// latest heads each vertex's list in fromLater: the references to it from vertices with higher numbers.
	latest    []uint32
	fromLater []struct{ from, next uint32 }
}

func newSearch(g *Graph) *search {
	array := func() []uint32 { return newArray[uint32](len(g.class) + 1) }
	s := &search{Graph: g, number: array(), objectAt: array(), parent: array(), semi: array(), label: array(), latest: array()}
	s.fromLater = newArray[struct{ from, next uint32 }](len(g.target) + 1)[:1] // most of which is never touched
	return s
}

// visit numbers the reachable objects. Most have one reference to them, which leaves nothing more to do.
func (s *search) visit() {
	s.count, s.number[top], s.semi[1] = 1, 1, 1
	s.visitFrom(0, s.certainRoots)
	s.visitFrom(s.certainRoots, uint32(len(s.roots)))
}

// visitFrom follows some of the roots, and passes over every reference to what earlier ones have led to.
func (s *search) visitFrom(firstRoot, endRoot uint32) {
	cursor, earlier := s.label, s.count // the next reference to follow
	cursor[1] = firstRoot
	for v := vertex(1); v != 0; {
		at, end := cursor[v], s.first[s.objectAt[v]+1]
		if v == 1 {
			end = endRoot
		}
		for ; at < end && s.number[s.target[at]] != 0; at++ {
			switch w := s.number[s.target[at]]; {
			case w <= earlier:
			case v < w:
				s.semi[w] = min(s.semi[w], v)
			case v > w && s.semi[w] != 1:
				s.fromLater = append(s.fromLater, struct{ from, next uint32 }{v, s.latest[w]})
				s.latest[w] = uint32(len(s.fromLater) - 1)
			}
		}
		if at == end {
			v = s.parent[v]
			continue
		}
		s.count++
		o, w := s.target[at], s.count
		cursor[v], cursor[w] = at+1, s.first[o]
		s.number[o], s.objectAt[w], s.parent[w], s.semi[w] = w, o, v, v
		v = w
	}
}

// findSemidominators leaves each vertex's parent in latest, since parent itself is compressed.
func (s *search) findSemidominators(ctx context.Context) {
	for w := s.count; w > 1; w-- {
		for e := s.latest[w]; e != 0; e = s.fromLater[e].next {
			s.semi[w] = min(s.semi[w], s.leastAbove(s.fromLater[e].from, w))
		}
		s.label[w], s.latest[w] = s.semi[w], s.parent[w]
		if w%(1<<20) == 0 && ctx.Err() != nil {
			return
		}
	}
}

// leastAbove returns the least semidominator of v and those of its ancestors that come after w.
func (s *search) leastAbove(v, w vertex) vertex {
	path := s.number[:0]
	for u := v; s.parent[u] > w; u = s.parent[u] {
		path = append(path, u)
	}
	for i := len(path) - 1; i >= 0; i-- {
		u := path[i]
		s.label[u] = min(s.label[u], s.label[s.parent[u]])
		s.parent[u] = s.parent[s.parent[u]]
	}
	return s.label[v]
}

// findDominators returns each vertex's immediate dominator: the nearest dominator of its parent that is
// not after its semidominator. Skew-binary jumps keep that climb logarithmic, even below a long list.
func (s *search) findDominators() []vertex {
	dominator, depth, jump := s.latest, s.label, s.parent
	dominator[1], depth[1], jump[1] = 1, 0, 1
	for w := vertex(2); w <= s.count; w++ {
		d := dominator[w]
		for d > s.semi[w] {
			if jump[d] > s.semi[w] {
				d = jump[d]
			} else {
				d = dominator[d]
			}
		}
		dominator[w], depth[w], jump[w] = d, depth[d]+1, d
		if far := jump[d]; depth[d]-depth[far] == depth[far]-depth[jump[far]] {
			jump[w] = jump[far]
		}
	}
	return dominator
}
