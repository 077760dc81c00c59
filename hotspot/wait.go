package hotspot

import (
	"iter"
	"strings"

	"github.com/sonde-tools/sonde/stack"
)

func (d *threadDump) classifyWaits() {
	for _, p := range d.all {
		if p.waitingOn != nil {
			classify(p.waitingOn, p.java.State)
		}
	}
}

// classify tells locks from the things that idle threads wait on: a condition, a latch, Object.wait.
func classify(lock *stack.Lock, state string) {
	lock.Timed = state == "TIMED_WAITING"
	lock.Exclusive = state == "BLOCKED" || strings.HasPrefix(lock.Class, "java.util.concurrent.locks.Reentrant") || lock.Class == "java.util.concurrent.locks.StampedLock"
	lock.Counted = strings.HasPrefix(lock.Class, "java.util.concurrent.Semaphore")
}

// waits yields what each thread waits for.
func (d *threadDump) waits() iter.Seq[*stack.Lock] {
	return func(yield func(*stack.Lock) bool) {
		for _, p := range d.all {
			if p.waitingOn != nil && !yield(p.waitingOn) {
				return
			}
		}
		for _, t := range d.parked {
			if t.WaitingOn != nil && !yield(t.WaitingOn) {
				return
			}
		}
	}
}
