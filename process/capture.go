package process

import (
	"slices"
	"time"
)

// DefaultMaxPause is how long a Plan waits for a running thread, unless it says otherwise.
const DefaultMaxPause = time.Second

// A Plan says what Capture copies. The zero Plan takes every thread.
type Plan struct {
	// TIDs limits the capture to these threads, if it is not nil.
	TIDs []int
	// Want, if set, picks threads by their TID, name, state and CPU time.
	Want func(*Thread) bool
	// Extra lists more memory to copy at the same moment as a thread's stack.
	// It is called beforehand, for many threads at once. Of a sampled thread's
	// ranges, Stack has only the bytes that were the same before and after the sample.
	Extra func(*Thread) []Range
	// During is called as soon as threads have been copied: just after their
	// samples, or while they are stopped. It is called again for those that took
	// longer; Snapshot.Threads then holds only those newly copied. It should do
	// nothing but read through Snapshot.Memory.
	During func(*Snapshot)
	// Early, if set, is given the blocked threads of a live process that has very many, a batch at a time
	// and after During, so that it can Release them before more are copied. The result has them all.
	Early func(*Snapshot) error
	// NoStack copies none of a blocked thread's stack unasked.
	NoStack bool
	// Stop says which threads of a live process are stopped.
	Stop StopPolicy
	// SampleAt, if not 0, is an instruction at which each thread is to be sampled, when it
	// next gets there. It takes a debug register, on x86-64, and goes with SampleOnly.
	SampleAt Addr
	// Beside samples each running thread from the thread's own processor, and calls During there.
	// The thread has then usually not run since its sample. It takes one processor at a time.
	Beside bool
	// NoPerf does without perf events, as where the kernel denies them.
	NoPerf bool
	// MaxPause bounds the wait for a running thread to be sampled or to stop. The others are not held meanwhile.
	MaxPause time.Duration
}

// A StopPolicy says which threads a capture may stop.
type StopPolicy int

const (
	// StopRunning takes each running thread from one perf sample. Where perf events
	// are denied, it stops those that are seen to run their own code. A blocked thread
	// is copied where it sleeps, and checked not to have moved meanwhile; of its
	// registers only SP, PC and the system call's arguments are known.
	StopRunning StopPolicy = iota
	// StopHarmless also stops blocked threads, for all their registers, except where Thread.NoStop is set.
	StopHarmless
	// StopNone reads only the threads that are blocked.
	StopNone
	// SampleOnly is StopRunning, but leaves a running thread unread where perf events are denied.
	SampleOnly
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

// ExpectCapture starts, in the background, the slow part of reading running
// threads. It does nothing more than look if none runs.
func (t *Target) ExpectCapture() {
	if live, ok := t.source.(interface{ expectCapture() }); ok {
		t.background.Go(live.expectCapture)
	}
}

// Moved reports whether a thread may have run since it was captured. If it has
// not, whatever only that thread writes is still as it was then.
func (t *Target) Moved(thread *Thread) bool { return t.source.moved(thread) }

// StillWaits reports whether a thread is now blocked in the same call, at the
// same place, as when it was captured. It may have woken in between.
func (t *Target) StillWaits(thread *Thread) bool { return t.source.stillWaits(thread) }

// Resettled returns a thread of which Moved can tell whether it goes on waiting from now on. That is the thread
// itself, unless it was stopped in its call: a stop counts as a move, so there is a new look at it, back in that call.
func (t *Target) Resettled(thread *Thread) *Thread {
	if t.Core != "" || thread.Asleep() || !t.StillWaits(thread) {
		return thread
	}
	fresh, err := t.Capture(Plan{TIDs: []int{thread.TID}, Stop: StopNone, NoStack: true})
	if err != nil || len(fresh.Threads) == 0 || fresh.Threads[0].Syscall == nil || fresh.Threads[0].Syscall.Args != thread.Syscall.Args {
		return thread
	}
	return fresh.Threads[0]
}

// stackMemory is a thread's copied memory. What was not copied is read late,
// straight from the target, which is right only if the thread has not moved.
type stackMemory struct {
	target *Target
	copied []chunk
	late   []Range
	sealed bool
	// rest, if set, serves all that was not copied.
	rest Memory
}

func (s *stackMemory) View(addr Addr) ([]byte, error) {
	for _, c := range slices.Backward(s.copied) {
		if view := c.from(addr); view != nil {
			return view, nil
		}
	}
	if s.rest != nil {
		return s.rest.View(addr)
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

// Late returns the ranges that were asked of Stack but had not been copied
// with it. Unless the thread has not Moved, capture it again with these as Extra.
func (t *Thread) Late() []Range {
	switch s := t.Stack.(type) {
	case *stackMemory:
		return s.late
	case *sampleMemory:
		return s.missed
	}
	return nil
}

// Held returns the bytes from addr on that were copied at the very moment of Regs, or nil. It reads nothing.
func (t *Thread) Held(addr Addr) []byte {
	switch s := t.Stack.(type) {
	case *stackMemory:
		return chunks(s.copied[:len(s.copied)-len(s.late)]).from(addr)
	case *sampleMemory:
		return s.exact[0].from(addr)
	}
	return nil
}

// Seal makes Stack forget what it read late, and refuse to read more.
func (t *Thread) Seal() {
	switch s := t.Stack.(type) {
	case *stackMemory:
		s.copied, s.late, s.sealed = slices.Delete(s.copied, len(s.copied)-len(s.late), len(s.copied)), nil, true
	case *sampleMemory:
		s.copies, s.steady = nil, chunk{}
	}
}

// Release frees the copy of a thread's stack, no view of which may be used afterwards.
// Of a live process, Stack then has only the Plan's other ranges, and any sample.
// Also names those of the ranges that were more of the stack.
func (t *Thread) Release(also ...Range) {
	switch s := t.Stack.(type) {
	case *stackMemory:
		if c, isCore := s.target.source.(*core); isCore {
			s.copied, s.late, s.rest = nil, nil, c.scattered()
			return
		}
		t.Seal()
		if len(s.copied) > 0 {
			s.target.spare.put(s.copied[0].data)
			s.copied[0].data = nil
		}
		s.copied = slices.DeleteFunc(s.copied, func(c chunk) bool {
			return slices.ContainsFunc(also, func(r Range) bool { return r.Start == c.addr })
		})
	case *sampleMemory:
		s.steady = chunk{}
		for i, copied := range s.copies {
			s.copies[i] = slices.DeleteFunc(copied, func(c chunk) bool { return s.stack.Contains(c.addr) })
		}
	}
}

// StackOf returns the mapping that a thread's SP is in, if that holds only this stack, as the main
// thread's and those with a guard below them do. Otherwise, as on a goroutine's, the range is empty.
func (t *Target) StackOf(thread *Thread) Range {
	const largestGuard = 1 << 20
	sp, _ := thread.Regs.Get(t.Arch.SP)
	m := t.MappingAt(Addr(sp))
	if m == nil {
		return Range{}
	}
	if guard := t.MappingAt(m.Start - 1); m.Path == "[stack]" || guard != nil && !guard.Readable && guard.Size() <= largestGuard {
		return m.Range
	}
	return Range{}
}
