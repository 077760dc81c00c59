package stack

import (
	"cmp"

	"github.com/sonde-tools/sonde/process"
)

// A Lock is something that a thread holds or waits for: an object in the process, or a thing of the kernel's.
type Lock struct {
	// Addr is 0 for a thing of the kernel's.
	Addr process.Addr
	// Class is its type, such as "pthread_mutex_t" or "java.lang.Object"; "thread" or "task" for
	// one that is joined or awaited; or one of "flock", "fcntl", "pipe", "socket", "file" and "child".
	Class string
	// Name is the global variable that it is, or is in.
	Name string

	// Owner is the TID of the thread that holds it, or 0 if there is none or it is
	// unknown. Where a whole process holds it, or its other end, that is its main thread.
	Owner int
	// OwnerName names an owner that has no TID, such as a parked virtual thread, or is in another process.
	OwnerName string
	// OwnerID is the owner's ID, whatever kind of thread it is.
	OwnerID ID
	// OwnerPID is set for an owner in another process.
	OwnerPID int
	// OwnerNSTID is how a world names such an owner: by its number in the target's PID namespace.
	OwnerNSTID int

	// FD is the descriptor that the wait is on, if HasFD.
	FD    int
	HasFD bool
	// Path is the file, and Peer the address of a socket's other end.
	Path, Peer string

	// Action and Thing complete "it waits", as in "to write to" "a full pipe". By default it waits "for" its class, name and address.
	Action, Thing string
	// State says why the wait goes on, to follow "and", as in "none is receiving".
	State string
	// Detail holds what differs between threads that wait for the same thing, and says what could not be read.
	Detail string

	// Timed says that the wait will end by itself, and so is no part of a deadlock.
	Timed bool
	// Retried says that the waiter wakes now and then to try the lock again, and that its
	// runtime has seen the wait and the owner stay the same. It may be in a deadlock though awake.
	Retried bool
	// Exclusive says that some thread must hold it, although none may be recorded. Its waiters are a finding.
	Exclusive bool
	// Counted says that it is a semaphore or the like. Idle threads wait on those too, so only a crowd is a finding.
	Counted bool
	// Leaky says that a thread should not wait on it for long, so that many which each wait on one of their own are a finding.
	Leaky bool
}

// HasOwner reports whether anything is recorded of who holds it.
func (l *Lock) HasOwner() bool { return l.OwnerID != "" || l.OwnerName != "" || l.OwnerNSTID != 0 }

// HeldBy records the lock's owner.
func (l *Lock) HeldBy(owner *Thread) {
	l.Owner, l.OwnerID = owner.TID, owner.ID
	if owner.TID == 0 {
		l.OwnerName = owner.Name
	}
}

// IsJoin reports whether the wait is for its owner to end.
func (l *Lock) IsJoin() bool { return l.Class == "thread" || l.Class == "task" }

// What words the thing itself, in the target's text.
func (l *Lock) What() string {
	if l.Thing != "" {
		return l.Thing
	}
	text := cmp.Or(l.Class, "a lock")
	switch {
	case l.Name != "":
		text += " " + l.Name
	case l.Addr != 0:
		text += " " + l.Addr.String()
	}
	return text
}

// Wait words a wait for it, to follow "waits". The owner is a label, or empty.
func (l *Lock) Wait(owner string) string {
	text := cmp.Or(l.Action, "for") + " " + l.What()
	switch {
	case owner == "":
		return text
	case l.Class == "child" || l.IsJoin():
		return text + " " + owner
	case l.Class == "pipe" || l.Class == "socket":
		return text + ", whose other end is in " + owner
	}
	return text + ", held by " + owner
}

// Shared returns the lock without what differs between the threads that wait for it.
func (l Lock) Shared() Lock {
	l.FD, l.HasFD, l.State, l.Detail, l.Timed, l.Retried = 0, false, "", "", false, false
	return l
}
