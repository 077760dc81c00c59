package python

import (
	"bytes"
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
	// still says that it had not been seen to run: two readings were equal, and its native stack was as captured.
	still bool
	// memory is what the first of them read.
	memory process.Memory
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
	newer, older map[capture]*reading
	// footprints is where each thread's frames last were.
	footprints map[int][]process.Range
}

type capture struct {
	tid    int
	copied time.Time
}

func (rs *readings) put(thread *process.Thread, r *reading, footprint []process.Range) {
	const most = 512
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.newer == nil || len(rs.newer) == most {
		rs.older, rs.newer, rs.footprints = rs.newer, map[capture]*reading{}, map[int][]process.Range{}
	}
	rs.newer[capture{thread.TID, thread.Copied}], rs.footprints[thread.TID] = r, footprint
}

func (rs *readings) get(thread *process.Thread) (*reading, []process.Range) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	key := capture{thread.TID, thread.Copied}
	return cmp.Or(rs.newer[key], rs.older[key]), rs.footprints[thread.TID]
}

func (rs *readings) forget(thread *process.Thread) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	key := capture{thread.TID, thread.Copied}
	delete(rs.newer, key)
	delete(rs.older, key)
	delete(rs.footprints, thread.TID)
}

// Ranges implements stack.Copier. They are all that most blocked threads need. A running one's would be out of date.
func (rt *runtime) Ranges(thread *process.Thread) (ranges []process.Range) {
	if thread.State != process.Running {
		for _, state := range rt.listing.Load().statesOf(thread) {
			ranges = append(ranges, state.Hot[:]...)
		}
	}
	return ranges
}

// threadMemory serves what was copied with a thread, and notes when it has to read anything else.
type threadMemory struct {
	thread   *process.Thread
	later    process.Memory
	readLate bool
}

func (m *threadMemory) View(addr process.Addr) ([]byte, error) {
	if view := m.thread.Held(addr); view != nil {
		return view, nil
	}
	m.readLate = true
	return m.later.View(addr)
}

// chainMemory is for following one chain of frames. The innermost, whose variables Finish
// reads, stay in the snapshot's cache. The rest go through others, which are soon dropped.
type chainMemory struct {
	*threadMemory
	target *process.Target
	reads  int
}

func (m *chainMemory) View(addr process.Addr) ([]byte, error) {
	const keptReads, readsPerCache = 512, 8192 // a frame takes about five
	m.reads++
	if m.reads%readsPerCache == keptReads {
		m.later = m.target.NewCache()
	}
	return m.threadMemory.View(addr)
}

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
		memory, states := &threadMemory{thread: thread, later: view.Memory}, l.statesOf(thread)
		var through process.Memory = memory
		if len(states)+len(l.lent) == 1 {
			through = &chainMemory{threadMemory: memory, target: rt.target}
		}
		r := readOnce(view, through, states, l.lent)
		r.exact = rt.target.Core != "" || thread.Stack != nil && (!memory.readLate || !rt.target.Moved(thread))
		if r.exact {
			return r
		}
	}
	return rt.readMoving(thread)
}

func readOnce(view *cpython.View, memory process.Memory, states, lent []cpython.Thread) *reading {
	const usual = 48
	r := new(reading)
	for _, state := range states {
		r.frames = slices.Grow(r.frames, usual)
		in := view.With(memory)
		r.frames = in.Frames(r.frames, state)
		r.err = cmp.Or(r.err, in.Err)
	}
	if len(states) > 1 {
		sortByMarker(r.frames)
	}
	for _, state := range lent {
		in := view.With(memory)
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
	const topBytes = 1024
	sp, _ := thread.Regs.Get(rt.target.Arch.SP)
	top := process.Range{Start: process.Addr(sp), End: process.Addr(sp) + process.Addr(min(len(thread.Held(process.Addr(sp))), topBytes))}
	l := rt.listing.Load()
	_, footprint := rt.readings.get(thread)
	once := func() *reading {
		memory, states := rt.target.NewSparseCache(), l.statesOf(thread)
		memory.Prefetch(append(slices.Clip(footprint), top)...) // in one system call, and so nearly at one time
		view := rt.py.NewView(memory)
		r := readOnce(view, memory, states, l.lent)
		r.memory, r.still, footprint = memory, isUnchanged(thread, memory, top), nil
		for _, state := range states {
			footprint = rt.py.Footprint(footprint, state, r.frames)
			if view.Reader().Holder(state.GIL) == state.Addr {
				r.gil = state.GIL.Start
			}
		}
		return r
	}
	r := once()
	if (r.err != nil || l.statesOf(thread) == nil) && time.Now().After(l.fresh) {
		l = rt.list()
		r = once()
	}
	second := once()
	if r.still = r.still && second.still; r.err != nil || second.err != nil || !slices.Equal(r.frames, second.frames) {
		r.still = false
		r.agree(second)
		r.agree(once())
	}
	rt.readings.put(thread, r, footprint)
	return r
}

// isUnchanged reports whether a part of a thread's stack is the same in some memory as when it was captured.
func isUnchanged(thread *process.Thread, memory process.Memory, part process.Range) bool {
	r := process.Reader{Memory: memory}
	return part.Size() > 0 && bytes.HasPrefix(thread.Held(part.Start), r.Bytes(part.Start, int(part.Size()))) && r.Err == nil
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
