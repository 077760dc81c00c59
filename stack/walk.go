package stack

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
)

// MaxFrames bounds one thread's frames. An 8 MB stack cannot hold more calls.
const MaxFrames = 1 << 20

// manyFrames is where a stack is too large to copy.
const manyFrames = MaxFrames / 16

// A Walker walks the threads of one target.
type Walker struct {
	// ShareFrames keeps each distinct frame once, however many threads and parked virtual threads
	// have it. Only Thread.Calls then gives all of such a thread's. Its Frames must not be changed, have
	// no Thread, SP, FP or Holds, and lack what only repeats in the middle of a stack of more than 64.
	ShareFrames bool
	// Vars, if set, asks for the variables of each frame. No frames are shared then.
	Vars *VarOptions
	// Pause, if set, is the target, and lets a Searcher freeze it.
	Pause *process.Live

	target   *process.Target
	runtimes []Runtime
	active   []Runtime // those whose Prepare succeeded
	copiers  []Copier
	markers  []Marker
	frames   *frameTable // of the dump under way; nil unless they may be shared

	secretNames sync.Map // see Values
}

// NewWalker returns a walker that asks the runtimes in order: probes, then managed ones, then native.
func NewWalker(target *process.Target, runtimes ...Runtime) *Walker {
	return &Walker{target: target, runtimes: runtimes}
}

// Prepare brings the runtimes up to date. Dump calls it; call it yourself before Walk.
func (w *Walker) Prepare() {
	w.active, w.copiers, w.markers = nil, nil, nil
	for _, runtime := range w.runtimes {
		if err := runtime.Prepare(); err != nil {
			w.target.Warnf("%v", err)
			continue
		}
		w.active = append(w.active, runtime)
		if copier, ok := runtime.(Copier); ok {
			w.copiers = append(w.copiers, copier)
		}
		if marker, ok := runtime.(Marker); ok {
			w.markers = append(w.markers, marker)
		}
	}
}

// ReadsAtSample reports whether a runtime keeps its calls outside the stack, and must read them as soon as a sample is taken.
func (w *Walker) ReadsAtSample() bool { return slices.ContainsFunc(w.copiers, isHost) }

// Sampled lets such runtimes do so, for a sample that Look did not take. It is safe for concurrent use.
func (w *Walker) Sampled(thread *process.Thread) {
	for _, copier := range w.copiers {
		if isHost(copier) {
			copier.Capture(&process.Snapshot{Threads: []*process.Thread{thread}, Memory: w.target.NewCache()})
		}
	}
}

func isHost(c Copier) bool {
	_, ok := c.(Host)
	return ok
}

var scratchFrames = sync.Pool{New: func() any { return new([]Frame) }}

// Walk walks one thread from its registers. It is safe for concurrent use.
func (w *Walker) Walk(snapshot *process.Snapshot, from *process.Thread) *Thread {
	scratch := scratchFrames.Get().(*[]Frame)
	defer scratchFrames.Put(scratch)
	thread := w.walkIn(scratch, snapshot, from)
	thread.takeFrames(scratch)
	w.markPlumbing(thread.Frames)
	if thread.WantsVars {
		w.inspect(snapshot, thread)
	}
	return thread
}

// walkIn returns a thread whose frames may lie in scratch, and are not yet marked.
func (w *Walker) walkIn(scratch *[]Frame, snapshot *process.Snapshot, from *process.Thread) *Thread {
	thread := &Thread{Thread: *from, ID: ID(strconv.Itoa(from.TID)), WantsVars: w.Vars != nil}
	var steppers []Stepper
	var interpreters []Interpreter
	for _, runtime := range w.active {
		if stepper := runtime.Stepper(snapshot, thread); stepper != nil {
			steppers = append(steppers, stepper)
		}
		if host, ok := runtime.(Host); ok {
			if interpreter := host.Interpreter(snapshot, thread); interpreter != nil {
				interpreters = append(interpreters, interpreter)
			}
		}
	}
	if from.Stack == nil {
		thread.Truncated = from.Problem
	} else {
		setFrames(scratch, &Cursor{Arch: w.target.Arch, Thread: thread, PC: Exact(from.PC), Regs: *from.Regs, Stack: from.Stack, pointerMask: w.target.PointerMask, stackEnd: w.target.StackOf(from).End}, steppers, interpreters)
	}
	for _, interpreter := range interpreters {
		thread.Frames = interpreter.Rest(thread.Frames)
	}
	if cap(thread.Frames) > cap(*scratch) {
		*scratch = thread.Frames
	}
	return thread
}

// takeFrames gives the thread frames of its own, in place of those in scratch.
func (t *Thread) takeFrames(scratch *[]Frame) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(t.Frames))) - uintptr(unsafe.Pointer(unsafe.SliceData(*scratch)))
	switch {
	case len(t.Frames) == 0:
		t.Frames = nil
	case offset >= uintptr(cap(*scratch))*unsafe.Sizeof(Frame{}): // an Interpreter has made its own
	case len(t.Frames) < manyFrames:
		t.Frames = slices.Clone(t.Frames)
	default:
		*scratch = nil
	}
}

// Unwind sets the frames of a task from a cursor, with every runtime's stepper. It is safe for concurrent use.
func (w *Walker) Unwind(snapshot *process.Snapshot, c *Cursor) {
	var steppers []Stepper
	for _, runtime := range w.active {
		if stepper := runtime.Stepper(snapshot, c.Thread); stepper != nil {
			steppers = append(steppers, stepper)
		}
	}
	c.pointerMask = w.target.PointerMask
	Unwind(c, steppers...)
	w.markPlumbing(c.Thread.Frames)
}

