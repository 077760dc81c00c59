package profile

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/perf"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

const (
	// Samples are walked this soon, while the code that they point into is still there.
	drainEvery = 25 * time.Millisecond
	// maxQueued bounds the stack bytes that wait while a large debug file is read.
	maxQueued = 128 << 20
	// checkEvery is how often the lists of processes and threads are read.
	checkEvery = 100 * time.Millisecond
)

// shortLived is why a sample is truncated whose process was gone when it was walked.
const shortLived = "their processes were short-lived, and had ended before they could be read"

// An eventSampler turns the kernel's records into counts.
type eventSampler struct {
	*recorder
	threads map[int]*knownThread
	// poller counts wall time. It sees the threads that wait, and the kernel's
	// samples say where those are that it found running.
	poller *poller
	taken  int
	prompt prompter

	queued atomic.Int64
}

type knownThread struct {
	process.Thread
	described bool
}

func (r *recorder) sampleByPerf(ctx context.Context, session *perf.Session) error {
	e := &eventSampler{recorder: r, threads: map[int]*knownThread{}, prompt: prompter{session: session}}
	ctx, end := r.begin(ctx)
	ctx, cancel := context.WithCancel(ctx)
	var used time.Duration
	batches := make(chan []perf.Record, 4096)
	go func() {
		defer close(batches)
		e.read(ctx, session, batches)
		used = session.Stop()
		end()
		batches <- session.Drain()
	}()
	defer func() { // the session must outlive its reader, even after a fault
		cancel()
		for range batches { //nolint:revive // Waiting is all there is to do.
		}
	}()

	var nextLook <-chan time.Time
	e.prompt.follow(r.subject(r.profile.PID))
	if r.Wall {
		e.poller = newPoller(r, process.StopNone)
		e.poller.counted = r.profile.Start
		nextLook = time.After(e.poller.round()) // even if the time is up by now, or no waiting thread would count
	}
	for checked := time.Now(); ; {
		select {
		case <-nextLook:
			if ctx.Err() == nil {
				nextLook = time.After(e.poller.round())
			}
		case batch, more := <-batches:
			if !more {
				e.finish(used, session.UserOnly)
				return nil
			}
			e.handle(batch)
			if len(batches) == 0 && time.Since(checked) > checkEvery {
				if checked = time.Now(); !r.dropExited() {
					cancel()
				}
			}
		}
	}
}

// read empties the kernel's buffers on time, however long the walks take.
func (e *eventSampler) read(ctx context.Context, session *perf.Session, batches chan<- []perf.Record) {
	ticker := time.NewTicker(min(drainEvery, session.Interval()))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		batch := session.Drain()
		for i := range batch {
			if record := &batch[i]; record.Kind == perf.Sampled && e.queued.Load() > maxQueued {
				*record = perf.Record{Kind: perf.Lost, Count: 1}
			} else {
				e.queued.Add(int64(len(record.Stack)))
			}
		}
		if len(batch) > 0 || len(batches) == 0 { // an empty one keeps the walker checking for an exit
			batches <- batch
		}
	}
}

func (e *eventSampler) handle(batch []perf.Record) {
	lastExec := map[int]int{}
	for i := range batch {
		if batch[i].Kind == perf.Replaced {
			lastExec[batch[i].PID] = i
		}
	}
	snapshots := map[*subject]*process.Snapshot{}
	for i := range batch {
		record := &batch[i]
		e.queued.Add(-int64(len(record.Stack)))
		if record.Kind == perf.Lost {
			e.profile.Lost += record.Count
		}
		if record.PID != e.profile.PID && !e.Tree {
			continue
		}
		switch record.Kind {
		case perf.Sampled:
			e.taken++
			e.count(record, i < lastExec[record.PID], snapshots)
		case perf.Mapped:
			if s := e.subjects[record.PID]; s != nil {
				s.remapped = true
			}
		case perf.Forked:
			if parent := e.threads[record.Parent]; parent != nil {
				e.thread(record.TID).Name = parent.Name
			}
		case perf.Replaced:
			e.drop(record.PID)
			e.prompt.forget(record.PID)
			fallthrough
		case perf.Named:
			e.thread(record.TID).Name = record.Name
		case perf.Exited:
			delete(e.threads, record.TID)
			e.prompt.forget(record.TID)
		}
	}
}

