package coreclr

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A libraryWait is a thread's call of a lock that is written in C#. The runtime keeps no
// record of it. But each such method has a finally block, and so has the lock in its frame.
type libraryWait struct {
	class *vm.Type
	// slots are the frame's references.
	slots []process.Addr
	// reading says that a reader-writer lock is wanted for reading.
	reading bool
}

const (
	plainLock      = "System.Threading.Lock"
	slimReadWrite  = "System.Threading.ReaderWriterLockSlim"
	olderReadWrite = "System.Threading.ReaderWriterLock"
	semaphore      = "System.Threading.SemaphoreSlim"
)

func waitsForLock(function string) bool {
	switch function {
	case plainLock + ".TryEnterSlow", slimReadWrite + ".WaitOnEvent",
		olderReadWrite + ".AcquireReaderLock", olderReadWrite + ".AcquireWriterLock",
		semaphore + ".Wait", semaphore + ".WaitCore":
		return true
	}
	return false
}

// libraryWaitOf looks among the calls that the class library makes at the top of a blocked thread's stack.
func (f *finisher) libraryWaitOf(p pair) (w libraryWait) {
	if p.Syscall == nil {
		return w
	}
	var callee stack.Call
	for caller := range p.Calls() {
		frame := callee
		callee = caller
		switch {
		case frame.Frame == nil || frame.Runtime != runtimeName:
		case strings.HasPrefix(frame.Function, "System.Collections.Concurrent.BlockingCollection`1.TryTake"):
			return libraryWait{} // that is how its consumers idle
		case !frame.Plumbing:
			return w
		case frame.Function == slimReadWrite+".TryEnterReadLockCore":
			w.reading = true
		case w.class == nil && waitsForLock(frame.Function):
			if s := f.siteOf(frame.Frame); s != nil {
				w.class, w.slots = s.method.Type, f.referenceSlots(s, frame, caller.SP)
			}
		}
	}
	return w
}

// referenceSlots lists the stack slots of a frame that refer to objects.
func (f *finisher) referenceSlots(s *site, frame stack.Call, callerSP process.Addr) (slots []process.Addr) {
	base := frameBase{sp: frame.SP, fp: frame.FP, callerSP: callerSP, hasFP: frame.HasFP}
	for _, root := range s.liveRoots(f.vm.View(f.snapshot.Memory), frame.PC).roots {
		if at, ok := base.slot(root.Place); ok && !root.Interior {
			slots = append(slots, at)
		}
	}
	return slots
}

// read returns the lock, with the one thread that must let go before the waiter can have it.
// Its Object is 0 unless the frame refers to exactly one.
func (w *libraryWait) read(v *vm.View, waiter *vm.Thread) vm.Lock {
	var objects []process.Addr
	for _, slot := range w.slots {
		if object := v.Pointer(slot); object != 0 && v.IsA(object, w.class) && !slices.Contains(objects, object) {
			objects = append(objects, object)
		}
	}
	if len(objects) != 1 {
		return vm.Lock{}
	}
	lock := vm.Lock{Object: objects[0], Class: w.class.Name}
	id := func(field string) int {
		return max(int(int32(v.U32(v.StructMember(lock.Object+8, w.class, field)))), 0)
	}
	switch w.class.Definition {
	case plainLock:
		lock.OwnerOSID = id("_owningThreadId")
	case olderReadWrite:
		lock.OwnerID = id("_writerID")
	case slimReadWrite:
		if lock.OwnerID = id("_writeLockOwnerId"); lock.OwnerID == 0 && !w.reading {
			lock.OwnerID = id("_upgradeLockOwnerId")
		}
	}
	// A thread that upgrades waits for the readers, and not for itself.
	if lock.OwnerID == waiter.ID || lock.OwnerOSID == waiter.OSID {
		lock.OwnerID, lock.OwnerOSID = 0, 0
	}
	return lock
}

// nameLocks names each lock that is in a static field of a type whose methods its waiters or its holder are in.
func (f *finisher) nameLocks() {
	var objects []process.Addr
	locks, types := map[process.Addr][]*stack.Lock{}, map[process.Addr][]*vm.Type{}
	add := func(p pair, lock *stack.Lock) {
		if locks[lock.Addr] = append(locks[lock.Addr], lock); len(locks[lock.Addr]) == 1 {
			objects = append(objects, lock.Addr)
		}
		nearest := 64
		for call := range p.Calls() {
			if s := f.siteOf(call.Frame); s != nil && !call.Plumbing && !slices.Contains(types[lock.Addr], s.method.Type) {
				types[lock.Addr] = append(types[lock.Addr], s.method.Type)
			}
			if nearest--; nearest == 0 {
				break
			}
		}
	}
	for _, p := range f.waiters {
		add(p, p.WaitingOn)
	}
	for _, p := range f.pairs {
		for i := range p.Holds {
			add(p, &p.Holds[i])
		}
	}
	names, settled := vm.Steady(f.vm, len(objects), func(v *vm.View, i int) string { return v.StaticHolding(objects[i], types[objects[i]]) })
	for i, object := range objects {
		for _, lock := range locks[object] {
			if settled[i] {
				lock.Name = names[i]
			}
		}
	}
}
