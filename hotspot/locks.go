package hotspot

import (
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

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
		p.waitingOn, p.entering, p.owner = ps.lock(r.MonitorObject(entering)), entering, ps.monitorOwner(entering)
	case waiting != 0:
		p.waitingOn = ps.lock(r.MonitorObject(waiting))
	case p.java.Blocker != 0 && strings.HasSuffix(p.java.State, "WAITING"):
		p.waitingOn, p.owner = ps.lock(p.java.Blocker), ps.exclusiveOwner(p.java.Blocker)
	case p.platform == nil && len(p.locks) > 0:
		ps.findUnmountedWait(p)
	}
	if p.owner == p && entering != 0 { // it has got the lock since
		p.owner = nil
	}
}

// findUnmountedWait finds the monitor that a parked virtual thread is entering,
// or has called wait in. Either is among the locks of its frames.
func (ps *parties) findUnmountedWait(p *party) {
	for _, object := range ps.r.AwaitedObjects(p.java.Object) {
		for _, held := range p.locks {
			if lock := ps.frameLock(p, held); lock != nil && lock.Addr == process.Addr(object) {
				p.waitingOn = lock
			}
		}
	}
	if p.waitingOn == nil && p.java.State == "BLOCKED" {
		p.waitingOn = ps.frameLock(p, p.locks[0]) // the latest
	}
}

func (ps *parties) monitorOwner(monitor process.Addr) *party {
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
		ref = r.Pointer(held.At)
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
