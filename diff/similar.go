package diff

import "slices"

// A nameless function that changed has only circumstantial evidence for its
// counterpart: what it is made of, its callers and callees, and its neighbours.
// Each misleads by itself, so they are added up, and two functions pair when each
// is clearly the other's best candidate.

const (
	maxGroupPairs = 1 << 10 // of candidates that one caller or one gap proposes
	maxAllPairs   = 1 << 18 // below which everything is a candidate
	maxScorings   = 6
	leastYield    = 4 // among many, a scoring that pairs fewer than one in these is the last
)

// A score is the resemblance of two sketches, from 0 to 1, and these weights on
// top. TestPairsOfRealReleases measures what a change to them does.
const (
	callsWeight     = 0.4 // for the same callers, and again for the same callees
	sizeWeight      = 0.3
	neighbourWeight = 0.1 // for each side

	leastResemblance = 0.1
	mostGrowth       = 4   // times
	leastLead        = 0.1 // over the next best candidate
	highScore        = 1.1
	fairScore        = 0.8
)

// A profile is what is known of a nameless function.
type profile struct {
	sketch  sketch
	symbol  int32
	size    uint64
	callers []int32 // the ids of the pairs that refer to it
	callees []int32 // the ids of the pairs that it refers to

	before, after int32 // the ids of the nearest pairs in the file

	best          int32
	score, second float64 // of the best candidate, and of the next best
}

// A group is symbols of each side, any two of which may be a pair.
type group [2][]int32

// noteCaller records what the two sides of a differing pair refer to.
func (m *matcher) noteCaller(id int32, edges group) {
	var g group
	for i := range edges {
		for _, edge := range edges[i] {
			if p := m.profileOf(i, edge); p != nil && (len(p.callers) == 0 || p.callers[len(p.callers)-1] != id) {
				p.callers, g[i] = append(p.callers, id), append(g[i], edge)
			}
		}
	}
	if len(g[0]) > 0 && len(g[1]) > 0 {
		m.groups = append(m.groups, g)
	}
}

// profileOf returns nil for all but a nameless function that has not paired.
func (m *matcher) profileOf(side int, i int32) *profile {
	if n := m.nodes[side][i]; n != nil && m.sides[side].partner[i] == none {
		return n.profile
	}
	return nil
}

// bySimilarity pairs the nameless functions whose score is at least some number.
func (m *matcher) bySimilarity(least float64) (progress bool) {
	for range maxScorings {
		m.sweep()
		left := m.updateProfiles()
		gaps := m.findGaps(left)
		isLarge := len(left[0])*len(left[1]) > maxAllPairs
		if !isLarge {
			m.scoreAll(left)
		} else {
			m.scoreGroups(gaps)
			m.groups = m.scoreGroups(m.groups)
		}
		joined := 0
		for _, a := range left[0] {
			pa := m.nodes[0][a].profile
			if pa.score < least {
				continue
			}
			if pb := m.nodes[1][pa.best].profile; pb.best == a && pa.score-max(pa.second, pb.second) >= leastLead {
				m.join(a, pa.best)
				joined++
			}
		}
		if joined == 0 {
			break
		}
		progress = true
		m.sweep()
		m.byReferrers()
		m.byWeakReferrers()
		if isLarge && joined*leastYield < len(left[0]) {
			break
		}
	}
	return progress
}

// updateProfiles starts a round of scoring, and returns the functions that take part.
func (m *matcher) updateProfiles() (left group) {
	for i, s := range m.sides {
		for _, at := range m.left[i] {
			p := m.profileOf(i, at)
			if p == nil {
				continue
			}
			p.best, p.score, p.second, p.callees = none, 0, 0, p.callees[:0]
			for _, edge := range m.nodes[i][at].edges {
				if id := s.idOf(edge); id != none {
					p.callees = append(p.callees, id)
				}
			}
			slices.Sort(p.callees)
			slices.Sort(p.callers)
			p.callees, left[i] = slices.Compact(p.callees), append(left[i], at)
		}
	}
	return left
}

