package python

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/cpython"
)

// Python's frames are in the heap, so they are never copied at quite the moment of a
// thread's registers. This file reads them as nearly then as can be, and says how far to believe them.

// A reading is one thread's Python frames.
type reading struct {
	// frames run from the innermost outward. lent has those of each state that may be any thread's.
	frames []cpython.Frame
	lent   []lentFrames
	err    error
	// exact says that the thread did not run between its capture and the reading.
	exact bool
	// partial says that its innermost calls changed too fast to be read.
	partial bool
	// gil is the lock that it held, or 0.
	gil process.Addr
}

type lentFrames struct {
	state  cpython.Thread
	frames []cpython.Frame
}

// readings keeps what Capture read until the threads are walked.
type readings struct {
	mu sync.Mutex
	// The older generation is dropped when the newer is full.
	newer, older map[moment]*reading
	// footprints is where each thread's frames last were.
	footprints map[int][]process.Range
}

type moment struct {
	tid    int
	copied time.Time
}

func (rs *readings) put(thread *process.Thread, r *reading, footprint []process.Range) {
	const most = 4096
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.newer == nil || len(rs.newer) == most {
		rs.older, rs.newer, rs.footprints = rs.newer, map[moment]*reading{}, map[int][]process.Range{}
	}
	rs.newer[moment{thread.TID, thread.Copied}], rs.footprints[thread.TID] = r, footprint
}

func (rs *readings) get(thread *process.Thread) (*reading, []process.Range) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	key := moment{thread.TID, thread.Copied}
	return cmp.Or(rs.newer[key], rs.older[key]), rs.footprints[thread.TID]
}

// Ranges implements stack.Copier. Where the frames are is not known beforehand.
func (rt *runtime) Ranges(*process.Thread) []process.Range { return nil }

// Capture implements stack.Copier. It reads the frames of the threads that are about to run on.
func (rt *runtime) Capture(snapshot *process.Snapshot) {
	for _, thread := range snapshot.Threads {
		if rt.target.Core == "" && thread.Stack != nil && !thread.Asleep() {
			rt.readMoving(thread).exact = thread.Sample == nil // or else it is stopped
		}
	}
}

// read returns a thread's frames for its walk.
func (rt *runtime) read(view *cpython.View, thread *process.Thread) *reading {
	if r, _ := rt.readings.get(thread); r != nil {
		return r
	}
	if thread.Sample == nil {
		l := rt.listing.Load()
		r := readOnce(view, l.statesOf(thread), l.lent)
		if r.exact = rt.target.Core != "" || thread.Stack != nil && !rt.target.Moved(thread); r.exact {
			return r
		}
	}
	return rt.readMoving(thread)
}

func readOnce(view *cpython.View, states, lent []cpython.Thread) *reading {
	r := new(reading)
	for _, state := range states {
		in := view.Reader()
		r.frames = in.Frames(r.frames, state)
		r.err = cmp.Or(r.err, in.Err)
	}
	if len(states) > 1 {
		sortByMarker(r.frames)
	}
	for _, state := range lent {
		in := view.Reader()
		if frames := in.Frames(nil, state); in.Err == nil && len(frames) > 0 {
			r.lent = append(r.lent, lentFrames{state, frames})
		}
	}
	return r
}

// sortByMarker interleaves the frames of several interpreters. Without markers, a newer one is taken to be inside an older.
func sortByMarker(frames []cpython.Frame) {
	slices.SortStableFunc(frames, func(a, b cpython.Frame) int { return cmp.Compare(a.Marker, b.Marker) })
}

// readMoving reads a thread that may be running, and keeps only the frames on which several readings agree.
func (rt *runtime) readMoving(thread *process.Thread) *reading {
	l := rt.listing.Load()
	_, footprint := rt.readings.get(thread)
	var view *cpython.View
	once := func() *reading {
		memory, states := rt.target.NewSparseCache(), l.statesOf(thread)
		memory.Prefetch(footprint...) // in one system call, and so nearly at one time
		view = rt.py.NewView(memory)
		r := readOnce(view, states, l.lent)
		footprint = nil
		for _, state := range states {
			footprint = rt.py.Footprint(footprint, state, r.frames)
		}
		return r
	}
	r := once()
	if (r.err != nil || l.statesOf(thread) == nil) && time.Now().After(l.fresh) {
		l = rt.list()
		r = once()
	}
	if second := once(); r.err != nil || second.err != nil || !slices.Equal(r.frames, second.frames) {
		r.agree(second)
		r.agree(once())
	}
	for _, state := range l.statesOf(thread) {
		in := view.Reader()
		if gil := in.GILOf(state.Interpreter); in.Holder(gil) == state.Addr {
			r.gil = gil.Start
		}
	}
	rt.readings.put(thread, r, footprint)
	return r
}

// agree keeps the outer frames that another reading has too. The innermost of them may have moved on.
func (r *reading) agree(other *reading) {
	if r.err != nil { // its outer end is not known
		r.frames, r.err, r.partial = other.frames, other.err, true
		return
	}
	if other.err != nil {
		r.partial = true
		return
	}
	i, j := len(r.frames), len(other.frames)
	for i > 0 && j > 0 && r.frames[i-1].IsSameFrame(other.frames[j-1]) {
		if i, j = i-1, j-1; r.frames[i] != other.frames[j] {
			break
		}
	}
	r.frames, r.partial = r.frames[i:], r.partial || i > 0
}
