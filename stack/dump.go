package stack

import (
	"fmt"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// Dump captures and walks every thread, and finds locks and deadlocks. MaxPause is as in process.Plan.
func (w *Walker) Dump(maxPause time.Duration) (*Dump, error) {
	dump := &Dump{Target: w.target, Looks: 1}
	err := mapfile.Guard(func() error {
		w.Prepare()
		snapshot, threads, err := w.Look(process.Plan{MaxPause: maxPause})
		if err != nil {
			return err
		}
		if len(threads) > 0 && !slices.ContainsFunc(threads, func(t *Thread) bool { return len(t.Frames) > 0 }) {
			return fmt.Errorf("no thread of process %d could be read: %s", w.target.PID, threads[len(threads)-1].Truncated)
		}
		dump.Threads, dump.Pause = threads, snapshot.Pause
		for _, runtime := range w.active {
			if finisher, ok := runtime.(Finisher); ok {
				finisher.Finish(snapshot, dump)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	dump.findDeadlocks(func(t *Thread) bool { return w.target.StillWaits(&t.Thread) })
	dump.Warnings = w.target.Warnings()
	return dump, nil
}

// Look captures and walks the threads that a plan picks, and takes another look
// at those whose walk needed more than was captured. It sets the plan's Extra and
// During itself. The snapshot is the first, with the longest pause of all.
func (w *Walker) Look(plan process.Plan) (*process.Snapshot, []*Thread, error) {
	late := map[int][]process.Range{}
	plan.Extra = func(thread *process.Thread) []process.Range {
		ranges := slices.Clone(late[thread.TID])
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
	attempts, err := w.walkAll(first)
	if err != nil {
		return nil, nil, err
	}

	// Threads are stopped a few at a time, so that each pause stays short.
	const rounds, together = 3, 8
	plan.Want, plan.Stop = nil, process.StopHarmless
	for range rounds {
		again := map[int]*attempt{}
		var tids []int
		for i := range attempts {
			if a := &attempts[i]; a.stale || a.thread.wantsRegisters && a.thread.NoStop == "" && !a.retried {
				tid := a.thread.TID
				late[tid] = append(late[tid], a.thread.Late()...)
				again[tid], tids = a, append(tids, tid)
			}
		}
		for plan.TIDs = range slices.Chunk(tids, together) {
			snapshot, err := w.target.Capture(plan)
			if err != nil {
				break // the process has exited; the first look stands
			}
			first.Pause = max(first.Pause, snapshot.Pause)
			retries, err := w.walkAll(snapshot)
			if err != nil {
				return nil, nil, err
			}
			for _, retry := range retries {
				if retry.retried = true; retry.thread.Stack != nil {
					*again[retry.thread.TID] = retry
				}
			}
		}
	}
	threads := make([]*Thread, len(attempts))
	for i, a := range attempts {
		if threads[i] = a.thread; a.stale {
			a.from.Seal()
			threads[i] = w.Walk(a.snapshot, a.from)
		}
	}
	return first, threads, nil
}

// An attempt is one walk of a thread.
type attempt struct {
	snapshot *process.Snapshot
	from     *process.Thread
	thread   *Thread
	stale    bool // the walk read stack memory that may have changed since the capture
	retried  bool
}

func (w *Walker) walkAll(snapshot *process.Snapshot) ([]attempt, error) {
	attempts := make([]attempt, len(snapshot.Threads))
	return attempts, parallel.For(len(attempts), func(i int) error {
		from := snapshot.Threads[i]
		attempts[i] = attempt{snapshot: snapshot, from: from, thread: w.Walk(snapshot, from)}
		attempts[i].stale = len(from.Late()) > 0 && w.target.Moved(from)
		return nil
	})
}
