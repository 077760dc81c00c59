package report

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A threadKind is what threads must share, besides their frames, to be shown as one.
type threadKind struct {
	state                            process.State
	managed, syscall, channel, ended string
	daemon, virtual, unmoved         bool
	waitsFor                         stack.Lock
	alone                            *stack.Thread // set for a thread that has a story of its own
	frames                           uint64        // a hash
}

// groupThreads puts together the threads that are doing the same, with the most telling groups first.
func groupThreads(d *stack.Dump, apart bool) [][]*stack.Thread {
	deadlocked := map[*stack.Thread]bool{}
	for _, t := range slices.Concat(d.Cycles...) {
		deadlocked[t] = true
	}
	var groups [][]*stack.Thread
	index := map[threadKind]int{}
	seed := maphash.MakeSeed()
	for _, t := range d.Threads {
		kind := threadKind{
			state: t.State, managed: t.ManagedState, channel: t.WaitChannel, ended: t.Truncated,
			daemon: t.Daemon, virtual: t.Virtual, unmoved: t.Unmoved,
		}
		if t.Syscall != nil {
			kind.syscall = t.Syscall.Name
		}
		if t.WaitingOn != nil {
			if kind.waitsFor = *t.WaitingOn; kind.waitsFor.OwnerID == "" {
				kind.waitsFor.Addr = 0
			}
		}
		for i := range t.Frames {
			f := &t.Frames[i]
			kind.frames = kind.frames*31 + maphash.String(seed, f.Function) + uint64(f.PC.Addr())<<16 + uint64(f.Line)
		}
		if apart || t.Signal != nil || t.Exception != "" || deadlocked[t] {
			kind.alone = t
		}
		if i, ok := index[kind]; ok && sameFrames(groups[i][0].Frames, t.Frames) && sameClasses(groups[i][0].Holds, t.Holds) {
			groups[i] = append(groups[i], t)
		} else {
			index[kind], groups = len(groups), append(groups, []*stack.Thread{t})
		}
	}
	rank := func(t *stack.Thread) int {
		return slices.Index([]bool{t.Signal != nil, deadlocked[t], t.State == process.Running, t.State == process.Uninterruptible, true}, true)
	}
	slices.SortStableFunc(groups, func(a, b []*stack.Thread) int { return cmp.Compare(rank(a[0]), rank(b[0])) })
	return groups
}

func sameClasses(a, b []stack.Lock) bool {
	return slices.EqualFunc(a, b, func(x, y stack.Lock) bool { return x.Class == y.Class })
}

func sameFrame(a, b *stack.Frame) bool {
	return a.PC == b.PC && a.Line == b.Line && a.Function == b.Function && a.Tier == b.Tier && a.Note == b.Note && sameClasses(a.Holds, b.Holds)
}

func sameFrames(a, b []stack.Frame) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if !sameFrame(&a[i], &b[i]) {
			return false
		}
	}
	return true
}

// A run is the frames from start on, which repeat with a period.
type run struct{ start, period, times int }

// foldFrames finds recursion: each frame is in one run, most of them of one frame once.
func foldFrames(frames []stack.Frame) (runs []run) {
	const longestPeriod, fewestTimes = 64, 3
	for at := 0; at < len(frames); {
		best := run{at, 1, 1}
		for period := 1; period <= longestPeriod && at+fewestTimes*period <= len(frames); period++ {
			end := at + period
			for end < len(frames) && sameFrame(&frames[end], &frames[end-period]) {
				end++
			}
			if times := (end - at) / period; times >= fewestTimes && times*period > best.times*best.period {
				best = run{at, period, times}
			}
			if best.times*best.period >= 2*longestPeriod {
				break
			}
		}
		runs, at = append(runs, best), at+best.period*best.times
	}
	return runs
}
