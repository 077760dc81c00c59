package hotspot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A threadInfo is a thread with its Java state, and the locks that it holds and waits for.
type threadInfo struct {
	thread   *stack.Thread
	platform *javaThread // nil for a parked virtual thread
	java     vm.JavaThread
	locks    []walk.FrameLock
	// current says that no object has moved since the thread's frames were copied.
	current bool

	waitingOn *stack.Lock
	entering  process.Addr // the ObjectMonitor of waitingOn, if it has one
	// initializing is the class whose initialisation waitingOn stands for, if any.
	initializing *vm.Class
	owner        *threadInfo
	holds        []heldLock
}

type heldLock struct {
	frame int
	stack.Lock
}

// A threadDump is every thread of one dump, as seen between two collections.
type threadDump struct {
	*runtime
	all      []*threadInfo
	byID     map[uint64]*threadInfo       // by Thread.tid
	byAddr   map[process.Addr]*threadInfo // by JavaThread
	byLock   map[process.Addr]*threadInfo
	platform []vm.Thread

	// parked are the virtual threads on no carrier, by ID. Those that only wait are not in all or byID, since there may be very many.
	parked []*stack.Thread
	// parkedOn has the locks that those have in common.
	parkedOn map[parking]*stack.Lock

	epoch     vm.Collections
	wantsVars bool
	dump      *stack.Dump

	warnings []string // which count only if no collection intervenes
}

// MayShare implements stack.Sharer. A carrier may yet lose its virtual thread's frames to another.
func (rt *runtime) MayShare(t *stack.Thread) bool { return !t.Virtual }

