package stack

import (
	"time"

	"github.com/sonde-tools/sonde/process"
)

// A Lock is something that a thread holds or waits for.
type Lock struct {
	Addr process.Addr
	// Class is its type, such as "pthread_mutex_t" or "java.lang.Object".
	Class string
	// Owner is the TID of the thread that holds it, or 0 if there is none or it is unknown.
	Owner int
	// OwnerName names an owner that has no TID, such as a parked virtual thread.
	OwnerName string
	// OwnerID is the owner's ID, whatever kind of thread it is.
	OwnerID ID
}

// HeldBy records the lock's owner.
func (l *Lock) HeldBy(owner *Thread) {
	l.Owner, l.OwnerID = owner.TID, owner.ID
	if owner.TID == 0 {
		l.OwnerName = owner.Name
	}
}

// An ID names a thread of any kind, uniquely in its process. A kernel thread's
// is its TID in decimal, and so is that of whatever is mounted on it.
type ID string

// A Task is a thread that a runtime schedules itself.
type Task struct {
	// Kind is "virtual" for Java's virtual threads.
	Kind string
	// ID is the runtime's number for it, which stays the same as it is mounted and unmounted.
	ID uint64
}

// A Thread is a thread with its frames.
type Thread struct {
	// Thread is what the kernel shows. An unmounted virtual thread has only a Name.
	// A runtime replaces Name with the full one where it has it.
	process.Thread
	ID ID
	// Task is nil for a kernel thread on which none is mounted.
	Task *Task
	// ManagedState is the runtime's own word for the state, such as "BLOCKED".
	ManagedState    string
	Daemon, Virtual bool
	// Exception is the exception in flight: its type and message.
	Exception string
	WaitingOn *Lock
	Holds     []Lock

	// Frames run from the innermost outward.
	Frames []Frame
	// Truncated says why the walk did not reach the stack's bottom. It is empty if it did.
	Truncated string

	// Unmoved says that the stack was the same in each of several looks, and
	// CPUSince is the CPU time used since the first. Dump.Follow sets them.
	Unmoved  bool
	CPUSince time.Duration

	wantsRegisters bool
}

// A Dump is every thread of one process.
type Dump struct {
	// Target describes the process. It may be closed by now.
	Target *process.Target
	// Threads are in TID order, with a crashing thread first and unmounted virtual threads last.
	Threads []*Thread
	// Cycles are the deadlocks: threads that each wait for the next.
	Cycles [][]*Thread
	// Deadlocks are the Cycles in which every member has a TID. Each starts at its lowest.
	Deadlocks [][]int
	// Pause is the longest time for which any thread was stopped.
	Pause time.Duration
	// Looks counts this dump and those that it follows.
	Looks    int
	Warnings []string
}
