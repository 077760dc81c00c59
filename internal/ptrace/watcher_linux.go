package ptrace

import (
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A watcher is an OS thread that seizes sleeping threads. Only a stopped thread
// can be detached from, but the kernel lets go of any whose tracer ends.
type watcher struct {
	tid  int
	jobs chan func()
	done chan struct{}
	busy bool
}

func newWatcher() *watcher {
	w := &watcher{jobs: make(chan func()), done: make(chan struct{})}
	onDisposableThread(func() {
		hurry()
		for job := range w.jobs {
			job()
			w.done <- struct{}{}
		}
	})
	w.do(func() { w.tid = unix.Gettid() })
	return w
}

// do runs a job on the watcher's thread, or for nil on the caller's. Jobs may nest.
func (w *watcher) do(job func()) {
	if w == nil || w.busy {
		job()
		return
	}
	w.busy = true
	w.jobs <- job
	<-w.done
	w.busy = false
}

// watch seizes threads from the watcher that they all share.
func (tr *tracer) watch(threads ...*tracee) {
	if !slices.ContainsFunc(threads, func(t *tracee) bool { return t.state == free }) {
		return
	}
	if tr.shared == nil {
		tr.shared = newWatcher()
		tr.watchers = append(tr.watchers, tr.shared)
	}
	tr.shared.do(func() {
		for _, t := range threads {
			t.seize(tr.shared)
		}
	})
}

// watchAlone is for a free thread that may come to finish a long call, which would keep all of its watcher's threads seized.
// Once there are too many, it is given a few companions, of which the main thread is not one: signals are aimed at that.
func (tr *tracer) watchAlone(t *tracee) {
	const mostWatchers = 64
	switch {
	case len(tr.watchers) >= mostWatchers:
		t.seize(tr.watchers[1+t.tid%(mostWatchers-1)])
	case !t.refused.IsZero() || !tr.began.IsZero(): // no thread waits for one to start
		tr.watch(t)
	default:
		w := newWatcher()
		tr.watchers = append(tr.watchers, w)
		t.seize(w)
	}
}

// retireWatchers ends those whose threads are owed nothing.
func (tr *tracer) retireWatchers() {
	var retired []*watcher
	tr.watchers = slices.DeleteFunc(tr.watchers, func(w *watcher) bool {
		if slices.ContainsFunc(tr.traced, func(t *tracee) bool { return t.watcher == w && t.owes() }) {
			return false
		}
		close(w.jobs)
		retired = append(retired, w)
		return true
	})
	for _, w := range retired {
		awaitEnd(w.tid)
		for _, t := range tr.traced {
			if t.watcher == w {
				t.state, t.watcher, t.uncuttable = free, nil, false
			}
		}
		if w == tr.shared {
			tr.shared = nil
		}
	}
}

func awaitEnd(tid int) {
	for start := time.Now(); unix.Tgkill(os.Getpid(), tid, 0) == nil && time.Since(start) < stepPatience; {
		nap(start)
	}
}

// onDisposableThread runs fn on an OS thread that ends with it, which the main thread would not.
func onDisposableThread(fn func()) {
	started := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			defer close(started)
			onDisposableThread(fn)
			return
		}
		close(started)
		fn()
	}()
	<-started
}

// hurry keeps the calling thread from being preempted while others wait, if it has the privilege.
func hurry() {
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20)
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
}
