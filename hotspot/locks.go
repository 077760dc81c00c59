package hotspot

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A party is a thread that may hold locks or wait for them.
type party struct {
	thread   *stack.Thread
	platform *javaThread // nil for a parked virtual thread
	java     vm.JavaThread
	locks    []walk.FrameLock
	// current says that no object has moved since the thread's frames were copied.
	current bool

	waitingOn *stack.Lock
	entering  uint64 // the ObjectMonitor of waitingOn, if it has one
	owner     *party
	holds     []heldLock
}

type heldLock struct {
	frame int
	stack.Lock
}

// parties is every thread of one dump, as seen between two collections.
type parties struct {
	*runtime
	all      []*party
	byID     map[uint64]*party // by Thread.tid
	byAddr   map[uint64]*party // by JavaThread
	byLock   map[process.Addr]*party
	platform []vm.Thread

	deadlocks [][]*party
}

// Finish adds the Java states, the locks and the parked virtual threads.
func (rt *runtime) Finish(_ *stack.Walker, _ *process.Snapshot, dump *stack.Dump) {
	if rt.code == nil {
		return
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.dumping = false
	walked := map[*stack.Thread]*javaThread{}
	for _, t := range rt.threads {
		walked[t.walked] = t
	}
	var ps *parties
	rt.r.Refresh()
	err := rt.r.Stable(func(now vm.Collections) {
		ps = &parties{runtime: rt, byID: map[uint64]*party{}, byAddr: map[uint64]*party{}, byLock: map[process.Addr]*party{}}
		for _, thread := range dump.Threads {
			if t := walked[thread]; t != nil {
				ps.addPlatform(t, now)
			}
		}
		if rt.virtual {
			ps.addParked()
		}
		for _, step := range [...]func(*party){ps.findWait, ps.findHeld, ps.findOwner} {
			for _, p := range ps.all {
				if err := rt.r.Try(func() { step(p) }); err != nil && (rt.r.Still || !rt.target.Moved(&p.thread.Thread) && p.platform != nil) {
					rt.target.Warnf("the locks of %q are not all known: %v", p.thread.Name, err)
				}
			}
		}
		ps.findDeadlocks()
		if now.Active {
			rt.target.Warnf("the JVM is in the middle of a collection, so Java thread names and locks may be missing")
		}
	})
	if err != nil {
		rt.target.Warnf("Java thread states and locks are unknown: %v", err)
		return
	}
	ps.publish(dump)
}

func (ps *parties) add(p *party) {
	ps.all, ps.byID[p.java.ID] = append(ps.all, p), p
}

func (ps *parties) addPlatform(t *javaThread, now vm.Collections) {
	r := ps.r
	p := &party{thread: t.walked, platform: t, java: t.java, locks: t.stepper.Locks, current: t.epoch == now}
	ps.byAddr[t.Addr], ps.platform = p, append(ps.platform, t.Thread)
	err := r.Try(func() {
		if t.java.StatusAt == 0 {
			return
		}
		platform, virtual := vm.Object(0), vm.Object(0)
		inPlace := p.current
		if !inPlace || r.Heap.MovesConcurrently() || t.mounted != nil {
			platform, virtual = r.ThreadObjects(t.Addr)
			p.java = r.JavaThread(platform)
			inPlace = inPlace && p.java.StatusAt == t.java.StatusAt && p.java.BlockerAt == t.java.BlockerAt
		}
		switch copied := (process.Reader{Memory: t.walked.Stack}); {
		case t.mounted != nil:
			if ps.byID[t.java.ID], p.java = p, t.mounted.java; !p.current || r.Heap.MovesConcurrently() {
				if p.java.Blocker = 0; !t.stepper.Moved() {
					p.java = r.JavaThread(virtual)
				}
			}
		case inPlace:
			p.java.State = vm.ThreadState(copied.U32(process.Addr(t.java.StatusAt)))
			if at := process.Addr(t.java.BlockerAt); r.Heap.CompressedOops {
				p.java.Blocker = r.Narrow(copied.U32(at))
			} else {
				p.java.Blocker = r.Wide(copied.U64(at))
			}
			r.Fail(copied.Err)
		case t.stepper.Moved():
			p.java.Blocker = 0 // it may be another by now
		}
	})
	if err != nil {
		p.java.State, p.java.Blocker = "", 0
	}
	ps.add(p)
}

func (ps *parties) addParked() {
	var all []parked
	if err := ps.r.Try(func() { all = ps.readParked(ps.byID) }); err != nil {
		ps.target.Warnf("parked virtual threads may be missing: %v", err)
	}
	var scratch []stack.Frame
	for i := range all {
		ps.add(ps.walkParked(&all[i], &scratch))
	}
}

func (ps *parties) lock(object vm.Object) *stack.Lock {
	class := ps.r.ClassOf(object)
	name := class.Name
	if name == "java.lang.Class" {
		if mirrored := ps.r.Mirrored(object); mirrored != nil {
			name += " for " + mirrored.Name
		}
	}
	if !ps.r.OK() {
		return nil
	}
	return &stack.Lock{Addr: process.Addr(object), Class: name}
}

// findWait finds what a thread waits for, and the owner if the lock itself names one.
func (ps *parties) findWait(p *party) {
	r := ps.r
	var entering, waiting uint64
	if t := p.platform; t != nil {
		copied := process.Reader{Memory: p.thread.Stack}
		enteringAt, waitingAt := r.MonitorFields(t.Addr)
		entering, waiting = copied.U64(process.Addr(enteringAt)), copied.U64(process.Addr(waitingAt))
	}
	if entering != 0 && p.java.State != "" {
		p.java.State = "BLOCKED"
	} else if p.java.State == "BLOCKED" {
		entering = waiting // it was notified, and needs the monitor back
	}
	switch {
	case entering != 0:
		p.waitingOn, p.entering, p.owner = ps.lock(r.MonitorObject(entering)), entering, ps.monitorOwner(entering)
	case waiting != 0:
		p.waitingOn = ps.lock(r.MonitorObject(waiting))
	case p.java.Blocker != 0 && strings.HasSuffix(p.java.State, "WAITING"):
		p.waitingOn, p.owner = ps.lock(p.java.Blocker), ps.exclusiveOwner(p.java.Blocker)
	case p.platform == nil && p.java.State == "BLOCKED" && len(p.locks) > 0:
		// An unmounted thread's last lock is the one it has yet to get.
		p.waitingOn = ps.frameLock(p, p.locks[0])
	}
	if p.owner == p && entering != 0 { // it has got the lock since
		p.owner = nil
	}
}

func (ps *parties) monitorOwner(monitor uint64) *party {
	addr, id := ps.r.MonitorOwner(monitor, ps.platform)
	if id != 0 {
		return ps.byID[id]
	}
	return ps.byAddr[addr]
}

func (ps *parties) exclusiveOwner(blocker vm.Object) *party {
	if owner := ps.r.ExclusiveOwner(blocker); owner != 0 {
		return ps.byID[ps.r.Must(owner, "java.lang.Thread").Uint("tid", 8)]
	}
	return nil
}

// frameLock returns the object that a frame has locked, or nil if it cannot be told.
func (ps *parties) frameLock(p *party, held walk.FrameLock) *stack.Lock {
	r, ref := ps.r, held.Ref
	if constant := ref == 0; constant || !p.current {
		// The collector has brought the stack up to date, but not its copy.
		if held.At == 0 || !constant && p.platform.stepper.Moved() {
			return nil
		}
		ref = r.Word(held.At)
	}
	if held.Narrow {
		return ps.lock(r.Narrow(uint32(ref)))
	}
	return ps.lock(r.LockedOnStack(ref))
}

// findHeld finds the monitors that a thread's frames hold. The one that it waits
// for is in a frame too, and is left out.
func (ps *parties) findHeld(p *party) {
	for _, held := range p.locks {
		var lock *stack.Lock
		if ps.r.Try(func() { lock = ps.frameLock(p, held) }) != nil || lock == nil {
			lock = &stack.Lock{Class: "(an object that could not be identified)"}
		} else if p.waitingOn != nil && lock.Addr == p.waitingOn.Addr && lock.Addr != process.Addr(p.java.Blocker) {
			continue
		}
		p.holds, ps.byLock[lock.Addr] = append(p.holds, heldLock{held.Frame, *lock}), p
	}
}

// findOwner takes a monitor's owner from the frames where an unmounted virtual
// thread is involved: such a waiter knows only the object, and such an owner may
// have taken its lock stack with it.
func (ps *parties) findOwner(p *party) {
	if p.waitingOn == nil || p.owner != nil || p.java.State != "BLOCKED" {
		return
	}
	if holder := ps.byLock[p.waitingOn.Addr]; holder != nil && (p.platform == nil || holder.platform == nil) {
		p.owner = holder
	}
}

func (ps *parties) publish(dump *stack.Dump) {
	hold := func(p *party, lock stack.Lock) {
		if lock.Addr == 0 || !slices.ContainsFunc(p.thread.Holds, func(l stack.Lock) bool { return l.Addr == lock.Addr }) {
			p.thread.Holds = append(p.thread.Holds, lock)
		}
	}
	for _, p := range ps.all {
		if p.thread.ManagedState = p.java.State; p.platform == nil {
			dump.Threads = append(dump.Threads, p.thread)
		}
		for _, held := range p.holds {
			if held.frame < len(p.thread.Frames) {
				frame := &p.thread.Frames[held.frame]
				frame.Holds = append(frame.Holds, held.Lock)
				hold(p, held.Lock)
			}
		}
	}
	for _, p := range ps.all {
		if p.waitingOn == nil {
			continue
		}
		if p.thread.WaitingOn = p.waitingOn; p.owner != nil {
			hold(p.owner, *p.waitingOn)
			if p.waitingOn.Owner = p.owner.thread.TID; p.waitingOn.Owner == 0 {
				p.waitingOn.OwnerName = p.owner.thread.Name
			}
		}
	}
	for _, cycle := range ps.deadlocks {
		// Package stack reports only the cycles in which every thread has a TID.
		if slices.ContainsFunc(cycle, func(p *party) bool { return p.platform == nil }) {
			var text strings.Builder
			for _, p := range cycle {
				text.WriteString(p.thread.Name + " waits for ")
			}
			ps.target.Warnf("deadlock among virtual threads: %s%s", &text, cycle[0].thread.Name)
		}
	}
}
