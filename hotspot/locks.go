package hotspot

import (
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func (d *threadDump) lock(object vm.Object) *stack.Lock {
	class := d.r.ClassOf(object)
	name := class.Name
	if name == "java.lang.Class" {
		if mirrored := d.r.Mirrored(object); mirrored != nil {
			name += " for " + mirrored.Name
		}
	}
	if !d.r.OK() {
		return nil
	}
	return &stack.Lock{Addr: process.Addr(object), Class: name}
}

// findWait finds what a thread waits for, and the owner if the lock itself names one.
func (d *threadDump) findWait(p *threadInfo) {
	r := d.r
	var entering, waiting process.Addr
	if t := p.platform; t != nil {
		copied := process.Reader{Memory: p.thread.Stack}
		enteringAt, waitingAt := r.MonitorFields(t.Addr)
		entering, waiting = copied.Pointer(enteringAt), copied.Pointer(waitingAt)
	}
	if entering != 0 && p.java.State != "" {
		p.java.State = "BLOCKED"
	} else if p.java.State == "BLOCKED" {
		entering = waiting // it was notified, and needs the monitor back
	}
	switch {
	case entering != 0:
		p.waitingOn, p.entering, p.owner = d.lock(r.MonitorObject(entering)), entering, d.monitorOwner(entering)
	case waiting != 0:
		p.waitingOn = d.lock(r.MonitorObject(waiting))
		d.findInitializer(p)
	case p.isOnBlocker():
		p.waitingOn, p.owner = d.lock(p.java.Blocker), d.exclusiveOwner(p.java.Blocker)
	case p.platform == nil && len(p.locks) > 0:
		d.findUnmountedWait(p)
	}
	if p.owner == p && entering != 0 { // it has got the lock since
		p.owner = nil
	}
}

// A parking is how a thread waits on a blocker.
type parking struct {
	blocker vm.Object
	state   string
}

func (p *threadInfo) isOnBlocker() bool {
	return p.java.Blocker != 0 && strings.HasSuffix(p.java.State, "WAITING")
}

// onlyWaits completes a parked virtual thread, if it has locked nothing in its frames and waits for nothing that has an owner.
func (d *threadDump) onlyWaits(p *threadInfo) bool {
	if len(p.locks) > 0 {
		return false
	}
	key := parking{p.java.Blocker, p.java.State}
	lock := d.parkedOn[key]
	if lock == nil && p.isOnBlocker() {
		owned := true
		if d.r.Try(func() { lock, owned = d.lock(key.blocker), d.r.ExclusiveOwner(key.blocker) != 0 }) != nil || owned {
			return false
		}
		classify(lock, key.state)
		const mostShared = 4096 // each may have a lock of its own
		if len(d.parkedOn) < mostShared {
			d.parkedOn[key] = lock
		}
	}
	p.thread.ManagedState, p.thread.WaitingOn = key.state, lock
	return true
}

// findInitializer tells a wait for another thread to initialise a class from Object.wait.
// The VM waits on an empty array of its own, which no program can get at.
func (d *threadDump) findInitializer(p *threadInfo) {
	if p.waitingOn == nil || p.waitingOn.Class != "int[]" {
		return
	}
	if p.initializing = d.r.Initializing(vm.Object(p.waitingOn.Addr)); p.initializing != nil {
		p.waitingOn.Class = "initialisation of " + p.initializing.Name
		p.owner = d.byAddr[d.r.Initializer(p.initializing)]
	}
}

// findUnmountedWait finds the monitor that a parked virtual thread is entering,
// or has called wait in. Either is among the locks of its frames.
func (d *threadDump) findUnmountedWait(p *threadInfo) {
	for _, object := range d.r.AwaitedObjects(p.java.Object) {
		for _, held := range p.locks {
			if lock := d.frameLock(p, held); lock != nil && lock.Addr == process.Addr(object) {
				p.waitingOn = lock
			}
		}
	}
	if p.waitingOn == nil && p.java.State == "BLOCKED" {
		p.waitingOn = d.frameLock(p, p.locks[0]) // the latest
	}
}

func (d *threadDump) monitorOwner(monitor process.Addr) *threadInfo {
	addr, id := d.r.MonitorOwner(monitor, d.platform)
	if id != 0 {
		return d.withID(id)
	}
	return d.byAddr[addr]
}

func (d *threadDump) exclusiveOwner(blocker vm.Object) *threadInfo {
	if owner := d.r.ExclusiveOwner(blocker); owner != 0 {
		return d.withID(d.r.Must(owner, "java.lang.Thread").Uint("tid", 8))
	}
	return nil
}

// frameLock returns the object that a frame has locked, or nil if it cannot be told.
func (d *threadDump) frameLock(p *threadInfo, held walk.FrameLock) *stack.Lock {
	r, ref := d.r, held.Ref
	if constant := ref == 0; constant || !p.current {
		// The collector has brought the stack up to date, but not its copy.
		if held.At == 0 || !constant && p.platform.stepper.Moved() {
			return nil
		}
		ref = r.Pointer(held.At)
	}
	if held.Narrow {
		return d.lock(r.Narrow(uint32(ref)))
	}
	return d.lock(r.LockedOnStack(ref))
}

// findHeld finds the monitors that a thread's frames hold. The one that it waits
// for is in a frame too, and is left out.
func (d *threadDump) findHeld(p *threadInfo) {
	for _, held := range p.locks {
		var lock *stack.Lock
		if d.r.Try(func() { lock = d.frameLock(p, held) }) != nil || lock == nil {
			lock = &stack.Lock{Class: "(an object that could not be identified)"}
		} else if p.waitingOn != nil && lock.Addr == p.waitingOn.Addr && lock.Addr != process.Addr(p.java.Blocker) {
			continue
		}
		p.holds, d.byLock[lock.Addr] = append(p.holds, heldLock{held.Frame, *lock}), p
	}
}

// findOwner takes a monitor's owner from the frames where an unmounted virtual
// thread is involved: such a waiter knows only the object, and such an owner may
// have taken its lock stack with it.
func (d *threadDump) findOwner(p *threadInfo) {
	if p.waitingOn == nil || p.owner != nil || p.java.State != "BLOCKED" {
		return
	}
	if holder := d.byLock[p.waitingOn.Addr]; holder != nil && (p.platform == nil || holder.platform == nil) {
		p.owner = holder
	}
}
