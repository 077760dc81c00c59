package coreclr

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Finish implements [stack.Finisher]. It adds what a sample has no time for:
// exceptions, locks, the thread pool, and the true arguments of generic code that is shared.
func (r *Runtime) Finish(snapshot *process.Snapshot, dump *stack.Dump) {
	if r.vm == nil {
		return
	}
	f := finisher{Runtime: r, snapshot: snapshot, byOSID: map[int]pair{}, byID: map[int]pair{}}
	for _, thread := range dump.Threads {
		// This one is blocked on a FIFO all its life, which would otherwise stand out.
		if thread.Name == ".NET DebugPipe" && thread.WaitingOn == nil && thread.Syscall != nil && strings.HasPrefix(thread.Syscall.Name, "open") {
			thread.WaitingOn = &stack.Lock{Thing: "a debugger to attach"}
		}
		if managed := r.threads.find(&thread.Thread); managed != nil && thread.TID != 0 {
			p := pair{Thread: thread, managed: &managed.Thread}
			p.evidence = f.evidenceOf(p)
			f.pairs, f.byOSID[managed.OSID], f.byID[managed.ID] = append(f.pairs, p), p, p
		}
	}
	if len(f.pairs) == 0 && slices.ContainsFunc(dump.Threads, hasManagedFrame) {
		r.target.Warnf("cannot read .NET's list of threads, so their names, locks and exceptions are missing")
	}
	f.checkCallRecords()
	f.addWaits()
	f.addHolds()
	f.nameLocks()
	f.addPool(dump)
	f.addInstantiations()
}

func hasManagedFrame(thread *stack.Thread) bool {
	return slices.ContainsFunc(thread.Frames, func(f stack.Frame) bool { return f.Runtime == runtimeName })
}

// A pair is a walked thread and the runtime's record of it.
type pair struct {
	*stack.Thread
	managed  *vm.Thread
	evidence *evidence
}

type finisher struct {
	*Runtime
	snapshot *process.Snapshot
	// waiters are those of the pairs that wait for a managed lock.
	pairs, waiters []pair
	byOSID, byID   map[int]pair
}

// still reports whether what was just read of a thread belongs with its frames.
func (f *finisher) still(p pair) bool {
	return !f.target.Moved(&p.Thread.Thread) || f.target.StillWaits(&p.Thread.Thread)
}

func (f *finisher) addWaits() {
	type wait struct {
		exception string
		lock      vm.Lock
		inLibrary bool // the lock is no monitor
		unread    bool // it may be waiting for a lock
		misread   bool // it may have an exception
	}
	library := make([]libraryWait, len(f.pairs))
	for i, p := range f.pairs {
		library[i] = f.libraryWaitOf(p)
	}
	waits, settled := vm.Steady(f.vm, len(f.pairs), func(v *vm.View, i int) (w wait) {
		thread, thrown, entering := f.pairs[i].managed, v.Fork(), v.Fork()
		if text := thrown.Exception(thread); thrown.Err == nil {
			w.exception = text
		}
		lock := entering.Entering(thread)
		if w.inLibrary = lock.Object == 0 && library[i].class != nil && entering.IsWaiting(thread); w.inLibrary {
			lock = library[i].read(entering, thread)
		}
		if entering.Err == nil {
			w.lock = lock
		}
		w.unread, w.misread = entering.Err != nil || w.inLibrary && lock.Object == 0, thrown.Err != nil && !thrown.LeftOut()
		return w
	})
	unread := false
	for i, p := range f.pairs {
		w := waits[i]
		if w == (wait{}) || !f.still(p) {
			continue
		}
		unread = unread || (w.unread || !settled[i]) && p.managed.Waiting
		if w.misread && settled[i] {
			f.target.Warnf("cannot read the exception that some threads are throwing or handling")
		}
		if settled[i] {
			p.Exception = w.exception
		}
		if settled[i] && w.lock.Object != 0 {
			f.addWait(p, w.lock, w.inLibrary)
		}
	}
	if unread || f.missesWaitRecords() {
		f.target.Warnf("cannot tell whether some threads wait for a lock, so a deadlock may be missed")
	}
}

