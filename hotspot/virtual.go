package hotspot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// mounted is the virtual thread on a carrier. Its java.Object is null if there is none.
type mounted struct {
	java   vm.JavaThread
	chunks []vm.Chunk
}

func (m *mounted) equal(other *mounted) bool {
	return m.java.ID == other.java.ID && slices.EqualFunc(m.chunks, other.chunks, vm.Chunk.Equal)
}

func (rt *runtime) readMounted(t *javaThread) mounted {
	_, virtual := rt.r.ThreadObjects(t.Addr)
	if virtual == 0 {
		return mounted{}
	}
	cont, _ := rt.r.Continuation(virtual)
	return mounted{rt.r.JavaThread(virtual), rt.r.Chunks(cont)}
}

// A carrier is one walk of a thread that may have a virtual thread on it. It may have
// had several since it was copied, so the stack itself has to say which one it shows.
type carrier struct {
	rt     *runtime
	t      *javaThread
	thread *stack.Thread
	// chunks are that one's frames in the heap, if they are known.
	chunks []vm.Chunk
	known  bool
}

// Enter implements walk.Carrier.
func (c *carrier) Enter(continuation process.Addr) {
	rt, t := c.rt, c.t
	rt.mu.Lock()
	defer rt.mu.Unlock()
	var m mounted
	if !rt.r.Still {
		rt.r.Refresh() // the cache may be older than the capture
	}
	err := rt.r.Stable(func(vm.Collections) { m = rt.readMounted(t) })
	if c.known = err == nil; rt.target.Moved(&c.thread.Thread) {
		m, c.known = c.asCaptured(continuation)
	}
	if m.java.Object != 0 {
		c.chunks, t.mounted = m.chunks, &m
		c.thread.Name, c.thread.Virtual, c.thread.Daemon = virtualName(m.java), true, true
		c.thread.Task = &stack.Task{Kind: "virtual", ID: m.java.ID}
	}
}

// asCaptured is for a carrier that has run on. It also reports whether the chunks are known.
func (c *carrier) asCaptured(continuation process.Addr) (m mounted, hasChunks bool) {
	r, t := c.rt.r, c.t
	if t.captured != nil && c.thread.Sample == nil { // it was stopped
		return *t.captured, true
	}
	err := r.Try(func() {
		if thread := r.ThreadOf(continuation); thread != 0 {
			m.java = r.JavaThread(thread)
		}
		if r.Collections() != t.plannedIn {
			m = mounted{} // the stack's reference may be to where another object is now
		}
	})
	switch {
	case err != nil:
		return mounted{}, false
	case t.captured != nil && t.captured.java.ID == m.java.ID:
		return *t.captured, true
	}
	return m, false
}

// Chunks implements walk.Carrier.
func (c *carrier) Chunks() ([]vm.Chunk, bool) { return c.chunks, c.known }

// partCarriers leaves each virtual thread on one carrier. They are copied at
// different moments, between which it may move; the latest copy has it.
func partCarriers(threads map[int]*javaThread) {
	latest := map[uint64]*javaThread{}
	for _, t := range threads {
		if t.mounted == nil {
			continue
		}
		id := t.mounted.java.ID
		switch other := latest[id]; {
		case other == nil:
			latest[id] = t
		case other.walked.Copied.Before(t.walked.Copied):
			latest[id] = t
			other.unmount()
		default:
			t.unmount()
		}
	}
}

// unmount leaves only the carrier's own frames in its walk.
func (t *javaThread) unmount() {
	thread := t.walked
	own := max(slices.IndexFunc(thread.Frames, func(f stack.Frame) bool { return f.Function == walk.EnterSpecial }), 0)
	thread.Frames = thread.Frames[own:]
	thread.Frames[0].Note = fmt.Sprintf("it was running %q, which is shown where it went next", thread.Name)
	thread.Name, thread.Daemon, thread.Virtual, thread.Task = t.java.Name, t.java.Daemon, false, nil
	t.mounted = nil
	t.stepper.Locks = slices.DeleteFunc(t.stepper.Locks, func(lock walk.FrameLock) bool { return lock.Frame < own })
	for i := range t.stepper.Locks {
		t.stepper.Locks[i].Frame -= own
	}
}

// virtualName names a virtual thread, which by default has only a number.
func virtualName(t vm.JavaThread) string {
	if t.Name != "" {
		return t.Name
	}
	return "virtual #" + strconv.FormatUint(t.ID, 10)
}

// A parked is a virtual thread that is on no carrier.
type parked struct {
	java   vm.JavaThread
	chunks []vm.Chunk
	err    error
}

var errRan = errors.New("it ran while its frames were being read")

// readParked reads those of some virtual threads that were not seen on a carrier.
func (d *threadDump) readParked(objects []vm.Object) (all []parked) {
	r, seen := d.r, d.byID
	all = make([]parked, 0, len(objects))
	for _, object := range objects {
		var p parked
		p.err = r.Try(func() {
			if p.java = r.JavaThread(object); seen[p.java.ID] == nil {
				cont, _ := r.Continuation(object)
				p.chunks = r.Chunks(cont)
			}
		})
		if seen[p.java.ID] == nil && p.java.State != "TERMINATED" {
			all = append(all, p)
		}
	}
	if !r.Still {
		// One that ran meanwhile may have been copied half thawed.
		r.Refresh()
	}
	for i := range all {
		p := &all[i]
		p.err = cmp.Or(p.err, r.Try(func() {
			cont, onCarrier := r.Continuation(p.java.Object)
			if onCarrier || !r.Still && !slices.EqualFunc(p.chunks, r.Chunks(cont), vm.Chunk.Equal) {
				r.Fail(errRan)
			}
		}))
	}
	return all
}

// walkParked makes a threadInfo of a parked thread.
func (d *threadDump) walkParked(p *parked, readAt time.Time, scratch *[]stack.Frame) threadInfo {
	thread := &stack.Thread{Thread: process.Thread{Name: virtualName(p.java)}, Virtual: true, Daemon: true}
	thread.ID, thread.Task = stack.ID("v"+strconv.FormatUint(p.java.ID, 10)), &stack.Task{Kind: "virtual", ID: p.java.ID}
	s, err := d.code.NewStepper(readAt), p.err
	if thread.WantsVars = d.wantsVars; thread.WantsVars {
		s.Inspect = (&inspection{rt: d.runtime, thread: thread, began: time.Now(), epoch: &d.epoch}).add
	}
	if err == nil {
		*scratch, err = s.WalkChunks(thread, p.chunks, (*scratch)[:0])
		d.dump.SetFrames(thread, *scratch)
	}
	if err != nil {
		thread.Truncated = err.Error()
	}
	return threadInfo{thread: thread, java: p.java, locks: s.Locks, current: true}
}