// Tasks returns the tasks of every Scheduler.
func (w *Walker) Tasks(snapshot *process.Snapshot, threads []*Thread) (tasks []*Thread) {
	for _, runtime := range w.active {
		if scheduler, ok := runtime.(Scheduler); ok {
			tasks = append(tasks, scheduler.Tasks(w, snapshot, threads)...)
		}
	}
	return tasks
}

func (w *Walker) markPlumbing(frames []Frame) {
	for i := range frames {
		f := &frames[i]
		if i > 0 && !f.Plumbing && f.Kind == Normal && f.PC == frames[i-1].PC && f.Function == frames[i-1].Function {
			f.Plumbing = frames[i-1].Plumbing
		} else {
			f.Plumbing = w.isPlumbing(f)
		}
	}
}

func (w *Walker) isPlumbing(f *Frame) bool {
	return f.Plumbing || f.Kind == Normal && slices.ContainsFunc(w.markers, func(m Marker) bool { return m.IsPlumbing(f) })
}

// Unwind is the walk: it sets the frames of the cursor's thread, from the
// cursor to the bottom. A Finisher can use it for a stack that no kernel thread is on.
func Unwind(c *Cursor, steppers ...Stepper) {
	scratch := scratchFrames.Get().(*[]Frame)
	defer scratchFrames.Put(scratch)
	setFrames(scratch, c, steppers, nil)
	c.Thread.takeFrames(scratch)
}

func setFrames(scratch *[]Frame, c *Cursor, steppers []Stepper, interpreters []Interpreter) {
	frames, err := unwind(c, steppers, interpreters, (*scratch)[:0])
	*scratch, c.Thread.Frames = frames, frames
	if !errors.Is(err, ErrBottom) {
		c.Thread.Truncated = err.Error()
	}
}

// expectedFrames guesses the depth of a deep stack from its frames so far, since to grow
// a slice in the usual steps would take several times its memory. What is not used is never touched.
func (c *Cursor) expectedFrames(frames []Frame) int {
	const inSample = 4096 // the most calls that one can hold
	if len(frames) < inSample {
		return inSample
	}
	expected := 2 * len(frames)
	if used := c.SP() - frames[0].SP; c.stackEnd > c.SP() && used > 0 {
		perFrame := max(uint64(used)/uint64(len(frames)), 1)
		expected = max(expected, len(frames)+int(min(uint64(c.stackEnd-c.SP())/perFrame, MaxFrames)))
	}
	const mostGrowth = 128 // the mapping may go on beyond the stack
	return min(expected, mostGrowth*len(frames), MaxFrames)
}

// place is what must differ between any two frames of a stack.
type place struct {
	pc PC
	sp process.Addr
}

func unwind(c *Cursor, steppers []Stepper, interpreters []Interpreter, frames []Frame) ([]Frame, error) {
	var calls []Frame
	var at *Cursor // a copy for the interpreters
	if len(interpreters) > 0 {
		at = new(Cursor)
	}
	var landmark place // moved at each power of two, which finds a cycle of any length (Brent)
	for steps := 1; ; steps++ {
		if len(frames) >= MaxFrames || steps > 2*MaxFrames {
			return frames, fmt.Errorf("the stack has more than %d frames", MaxFrames)
		}
		const room = 256 // for the calls inlined in one frame
		if len(frames) >= 4*room && cap(frames)-len(frames) < room {
			frames = append(make([]Frame, 0, c.expectedFrames(frames)+2*room), frames...)
		}
		here, before := place{c.PC, c.SP()}, *c
		if steps&(steps-1) == 0 {
			landmark = here
		}
		var err error
		if i := slices.IndexFunc(steppers, func(s Stepper) bool { return s.Owns(c) }); i >= 0 {
			first := len(frames)
			frames = steppers[i].Describe(c, frames)
			c.FoundBy, c.Synthesized = "", false
			err = steppers[i].Step(c)
			for _, interpreter := range interpreters {
				var end process.Addr
				if err == nil {
					end = c.SP()
				}
				*at = before
				calls = interpreter.Calls(calls[:0], at, end, frames[first:])
				frames = slices.Insert(frames, first, calls...)
			}
		} else {
			err = advice.Errorf("the return address %v is not in code; the stack may be overwritten", c.PC.Addr())
		}
		if err != nil {
			c.Thread.wantsRegisters = c.Thread.wantsRegisters || errors.Is(err, ErrNoRegister)
			c.Thread.outdated = c.Thread.outdated || errors.Is(err, ErrOutdated)
			*c = before
			c.FoundBy, c.Synthesized = "", false
			if !slices.ContainsFunc(steppers, func(s Stepper) bool { r, ok := s.(Resumer); return ok && r.Resume(c) }) {
				return frames, err
			}
			if last := len(frames) - 1; last >= 0 && !errors.Is(err, ErrBottom) {
				frames[last].Note = "callers may be missing here: " + err.Error()
			}
		}
		if next := (place{c.PC, c.SP()}); next == here || next == landmark {
			return frames, fmt.Errorf("the stack loops back to the frame at %v with SP %v", next.pc.Addr(), next.sp)
		}
	}
}
