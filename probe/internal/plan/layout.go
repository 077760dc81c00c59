package plan

import (
	"cmp"
	"errors"
	"slices"
	"sort"
)

// A layout is a set of disjoint windows, being searched for.
type layout struct {
	body    *body
	windows []window // in order
	effort  int
}

// A window is a range of a body's instructions.
type window struct {
	first, last    int
	hop            uint64
	forEntry, kept bool
	cost           int // as a candidate
}

func (w window) holds(i int) bool { return w.first <= i && i <= w.last }

const (
	// maxEffort bounds the windows tried for one site, those for its branches included.
	maxEffort = 64
	// hopReach is how far from a short jump a host is looked for. It leaves room for a host's own length.
	hopReach = 100
)

func (l *layout) clone() *layout { return &layout{body: l.body, windows: slices.Clone(l.windows)} }

func (l *layout) bounds(w window) (start, end uint64) {
	return l.body.insts[w.first].Addr, l.body.insts[w.last].End()
}

// find returns the index of the window that holds an instruction, or -1.
func (l *layout) find(i int) int {
	if at := l.from(i); at < len(l.windows) && l.windows[at].holds(i) {
		return at
	}
	return -1
}

// from returns the index of the first window that does not end before an instruction.
func (l *layout) from(i int) int {
	return sort.Search(len(l.windows), func(at int) bool { return l.windows[at].last >= i })
}

// cover puts an instruction in a window with a long jump. On failure nothing changes.
func (l *layout) cover(i int) bool {
	if l.find(i) >= 0 {
		return true
	}
	if w, ok := l.plain(i); ok {
		l.windows = slices.Insert(l.windows, l.from(i), w)
		return true
	}
	l.effort = maxEffort
	return l.coverWithin(i)
}

// plain finds the window that most sites get, with no search: the instruction, the padding after it,
// and what runs into it. That takes no other window's instructions, and needs no branch displaced.
func (l *layout) plain(i int) (w window, ok bool) {
	insts := l.body.insts
	isClosed := func(i int) bool { return !insts[i].landing && insts[i].jumper == 0 }
	for w = (window{first: i, last: i}); !l.takes(w, l.body.jumpLen); {
		switch after := w.last + 1; {
		case after < len(insts) && !insts[after].reached && insts[after].movable() && isClosed(after):
			w.last++
		case w.first > 0 && isClosed(w.first) && insts[w.first-1].reached:
			w.first--
		default:
			return w, false
		}
	}
	return w, insts[i].reached && l.from(w.first) == l.from(w.last+1) && l.find(w.last) < 0 && l.body.canDisplace(w.first, w.last)
}

func (l *layout) coverWithin(i int) bool {
	if l.find(i) >= 0 {
		return true
	}
	return slices.ContainsFunc(l.candidates(i, i, func(w window) bool { return l.takes(w, l.body.jumpLen) }), l.adopt)
}

// takes reports whether a jump of the given length fits at a window's start.
func (l *layout) takes(w window, length uint64) bool {
	start, end := l.bounds(w)
	return end-start >= length && !crossesPage(start, length)
}

// coverWithHop puts an instruction in a window with a short jump, which leads
// to a long one in another window's spare bytes. Only x86-64 has need of that.
func (l *layout) coverWithHop(i int) bool {
	if l.find(i) >= 0 {
		return true
	}
	l.effort = maxEffort
	insts, before := l.body.insts, l.windows
	for _, short := range l.candidates(i, i, func(w window) bool { return l.takes(w, ShortJumpLen) }) {
		if l.takes(short, l.body.jumpLen) {
			continue // cover has tried it
		}
		from := insts[short.first].Addr
		short.hop = from // until it is known; no window may merge with this one now
		if l.adopt(short) {
			low, high := l.body.around(i, hopReach)
			for _, host := range l.candidates(low, high, func(w window) bool { return l.spare(w, from) != 0 }) {
				if hop := l.spare(host, from); l.adopt(host) {
					l.windows[l.find(i)].hop = hop
					return true
				}
			}
		}
		l.windows = before
	}
	return false
}

// spare returns where in a window a hop can go that a short jump at from reaches, or 0.
func (l *layout) spare(w window, from uint64) uint64 {
	start, end := l.bounds(w)
	if !l.takes(w, JumpLen) {
		return 0
	}
	for at := start + JumpLen; at+JumpLen <= end; at++ {
		distance := int64(at - from - ShortJumpLen)
		taken := slices.ContainsFunc(l.windows, func(o window) bool { return o.hop < at+JumpLen && at < o.hop+JumpLen })
		if distance == int64(int8(distance)) && !taken && !crossesPage(at, JumpLen) {
			return at
		}
	}
	return 0
}