// findGaps notes each function's neighbours, and groups those that follow or precede the same pair.
func (m *matcher) findGaps(left group) (gaps []group) {
	type place struct {
		id    int32
		after bool
	}
	runsA := map[place][]int32{}
	for i, s := range m.sides {
		for rest := left[i]; len(rest) > 0; {
			before, after := s.pairedAround(rest[0])
			n, _ := slices.BinarySearch(rest, after)
			run, places := rest[:n], [2]place{{s.idAt(before), false}, {s.idAt(after), true}}
			for _, at := range run {
				p := m.nodes[i][at].profile
				p.before, p.after = places[0].id, places[1].id
			}
			for j, place := range places {
				if i == 0 {
					runsA[place] = run
				} else if other := runsA[place]; other != nil && (j == 0 || m.nodes[0][other[0]].profile.before != places[0].id) {
					gaps = append(gaps, group{other, run})
				}
			}
			rest = rest[n:]
		}
	}
	return gaps
}

// pairedAround returns the nearest symbols before and after one that have paired.
// They may be just outside the list.
func (s *side) pairedAround(i int32) (before, after int32) {
	for before = i; before >= 0 && s.partner[before] == none; {
		before--
	}
	for after = i; int(after) < len(s.partner) && s.partner[after] == none; {
		after++
	}
	return before, after
}

func (s *side) idAt(i int32) int32 {
	if i < 0 || int(i) == len(s.partner) {
		return none
	}
	return s.idOf(i)
}

// scoreGroups returns the groups that still propose something.
func (m *matcher) scoreGroups(groups []group) []group {
	live := groups[:0]
	for _, g := range groups {
		for i, s := range m.sides {
			g[i] = slices.DeleteFunc(g[i], func(at int32) bool { return s.partner[at] != none })
		}
		if pairs := len(g[0]) * len(g[1]); pairs > 0 {
			live = append(live, g)
			if pairs <= maxGroupPairs {
				m.scoreAll(g)
			}
		}
	}
	return live
}

func (m *matcher) scoreAll(g group) {
	others := make([]*profile, 0, 32)
	for _, b := range g[1] {
		others = append(others, m.nodes[1][b].profile)
	}
	for _, at := range g[0] {
		a := m.nodes[0][at].profile
		for _, b := range others {
			if score := similarity(a, b); score > 0 {
				a.consider(b.symbol, score)
				b.consider(a.symbol, score)
			}
		}
	}
}

func (p *profile) consider(candidate int32, score float64) {
	switch {
	case candidate == p.best:
	case score > p.score:
		p.best, p.score, p.second = candidate, score, p.score
	default:
		p.second = max(p.second, score)
	}
}

// similarity adds up the evidence that two functions are one.
func similarity(a, b *profile) float64 {
	small, large := min(a.size, b.size), max(a.size, b.size, 1)
	if large > mostGrowth*small {
		return 0
	}
	content := a.sketch.resemblance(&b.sketch)
	if content < leastResemblance {
		return 0
	}
	score := content + sizeWeight*float64(small)/float64(large)
	score += callsWeight*overlap(a.callers, b.callers) + callsWeight*overlap(a.callees, b.callees)
	if a.before == b.before {
		score += neighbourWeight
	}
	if a.after == b.after {
		score += neighbourWeight
	}
	return score
}

// overlap is the share that two sorted sets have in common. Two empty ones say nothing either way.
func overlap(as, bs []int32) float64 {
	all, common := len(as)+len(bs), 0
	if all == 0 {
		return 0.5
	}
	for len(as) > 0 && len(bs) > 0 {
		switch {
		case as[0] < bs[0]:
			as = as[1:]
		case as[0] > bs[0]:
			bs = bs[1:]
		default:
			as, bs, common = as[1:], bs[1:], common+1
		}
	}
	return float64(common) / float64(all-common)
}
