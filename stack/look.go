package stack

import (
	"cmp"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// Look captures and walks the threads that a plan picks, and takes another look
// at those whose walk needed more than was captured. It sets the plan's Extra,
// During and Beside itself. The snapshot is the first, with the longest pause of all.
func (w *Walker) Look(plan process.Plan) (*process.Snapshot, []*Thread, error) {
	l := &looking{Walker: w, plan: plan}
	l.plan.Extra, l.plan.During, l.plan.Beside = l.extra, l.during, w.ReadsAtSample()
	first, err := w.target.Capture(l.plan)
	if err != nil {
		return nil, nil, err
	}
	attempts := make([]attempt, len(first.Threads))
	if err := l.walkAll(first, func(i int) *attempt { return &attempts[i] }); err != nil {
		return nil, nil, err
	}
	var unfinished []*attempt
	for i := range attempts {
		// Another sample would be whole only if it fell outside the large frame, where the thread may seldom be.
		const brief = 20 * time.Millisecond
		if a := &attempts[i]; a.wantsAnother() && !l.crossLargeFrame(a, brief) {
			unfinished = append(unfinished, a)
		}
	}
	// Threads are taken a few at a time, so that each pause stays short.
	const together = 8
	for group := range slices.Chunk(unfinished, together) {
		for slices.ContainsFunc(group, (*attempt).wantsAnother) {
			if err := cmp.Or(l.retry(group, false), l.retry(group, true)); err != nil {
				return nil, nil, err
			}
		}
		for _, a := range group {
			a.history = history{}
		}
	}
	first.Pause = max(first.Pause, l.pause)
	threads := make([]*Thread, len(attempts))
	for i := range attempts {
		a := &attempts[i]
		if a.inDoubt {
			a.from.Seal()
			a.thread = w.Walk(a.snapshot, a.from)
		}
		l.crossLargeFrame(a, patience)
		threads[i] = a.thread
	}
	return first, threads, nil
}

// A looking is one call of Look.
type looking struct {
	*Walker
	plan   process.Plan
	again  map[int]*attempt // by TID, the threads of the capture under way if it is not the first
	pause  time.Duration
	shared sharedFrames
}

// How many more looks a thread may get. A deep stack needs several samples that agree.
const (
	mostLooks   = 3
	mostSamples = 12
)

// An attempt is the latest walk of a thread.
type attempt struct {
	snapshot *process.Snapshot
	from     *process.Thread
	thread   *Thread
	// inDoubt says that the walk read stack memory that may not be as it was at the capture.
	inDoubt bool

	looks      int  // after the first
	unreadable bool // at the last of them
	history    history
	valuePages []process.Range // what the variables of any look so far have needed
}

func (a *attempt) wantsAnother() bool {
	t := a.thread
	switch {
	case a.unreadable:
		return false
	case t.Sample == nil:
		return (a.inDoubt || a.wantsStop() || t.outdated || t.valuesInDoubt && t.Asleep()) && a.looks < mostLooks
	case a.inDoubt || t.Truncated != "" && len(a.history.ranges) > 0:
		return a.looks < mostSamples
	}
	// The sample may have caught it at an awkward instruction.
	return (t.Truncated != "" || len(t.Late()) > 0) && a.looks < mostLooks
}

// wantsStop reports whether a harmless stop would give a blocked thread's walk what it needs: its registers,
// or after a stop for those, the memory that they led its variables to, as of the same moment.
func (a *attempt) wantsStop() bool {
	t := a.thread
	if t.Asleep() {
		return t.wantsRegisters && t.NoStop == ""
	}
	return t.valuesInDoubt && t.Sample == nil && t.State != process.Running
}

func (l *looking) extra(thread *process.Thread) (ranges []process.Range) {
	// The very last sample goes without, so that what it gives needs no other's support.
	if a := l.again[thread.TID]; a != nil && a.looks < mostSamples {
		ranges = slices.Concat(a.history.ranges, a.valuePages)
	}
	for _, copier := range l.copiers {
		ranges = append(ranges, copier.Ranges(thread)...)
	}
	return ranges
}

func (l *looking) during(snapshot *process.Snapshot) {
	for _, copier := range l.copiers {
		copier.Capture(snapshot)
	}
}

// retry takes another look at those of a group that want one with a stop, or at those that want one without.
func (l *looking) retry(group []*attempt, stop bool) error {
	plan := l.plan
	plan.TIDs, plan.Want, l.again = nil, nil, map[int]*attempt{}
	if stop {
		plan.Stop = process.StopHarmless
	}
	for _, a := range group {
		if a.wantsAnother() && a.wantsStop() == stop {
			plan.TIDs, l.again[a.thread.TID] = append(plan.TIDs, a.thread.TID), a
			a.looks, a.unreadable = a.looks+1, true
		}
	}
	if plan.TIDs == nil {
		return nil
	}
	snapshot, err := l.target.Capture(plan)
	if err != nil {
		return nil // the process has exited; the earlier look stands
	}
	l.pause = max(l.pause, snapshot.Pause)
	snapshot.Threads = slices.DeleteFunc(snapshot.Threads, func(t *process.Thread) bool { return t.Stack == nil })
	return l.walkAll(snapshot, func(i int) *attempt { return l.again[snapshot.Threads[i].TID] })
}

// walkAll walks each thread of a snapshot into its attempt.
func (l *looking) walkAll(snapshot *process.Snapshot, attemptOf func(i int) *attempt) error {
	return parallel.For(len(snapshot.Threads), func(i int) error {
		a, from := attemptOf(i), snapshot.Threads[i]
		a.snapshot, a.from, a.thread, a.unreadable = snapshot, from, l.Walk(snapshot, from), false
		if from.Sample != nil {
			a.inDoubt = !a.history.verify(a.thread)
			return nil
		}
		a.valuePages = append(a.valuePages, a.thread.valuePages...)
		a.inDoubt = len(from.Late()) > 0 && l.target.Moved(from)
		if a.inDoubt {
			a.history.ranges = append(a.history.ranges, from.Late()...)
		}
		if l.ShareFrames && l.Vars == nil {
			l.shared.share(a.thread)
		}
		return nil
	})
}

// crossLargeFrame reports whether it completed a sample that one frame fills.
func (l *looking) crossLargeFrame(a *attempt, patience time.Duration) bool {
	if t := a.thread; t.Sample == nil || t.Sample.Missed == 0 || t.Truncated == "" {
		return false
	}
	inner, callers := (&Extender{patience: patience}).byEntries(l.Walker, new(history), a.thread, true)
	if inner == 0 {
		return false
	}
	a.thread = l.Walk(a.snapshot, a.from) // a runtime remembers only its latest walk of a thread
	if callers.whole && inner <= len(a.thread.Frames) {
		callers.graft(a.thread, inner)
	}
	return a.thread.Truncated == ""
}
