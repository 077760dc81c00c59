package hotspot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// mounted is the virtual thread on a carrier. Its java.Object is null if there is none.
type mounted struct {
	java   vm.JavaThread
	chunks []vm.Chunk
}

func (rt *runtime) readMounted(t *javaThread) mounted {
	_, virtual := rt.r.ThreadObjects(t.Addr)
	if virtual == 0 {
		return mounted{}
	}
	cont, _ := rt.r.Continuation(virtual)
	return mounted{rt.r.JavaThread(virtual), rt.r.Chunks(cont)}
}

// mountedOn returns the virtual thread that a carrier had when it was captured,
// or nil if it had none or that can no longer be told.
func (rt *runtime) mountedOn(t *javaThread, thread *stack.Thread) *mounted {
	m := t.paused
	if m == nil && rt.virtual {
		m = new(mounted)
		err := rt.r.Stable(func(vm.Collections) { *m = rt.readMounted(t) })
		if err == nil && m.java.Object != 0 && !rt.r.Still {
			rt.r.Refresh() // the cache may be older than the capture
			err = rt.r.Stable(func(vm.Collections) { *m = rt.readMounted(t) })
		}
		if (err != nil || m.java.Object != 0) && rt.target.Moved(&thread.Thread) {
			// A read beyond what was copied makes the walker look again, with a stop.
			_, _ = thread.Stack.View(t.Addr)
			t.woke = true
			return nil
		} else if err != nil {
			return nil
		}
	}
	if m == nil || m.java.Object == 0 {
		return nil
	}
	return m
}

// virtualName names a virtual thread, which by default has only a number.
func virtualName(t vm.JavaThread) string {
	return cmp.Or(t.Name, fmt.Sprintf("virtual #%d", t.ID))
}

// A parked is a virtual thread that is on no carrier.
type parked struct {
	java   vm.JavaThread
	chunks []vm.Chunk
	err    error
}

var errRan = errors.New("it ran while its frames were being read")

// readParked reads the virtual threads that were not seen on a carrier.
func (ps *parties) readParked() (all []parked) {
	r, seen := ps.r, ps.byID
	objects, complete := r.VirtualThreads()
	if !complete {
		ps.warnf("virtual threads started outside an executor are missing, since the JVM has jdk.trackAllThreads=false")
	}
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
	slices.SortFunc(all, func(a, b parked) int { return cmp.Compare(a.java.ID, b.java.ID) })
	return all
}

// walkParked makes a party of a parked thread.
func (rt *runtime) walkParked(p *parked, readAt time.Time, scratch *[]stack.Frame) *party {
	thread := &stack.Thread{Thread: process.Thread{Name: virtualName(p.java)}, Virtual: true, Daemon: true}
	thread.ID, thread.Task = stack.ID(fmt.Sprint("v", p.java.ID)), &stack.Task{Kind: "virtual", ID: p.java.ID}
	s, err := rt.code.NewStepper(), p.err
	if s.Copied = readAt; err == nil {
		*scratch, err = s.WalkChunks(thread, p.chunks, (*scratch)[:0])
		thread.Frames = slices.Clone(*scratch)
	}
	if err != nil {
		thread.Truncated = err.Error()
	}
	return &party{thread: thread, java: p.java, locks: s.Locks, current: true}
}