// Finish adds the VM's own error, the Java states, the locks and the parked virtual threads.
func (rt *runtime) Finish(snapshot *process.Snapshot, dump *stack.Dump) {
	if dump.Crash != nil {
		explainCrash(rt.target, snapshot.Memory, dump.Crash)
	} else if rt.code != nil {
		findDying(snapshot.Memory, dump)
	}
	if rt.code == nil {
		return
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	partCarriers(rt.threads)
	walked := map[*stack.Thread]*javaThread{}
	for _, t := range rt.threads {
		walked[t.walked] = t
	}
	var d *threadDump
	tries := 0
	rt.r.Refresh()
	err := rt.r.Stable(func(now vm.Collections) {
		d = &threadDump{runtime: rt, byID: map[uint64]*threadInfo{}, byAddr: map[process.Addr]*threadInfo{}, byLock: map[process.Addr]*threadInfo{}}
		d.epoch, d.wantsVars, d.dump, d.parkedOn = now, dump.WantsVars, dump, map[parking]*stack.Lock{}
		for _, thread := range dump.Threads {
			if t := walked[thread]; t != nil {
				d.addPlatform(t, now)
			}
		}
		// Very many virtual threads may take longer to read than the collector allows.
		const triesWithParked = 5
		if tries++; rt.virtual && tries <= triesWithParked {
			d.addParked()
		} else if rt.virtual {
			d.warnf("parked virtual threads are missing, because the collector kept moving them; a core or a stopped JVM has them")
		}
		for _, step := range [...]func(*threadInfo){d.findWait, d.findHeld, d.findOwner} {
			for _, p := range d.all {
				if err := rt.r.Try(func() { step(p) }); err != nil && (rt.r.Still || p.platform != nil && !p.platform.stepper.Moved()) {
					d.warnf("the locks of %q are not all known: %v", p.thread.Name, err)
				}
			}
		}
		d.confirmCycles()
		d.classifyWaits()
		d.nameLocks()
		if now.Active {
			d.warnf("the JVM is in the middle of a collection, so Java thread names and locks may be missing")
		}
	})
	if err != nil {
		rt.target.Warnf("Java thread states and locks are unknown: %v", err)
		return
	}
	d.publish(dump)
}

func (d *threadDump) warnf(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
}

func (d *threadDump) add(p *threadInfo) {
	d.all, d.byID[p.java.ID] = append(d.all, p), p
}

// withID returns the thread that has a Thread.tid, or nil.
func (d *threadDump) withID(id uint64) *threadInfo {
	if p := d.byID[id]; p != nil {
		return p
	}
	i, found := slices.BinarySearchFunc(d.parked, id, func(t *stack.Thread, id uint64) int { return cmp.Compare(t.Task.ID, id) })
	if !found {
		return nil
	}
	d.byID[id] = &threadInfo{thread: d.parked[i]}
	return d.byID[id]
}

func (d *threadDump) addPlatform(t *javaThread, now vm.Collections) {
	r := d.r
	p := &threadInfo{thread: t.walked, platform: t, java: t.java, locks: t.stepper.Locks, current: t.epoch == now}
	d.byAddr[t.Addr], d.platform = p, append(d.platform, t.Thread)
	err := r.Try(func() {
		if t.java.StatusAt == 0 {
			return
		}
		var platform, virtual vm.Object
		inPlace := p.current
		if !inPlace || r.Heap.MovesConcurrently() || t.mounted != nil {
			platform, virtual = r.ThreadObjects(t.Addr)
			p.java = r.JavaThread(platform)
			inPlace = inPlace && p.java.StatusAt == t.java.StatusAt && p.java.BlockerAt == t.java.BlockerAt
		}
		switch copied := (process.Reader{Memory: t.walked.Stack}); {
		case t.mounted != nil:
			if d.byID[t.java.ID], p.java = p, t.mounted.java; !p.current || r.Heap.MovesConcurrently() {
				if p.java.Blocker = 0; !t.stepper.Moved() {
					p.java = r.JavaThread(virtual)
				}
			}
		case inPlace:
			p.java.State = vm.ThreadState(copied.U32(t.java.StatusAt))
			if at := t.java.BlockerAt; r.Heap.CompressedOops {
				p.java.Blocker = r.Narrow(copied.U32(at))
			} else {
				p.java.Blocker = r.Wide(copied.Pointer(at))
			}
			r.Fail(copied.Err)
		case t.stepper.Moved():
			p.java.Blocker = 0 // it may be another by now
		}
	})
	if err != nil {
		p.java.State, p.java.Blocker = "", 0
	}
	d.add(p)
}

// addParked takes the threads a batch at a time, and by address, so that
// only a small part of the heap and of their stacks is in memory at once.
func (d *threadDump) addParked() {
	const batchSize = 1024
	var walked []*threadInfo
	var scratch []stack.Frame
	err := d.r.Try(func() {
		objects, complete := d.r.VirtualThreads()
		if !complete {
			d.warnf("virtual threads started outside an executor are missing, since the JVM has jdk.trackAllThreads=false")
		}
		slices.Sort(objects)
		for batch := range slices.Chunk(objects, batchSize) {
			began := time.Now()
			all := d.readParked(batch)
			d.code.Refresh()
			for i := range all {
				p := d.walkParked(&all[i], began, &scratch)
				if d.parked = append(d.parked, p.thread); !d.onlyWaits(&p) {
					walked = append(walked, new(p))
				}
			}
		}
	})
	if err != nil {
		d.warnf("parked virtual threads may be missing: %v", err)
	}
	slices.SortFunc(d.parked, func(a, b *stack.Thread) int { return cmp.Compare(a.Task.ID, b.Task.ID) })
	slices.SortFunc(walked, func(a, b *threadInfo) int { return cmp.Compare(a.java.ID, b.java.ID) })
	for _, p := range walked {
		d.add(p)
	}
}

func (d *threadDump) publish(dump *stack.Dump) {
	hold := func(p *threadInfo, lock stack.Lock) {
		if lock.Addr == 0 || !slices.ContainsFunc(p.thread.Holds, func(l stack.Lock) bool { return l.Addr == lock.Addr }) {
			p.thread.Holds = append(p.thread.Holds, lock)
		}
	}
	dump.Threads = append(dump.Threads, d.parked...)
	for _, p := range d.all {
		p.thread.ManagedState = p.java.State
		for _, held := range p.holds {
			if held.frame < p.thread.Depth() {
				p.thread.HoldAt(held.frame, held.Lock)
				hold(p, held.Lock)
			}
		}
	}
	for _, p := range d.all {
		if p.waitingOn == nil {
			continue
		}
		p.thread.WaitingOn = p.waitingOn
		if p.owner != nil {
			hold(p.owner, *p.waitingOn)
			p.waitingOn.HeldBy(p.owner.thread)
		}
	}
	for _, warning := range d.warnings {
		d.target.Warnf("%s", warning)
	}
}
