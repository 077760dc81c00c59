package profile

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A looker samples as a stack dump does: it copies a waiting thread where it
// sleeps, and a running one in a short pause, if it may make one.
type looker struct {
	*recorder
	stop process.StopPolicy

	pids    []int
	listed  time.Time // when pids and their threads were last listed
	counted time.Time // up to when samples have been handed out
	watches map[int]*watch
}

// A watch is what a looker knows of a thread.
type watch struct {
	pid int
	// running and waiting are the times that no sample stands for yet.
	running, waiting time.Duration
	cpu              time.Duration
	// asleep is the last look at a thread that was waiting, and entry its stack,
	// which holds for as long as the thread does not run.
	asleep *process.Thread
	entry  *entry
	seen   bool // since the last listing
}

func newLooker(r *recorder, stop process.StopPolicy) *looker {
	return &looker{recorder: r, stop: stop, watches: map[int]*watch{}}
}

func (r *recorder) sampleByPauses(ctx context.Context) error {
	l := newLooker(r, process.StopRunning)
	// The first look counts nothing, and reads the debug files before the clock starts.
	l.round()
	ctx, end := r.begin(ctx)
	defer end()
	defer l.finish()
	l.counted = r.profile.Start
	for timer := time.NewTimer(r.profile.Period); len(l.pids) > 0; timer.Reset(l.round()) {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		}
	}
	return nil
}

// round looks at every process once, and returns how long to wait for the next.
func (l *looker) round() time.Duration {
	began := time.Now()
	var elapsed time.Duration
	if !l.counted.IsZero() {
		elapsed = began.Sub(l.counted)
	}
	l.counted = began
	list := began.Sub(l.listed) >= checkEvery
	if list {
		l.list(began)
	}
	for _, pid := range l.pids {
		if s := l.subject(pid); s != nil {
			l.look(s, elapsed, list || !l.Wall)
		}
	}
	// Jitter keeps the looks out of step with the target. However many threads
	// there are, sonde rests for as long as it works.
	period, took := l.profile.Period, time.Since(began)
	return max(period*3/4+rand.N(period/2)-took, min(took, checkEvery))
}

func (l *looker) list(now time.Time) {
	l.listed, l.pids = now, l.processes()
	if l.profile.Method == Pause && !l.dropExited() {
		l.pids = nil
	}
	for tid, w := range l.watches {
		if !w.seen {
			l.profile.Lost += l.settle(tid)
			delete(l.watches, tid)
		}
		w.seen = false
	}
}

// look samples one process. Unless all is set, it passes over new threads.
func (l *looker) look(s *subject, elapsed time.Duration, all bool) {
	plan := process.Plan{Stop: l.stop, NoPerf: true}
	unmoved := map[int]bool{}
	if l.Wall {
		moved := l.countUnmoved(s, elapsed, unmoved)
		if !all {
			if plan.TIDs = moved; len(moved) == 0 {
				return
			}
		}
	}
	var mu sync.Mutex
	plan.Want = func(t *process.Thread) bool {
		mu.Lock()
		defer mu.Unlock()
		w := l.watches[t.TID]
		if w == nil {
			w = &watch{pid: s.PID}
			if l.watches[t.TID] = w; elapsed == 0 {
				w.cpu = t.CPU + cpuTick/2
			}
		}
		if w.seen = true; !l.Wall {
			w.useCPU(t.CPU)
			return t.State == process.Running
		}
		return !unmoved[t.TID] && t.State != process.Zombie
	}
	snapshot, threads, err := s.walker.Look(plan)
	if err != nil {
		if !errors.Is(err, process.ErrExited) {
			l.warnf("%v", err)
		}
		l.listed = time.Time{}
		return
	}
	l.profile.Pause = max(l.profile.Pause, snapshot.Pause)
	if !slices.Equal(s.Modules(), s.modules) || slices.ContainsFunc(threads, s.mayLearn) {
		if l.subject(s.PID) != s {
			return // it runs another program now
		}
		for i, thread := range threads {
			if isIncomplete(thread) {
				thread.Seal()
				if again := s.walker.Walk(snapshot, &thread.Thread); len(again.Frames) >= len(thread.Frames) {
					threads[i] = again
				}
			}
		}
	}
	for _, thread := range threads {
		l.count(s, thread, elapsed)
	}
}

// cpuTick is the unit of the CPU time in a listing of threads.
const cpuTick = 10 * time.Millisecond

// countUnmoved counts the threads that have not run since their last look, at
// the cost of one small read for each. It returns the others.
func (l *looker) countUnmoved(s *subject, elapsed time.Duration, unmoved map[int]bool) (moved []int) {
	for tid, w := range l.watches {
		switch {
		case w.pid != s.PID:
		case w.asleep == nil || s.Moved(w.asleep):
			moved, w.asleep = append(moved, tid), nil
		default:
			w.waiting += elapsed
			w.entry.Count += take(&w.waiting, l.profile.Period, w.waiting)
			unmoved[tid] = true
		}
	}
	return moved
}

func (l *looker) count(s *subject, thread *stack.Thread, elapsed time.Duration) {
	w, period := l.watches[thread.TID], l.profile.Period
	running := thread.State == process.Running || thread.Stack == nil
	switch {
	case !l.Wall:
		w.useCPU(thread.CPU)
	case running:
		w.running += elapsed
	default:
		w.waiting += elapsed
	}
	// If it cannot be counted now, its time goes to the next look or the kernel's next sample.
	if thread.Stack == nil || !running && !l.Wall {
		return
	}
	e := l.tally.entry(s.PID, s, thread, false)
	if running {
		// A thread that is rarely caught running must not put all its time on one stack.
		e.Count += take(&w.running, period, elapsed+2*period)
		return
	}
	e.Count += take(&w.waiting, period, w.waiting)
	asleep := thread.Thread
	asleep.Stack = nil
	w.asleep, w.entry = &asleep, e
}

func (w *watch) useCPU(total time.Duration) {
	if total > w.cpu {
		w.running, w.cpu = w.running+total-w.cpu, total
	}
}

// take turns owed time into whole samples, up to a limit.
func take(owed *time.Duration, period, limit time.Duration) int {
	samples := min(*owed, limit) / period
	*owed -= samples * period
	return int(samples)
}

// settle returns the samples that a thread is owed for running.
func (l *looker) settle(tid int) int {
	w := l.watches[tid]
	if w == nil {
		return 0
	}
	return take(&w.running, l.profile.Period, w.running)
}

// finish counts as lost what threads are still owed.
func (l *looker) finish() {
	for tid := range l.watches {
		l.profile.Lost += l.settle(tid)
	}
}
