package vm

import (
	"iter"

	"github.com/sonde-tools/sonde/process"
)

// A Thread is the runtime's record of a thread.
type Thread struct {
	Addr Addr
	// OSID is the thread's number in its own PID namespace, and ID the runtime's.
	OSID, ID int
	Stack    process.Range
	// Background threads do not keep the process alive. Waiting ones sleep, wait or join.
	Background, Waiting bool

	object Addr // the handle of its System.Threading.Thread
}

// Bits of Thread.State.
const (
	hijacked      = 0x80
	background    = 0x200
	unstarted     = 0x400
	dead          = 0x800
	interruptible = 0x2000000
)

// Threads lists the threads that run. The list can change as it is read, so it
// may end early; Err then says why.
func (v *View) Threads() (threads []Thread) {
	const maxThreads = 1 << 20
	l := &v.l.Thread
	seen, sound := map[Addr]bool{}, false
	link := v.Pointer(v.Pointer(v.l.Global.ThreadStore) + v.l.ThreadStore.FirstThreadLink)
	for ; link != 0 && !seen[link] && len(seen) < maxThreads; link = v.Pointer(link) {
		seen[link] = true
		at := link - l.LinkNext
		state := v.U32(at + l.State)
		t := Thread{
			Addr: at, OSID: int(v.U32(at + l.OSId)), ID: int(v.U32(at + l.Id)),
			Stack:      process.Range{Start: v.Pointer(at + l.StackLimit), End: v.Pointer(at + l.StackBase)},
			Background: state&background != 0, Waiting: state&interruptible != 0, object: v.Pointer(at + l.GCHandle),
		}
		if v.Err == nil && state&(unstarted|dead) == 0 {
			threads = append(threads, t)
			sound = sound || v.isSound(&t)
		}
	}
	if !sound {
		v.failf("the list of threads is not laid out as sonde expects")
		return nil
	}
	return threads
}

// isSound checks the layout on one thread. A thread that is starting or crashing may fail it.
func (v *View) isSound(t *Thread) bool {
	const mostIDs, smallestStack, largestStack, noFrame = 1 << 22, 16 << 10, 1 << 40, ^Addr(0)
	frame := v.Pointer(t.Addr + v.l.Thread.Frame)
	return t.ID > 0 && t.ID < mostIDs && t.OSID > 0 && v.U64(t.Addr+v.l.Thread.OSId) < mostIDs &&
		t.Stack.Size() >= smallestStack && t.Stack.Size() < largestStack && (frame == noFrame || t.Stack.Contains(frame))
}

// handle returns the object that the handle stored at addr holds, or 0.
func (v *View) handle(addr Addr) Addr {
	if handle := v.Pointer(addr); handle != 0 {
		return v.Pointer(handle &^ 3)
	}
	return 0
}

// ThreadName returns a thread's managed name, or "", and whether it has an object to hold one.
func (v *View) ThreadName(t *Thread) (name string, hasObject bool) {
	const class = "System.Threading.Thread"
	if t.object == 0 {
		return "", false
	}
	object := v.Pointer(t.object)
	if object == 0 {
		return "", false
	}
	if v.Pointer(v.Member(object, class, "_DONT_USE_InternalThread")) != t.Addr {
		v.failf("the object at %v is another thread's", object)
	}
	return v.TextMember(object, class, "_name"), true
}

// Exception describes the exception that a thread is throwing or handling, with
// its inner ones, or returns "".
func (v *View) Exception(t *Thread) (text string) {
	const class, maxInner = "System.Exception", 8
	tracker := v.Pointer(t.Addr + v.l.Thread.ExceptionTracker)
	if tracker == 0 {
		return ""
	}
	object := v.handle(tracker + v.l.ExceptionInfo.ThrownObject)
	for n := 0; object != 0 && n < maxInner && v.Err == nil; n++ {
		if n > 0 {
			text += " ---> "
		}
		text += v.TypeOf(object).Name
		if message := v.TextMember(object, class, "_message"); message != "" {
			text += ": " + message
		}
		object = v.Pointer(v.Member(object, class, "_innerException"))
	}
	return text
}

// A Monitor is the lock of an object.
type Monitor struct {
	Object Addr
	Class  string
	// OwnerOSID is set for a monitor that has a sync block, and OwnerID for a thin
	// lock. Both are zero if nobody holds it.
	OwnerOSID, OwnerID int
}

