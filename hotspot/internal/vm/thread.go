package vm

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
)

type threadLayout struct {
	List       Field `vm:"ThreadsSMRSupport::_java_thread_list|Threads::_thread_list"`
	ListLength Field `vm:"?ThreadsList::_length"`
	ListItems  Field `vm:"ThreadsList::_threads|JavaThread::_next"`

	OSThread  Field `vm:"JavaThread::_osthread"`
	TID       Field `vm:"OSThread::_thread_id"`
	StackBase Field `vm:"JavaThread::_stack_base"`
	StackSize Field `vm:"JavaThread::_stack_size"`
	Object    Field `vm:"JavaThread::_threadObj"`
	Virtual   Field `vm:"?JavaThread::_vthread"`

	Anchor        Field `vm:"JavaThread::_anchor"`
	AnchorSP      Field `vm:"JavaFrameAnchor::_last_Java_sp"`
	AnchorFP      Field `vm:"JavaFrameAnchor::_last_Java_fp"`
	AnchorPC      Field `vm:"JavaFrameAnchor::_last_Java_pc"`
	WrapperAnchor Field `vm:"JavaCallWrapper::_anchor"`

	Pending       Field        `vm:"JavaThread::_current_pending_monitor"`
	Waiting       Field        `vm:"JavaThread::_current_waiting_monitor"`
	OwnerID       Field        `vm:"?JavaThread::_monitor_owner_id"`
	MonitorObject Field        `vm:"ObjectMonitor::_object"`
	MonitorOwner  Field        `vm:"ObjectMonitor::_owner"`
	StackLocker   Field        `vm:"?ObjectMonitor::_stack_locker"`
	Anonymous     process.Addr `vm:"?ObjectMonitor::ANONYMOUS_OWNER"`
	LockStack     Field        `vm:"?JavaThread::_lock_stack"`
	LockTop       Field        `vm:"?LockStack::_top"`
	LockBase      Field        `vm:"?LockStack::_base[0]"`
	LockSize      process.Addr `vm:"sizeof BasicObjectLock"`
	LockObject    Field        `vm:"BasicObjectLock::_obj"`
}

// A Thread is a JavaThread: what does not change while it lives.
type Thread struct {
	Addr process.Addr
	// TID is the kernel's id for it, in the VM's own PID namespace.
	TID   int
	Stack process.Range
}

// ThreadAddrs lists the JavaThreads. The list of a running VM is replaced, and
// the old one freed, whenever a thread starts or ends.
func (r *Reader) ThreadAddrs() []process.Addr {
	const attempts = 8
	l := &r.thread
	var addrs []process.Addr
	var err error
	for range attempts {
		list := process.Addr(r.fresh(0, l.List))
		err = r.Try(func() {
			if l.ListLength.OK {
				addrs = r.Pointers(process.Addr(r.fresh(list, l.ListItems)), r.fresh(list, l.ListLength), "thread list")
			} else {
				addrs = slices.Collect(r.chain("thread list", list, func(t process.Addr) process.Addr { return r.Addr(t, l.ListItems) }))
			}
		})
		if err == nil && process.Addr(r.fresh(0, l.List)) == list {
			break
		}
		r.Refresh()
	}
	r.Fail(err)
	return addrs
}

// PrefetchThreads reads what Thread will need of many, in a few system calls.
func (r *Reader) PrefetchThreads(addrs []process.Addr) {
	cache, ok := r.cursor.Memory.(*process.Cache)
	if !ok {
		return
	}
	l := &r.thread
	field := func(base process.Addr, f Field) process.Range {
		return process.Range{Start: base + f.At, End: base + f.At + 1}
	}
	ranges := make([]process.Range, 0, 2*len(addrs))
	for _, addr := range addrs {
		ranges = append(ranges, field(addr, l.OSThread), field(addr, l.StackBase))
	}
	cache.Prefetch(ranges...)
	ranges = ranges[:0]
	for _, addr := range addrs {
		_ = r.Try(func() { ranges = append(ranges, field(r.Addr(addr, l.OSThread), l.TID)) }) // Thread meets the fault again
	}
	cache.Prefetch(ranges...)
}

