package diff

import (
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/code"
)

// These bound the work on symbols that stay alike however they are looked at.
const (
	maxRounds     = 24 // of pairing by content and by referrers in turn
	maxDepth      = 6  // of callees looked through to tell two symbols apart
	maxCandidates = 64 // tried for one of several identical symbols
)

// A matcher pairs the symbols that their names could not: by content, and by
// who refers to them.
type matcher struct {
	*pairing
	sides [2]*side
	nodes [2][]*node // by symbol; nil for one that paired by name or would not load
	left  [2][]int32 // the nodes that were unpaired when last looked at
	twins [2][]int32 // those of them whose shape the other side has too

	rename bool    // symbols with different names may pair
	fresh  []link  // not counted yet
	weak   []link  // between symbols whose content differs
	groups []group // of nameless functions that one pair refers to

	classes map[uint64]class // by colour
}

type class struct {
	count [2]int32
	last  int32
}

type node struct {
	fingerprint
	key      uint64 // of its name; zero if it has none
	colour   uint64
	referred bool // by another node
	followed bool // its pair's edges have become links
}

func pairByContent(p *pairing, outcomes []outcome, facets code.Facets) error {
	m := &matcher{pairing: p, sides: [2]*side{&p.a, &p.b}, left: [2][]int32{p.a.unpaired(), p.b.unpaired()}}
	if len(m.left[0]) == 0 || len(m.left[1]) == 0 {
		return nil
	}
	partial := p.a.source.Partial || p.b.source.Partial
	if err := m.pruneCandidates(); err != nil {
		return err
	}
	for i := range m.sides {
		if err := m.load(i, facets); err != nil {
			return err
		}
	}
	m.findTwins()
	for i := range outcomes {
		m.fresh = append(m.fresh, outcomes[i].links...)
		if edges := outcomes[i].edges; edges != nil {
			m.noteCaller(p.a.idOf(int32(i)), *edges)
		}
	}

	// From the best evidence to the least. Each new pair may explain others.
	m.converge()
	for _, step := range []func() bool{
		func() bool {
			return p.joinUnique(func(s *code.Symbol) name { return name{s.PairKey(), s.Name, s.Datum} })
		},
		func() bool { m.rename = !partial; return m.rename },
		func() bool { return m.bySimilarity(highScore) },
		m.byOrderAmongEquals,
		m.byOutline,
		func() bool { return m.bySimilarity(fairScore) },
		m.byNeighbours,
		m.byOrderAmongNamesakes,
	} {
		if step() {
			m.converge()
		}
	}
	return nil
}

func (m *matcher) load(i int, facets code.Facets) error {
	s, left := m.sides[i], m.left[i]
	nodes, storage := make([]*node, len(s.partner)), make([]node, len(left))
	m.nodes[i] = nodes
	err := inBatches(len(left), func(h *hasher, at int) {
		n, symbol := &storage[at], s.symbol(left[at])
		var ok bool
		if n.fingerprint, ok = h.fingerprint(s.source, left[at], facets); !ok {
			return
		}
		if symbol.Datum {
			n.shape, n.outline = ^n.shape, ^n.outline
		}
		if !symbol.Anonymous {
			n.key = xxh3.HashString(symbol.PairKey())
		}
		nodes[left[at]] = n
	})
	for at := range storage {
		for _, edge := range storage[at].edges {
			if nodes[edge] != nil && edge != left[at] {
				nodes[edge].referred = true
			}
		}
	}
	m.left[i] = slices.DeleteFunc(left, func(i int32) bool { return nodes[i] == nil })
	return err
}

func (m *matcher) findTwins() {
	sidesOf := make(map[uint64]uint8, len(m.left[0]))
	for i, list := range m.left {
		for _, at := range list {
			n := m.nodes[i][at]
			if n.colour = n.shape; i == 0 || sidesOf[n.shape] != 0 {
				sidesOf[n.shape] |= 1 << i
			}
		}
	}
	for i, list := range m.left {
		for _, at := range list {
			if sidesOf[m.nodes[i][at].shape] == 0b11 {
				m.twins[i] = append(m.twins[i], at)
			}
		}
	}
	m.classes = make(map[uint64]class, len(m.twins[0]))
}

func (m *matcher) converge() {
	for range maxRounds {
		m.sweep()
		if len(m.left[0]) == 0 || len(m.left[1]) == 0 {
			return
		}
		progress := m.byColour()
		m.sweep()
		if !m.byReferrers() && !progress && !m.byWeakReferrers() {
			return
		}
	}
}

// sweep takes the nodes that have paired off the lists.
func (m *matcher) sweep() {
	for _, a := range m.left[0] {
		if m.a.partner[a] != none {
			m.follow(a)
		}
	}
	for i, s := range m.sides {
		isPaired := func(n int32) bool { return s.partner[n] != none }
		m.left[i], m.twins[i] = slices.DeleteFunc(m.left[i], isPaired), slices.DeleteFunc(m.twins[i], isPaired)
	}
}

// follow links what the two sides of a new pair refer to.
func (m *matcher) follow(a int32) {
	na, nb := m.nodes[0][a], m.nodes[1][m.a.partner[a]]
	if na == nil || nb == nil || na.followed {
		return
	}
	na.followed = true
	m.noteCaller(m.a.idOf(a), group{na.edges, nb.edges})
	if na.outline != nb.outline || len(na.edges) != len(nb.edges) {
		m.fresh = zipUnpaired(m.fresh, m.pairing, na.edges, nb.edges)
		return
	}
	for i, edge := range na.edges {
		if m.free(edge, nb.edges[i]) {
			m.fresh = append(m.fresh, link{a: edge, b: nb.edges[i]})
		}
	}
}

