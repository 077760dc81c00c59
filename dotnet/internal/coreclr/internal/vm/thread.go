package vm

import "github.com/sonde-tools/sonde/process"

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
	const mostIDs, smallestStack, largestStack = 1 << 22, 16 << 10, 1 << 40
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

// IsWaiting reads anew whether a thread sleeps, waits or joins.
func (v *View) IsWaiting(t *Thread) bool { return v.U32(t.Addr+v.l.Thread.State)&interruptible != 0 }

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

// noFrame ends a thread's list of Frames.
const noFrame = ^Addr(0)

// FrameRecords lists a thread's Frames, the innermost first, and reports whether the list has its proper end.
func (v *View) FrameRecords(t *Thread) (records []Addr, whole bool) {
	at := v.Pointer(t.Addr + v.l.Thread.Frame)
	for last := Addr(0); at > last && t.Stack.Contains(at); last, at = at, v.Pointer(at+v.l.Frame.Next) {
		records = append(records, at)
	}
	return records, at == noFrame
}

// IsLink reports whether a word is what one of a thread's Frames has for the next, whatever its low bits.
func (t *Thread) IsLink(word Addr) bool { return word|7 == noFrame || t.Stack.Contains(word) }

// NativeCallAt reads a Frame as if it were a NativeCall. Its PC is 0 between calls.
func (v *View) NativeCallAt(record Addr) NativeCall {
	l := &v.l.InlinedCallFrame
	return NativeCall{
		PC: v.Pointer(record + l.CallerReturnAddress), SP: v.Pointer(record + l.CallSiteSP),
		FP: v.Pointer(record + l.CalleeSavedFP), Method: v.Pointer(record+l.Datum) &^ 7,
	}
}

// NativeCalls lists those of a thread's Frames that can be NativeCalls, the innermost
// first. Only .NET 10 labels them, so the caller picks by PC and SP.
func (v *View) NativeCalls(t *Thread) (calls []NativeCall) {
	records, _ := v.Fork().FrameRecords(t)
	for _, at := range records {
		if call := v.NativeCallAt(at); v.Err == nil && call.PC != 0 && call.SP <= at && at < call.FP && t.Stack.Contains(call.FP) {
			calls = append(calls, call)
		}
	}
	return calls
}