// Thread reads the JavaThread at addr.
func (r *Reader) Thread(addr process.Addr) Thread {
	l := &r.thread
	base := r.Addr(addr, l.StackBase)
	return Thread{addr, int(r.Get(r.Addr(addr, l.OSThread), l.TID)), process.Range{Start: base - r.Addr(addr, l.StackSize), End: base}}
}

// An Anchor is a thread's last Java frame while it runs other code. SP is zero
// if it has none, and PC is zero if it lies in the word below SP.
type Anchor struct{ SP, FP, PC process.Addr }

// AnchorSize is the size of a JavaFrameAnchor.
const AnchorSize = 3 * Word

// AnchorOf returns where a thread keeps its anchor.
func (v *VM) AnchorOf(thread process.Addr) process.Addr { return thread + v.thread.Anchor.At }

// DecodeAnchor decodes a copy of a JavaFrameAnchor.
func (v *VM) DecodeAnchor(data []byte) Anchor {
	return Anchor{v.thread.AnchorSP.addrIn(data), v.thread.AnchorFP.addrIn(data), v.thread.AnchorPC.addrIn(data)}
}

// EntryFrame says where, from its frame pointer, an entry frame points to its
// JavaCallWrapper, and where that keeps the previous anchor.
func (v *VM) EntryFrame() (wrapperSlot, anchorOffset process.Addr) {
	return process.Addr(v.port().wrapperSlot * Word), v.thread.WrapperAnchor.At
}

// FrameMonitor gives the size of a lock in an interpreter frame, and where in it
// the object is.
func (v *VM) FrameMonitor() (size, objectOffset process.Addr) {
	return v.thread.LockSize, v.thread.LockObject.At
}

// A JavaThread is what a java.lang.Thread object says.
type JavaThread struct {
	Object Object
	Name   string
	ID     uint64
	Daemon bool
	// State is the name of a Thread.State.
	State string
	// Blocker is what it is parked on, if it is.
	Blocker Object
	// StatusAt and BlockerAt are where a platform thread keeps those two.
	StatusAt, BlockerAt process.Addr
}

// ThreadObjects returns a thread's own object, and the virtual thread that is
// mounted on it. Either may be null.
func (r *Reader) ThreadObjects(thread process.Addr) (platform, virtual Object) {
	platform, virtual = r.root(thread, r.thread.Object), r.root(thread, r.thread.Virtual)
	if virtual == platform {
		virtual = 0
	}
	return platform, virtual
}

// JavaThread reads a java.lang.Thread.
func (r *Reader) JavaThread(o Object) JavaThread {
	object := r.Must(o, "java.lang.Thread")
	t := JavaThread{Object: o, ID: object.Uint("tid", 8), BlockerAt: object.address("parkBlocker"), State: "RUNNABLE"}
	t.Blocker = r.RefAt(t.BlockerAt)
	if name := object.Ref("name"); name != 0 { // null while a native thread attaches
		t.Name = r.String(name)
	}
	if virtual, ok := r.As(o, virtualThread); ok {
		t.Daemon, t.State = true, r.virtualState(virtual)
		return t
	}
	if object.Has("holder") {
		var ok bool
		if object, ok = r.As(object.Ref("holder"), "java.lang.Thread$FieldHolder"); !ok {
			return t
		}
	}
	t.Daemon, t.StatusAt = object.Uint("daemon", 1) != 0, object.address("threadStatus")
	t.State = ThreadState(uint32(r.Uint(t.StatusAt, 4)))
	return t
}

// ThreadState maps JVMTI's thread state bits as jdk.internal.misc.VM does.
func ThreadState(status uint32) string {
	switch {
	case status&0x4 != 0:
		return "RUNNABLE"
	case status&0x400 != 0:
		return "BLOCKED"
	case status&0x10 != 0:
		return "WAITING"
	case status&0x20 != 0:
		return "TIMED_WAITING"
	case status&0x2 != 0:
		return "TERMINATED"
	case status&0x1 == 0:
		return "NEW"
	}
	return "RUNNABLE"
}

