package stack

import (
	"cmp"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// Look captures and walks the threads that a plan picks, and takes another look
// at those whose walk needed more than was captured. It sets the plan's Extra, During,
// Early and Beside itself. The snapshot is the first, with the longest pause of all.
func (w *Walker) Look(plan process.Plan) (*process.Snapshot, []*Thread, error) {
	return (&looking{Walker: w, plan: plan, frames: w.newFrameTable()}).look()
}

func (l *looking) look() (*process.Snapshot, []*Thread, error) {
	l.plan.Extra, l.plan.During, l.plan.Early, l.plan.Beside = l.extra, l.during, nil, l.ReadsAtSample()
	first, attempts, err := l.firstLook()
	if err != nil {
		return nil, nil, err
	}
	var unfinished []*attempt
	for _, a := range attempts {
		// Another sample would be whole only if it fell outside the large frame, where the thread may seldom be.
		const brief = 20 * time.Millisecond
		if a.wantsAnother() && !l.crossLargeFrame(a, brief) && !l.trySteady(a) {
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
			l.settle(a)
		}
	}
	first.Pause = max(first.Pause, l.pause)
	threads := make([]*Thread, len(attempts))
	for i, a := range attempts {
		if a.inDoubt {
			a.from.Seal()
			a.thread = l.Walk(a.snapshot, a.from)
		}
		l.crossLargeFrame(a, patience)
		threads[i] = a.thread
	}
	return first, threads, nil
}

// firstLook returns an attempt for each thread of the snapshot.
func (l *looking) firstLook() (*process.Snapshot, []*attempt, error) {
	byThread := map[*process.Thread]*attempt{}
	walkNew := func(snapshot *process.Snapshot) error {
		threads := slices.DeleteFunc(slices.Clone(snapshot.Threads), func(t *process.Thread) bool { return byThread[t] != nil })
		attempts := make([]attempt, len(threads))
		for i, t := range threads {
			byThread[t] = &attempts[i]
		}
		return parallel.For(len(threads), func(i int) error { l.walk(&attempts[i], snapshot, threads[i]); return nil })
	}
	plan := l.plan
	if l.releases {
		plan.Early = walkNew
	}
	first, err := l.target.Capture(plan)
	if err == nil {
		err = walkNew(first)
	}
	if err != nil {
		return nil, nil, err
	}
	attempts := make([]*attempt, len(first.Threads))
	for i, t := range first.Threads {
		attempts[i] = byThread[t]
	}
	return first, attempts, nil
}

// A looking is one call of Look.
type looking struct {
	*Walker
	plan   process.Plan
	again  map[int]*attempt // by TID, the threads of the capture under way if it is not the first
	pause  time.Duration
	frames *frameTable // nil unless they may be shared
	// releases marks a dump's look with frames. It asks the Sharers, and lets go of the stack of each thread that shares.
	releases bool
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
	return parallel.For(len(snapshot.Threads), func(i int) error {
		l.walk(l.again[snapshot.Threads[i].TID], snapshot, snapshot.Threads[i])
		return nil
	})
}

// walk walks a thread into its attempt.
func (l *looking) walk(a *attempt, snapshot *process.Snapshot, from *process.Thread) {
	a.snapshot, a.from, a.unreadable = snapshot, from, false
	if from.Sample != nil {
		a.thread = l.Walk(snapshot, from)
		a.inDoubt = !a.history.verify(a.thread)
		return
	}
	if l.frames == nil {
		l.noteLateReads(a, l.Walk(snapshot, from))
		return
	}
	scratch := scratchFrames.Get().(*[]Frame)
	defer scratchFrames.Put(scratch)
	t := l.walkIn(scratch, snapshot, from)
	l.noteLateReads(a, t)
	switch {
	case a.inDoubt: // it will be walked again, and so may every other deep thread
		t.Frames = nil
		from.Seal()
	case a.wantsAnother() || !l.mayShare(t):
		t.takeFrames(scratch)
		l.markPlumbing(t.Frames)
	default:
		l.share(a)
	}
}

func (l *looking) share(a *attempt) {
	l.frames.share(a.thread, a.thread.Frames)
	if l.releases {
		a.thread.Release(a.history.ranges...)
	}
}

// settle frees what it took to verify a sampled thread's deep stack.
func (l *looking) settle(a *attempt) {
	a.history = history{}
	if t := a.thread; l.frames != nil && t.Sample != nil && t.shared == nil && !a.inDoubt && t.Truncated == "" && l.mayShare(t) {
		l.share(a)
	}
}

// noteLateReads takes in the walk of a thread that was not sampled.
func (l *looking) noteLateReads(a *attempt, t *Thread) {
	a.thread, a.valuePages = t, append(a.valuePages, t.valuePages...)
	a.inDoubt = len(t.Late()) > 0 && l.target.Moved(a.from)
	if a.inDoubt {
		a.history.ranges = append(a.history.ranges, t.Late()...)
	}
}

// mayShare leaves out a crash, which is explained from its stack.
func (l *looking) mayShare(t *Thread) bool {
	if len(t.Frames) == 0 || t.Signal != nil {
		return false
	}
	return !l.releases || !slices.ContainsFunc(l.active, func(r Runtime) bool {
		sharer, ok := r.(Sharer)
		return ok && !sharer.MayShare(t)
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
