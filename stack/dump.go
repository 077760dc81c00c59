package stack

import (
	"fmt"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process"
)

// Dump captures and walks every thread, and finds locks and deadlocks. MaxPause is as in process.Plan.
func (w *Walker) Dump(maxPause time.Duration) (*Dump, error) {
	dump := &Dump{Target: w.target, Looks: 1}
	err := mapfile.Guard(func() error {
		w.target.ExpectCapture()
		w.Prepare()
		snapshot, threads, err := w.Look(process.Plan{MaxPause: maxPause})
		if err != nil {
			return err
		}
		if err := w.explainSilence(threads); err != nil {
			return err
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

// explainSilence says why a dump has no frames, if it has none. It is still worth
// having if its threads were left unread for their own good.
func (w *Walker) explainSilence(threads []*Thread) error {
	if slices.ContainsFunc(threads, func(t *Thread) bool { return len(t.Frames) > 0 }) {
		return nil
	}
	if len(threads) == 0 {
		return fmt.Errorf("no thread of process %d could be read: each had ended by the time it was looked at", w.target.PID)
	}
	if i := slices.IndexFunc(threads, func(t *Thread) bool { return t.Spared }); i >= 0 {
		w.target.Warnf("no thread has a stack; thread %d, for one: %s", threads[i].TID, threads[i].Truncated)
		return nil
	}
	return fmt.Errorf("no thread of process %d could be read: %s", w.target.PID, threads[len(threads)-1].Truncated)
}
