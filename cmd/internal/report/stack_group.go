package report

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A threadKind is what threads must share, besides their frames, to be shown as one.
type threadKind struct {
	state                            process.State
	managed, syscall, channel, ended string
	daemon, virtual, unmoved         bool
	progress                         stack.Progress
	waitsFor                         stack.Lock
	task                             string // its kind, if it is not mounted
	creator                          *stack.Frame
	alone                            *stack.Thread // set for a thread that has a story of its own
	rows                             uint64        // a hash
}

// kindOfWait leaves of a wait only what kind it is.
func kindOfWait(l stack.Lock) stack.Lock {
	kind := stack.Lock{Class: l.Class, Action: l.Action}
	if l.Action != "" {
		kind.Thing = "a " + l.Class
	}
	return kind
}

// kindOf leaves the rows to be set.
func (p *stackPrinter) kindOf(t *stack.Thread) threadKind {
	kind := threadKind{
		state: t.State, managed: t.ManagedState, channel: t.WaitChannel, ended: t.Truncated,
		daemon: t.Daemon, virtual: t.Virtual, unmoved: t.Unmoved && t.Progress == "", progress: t.Progress,
	}
	if t.Syscall != nil {
		kind.syscall = t.Syscall.Name
	}
	if t.Task != nil {
		kind.creator = t.Task.CreatedBy
	}
	if isUnmounted(t) {
		kind.task = t.Task.Kind
	}
	if l := t.WaitingOn; l != nil && (p.mentions[t].inQueue || l.OwnerID != "" && l.Class != "task" || l.Name != "") {
		kind.waitsFor = l.Shared()
	} else if l != nil {
		kind.waitsFor = kindOfWait(*l)
	}
	if p.Full || t.Signal != nil || t.Exception != "" {
		kind.alone = t
	}
	return kind
}

func hashRows(rows []row, seed maphash.Seed) (hash uint64) {
	var name uint64
	for i, r := range rows {
		if i == 0 || r.Function != rows[i-1].Function {
			name = maphash.String(seed, r.Function)
		}
		hash = hash*31 + name + uint64(shownPC(r))<<16
		if r.folded == 0 {
			hash += uint64(r.Line)
		}
	}
	return hash
}

// A frameSlice tells that two threads have the very same frames, without reading them.
type frameSlice struct {
	first  *stack.Frame
	length int
}

func sliceOf(frames []stack.Frame) frameSlice {
	if len(frames) == 0 {
		return frameSlice{}
	}
	return frameSlice{&frames[0], len(frames)}
}

// haveOneStack reports whether two threads share their frames, and have no locks of their own in them.
func haveOneStack(a, b *stack.Thread) bool {
	return sliceOf(a.Frames) == sliceOf(b.Frames) && len(a.Holds) == 0 && len(b.Holds) == 0
}

// Twins are tasks that share all that could tell them apart, and so need no closer look.
type twins struct {
	frames  frameSlice
	lock    *stack.Lock
	creator *stack.Frame
	managed string
	unmoved bool
}

func (p *stackPrinter) twinsOf(t *stack.Thread) (twins, bool) {
	if p.Full || !isUnmounted(t) || t.Truncated != "" || t.Exception != "" || len(t.Holds) > 0 {
		return twins{}, false
	}
	return twins{sliceOf(t.Frames), t.WaitingOn, t.Task.CreatedBy, t.ManagedState, t.Unmoved}, len(t.Frames) > 0
}

// groupThreads puts together the threads that look the same, in the order of the findings that they are in.
func (p *stackPrinter) groupThreads(threads []*stack.Thread) (groups [][]*stack.Thread) {
	if len(threads) == 1 {
		return [][]*stack.Thread{threads}
	}
	type group struct {
		index int
		rows  []row // nil if they are too many to keep
	}
	known := map[threadKind]group{}
	seed := maphash.MakeSeed()
	var rows, others []row
	var listed *stack.Thread // whose rows those are
	var hash uint64
	rowsOf := func(g group) []row {
		if g.rows != nil {
			return g.rows
		}
		others = p.appendRows(others[:0], groups[g.index][0])
		return others
	}
	isAlike := func(g group, t *stack.Thread) bool {
		first := groups[g.index][0]
		return haveOneStack(first, t) || slices.EqualFunc(rowsOf(g), rows, sameRow) && sameClasses(first.Holds, t.Holds)
	}
	const mostRows = 256
	const mostTwins = 4096 // each may have a lock of its own
	groupOf := map[twins]int{}
	for _, t := range threads {
		key, hasTwins := p.twinsOf(t)
		if i, ok := groupOf[key]; ok && hasTwins {
			groups[i] = append(groups[i], t)
			continue
		}
		if listed == nil || !haveOneStack(listed, t) {
			rows, listed = p.appendRows(rows[:0], t), t
			hash = hashRows(rows, seed)
		}
		kind := p.kindOf(t)
		kind.rows = hash
		if g, ok := known[kind]; ok && isAlike(g, t) {
			groups[g.index] = append(groups[g.index], t)
			if hasTwins && len(groupOf) < mostTwins {
				groupOf[key] = g.index
			}
			continue
		}
		if kind.alone == nil && len(rows) <= mostRows {
			known[kind] = group{len(groups), slices.Clone(rows)}
		} else if kind.alone == nil {
			known[kind] = group{index: len(groups)}
		}
		groups = append(groups, []*stack.Thread{t})
	}
	const last = math.MaxInt
	rank := func(t *stack.Thread) int {
		if t.State == process.Running {
			return cmp.Or(p.mentions[t].rank, last-1)
		}
		return cmp.Or(p.mentions[t].rank, last)
	}
	slices.SortStableFunc(groups, func(a, b []*stack.Thread) int { return cmp.Compare(rank(a[0]), rank(b[0])) })
	return groups
}

func sameClasses(a, b []stack.Lock) bool {
	return slices.EqualFunc(a, b, func(x, y stack.Lock) bool { return x.Class == y.Class })
}
