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

// A poller samples as a stack dump does: it copies a waiting thread where it
// sleeps, and a running one in a short pause, if it may make one.
type poller struct {
	*recorder
	stop process.StopPolicy

	pids    []int
	listed  time.Time // when pids and their threads were last listed
	counted time.Time // up to when samples have been handed out
	watches map[int]*watch
	// unsampled counts the samples of CPU time that have no stack.
	unsampled int
}

// A watch is what a poller knows of a thread.
type watch struct {
	pid int
	// running and waiting are the times that no sample stands for yet.
	running, waiting time.Duration
	cpu              time.Duration
	name             string
	// ahead is the time that the kernel's samples have stood for since the last look.
	ahead time.Duration
	// asleep is the last look at a thread that was waiting, and entry its stack,
	// which holds for as long as the thread does not run.
	asleep *process.Thread
	entry  *entry
	seen   bool // since the last listing
}

func newPoller(r *recorder, stop process.StopPolicy) *poller {
	return &poller{recorder: r, stop: stop, watches: map[int]*watch{}}
}

func (r *recorder) sampleByPauses(ctx context.Context) error {
	p := newPoller(r, process.StopRunning)
	// The first look counts nothing, and reads the debug files before the clock starts.
	p.round()
	ctx, end := r.begin(ctx)
	defer p.finish()
	defer end()
	p.counted = r.profile.Start
	for timer := time.NewTimer(r.profile.Period); len(p.pids) > 0; timer.Reset(p.round()) {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		}
	}
	return nil
}

// round looks at every process once, and returns how long to wait for the next.
func (p *poller) round() time.Duration {
	began := time.Now()
	var elapsed time.Duration
	if !p.counted.IsZero() {
		elapsed = began.Sub(p.counted)
	}
	p.counted = began
	list := began.Sub(p.listed) >= checkEvery
	if list {
		p.list(began)
	}
	for _, pid := range p.pids {
		if s := p.subject(pid); s != nil {
			p.look(s, elapsed, list || !p.Wall)
		}
	}
	// Jitter keeps the looks out of step with the target. However many threads
	// there are, sonde rests for as long as it works.
	period, took := p.profile.Period, time.Since(began)
	return max(period*3/4+rand.N(period/2)-took, min(took, checkEvery))
}

func (p *poller) list(now time.Time) {
	p.listed, p.pids = now, p.processes()
	if p.profile.Method == Pause && !p.dropExited() {
		p.pids = nil
	}
	for tid, w := range p.watches {
		if !w.seen {
			p.writeOff(tid)
			delete(p.watches, tid)
		}
		w.seen = false
	}
}

// look samples one process. Unless all is set, it passes over new threads.
func (p *poller) look(s *subject, elapsed time.Duration, all bool) {
	plan := process.Plan{Stop: p.stop, NoPerf: true}
	unmoved := map[int]bool{}
	if p.Wall {
		p.countTasks(s, elapsed)
		moved := p.countUnmoved(s, elapsed, unmoved)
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
		w := p.watches[t.TID]
		if w == nil {
			w = &watch{pid: s.PID}
			if p.watches[t.TID] = w; elapsed == 0 {
				w.cpu = t.CPU + cpuTick/2
			}
		}
		w.seen, w.name = true, t.Name
		if !p.Wall {
			w.useCPU(t.CPU)
			return t.State == process.Running
		}
		return !unmoved[t.TID] && t.State != process.Zombie
	}
	snapshot, threads, err := s.walker.Look(plan)
	if err != nil {
		if !errors.Is(err, process.ErrExited) {
			p.warnf("%v", err)
		}
		p.listed = time.Time{}
		return
	}
	p.profile.Pause = max(p.profile.Pause, snapshot.Pause)
	if !slices.Equal(s.Modules(), s.modules) || slices.ContainsFunc(threads, s.mayLearn) {
		if p.subject(s.PID) != s {
			return // it runs another program now
		}
		for i, thread := range threads {
			if isIncomplete(thread) {
				thread.Seal()
				if again := s.walker.Walk(snapshot, &thread.Thread); again.Depth() >= thread.Depth() {
					threads[i] = again
				}
			}
		}
	}
	for _, thread := range threads {
		p.count(s, thread, elapsed)
	}
}

// cpuTick is the unit of the CPU time in a listing of threads.
const cpuTick = 10 * time.Millisecond

// countUnmoved counts the threads that have not run since their last look, at
// the cost of one small read for each. It returns the others.
func (p *poller) countUnmoved(s *subject, elapsed time.Duration, unmoved map[int]bool) (moved []int) {
	for tid, w := range p.watches {
		switch {
		case w.pid != s.PID:
		case w.asleep == nil || s.Moved(w.asleep):
			moved, w.asleep = append(moved, tid), nil
		default:
			w.waiting += elapsed
			w.entry.Count += take(&w.waiting, p.profile.Period, w.waiting)
			unmoved[tid] = true
		}
	}
	return moved
}

func (p *poller) count(s *subject, thread *stack.Thread, elapsed time.Duration) {
	w, period := p.watches[thread.TID], p.profile.Period
	running := thread.State == process.Running
	elapsed, w.ahead = max(elapsed-w.ahead, 0), 0
	switch {
	case !p.Wall:
		w.useCPU(thread.CPU)
	case running:
		w.running += elapsed
	default:
		w.waiting += elapsed
	}
	// If it cannot be counted now, its time goes to the next look or the kernel's next sample.
	unread := thread.Stack == nil && (!thread.Spared || running && p.stop == process.StopNone)
	if unread || !running && !p.Wall {
		return
	}
	e := p.tally.entry(s.PID, s, thread)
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

// weigh returns how many samples one of the kernel's stands for: the time for which looks have
// found its thread running. If the looks have fallen behind, it stands for itself.
func (p *poller) weigh(tid int, at time.Time) int {
	w, period := p.watches[tid], p.profile.Period
	if w == nil {
		return 0
	}
	samples := take(&w.running, period, w.running)
	if samples == 0 && at.Sub(p.counted) > w.ahead+max(2*period, checkEvery) {
		samples, w.ahead = 1, w.ahead+period
	}
	return samples
}

// writeOff counts the time of a thread that ran, but was not caught at it.
func (p *poller) writeOff(tid int) {
	w := p.watches[tid]
	samples := take(&w.running, p.profile.Period, w.running)
	if p.Wall || samples == 0 {
		p.profile.Lost += samples
		return
	}
	// Left out, it would swell the share of everything else.
	unseen := stack.Thread{Frames: []stack.Frame{{Function: "[unsampled]"}}}
	unseen.TID, unseen.Name = tid, w.name
	p.tally.entry(w.pid, nil, &unseen).Count += samples
	p.unsampled += samples
}

// finish counts the time since the last look, and what threads are still owed.
func (p *poller) finish() {
	if elapsed := p.profile.Start.Add(p.profile.Duration).Sub(p.counted); p.Wall && elapsed > 0 {
		for _, pid := range p.pids {
			if s := p.subjects[pid]; s != nil && !s.Exited() {
				s.tasks.count(elapsed, p.profile.Period)
				for _, tid := range p.countUnmoved(s, elapsed, map[int]bool{}) {
					p.watches[tid].running += max(elapsed-p.watches[tid].ahead, 0)
				}
			}
		}
	}
	for tid := range p.watches {
		p.writeOff(tid)
	}
	if p.unsampled > 0 && 20*p.unsampled >= p.tally.samples() {
		p.warnf("%d samples are [unsampled]: their threads ran too briefly to be paused in their own code; short-lived threads and processes, which end between two pauses, are not counted at all", p.unsampled)
	}
}
