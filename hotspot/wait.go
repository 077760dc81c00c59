package hotspot

import "strings"

// classifyWaits tells locks from the things that idle threads wait on: a condition, a latch, Object.wait.
func (d *threadDump) classifyWaits() {
	for _, p := range d.all {
		if lock, state := p.waitingOn, p.java.State; lock != nil {
			lock.Timed = state == "TIMED_WAITING"
			lock.Exclusive = state == "BLOCKED" || strings.HasPrefix(lock.Class, "java.util.concurrent.locks.Reentrant") || lock.Class == "java.util.concurrent.locks.StampedLock"
			lock.Counted = strings.HasPrefix(lock.Class, "java.util.concurrent.Semaphore")
		}
	}
}