func (e *eventSampler) thread(tid int) *knownThread {
	if e.threads[tid] == nil {
		e.threads[tid] = &knownThread{Thread: process.Thread{TID: tid, NSTID: tid}}
	}
	return e.threads[tid]
}

// count walks a sample. One that is outdated was taken before an exec, so
// nothing more can be learnt of its program.
func (e *eventSampler) count(record *perf.Record, outdated bool, snapshots map[*subject]*process.Snapshot) {
	weight := 1
	if e.poller != nil {
		if weight = e.poller.weigh(record.TID, record.When()); weight == 0 {
			return
		}
	}
	s := e.subjects[record.PID]
	if !outdated {
		s = e.subject(record.PID)
		e.prompt.follow(s)
	}
	thread := e.walk(s, record, snapshots)
	if s != nil && !outdated && s.mayLearn(thread) {
		delete(snapshots, s)
		s = e.subject(record.PID)
		thread = e.walk(s, record, snapshots)
	}
	if s != nil && !outdated && s.walker != nil {
		s.extender.Extend(s.walker, thread)
	}
	if s != nil && thread.Truncated != "" && (outdated || s.Exited()) {
		thread.Truncated = shortLived
	}
	inKernel := e.kernel.names(record.KernelChain)
	if record.InKernel && len(inKernel) == 0 {
		inKernel = []string{kernelMark}
	}
	e.tally.entry(record.PID, s, thread, inKernel...).Count += weight
}

func (e *eventSampler) walk(s *subject, record *perf.Record, snapshots map[*subject]*process.Snapshot) *stack.Thread {
	known := e.thread(record.TID)
	if s == nil || s.walker == nil {
		return &stack.Thread{Thread: known.Thread, Truncated: shortLived}
	}
	if !known.described {
		if thread, ok := s.describe(record.TID); ok {
			known.Name, known.NSTID = thread.Name, thread.NSTID
		}
		known.described = true
	}
	from := known.Thread
	from.Copied = record.When()
	s.LoadSample(&from, process.Sample{InKernel: record.InKernel, Chain: record.Chain}, record.Regs, record.Stack)
	if snapshots[s] == nil {
		snapshots[s] = &process.Snapshot{Memory: s.NewCache()}
	}
	return s.walker.Walk(snapshots[s], &from)
}

// finish says how much CPU time no sample stands for, if that is much.
func (e *eventSampler) finish(used time.Duration, userOnly bool) {
	if e.poller != nil {
		e.poller.finish()
		return
	}
	due := int(used / e.profile.Period)
	missing := due - e.taken - e.profile.Lost
	if missing < 10 || missing*20 < due {
		return
	}
	share, brief := 100*missing/due, fmt.Sprintf("short-lived threads and processes, which ran for less than %v", e.profile.Period.Round(time.Microsecond))
	if !userOnly {
		e.profile.Lost += missing
		e.warnf("%d%% of the CPU time was not sampled: it went to %s; a higher %v catches more of them", share, brief, advice.Rate)
		return
	}
	// Left out, it would swell the share of everything else.
	unseen := stack.Thread{Frames: []stack.Frame{{Function: "[kernel or unsampled]", Runtime: "kernel"}}}
	unseen.Name = "any thread"
	e.tally.entry(0, nil, &unseen).Count += missing
	e.warnf("%d%% of the CPU time was not sampled: it went to the kernel, or to %s; kernel.perf_event_paranoid hides who calls the kernel, unless sonde has CAP_PERFMON", share, brief)
}
