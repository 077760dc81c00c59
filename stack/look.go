package stack

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// Look captures and walks the threads that a plan picks, and takes another look
// at those whose walk needed more than was captured. It sets the plan's Extra and
// During itself. The snapshot is the first, with the longest pause of all.
func (w *Walker) Look(plan process.Plan) (*process.Snapshot, []*Thread, error) {
	again := map[int]*attempt{}
	plan.Extra = func(thread *process.Thread) (ranges []process.Range) {
		if a := again[thread.TID]; a != nil && a.looks < mostSamples {
			ranges = slices.Clone(a.history.ranges)
		}
		for _, copier := range w.copiers {
			ranges = append(ranges, copier.Ranges(thread)...)
		}
		return ranges
	}
	plan.During = func(snapshot *process.Snapshot) {
		for _, copier := range w.copiers {
			copier.Capture(snapshot)
		}
	}
	first, err := w.target.Capture(plan)
	if err != nil {
		return nil, nil, err
	}
	attempts, shared := make([]attempt, len(first.Threads)), new(sharedFrames)
	if err := w.walkAll(first, shared, func(i int) *attempt { return &attempts[i] }); err != nil {
		return nil, nil, err
	}
	var unfinished []*attempt
	for i := range attempts {
		if attempts[i].wantsAnother() {
			unfinished = append(unfinished, &attempts[i])
		}
	}

	// Threads are taken a few at a time, so that each pause stays short.
	const together = 8
	plan.Want, plan.Stop = nil, process.StopHarmless
	for group := range slices.Chunk(unfinished, together) {
		for len(group) > 0 {
			plan.TIDs = nil
			for _, a := range group {
				plan.TIDs, again[a.thread.TID] = append(plan.TIDs, a.thread.TID), a
				a.looks, a.unreadable = a.looks+1, true
			}
			snapshot, err := w.target.Capture(plan)
			if err != nil {
				break // the process has exited; the earlier look stands
			}
			first.Pause = max(first.Pause, snapshot.Pause)
			snapshot.Threads = slices.DeleteFunc(snapshot.Threads, func(t *process.Thread) bool { return t.Stack == nil })
			if err := w.walkAll(snapshot, shared, func(i int) *attempt { return again[snapshot.Threads[i].TID] }); err != nil {
				return nil, nil, err
			}
			group = slices.DeleteFunc(group, func(a *attempt) bool { return !a.wantsAnother() })
		}
		for _, a := range again {
			a.history = history{}
		}
		clear(again)
	}
	threads := make([]*Thread, len(attempts))
	for i, a := range attempts {
		if threads[i] = a.thread; a.inDoubt {
			a.from.Seal()
			threads[i] = w.Walk(a.snapshot, a.from)
		}
	}
	return first, threads, nil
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
}

func (a *attempt) wantsAnother() bool {
	t := a.thread
	switch {
	case a.unreadable:
		return false
	case t.Sample == nil:
		return a.inDoubt && a.looks < mostLooks || t.wantsRegisters && t.NoStop == "" && a.looks == 0
	case a.inDoubt || t.Truncated != "" && len(a.history.ranges) > 0:
		return a.looks < mostSamples
	}
	// The sample may have caught it at an awkward instruction.
	return (t.Truncated != "" || len(t.Late()) > 0) && a.looks < mostLooks
}

// walkAll walks each thread of a snapshot into its attempt.
func (w *Walker) walkAll(snapshot *process.Snapshot, shared *sharedFrames, attemptOf func(i int) *attempt) error {
	return parallel.For(len(snapshot.Threads), func(i int) error {
		a, from := attemptOf(i), snapshot.Threads[i]
		a.snapshot, a.from, a.thread, a.unreadable = snapshot, from, w.Walk(snapshot, from), false
		if from.Sample != nil {
			a.inDoubt = !a.history.verify(a.thread)
		} else if a.inDoubt = len(from.Late()) > 0 && w.target.Moved(from); a.inDoubt {
			a.history.ranges = append(a.history.ranges, from.Late()...)
		}
		if w.ShareFrames && from.Sample == nil {
			shared.share(a.thread)
		}
		return nil
	})
}