func (f *finisher) addWait(p pair, lock vm.Lock, inLibrary bool) {
	// A lock may spin for a while, yielding or sleeping, before it truly waits.
	timed := p.Syscall == nil || p.Syscall.Name != "futex" || p.Syscall.IsTimedFutex()
	p.WaitingOn, f.waiters = &stack.Lock{Addr: lock.Object, Class: lock.Class, Timed: timed}, append(f.waiters, p)
	owner, known := f.byOSID[lock.OwnerOSID]
	if lock.OwnerID != 0 {
		owner, known = f.byID[lock.OwnerID]
	}
	switch {
	case known:
		p.WaitingOn.HeldBy(owner.Thread)
		owner.hold(lock)
	case inLibrary && lock.Class == semaphore:
		p.WaitingOn.Counted = true
	case inLibrary || lock.OwnerOSID != 0: // readers hold it, or a thread that has ended
		p.WaitingOn.Exclusive = true
	}
}

// siteOf returns the site that a frame was described from, or nil.
func (r *Runtime) siteOf(frame *stack.Frame) *site {
	if frame.Runtime != runtimeName || frame.Inlined || frame.Function == "" {
		return nil
	}
	found, _ := r.sites.Load(frame.PC)
	// The walk of another thread may have found other code there since.
	if s, _ := found.(*site); s != nil && s.method != nil && s.function == frame.Function {
		return s
	}
	return nil
}

// lockCandidates lists the objects that the thread may have locked. An uncontended monitor is known
// only to its object's header, and the heap is too large to search. But a lock statement keeps
// the object in its frame for its finally block, so these are the words in the frames of methods with handlers.
func (e *examiner) lockCandidates() (objects []process.Addr) {
	const largestFrame = 4096
	seen := map[process.Addr]bool{}
	heap, words := e.vm.View(e.memory), process.Reader{Memory: e.Stack}
	for i := len(e.Frames) - 2; i >= 0; i-- {
		frame := &e.Frames[i]
		if s := e.siteOf(frame); s == nil || len(s.code.Parts) == 1 {
			continue
		}
		end := e.Frames[i+1].SP
		for at := max(frame.SP, end-largestFrame); at < end && words.Err == nil; at += 8 {
			if word := words.Pointer(at); word%8 == 0 && heap.InHeap(word) && !seen[word] {
				objects, seen[word] = append(objects, word), true
			}
		}
	}
	return objects
}

// addHolds finds the monitors that each thread holds. Of each candidate, the header has the last word.
func (f *finisher) addHolds() {
	type candidate struct {
		*pair
		object process.Addr
	}
	var candidates []candidate
	for i := range f.pairs {
		for _, object := range f.pairs[i].evidence.objects {
			candidates = append(candidates, candidate{&f.pairs[i], object})
		}
	}
	monitors, settled := vm.Steady(f.vm, len(candidates), func(v *vm.View, i int) vm.Lock {
		v = v.Fork() // a word that is no object is simply no monitor
		owner := candidates[i].managed
		if m := v.Monitor(candidates[i].object); v.Err == nil && (m.OwnerOSID == owner.OSID || m.OwnerID == owner.ID) {
			return m
		}
		return vm.Lock{}
	})
	for i, c := range candidates {
		if settled[i] && monitors[i].Object != 0 && f.still(*c.pair) {
			c.hold(monitors[i])
		}
	}
}

func (p pair) hold(m vm.Lock) {
	if !slices.ContainsFunc(p.Holds, func(l stack.Lock) bool { return l.Addr == m.Object }) {
		p.Holds = append(p.Holds, stack.Lock{Addr: m.Object, Class: m.Class, Owner: p.TID, OwnerID: p.ID})
	}
}
