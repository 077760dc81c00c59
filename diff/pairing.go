package diff

import (
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// none stands for no symbol.
const none = -1

// A pairing says which symbol of side A is which of side B.
//
// Any one-to-one pairing is sound, because every pair is then compared under
// it; a poor one costs only noise. So the rules that build it may guess.
type pairing struct {
	a, b side

	// aliased holds the pairs of groups, by their leaders, in which either has
	// several names. Linkers fold identical functions, so one group may pair
	// with several.
	aliased map[[2]int32]bool

	used []atomic.Bool // for side A: whether a comparison met a reference to it

	mismatch mismatch
}

func newPairing(a, b *code.Source) *pairing {
	return &pairing{a: newSide(a), b: newSide(b), aliased: map[[2]int32]bool{}, used: make([]atomic.Bool, len(a.Symbols))}
}

type side struct {
	source  *code.Source
	partner []int32 // the symbol's counterpart
	leader  []int32 // the first of its aliases

	// id, by leader, is equal on both sides for groups that pair, and none for
	// one that has not.
	id []int32
}

func newSide(s *code.Source) side {
	n := len(s.Symbols)
	all := make([]int32, 3*n)
	side := side{source: s, partner: all[:n], leader: all[n : 2*n], id: all[2*n:]}
	for i := range s.Symbols {
		side.partner[i], side.leader[i], side.id[i] = none, int32(i), none
		if s.Symbols[i].Alias && i > 0 {
			side.leader[i] = side.leader[i-1]
		}
	}
	return side
}

func (s *side) symbol(i int32) *code.Symbol { return &s.source.Symbols[i] }

func (s *side) idOf(i int32) int32 { return s.id[s.leader[i]] }

func (s *side) leaderOf(i int32) int32 {
	if i == none {
		return none
	}
	return s.leader[i]
}

func (s *side) hasAliases(i int32) bool {
	return s.leader[i] != i || int(i+1) < len(s.leader) && s.leader[i+1] == i
}

func (s *side) unpaired() []int32 {
	count := 0
	for _, partner := range s.partner {
		if partner == none {
			count++
		}
	}
	list := make([]int32, 0, count)
	for i, partner := range s.partner {
		if partner == none {
			list = append(list, int32(i))
		}
	}
	return list
}

func (p *pairing) join(a, b int32) {
	p.a.partner[a], p.b.partner[b] = b, a
	la, lb := p.a.leader[a], p.b.leader[b]
	if p.b.id[lb] == none {
		p.b.id[lb] = lb
		if p.a.id[la] != none {
			p.b.id[lb] = p.a.id[la]
		}
	}
	if p.a.id[la] == none {
		p.a.id[la] = p.b.id[lb]
	}
	if p.a.hasAliases(a) || p.b.hasAliases(b) {
		p.aliased[[2]int32{la, lb}] = true
	}
}

// paired reports whether a reference to a is a reference to b.
func (p *pairing) paired(a, b int32) bool {
	return p.a.partner[a] == b || p.aliased[[2]int32{p.a.leader[a], p.b.leader[b]}]
}

// free reports whether a and b could still pair.
func (p *pairing) free(a, b int32) bool {
	return p.a.partner[a] == none && p.b.partner[b] == none && p.a.symbol(a).Datum == p.b.symbol(b).Datum
}

// A name is what a symbol pairs by.
type name struct {
	key, qualifier string
	datum          bool
}

// pairByName starts a pairing with the symbols whose key, or else whose key and
// scope, is unique on both sides.
func pairByName(a, b *code.Source) *pairing {
	p := newPairing(a, b)
	p.joinUnique(func(s *code.Symbol) name { return name{s.PairKey(), "", s.Datum} })
	p.joinUnique(func(s *code.Symbol) name { return name{s.PairKey(), s.Scope, s.Datum} })
	return p
}

// joinUnique pairs the named symbols for which nameOf is unique among those
// that are left on each side.
func (p *pairing) joinUnique(nameOf func(*code.Symbol) name) bool {
	listA, listB := p.a.unpaired(), p.b.unpaired()
	if len(listA) == 0 || len(listB) == 0 {
		return false
	}
	hashAll := func(side *side, list []int32) []uint64 {
		hashes := make([]uint64, len(side.partner))
		for _, i := range list {
			n := nameOf(side.symbol(i))
			if hashes[i] = mix(xxh3.HashString(n.key), xxh3.HashString(n.qualifier)); n.datum {
				hashes[i] = ^hashes[i]
			}
		}
		return hashes
	}
	var hashes [2][]uint64
	sides, lists := [2]*side{&p.a, &p.b}, [2][]int32{listA, listB}
	if parallel.For(len(sides), func(i int) error { hashes[i] = hashAll(sides[i], lists[i]); return nil }) != nil {
		return false // a file has lost its names, and the report will meet the same fault
	}
	return joinUnique(p, listA, listB, func(side int, i int32) (uint64, bool) { return hashes[side][i], !sides[side].symbol(i).Anonymous })
}

// joinUnique pairs the symbols whose key occurs once in each list.
func joinUnique(p *pairing, listA, listB []int32, keyOf func(side int, i int32) (uint64, bool)) (progress bool) {
	const several = -2
	slots := make(map[uint64]int32, len(listA))
	pairs := make([][2]int32, 0, len(listA))
	for _, a := range listA {
		key, ok := keyOf(0, a)
		if !ok {
			continue
		}
		if slot, seen := slots[key]; seen {
			pairs[slot][0] = several
		} else {
			slots[key] = int32(len(pairs))
			pairs = append(pairs, [2]int32{a, none})
		}
	}
	for _, b := range listB {
		key, ok := keyOf(1, b)
		if slot, seen := slots[key]; ok && seen {
			if pairs[slot][1] == none {
				pairs[slot][1] = b
			} else {
				pairs[slot][1] = several
			}
		}
	}
	for _, pair := range pairs {
		if pair[0] >= 0 && pair[1] >= 0 {
			p.join(pair[0], pair[1])
			progress = true
		}
	}
	return progress
}
