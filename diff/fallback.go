package diff

import (
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// These rules pair what neither content nor referrers could.

// byOrderAmongEquals pairs symbols that nothing tells apart. Those that nothing
// refers to go first, and each choice is followed through before the next.
func (m *matcher) byOrderAmongEquals() (progress bool) {
	m.sweep()
	m.paint(true)
	classes := map[uint64][]int32{}
	for _, referred := range [2]bool{false, true} {
		for _, b := range m.twins[1] {
			if n := m.nodes[1][b]; n.referred == referred {
				classes[n.colour] = append(classes[n.colour], b)
			}
		}
		for _, a := range m.twins[0] {
			n := m.nodes[0][a]
			if m.a.partner[a] != none || n.referred && !referred {
				continue
			}
			class := classes[n.colour]
			for len(class) > 0 && m.b.partner[class[0]] != none {
				class = class[1:]
			}
			classes[n.colour] = class
			for _, b := range class[:min(len(class), maxCandidates)] {
				if m.free(a, b) && m.edgesAgree(n, m.nodes[1][b]) {
					m.join(a, b)
					m.follow(a)
					m.byReferrers()
					progress = true
					break
				}
			}
		}
	}
	return progress
}

func (m *matcher) edgesAgree(a, b *node) bool {
	return slices.EqualFunc(a.edges, b.edges, func(a, b int32) bool {
		na, nb := m.nodes[0][a], m.nodes[1][b]
		return m.paired(a, b) || m.free(a, b) && na != nil && nb != nil && na.colour == nb.colour
	})
}

// byOutline pairs nameless symbols and namesakes that differ only in what they refer to.
func (m *matcher) byOutline() bool {
	m.sweep()
	return joinUnique(m.pairing, m.left[0], m.left[1], func(side int, i int32) (uint64, bool) {
		return mix(m.nodes[side][i].outline, m.nodes[side][i].key), true
	})
}

// byNeighbours pairs runs of nameless symbols that are as long on both sides
// and follow the same pair, but no two functions that have little in common.
func (m *matcher) byNeighbours() (progress bool) {
	const leastForNeighbours = 0.3
	run := func(s *side, from int32) (n int32) {
		for int(from+n) < len(s.partner) && s.partner[from+n] == none && s.symbol(from+n).Anonymous {
			n++
		}
		return n
	}
	for a := int32(0); int(a) < len(m.a.partner); a++ {
		n := run(&m.a, a)
		if n == 0 {
			continue
		}
		var b int32
		if a > 0 {
			b = m.a.partner[a-1] + 1
		}
		if (a == 0 || b > 0) && run(&m.b, b) == n {
			for i := range n {
				pa, pb := m.profileOf(0, a+i), m.profileOf(1, b+i)
				if m.free(a+i, b+i) && (pa == nil || pb == nil || pa.sketch.resemblance(&pb.sketch) >= leastForNeighbours) {
					m.join(a+i, b+i)
					progress = true
				}
			}
		}
		a += n
	}
	return progress
}

// byOrderAmongNamesakes pairs what is left of each name, in order.
func (m *matcher) byOrderAmongNamesakes() (progress bool) {
	nameOf := func(s *code.Symbol) name { return name{key: s.PairKey(), datum: s.Datum} }
	waiting := map[name][]int32{}
	for _, b := range m.b.unpaired() {
		if s := m.b.symbol(b); !s.Anonymous {
			waiting[nameOf(s)] = append(waiting[nameOf(s)], b)
		}
	}
	for _, a := range m.a.unpaired() {
		s := m.a.symbol(a)
		if list := waiting[nameOf(s)]; len(list) > 0 && !s.Anonymous {
			m.join(a, list[0])
			waiting[nameOf(s)] = list[1:]
			progress = true
		}
	}
	return progress
}