// Entering returns the monitor that a thread is blocked in entering. Object is 0 if there is none.
func (v *View) Entering(t *Thread) Monitor {
	const criticalSection, monitorWait = 0, 1 // the second waits for a pulse, and no owner
	l := &v.l.BlockingItem
	item := v.Pointer(t.Addr + v.l.Thread.BlockingItem)
	if item == 0 {
		return Monitor{}
	}
	kind := v.U32(item + l.Kind)
	if !t.Stack.Contains(item) || v.Pointer(item+l.AppDomain) != v.Pointer(v.l.Global.AppDomain) || kind > monitorWait {
		v.failf("the record of what thread %d waits for is not laid out as sonde expects", t.OSID)
	}
	if kind != criticalSection {
		return Monitor{}
	}
	block := v.Pointer(item + l.Monitor)
	entry := v.syncEntry(v.U32(block + v.l.SyncBlock.SyncIndex))
	if v.Pointer(entry) != block {
		v.notA("sync block", block)
	}
	return v.Monitor(v.Pointer(entry + 8))
}

// syncEntry returns a SyncTableEntry, which is a sync block and its object.
func (v *View) syncEntry(index uint32) Addr {
	const indexMask = 1<<26 - 1
	return v.Pointer(v.l.Global.SyncTableEntries) + 16*Addr(index&indexMask)
}

// Monitor reads the lock of an object from its header (vm/syncblk.h).
func (v *View) Monitor(object Addr) Monitor {
	const hashOrIndex, isHash, ownerMask, locked = 1 << 27, 1 << 26, 0xffff, 1
	m := Monitor{Object: object, Class: v.TypeOf(object).Name}
	switch header := v.U32(object - 4); {
	case header&hashOrIndex == 0:
		m.OwnerID = int(header & ownerMask)
	case header&isHash == 0:
		entry := v.syncEntry(header)
		if v.Pointer(entry+8) != object {
			v.notA("object", object)
		}
		if block := v.Pointer(entry); v.U32(block+v.l.SyncBlock.LockState)&locked != 0 {
			m.OwnerOSID = int(v.U32(block + v.l.SyncBlock.HoldingOSId))
		}
	}
	return m
}

// MovingParts returns the part of a thread's record that changes as it runs, which
// NativeCalls and Hijacked read. It must be copied together with the stack.
func (vm *VM) MovingParts(t *Thread) process.Range {
	return process.Range{Start: t.Addr, End: t.Addr + max(vm.l.Thread.HijackedAddress, vm.l.Thread.HijackedSlot) + 8}
}

// Hijacked returns the return address that belongs in a stack slot, if the runtime
// has put a stub of its own there to stop the thread for a collection.
func (v *View) Hijacked(t *Thread, slot Addr) (Addr, bool) {
	l := &v.l.Thread
	if v.U32(t.Addr+l.State)&hijacked == 0 || v.Pointer(t.Addr+l.HijackedSlot) != slot {
		return 0, false
	}
	return v.Pointer(t.Addr + l.HijackedAddress), v.Err == nil
}

// A NativeCall is an InlinedCallFrame: managed code's note of a call into native code.
type NativeCall struct {
	PC, SP, FP Addr
	// Method is the P/Invoke declaration's MethodDesc, unless the call is through a pointer.
	Method Addr
}

// NativeCalls yields each of a thread's Frames, the innermost first, read as if it
// were a NativeCall. Only .NET 10 labels them, so the caller picks by PC and SP.
func (v *View) NativeCalls(t *Thread) iter.Seq[NativeCall] {
	return func(yield func(NativeCall) bool) {
		l := &v.l.InlinedCallFrame
		var last Addr
		for at := v.Pointer(t.Addr + v.l.Thread.Frame); at > last && t.Stack.Contains(at); last, at = at, v.Pointer(at+v.l.Frame.Next) {
			call := NativeCall{
				PC: v.Pointer(at + l.CallerReturnAddress), SP: v.Pointer(at + l.CallSiteSP),
				FP: v.Pointer(at + l.CalleeSavedFP), Method: v.Pointer(at+l.Datum) &^ 7,
			}
			if v.Err != nil || call.PC != 0 && call.SP <= at && at < call.FP && t.Stack.Contains(call.FP) && !yield(call) {
				return
			}
		}
	}
}
