package native

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// futex operations and lock word bits (futex(2)).
const (
	futexWait       = 0
	futexLockPI     = 6
	futexWaitBitset = 9
	futexLockPI2    = 13
	futexCommand    = 0x7f
	futexOwner      = 0x3fffffff
	futexWaiters    = 0x80000000
)

// findMutexes sets WaitingOn for the threads that are blocked on a pthread mutex, and Holds for the owners.
func findMutexes(target *process.Target, threads []*stack.Thread) {
	byNSTID := map[int]*stack.Thread{}
	waiters := map[int]*stack.Thread{}
	var tids []int
	for _, t := range threads {
		if t.TID == 0 {
			continue
		}
		byNSTID[t.NSTID] = t
		if t.WaitingOn == nil && mayWaitForMutex(t.Syscall) {
			waiters[t.TID], tids = t, append(tids, t.TID)
		}
	}
	if len(tids) == 0 {
		return
	}
	// An owner counts only if its waiter slept from before the read until after
	// every other. A cycle is then one that held at a single instant.
	fresh, err := target.Capture(process.Plan{TIDs: tids, Stop: process.StopNone})
	if err != nil {
		return
	}
	owners := make([]*stack.Thread, len(fresh.Threads))
	for i, now := range fresh.Threads {
		t := waiters[now.TID]
		if now.Stack == nil || now.Syscall == nil || now.Syscall.Args[0] != t.Syscall.Args[0] {
			continue
		}
		if addr, owner, ok := readMutex(fresh.Memory, t); ok && (byNSTID[owner] != nil || isInMutexLock(t)) {
			t.WaitingOn, owners[i] = &stack.Lock{Addr: addr, Class: "pthread_mutex_t"}, byNSTID[owner]
			if owner != 0 && owners[i] == nil {
				t.WaitingOn.OwnerName = "a thread that has exited, or is in another process"
			}
		}
	}
	for i, now := range fresh.Threads {
		if owner := owners[i]; owner != nil && !target.Moved(now) {
			lock := waiters[now.TID].WaitingOn
			lock.HeldBy(owner)
			if !slices.Contains(owner.Holds, *lock) {
				owner.Holds = append(owner.Holds, *lock)
			}
		}
	}
}

// mayWaitForMutex picks the futex calls of a contended mutex: glibc waits on the value 2, and both C libraries on a value with the waiters' bit.
func mayWaitForMutex(call *process.Syscall) bool {
	// A timed wait that a stop once woke goes on as restart_syscall, with its arguments still in their registers.
	if call == nil || call.Name != "futex" && call.Name != "restart_syscall" {
		return false
	}
	switch value := uint32(call.Args[2]); call.Args[1] & futexCommand {
	case futexWait, futexWaitBitset:
		return value == 2 || value&futexWaiters != 0
	case futexLockPI, futexLockPI2:
		return true
	}
	return false
}

// readMutex reads the mutex that a thread's futex belongs to. The owner is a TID of the target's namespace, or 0 if none is recorded.
func readMutex(memory process.Memory, t *stack.Thread) (addr process.Addr, owner int, ok bool) {
	r := process.Reader{Memory: memory}
	addr = process.Addr(t.Syscall.Args[0])
	lock := r.U32(addr)
	if command := t.Syscall.Args[1] & futexCommand; lock&futexWaiters != 0 || command == futexLockPI || command == futexLockPI2 {
		// The lock word itself holds the owner. glibc repeats it in __owner; musl's word follows the mutex's type.
		owner = int(lock & futexOwner)
		if int(r.U32(addr+8)) == owner {
			return addr, owner, owner != 0
		}
		const muslKind = 15
		if addr -= 4; r.U32(addr)&muslKind == 0 {
			owner = 0 // a plain musl mutex records no owner
		}
		return addr, owner, r.Err == nil && isInMutexLock(t)
	}
	// glibc's struct __pthread_mutex_s. Other locks also wait on the value 2, so the rest must fit.
	const validKinds = 0x3ff
	count, owner, users, kind := r.U32(addr+4), int(r.U32(addr+8)), r.U32(addr+12), r.U32(addr+16)
	fits := lock == 2 && (count == 0 || kind&3 == 1) && users >= 1 && users < 1<<16 && kind&^validKinds == 0
	return addr, owner, r.Err == nil && (isInMutexLock(t) || fits && !hasNamedTop(t))
}

const topFrames = 8

func isInMutexLock(t *stack.Thread) bool {
	return slices.ContainsFunc(t.Frames[:min(len(t.Frames), topFrames)], func(f stack.Frame) bool {
		return strings.Contains(f.Function, "pthread_mutex_") && strings.Contains(f.Function, "lock")
	})
}

// hasNamedTop reports whether the names would have shown a mutex, had there been one.
func hasNamedTop(t *stack.Thread) bool {
	return len(t.Frames) >= 2 && t.Frames[0].Function != "" && t.Frames[1].Function != ""
}
