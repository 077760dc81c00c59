package native

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// futex operations and lock word bits (futex(2)).
const (
	futexWait       = 0
	futexLockPI     = 6
	futexWaitBitset = 9
	futexLockPI2    = 13
	futexPrivate    = 0x80
	futexCommand    = 0x7f
	futexOwner      = 0x3fffffff
	futexWaiters    = 0x80000000
)

// findOwnedLocks sets WaitingOn for the threads that are blocked on a pthread mutex or read-write lock, and Holds for the owners.
func findOwnedLocks(target *process.Target, all []futexWaiter, byNSTID map[int]*stack.Thread) {
	waiters := map[int]*futexWaiter{}
	var tids []int
	for i := range all {
		if w := &all[i]; w.mayWaitForMutex() || w.isInRWLock() {
			waiters[w.TID], tids = w, append(tids, w.TID)
		}
	}
	if len(tids) == 0 {
		return
	}
	// An owner counts only if its waiter slept from before the read until after
	// every other. A cycle is then one that held at a single instant.
	fresh, err := target.Capture(process.Plan{TIDs: tids, Stop: process.StopNone, NoStack: true})
	if err != nil {
		return
	}
	owners := make([]int, len(fresh.Threads))
	for i, now := range fresh.Threads {
		w := waiters[now.TID]
		if now.Stack == nil || now.Syscall == nil || now.Syscall.Args[0] != w.Syscall.Args[0] {
			continue
		}
		if w.isInRWLock() {
			w.WaitingOn, owners[i] = w.readRWLock(fresh.Memory)
		} else if addr, owner, ok := w.readMutex(fresh.Memory); ok && (byNSTID[owner] != nil || w.isInMutexLock() || owner != 0 && w.isShared()) {
			w.WaitingOn, owners[i] = &stack.Lock{Addr: addr, Class: "pthread_mutex_t", Exclusive: true}, owner
		}
	}
	for i, now := range fresh.Threads {
		w := waiters[now.TID]
		switch lock, owner := w.WaitingOn, byNSTID[owners[i]]; {
		case lock == nil:
		case owners[i] == 0 || target.Moved(now): // it is changing hands
			lock.Exclusive = lock.Exclusive && owners[i] == 0
		case owner != nil:
			lock.HeldBy(owner)
			if !slices.Contains(owner.Holds, *lock) {
				owner.Holds = append(owner.Holds, *lock)
			}
		case w.isShared():
			lock.OwnerNSTID, lock.OwnerName = owners[i], "a thread that has exited, or is in another process"
		default:
			lock.OwnerName = "a thread that has exited, or was left behind by fork"
		}
	}
}

func (w *futexWaiter) isShared() bool { return w.Syscall.Args[1]&futexPrivate == 0 }

// mayWaitForMutex picks the futex calls of a contended mutex: glibc waits on the value 2, and both C libraries on a value with the waiters' bit.
func (w *futexWaiter) mayWaitForMutex() bool {
	return w.isPI() || w.expected == 2 || w.expected&futexWaiters != 0
}

func (w *futexWaiter) isInMutexLock() bool { return w.isIn("pthread_mutex_", "lock") }

func (w *futexWaiter) isInRWLock() bool { return w.isIn("pthread_rwlock_", "lock") }

// readRWLock reads glibc's struct __pthread_rwlock_arch_t, which records a writer and no readers.
// Which of its words a thread sleeps on shows in the value that it expects (nptl/pthread_rwlock_common.c).
func (w *futexWaiter) readRWLock(memory process.Memory) (lock *stack.Lock, writer int) {
	const phaseAt, writersAt, writerAt = 8, 12, 24
	const readPhase, taken = 2, 3 // each with the bit that says the futex is used
	lock = &stack.Lock{Addr: w.word, Class: "pthread_rwlock_t", Exclusive: true}
	switch writes := w.isIn("pthread_rwlock_", "wrlock"); {
	case w.command != futexWaitBitset: // musl's, whose first word it is
		return lock, 0
	case writes && w.expected == taken:
		lock.Addr -= writersAt
	case writes && w.expected == readPhase, !writes && w.expected == taken:
		lock.Addr -= phaseAt
	}
	r := process.Reader{Memory: memory}
	return lock, int(r.U32(lock.Addr + writerAt))
}

// readMutex reads the mutex that a thread's futex belongs to. The owner is a TID of the target's namespace, or 0 if none is recorded.
func (w *futexWaiter) readMutex(memory process.Memory) (addr process.Addr, owner int, ok bool) {
	r := process.Reader{Memory: memory}
	addr = w.word
	lock := r.U32(addr)
	if lock&futexWaiters != 0 || w.isPI() {
		// The lock word itself holds the owner. glibc repeats it in __owner; musl's word follows the mutex's type.
		owner = int(lock & futexOwner)
		if int(r.U32(addr+8)) == owner {
			return addr, owner, owner != 0
		}
		const muslKind = 15
		if addr -= 4; r.U32(addr)&muslKind == 0 {
			owner = 0 // a plain musl mutex records no owner
		}
		return addr, owner, r.Err == nil && w.isInMutexLock()
	}
	// glibc's struct __pthread_mutex_s. Other locks also wait on the value 2, so the rest must fit.
	const validKinds = 0x3ff
	count, owner, users, kind := r.U32(addr+4), int(r.U32(addr+8)), r.U32(addr+12), r.U32(addr+16)
	fits := lock == 2 && (count == 0 || kind&3 == 1) && users >= 1 && users < 1<<16 && kind&^validKinds == 0
	return addr, owner, r.Err == nil && (w.isInMutexLock() || fits && !w.hasNamedTop())
}
