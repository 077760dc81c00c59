package hotspot

import (
	"strings"

	"github.com/sonde-tools/sonde/stack"
)

// classifyWait tells a lock from the things that idle threads wait on: a condition, a latch, Object.wait.
func classifyWait(lock *stack.Lock, state string) {
	lock.Timed = state == "TIMED_WAITING"
	lock.Exclusive = state == "BLOCKED" || strings.HasPrefix(lock.Class, "java.util.concurrent.locks.Reentrant") || lock.Class == "java.util.concurrent.locks.StampedLock"
	lock.Counted = strings.HasPrefix(lock.Class, "java.util.concurrent.Semaphore")
}