// candidates lists, the cheapest first, the smallest windows that fit and that
// hold one of the instructions from low to high. Each includes the windows it overlaps.
func (l *layout) candidates(low, high int, fits func(window) bool) []window {
	const mostInstructions = 12
	b := l.body
	var found []window
	for first := high; first >= 0 && first > low-mostInstructions; first-- {
		if !b.insts[first].reached {
			continue
		}
		for last := max(first, low); last < min(len(b.insts), max(first, low)+mostInstructions); last++ {
			w, ok := l.merged(window{first: first, last: last})
			if !ok || !b.canDisplace(w.first, w.last) {
				break
			}
			if fits(w) {
				w.cost = l.cost(w)
				found = append(found, w)
				break
			}
		}
	}
	slices.SortStableFunc(found, func(x, y window) int { return cmp.Compare(x.cost, y.cost) })
	return slices.Compact(found)
}

func (l *layout) merged(w window) (window, bool) {
	for _, other := range l.windows[l.from(w.first):] {
		if other.first > w.last {
			break
		}
		if other.hop != 0 {
			return w, false
		}
		w = window{first: min(w.first, other.first), last: max(w.last, other.last), forEntry: w.forEntry || other.forEntry}
	}
	return w, true
}

// cost prefers few new windows, and then no displaced call, whose return the
// processor would mispredict.
func (l *layout) cost(w window) int {
	cost := 0
	for i := w.first; i <= w.last; i++ {
		if l.find(i) < 0 {
			cost++
		}
	}
	if l.body.insts[w.last].Flow.IsCall() {
		cost += 10
	}
	for _, jumper := range l.needs(w) {
		if l.find(jumper) < 0 {
			cost += 30
		}
	}
	return cost
}

// needs lists the branches from outside a window to its inside.
func (l *layout) needs(w window) []int {
	var jumpers []int
	for i := w.first + 1; i <= w.last; i++ {
		for jumper := range l.body.jumpers(i) {
			if !w.holds(jumper) {
				jumpers = append(jumpers, jumper)
			}
		}
	}
	return jumpers
}

// adopt adds a window and all that it needs, or nothing.
func (l *layout) adopt(w window) bool {
	if l.effort--; l.effort < 0 {
		return false
	}
	before := l.windows
	l.windows = slices.Concat(before[:l.from(w.first)], []window{w}, before[l.from(w.last+1):])
	for _, jumper := range l.needs(w) {
		if !l.coverWithin(jumper) {
			l.windows = before
			return false
		}
	}
	return true
}

// finish turns the layout into its public form.
func (l *layout) finish(exits bool) ([]Window, error) {
	count := 0
	for _, w := range l.windows {
		count += w.last - w.first + 1
	}
	windows, insts := make([]Window, len(l.windows)), make([]Inst, 0, count)
	for i, w := range l.windows {
		out := &windows[i]
		out.Start, out.End = l.bounds(w)
		out.Hop, out.ForEntry, out.Kept = w.hop, w.forEntry, w.kept
		for j := w.first; j <= w.last; j++ {
			if in := &l.body.insts[j]; in.reached {
				insts = append(insts, Inst{in.Addr, l.body.code(in), in.Flow, in.Exit && exits})
			}
		}
		out.Insts, insts = slices.Clip(insts), insts[len(insts):]
	}
	if !l.order(windows) {
		return nil, errors.New("its jumps depend on each other across pages, and cannot be written one at a time")
	}
	return windows, nil
}

// order sets the phases, and reports whether there is an order. A window is
// written after the branches that lead into it have been displaced, a hop after
// its host, and a short jump after its hop. Writes to one page can share a phase.
func (l *layout) order(windows []Window) bool {
	const mostPhases = 32
	for changed := true; changed; {
		changed = false
		after := func(phase *uint8, addr uint64, earlier uint8, earlierAddr uint64) {
			if addr/PageSize != earlierAddr/PageSize {
				earlier++
			}
			if *phase < earlier {
				*phase, changed = earlier, true
			}
		}
		for i, w := range l.windows {
			out := &windows[i]
			for _, jumper := range l.needs(w) {
				source := &windows[l.find(jumper)]
				after(&out.Phase, out.Start, source.Phase, source.Start)
			}
			if w.hop != 0 {
				host := &windows[slices.IndexFunc(windows, func(h Window) bool { return h.Start < w.hop && w.hop < h.End })]
				after(&out.HopPhase, w.hop, host.Phase, host.Start)
				after(&out.Phase, out.Start, out.HopPhase, w.hop)
			}
			if out.Phase > mostPhases {
				return false
			}
		}
	}
	return true
}
