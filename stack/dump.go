package stack

import (
	"fmt"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// Dump is Collect and then Diagnose, for a process by itself.
func (w *Walker) Dump(maxPause time.Duration) (*Dump, error) {
	dump, err := w.Collect(maxPause)
	if err != nil {
		return nil, err
	}
	return dump, Diagnose(nil, dump)
}

// Collect captures and walks every thread, and has the runtimes add what they know. MaxPause is as in process.Plan.
func (w *Walker) Collect(maxPause time.Duration) (*Dump, error) {
	return w.collect(func(frames *frameTable) (*process.Snapshot, []*Thread, error) {
		l := &looking{Walker: w, plan: process.Plan{MaxPause: maxPause}}
		if frames != nil && !slices.ContainsFunc(w.active, needsAllFrames) {
			l.frames, l.releases = frames, true
		}
		return l.look()
	})
}

func needsAllFrames(r Runtime) bool {
	switch r.(type) {
	case Sharer:
		return false
	case Finisher, Scheduler, Searcher:
		return true
	}
	return false
}

// Glance is Collect for a process that the user did not name. It reads only the threads that are blocked, and each once.
func (w *Walker) Glance() (*Dump, error) {
	return w.collect(func(*frameTable) (*process.Snapshot, []*Thread, error) {
		snapshot, err := w.target.Capture(process.Plan{Stop: process.StopNone})
		if err != nil {
			return nil, nil, err
		}
		var threads []*Thread
		for _, from := range snapshot.Threads {
			from.Seal()
			threads = append(threads, w.Walk(snapshot, from))
		}
		return snapshot, threads, nil
	})
}

func (w *Walker) collect(look func(*frameTable) (*process.Snapshot, []*Thread, error)) (*Dump, error) {
	dump := &Dump{Target: w.target, Looks: 1, WantsVars: w.Vars != nil, frames: w.newFrameTable(), began: time.Now()}
	dump.ended, w.frames = dump.began, dump.frames
	defer func() { w.frames = nil }()
	err := mapfile.Guard(func() error {
		w.target.ExpectCapture()
		w.Prepare()
		snapshot, threads, err := look(dump.frames)
		if err != nil {
			return err
		}
		if err := w.explainSilence(threads); err != nil {
			return err
		}
		dump.Threads, dump.Pause = threads, snapshot.Pause
		dump.noteSleeps()
		dump.noteCrash()
		tasks := w.Tasks(snapshot, threads)
		for _, runtime := range w.active {
			if finisher, ok := runtime.(Finisher); ok {
				finisher.Finish(snapshot, dump)
			}
			if searcher, ok := runtime.(Searcher); ok && (w.Pause != nil || w.target.Core != "") {
				searcher.Search(w.Pause, dump)
			}
		}
		for _, task := range dump.Threads[len(threads):] {
			if task.shared == nil {
				w.markPlumbing(task.Frames)
			}
		}
		dump.Threads = append(dump.Threads, tasks...)
		if !dump.WantsVars {
			return nil
		}
		return parallel.For(len(dump.Threads), func(i int) error {
			w.inspect(snapshot, dump.Threads[i])
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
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