// zipUnpaired hints that the unpaired symbols of two lists correspond in order,
// if there are as many in each.
func zipUnpaired(links []link, p *pairing, as, bs []int32) []link {
	distinct := func(s *side, edges []int32) (list []int32) {
		seen := map[int32]bool{}
		for _, edge := range edges {
			if s.partner[edge] == none && !seen[edge] {
				seen[edge] = true
				list = append(list, edge)
			}
		}
		return list
	}
	if len(as) == 0 || len(bs) == 0 {
		return links
	}
	if as, bs = distinct(&p.a, as), distinct(&p.b, bs); len(as) == len(bs) {
		for i := range as {
			links = append(links, link{a: as[i], b: bs[i], hint: true})
		}
	}
	return links
}

// paint colours each node by its content and the paired symbols it refers to.
func (m *matcher) paint(withKey bool) {
	for i, s := range m.sides {
		for _, at := range m.twins[i] {
			n := m.nodes[i][at]
			if n.colour = mix(n.shape, uint64(at-s.leader[at])); withKey {
				n.colour = mix(n.shape, n.key)
			}
			for _, edge := range n.edges {
				n.colour = mix(n.colour, uint64(s.idOf(edge)))
			}
		}
	}
}

// deepen mixes into the colours of some nodes those of the unpaired symbols that they refer to.
func (m *matcher) deepen(lists [2][]int32) {
	for i, s := range m.sides {
		deeper := make([]uint64, len(lists[i]))
		for j, at := range lists[i] {
			deeper[j] = m.nodes[i][at].colour
			for _, edge := range m.nodes[i][at].edges {
				if callee := m.nodes[i][edge]; callee != nil && s.idOf(edge) == none {
					deeper[j] = mix(deeper[j], callee.colour)
				}
			}
		}
		for j, at := range lists[i] {
			m.nodes[i][at].colour = deeper[j]
		}
	}
}

// byColour pairs the nodes whose colour is unique, at the least depth where any is.
func (m *matcher) byColour() (progress bool) {
	m.paint(!m.rename)
	lists := m.twins
	for depth, colours := 0, 0; ; depth++ {
		clear(m.classes)
		for i, list := range lists {
			for _, at := range list {
				if c, ok := m.classes[m.nodes[i][at].colour]; ok || i == 0 {
					c.count[i]++
					c.last = at
					m.classes[m.nodes[i][at].colour] = c
				}
			}
		}
		// Looking deeper can only help those that are alike on both sides so far.
		var alike [2][]int32
		for i, list := range lists {
			for _, at := range list {
				switch c := m.classes[m.nodes[i][at].colour]; {
				case c.count == [2]int32{1, 1} && i == 0:
					m.join(at, c.last)
					progress = true
				case c.count[1] > 0 && !progress:
					alike[i] = append(alike[i], at)
				}
			}
		}
		isStable := len(m.classes) == colours && len(alike[0])+len(alike[1]) == len(lists[0])+len(lists[1])
		if progress || isStable || depth == maxDepth || len(alike[0]) == 0 {
			return progress
		}
		lists, colours = alike, len(m.classes)
		m.deepen(lists)
	}
}

// byReferrers pairs equal symbols that paired ones refer to from the same
// place, and then those that they refer to.
func (m *matcher) byReferrers() (progress bool) {
	for len(m.fresh) > 0 {
		links := m.fresh
		m.fresh = nil
		for _, l := range m.elect(links) {
			na, nb := m.nodes[0][l.a], m.nodes[1][l.b]
			switch {
			case na == nil || nb == nil || !m.free(l.a, l.b):
			case na.shape != nb.shape || !m.rename && na.key != nb.key:
				m.weak = append(m.weak, l)
			default:
				m.join(l.a, l.b)
				m.follow(l.a)
				progress = true
			}
		}
	}
	return progress
}

// byWeakReferrers pairs symbols that changed, by their referrers. Two with
// different names stay apart unless their content is equal: a call to something
// else is a change in the caller.
func (m *matcher) byWeakReferrers() (progress bool) {
	links := m.elect(m.weak)
	m.weak = nil
	for _, l := range links {
		na, nb := m.nodes[0][l.a], m.nodes[1][l.b]
		switch {
		case !m.free(l.a, l.b):
		case l.hint && (na.profile != nil || nb.profile != nil): // that is for bySimilarity
		case na.key == nb.key, m.rename && (na.key == 0 || nb.key == 0 || na.shape == nb.shape):
			m.join(l.a, l.b)
			progress = true
		case !m.rename:
			m.weak = append(m.weak, l)
		}
	}
	return progress
}

// elect returns the distinct links that could still hold, those with the most
// votes first, so that one changed reference does not mislead. A link stays a hint
// if it got no other vote.
func (m *matcher) elect(links []link) []link {
	const hintVotes, fullVotes = 1, 4
	type result struct {
		votes int
		firm  bool
	}
	results := map[link]result{}
	for _, l := range links {
		if !m.free(l.a, l.b) {
			continue
		}
		r := results[link{a: l.a, b: l.b}]
		if l.hint {
			r.votes += hintVotes
		} else {
			r.votes, r.firm = r.votes+fullVotes, true
		}
		results[link{a: l.a, b: l.b}] = r
	}
	type candidate struct {
		link
		votes int
	}
	candidates := make([]candidate, 0, len(results))
	for l, r := range results {
		candidates = append(candidates, candidate{link{l.a, l.b, !r.firm}, r.votes})
	}
	slices.SortFunc(candidates, func(x, y candidate) int { return cmp.Or(y.votes-x.votes, int(x.a-y.a), int(x.b-y.b)) })
	elected := make([]link, len(candidates))
	for i := range candidates {
		elected[i] = candidates[i].link
	}
	return elected
}