// MonitorFields returns where a thread points to the ObjectMonitor that it is
// entering, and to the one in which it called Object.wait.
func (v *VM) MonitorFields(thread process.Addr) (entering, waiting process.Addr) {
	return thread + v.thread.Pending.At, thread + v.thread.Waiting.At
}

// MonitorObject returns the object of an ObjectMonitor.
func (r *Reader) MonitorObject(monitor process.Addr) Object {
	f := r.thread.MonitorObject
	f.handle = r.Release >= 16 // a WeakHandle, exported without its type
	return r.root(monitor, f)
}

// MonitorOwner tells who holds an ObjectMonitor: one of threads, or from 24 on
// the thread of a given Thread.tid, which may be virtual.
func (r *Reader) MonitorOwner(monitor process.Addr, threads []Thread) (thread process.Addr, id uint64) {
	l := &r.thread
	owner := r.Addr(monitor, l.MonitorOwner)
	anonymous := owner == l.Anonymous
	switch {
	case owner == 0:
		return 0, 0
	case anonymous && r.Addr(monitor, l.StackLocker) != 0:
		owner, anonymous = r.Addr(monitor, l.StackLocker), false
	case !anonymous && l.OwnerID.OK:
		return 0, uint64(owner)
	}
	// A lock that another thread inflated is still known only by its place on
	// the owner's stack, or in the owner's lock stack.
	object := r.MonitorObject(monitor)
	for _, t := range threads {
		if owner == t.Addr || t.Stack.Contains(owner) || anonymous && r.inLockStack(t.Addr, object) {
			return t.Addr, 0
		}
	}
	return 0, 0
}

func (r *Reader) inLockStack(thread process.Addr, object Object) (found bool) {
	const capacity = 8
	l := &r.thread
	_ = r.Try(func() { // a thread that has just ended holds nothing
		stack := thread + l.LockStack.At
		base, top := stack+l.LockBase.At, thread+r.Addr(stack, l.LockTop)
		for at := base; at < min(top, base+capacity*Word) && !found; at += Word {
			found = r.LockedOnStack(r.Pointer(at)) == object
		}
	})
	return found
}

// ExclusiveOwner returns the java.lang.Thread that holds a java.util.concurrent
// lock, or null for a blocker that has no owner.
func (r *Reader) ExclusiveOwner(blocker Object) Object {
	if lock, ok := r.As(blocker, "java.util.concurrent.locks.AbstractOwnableSynchronizer"); ok {
		return lock.Ref("exclusiveOwnerThread")
	}
	return 0
}

// Initializing finds the class whose initialisation a thread waits for, by the
// array that it waits on (JVMS 5.5). It returns nil if that is no such lock.
func (r *Reader) Initializing(lock Object) *Class {
	if r.initializing == nil {
		r.initializing = slices.DeleteFunc(r.AllClasses(), func(class process.Addr) bool {
			return LayoutHelper(r.Get(class, r.class.Layout)).IsArray() || r.Get(class, r.class.State) != r.class.Initializing
		})
	}
	// The lock is in a field that the VM adds to java.lang.Class, and does not describe.
	size, h := r.WellKnown("Class").Layout.InstanceSize(), &r.Heap
	for _, class := range r.initializing {
		mirror := process.Addr(r.root(class, r.class.Mirror))
		for at := mirror + Word; at < mirror+size; at += h.RefSize() {
			var held Object
			if r.Try(func() { held = r.RefAt(at) }) == nil && held == lock {
				return r.Class(class)
			}
		}
	}
	return nil
}

// Initializer returns the JavaThread that runs a class's initialiser, or zero if none does.
func (r *Reader) Initializer(c *Class) process.Addr { return r.Addr(c.Addr, r.class.InitThread) }
