package perf

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Beside runs fn on one processor, if the caller may use that. A sample that is taken there
// and wakes fn then takes the processor from the sampled thread, whose memory stays as it was at the
// sample until fn sleeps again. The thread sees only the scheduler at work, which does not promise this.
func Beside(processor int, fn func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, one unix.CPUSet
	one.Set(processor)
	if unix.SchedGetaffinity(0, &allowed) == nil && allowed.IsSet(processor) {
		// From Linux 6.12, a thread that asks for a shorter slice than the running one's goes first when it wakes.
		if usual, err := unix.SchedGetAttr(0, 0); err == nil && usual.Policy == unix.SCHED_NORMAL {
			eager := *usual
			eager.Runtime, usual.Runtime = uint64(100*time.Microsecond), 0
			_ = unix.SchedSetAttr(0, &eager, 0)
			defer unix.SchedSetAttr(0, usual, 0) //nolint:errcheck // It was so before.
		}
		_ = unix.SchedSetaffinity(0, &one)
		defer unix.SchedSetaffinity(0, &allowed) //nolint:errcheck // It was so before.
	}
	fn()
}

// Watch has each sample from now on shown to fn as soon as it is taken, from Beside
// its thread. Drain still returns it. fn is called for many processors at once. Call Watch only once.
func (s *Session) Watch(fn func(*Record)) {
	for i, r := range s.rings {
		if r == nil {
			continue
		}
		r.mu.Lock()
		r.watcher = fn
		r.mu.Unlock()
		s.watchers.Go(func() { Beside(s.processors[i], func() { s.watch(r) }) })
	}
	// Go preempts whatever runs on a P that has scheduled nothing for 10 ms, which a watcher's
	// would be each time that it wakes. The sampled thread would then run on in the middle of fn.
	s.watchers.Go(func() {
		for !s.closing.Load() {
			time.Sleep(4 * time.Millisecond)
			runtime.Gosched()
		}
	})
}

func (s *Session) watch(r *ring) {
	const checkEvery = 50 // milliseconds
	// Any of a ring's events is woken by all, until its own thread and that one's children have ended.
	for events := slices.Clone(r.events); len(events) > 0 && !s.closing.Load(); {
		fds := []unix.PollFd{{Fd: int32(events[0]), Events: unix.POLLIN}}
		if _, _ = unix.Poll(fds, checkEvery); fds[0].Revents&^unix.POLLIN != 0 {
			events = events[1:]
		}
		r.mu.Lock()
		s.gather(r)
		r.mu.Unlock()
	}
}
