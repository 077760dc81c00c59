package process

import (
	"slices"
	"time"
)

// DefaultMaxPause is how long a Plan waits for a thread to stop, unless it says otherwise.
const DefaultMaxPause = time.Second

// A Plan says what Capture copies. The zero Plan takes every thread.
type Plan struct {
	// TIDs limits the capture to these threads, if it is not nil.
	TIDs []int
	// Want, if set, picks threads by their TID, name, state and CPU time.
	Want func(*Thread) bool
	// Extra lists more memory to copy at the same moment as a thread's stack.
	// It is called before the pause, for many threads at once.
	Extra func(*Thread) []Range
	// During is called while the threads that were running are stopped, and again
	// for each that was slow to stop; Snapshot.Threads then holds only those newly
	// copied. It should do nothing but read through Snapshot.Memory.
	During func(*Snapshot)
	// Stop says which threads of a live process are stopped.
	Stop StopPolicy
	// MaxPause bounds the wait for a thread to stop. The others are not held meanwhile.
	MaxPause time.Duration
}

// A StopPolicy says which threads a capture may stop.
type StopPolicy int

const (
	// StopRunning stops the threads that are running, together. A blocked thread
	// is copied where it sleeps, and checked not to have moved meanwhile; of its
	// registers only SP, PC and the system call's arguments are known.
	StopRunning StopPolicy = iota
	// StopHarmless also stops blocked threads, for all their registers, except where Thread.NoStop is set.
	StopHarmless
	// StopNone stops no thread, and so cannot read one that is running.
	StopNone
)

// A Snapshot is a target's threads at about one moment.
type Snapshot struct {
	// Threads are in TID order, but for a core's crashing thread, which is first.
	Threads []*Thread
	// Memory is a fresh cache: what Plan.During reads through it stays as it was in the pause.
	Memory *Cache
	// Pause is the longest time for which any thread was stopped.
	Pause time.Duration
}

// Capture copies registers and stacks. It does no unwinding, so its pause is short.
func (t *Target) Capture(plan Plan) (*Snapshot, error) {
	if plan.MaxPause <= 0 {
		plan.MaxPause = DefaultMaxPause
	}
	if plan.During == nil {
		plan.During = func(*Snapshot) {}
	}
	if plan.Want == nil {
		plan.Want = func(*Thread) bool { return true }
	}
	if plan.Extra == nil {
		plan.Extra = func(*Thread) []Range { return nil }
	}
	snapshot := &Snapshot{Memory: t.NewCache()}
	if err := t.source.capture(&plan, snapshot); err != nil {
		return nil, err
	}
	return snapshot, nil
}

// Moved reports whether a thread may have run since it was captured. If it has
// not, whatever only that thread writes is still as it was then.
func (t *Target) Moved(thread *Thread) bool { return t.source.moved(thread) }

// StillWaits reports whether a thread is now blocked in the same call, at the
// same place, as when it was captured. It may have woken in between.
func (t *Target) StillWaits(thread *Thread) bool { return t.source.stillWaits(thread) }

// stackMemory is a thread's copied memory. What was not copied is read late,
// straight from the target, which is right only if the thread has not moved.
type stackMemory struct {
	target *Target
	copied []chunk
	late   []Range
	sealed bool
}

func (s *stackMemory) View(addr Addr) ([]byte, error) {
	for _, c := range slices.Backward(s.copied) {
		if view := c.from(addr); view != nil {
			return view, nil
		}
	}
	m := s.target.MappingAt(addr)
	if m == nil {
		return nil, s.target.unreadable(addr)
	}
	const firstRead, mostReads, largestShift = 8 << 10, 4096, 8
	if s.sealed || len(s.late) == mostReads {
		return nil, &UnreadableError{addr, "the thread moved on before this part of its stack was copied"}
	}
	// Reads double in size, so that a deep stack takes few.
	start := max(addr&^(pageSize-1), m.Start)
	end := start + Addr(min(uint64(m.End-start), firstRead<<min(len(s.late), largestShift)))
	data, _ := s.target.readSome(start, end)
	c := chunk{start, data}
	if c.from(addr) == nil {
		return nil, s.target.unreadable(addr)
	}
	s.copied, s.late = append(s.copied, c), append(s.late, Range{start, end})
	return c.from(addr), nil
}

// Late returns the ranges that were read from Stack but had not been copied
// with it. Unless the thread has not Moved, capture it again with these as Extra.
func (t *Thread) Late() []Range {
	if s, ok := t.Stack.(*stackMemory); ok {
		return s.late
	}
	return nil
}

// Seal makes Stack forget what it read late, and refuse to read more.
func (t *Thread) Seal() {
	if s, ok := t.Stack.(*stackMemory); ok {
		s.copied, s.late, s.sealed = s.copied[:len(s.copied)-len(s.late)], nil, true
	}
}
