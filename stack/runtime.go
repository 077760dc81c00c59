package stack

import (
	"errors"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A Runtime knows one kind of code in one target. It prepares before threads are
// read, and afterwards gives each a Stepper. It may serve many dumps, one at a
// time. It reports what a user should know through the target's Warnf.
type Runtime interface {
	// Prepare works out what can be known beforehand. After an error, which
	// becomes a warning, the runtime is left out until the next Prepare.
	Prepare() error
	// Stepper returns a stepper for one walk of a thread, or nil if the runtime
	// steps none of the thread's frames. It may fill in the thread's managed details.
	// It is called for many threads at once, and their steppers run side by side.
	Stepper(snapshot *process.Snapshot, thread *Thread) Stepper
}

// A Copier is a Runtime that needs more than a thread's stack, as of the same moment.
type Copier interface {
	// Ranges lists the memory that must be copied with a thread's registers;
	// Cursor.Stack then has it. It is called for many threads at once.
	//
	// A thread with a Sample never stood still. Stack then has only the bytes that were
	// the same just before and after, which may yet have been others at the sample.
	// Believe them as far as the sampled stack and registers bear them out.
	Ranges(thread *process.Thread) []process.Range
	// Capture runs as soon as threads have been copied: while they are stopped, or just
	// after their samples. It is called again, with those threads alone, for later ones.
	Capture(snapshot *process.Snapshot)
}

// A Host is a Runtime whose calls have no machine frames of their own: they
// run inside the frames of an evaluator, which another runtime steps. If it is
// a Copier too, Capture is also called at each of a profile's samples, for many at once.
type Host interface {
	// Interpreter is called as Runtime.Stepper is. It returns nil for a thread with no interpreted call.
	Interpreter(snapshot *process.Snapshot, thread *Thread) Interpreter
}

// An Interpreter adds a Host's calls to one walk, innermost first.
type Interpreter interface {
	// Calls appends the calls that run inside the machine frame at the cursor, which
	// they will precede. The frame's stack is from c.SP() up to end, which is 0 if the
	// frame could not be stepped. machine is the frame as its stepper described it.
	Calls(calls []Frame, c *Cursor, end process.Addr, machine []Frame) []Frame
	// Rest is given all the thread's frames once the walk has ended, and adds the calls that were not placed.
	// It may do so in place, and must keep neither slice.
	Rest(calls []Frame) []Frame
}

// A Marker is a Runtime that tells plumbing from the program's own code.
type Marker interface {
	// IsPlumbing is asked of frames of every runtime, for many threads at once.
	IsPlumbing(f *Frame) bool
}

// A Scheduler is a Runtime with tasks of its own, most of which no kernel thread
// runs at any one time. Dumps list them, and a profile of wall time counts them.
type Scheduler interface {
	// Tasks returns the tasks that are not mounted, walked with w.Unwind. Those that are in
	// the same calls may share one slice of Frames, and one Lock. Threads are the dump's, on
	// which it mounts the others. They are nil in a profile, which counts what threads run by itself.
	Tasks(w *Walker, snapshot *process.Snapshot, threads []*Thread) []*Thread
}

// A Finisher is a Runtime with work to do once all threads of a dump are walked:
// naming the owners of locks, or adding threads that the kernel does not know.
type Finisher interface {
	// Finish is given the first snapshot of the dump.
	Finish(snapshot *process.Snapshot, dump *Dump)
}

// A Sharer is a Finisher or a Scheduler that can do with less of some threads. Unless
// all of a target's are Sharers, and agree, no kernel thread's frames are shared.
type Sharer interface {
	// MayShare is asked of a thread after its walk, for many at once. If it is true, Frames
	// may become what Walker.ShareFrames says, and Stack may keep only the runtimes' Ranges.
	// So this is when to note what Finish needs of them, and to drop what grows with their depth.
	// The Markers may not have been asked yet.
	MayShare(t *Thread) bool
}

// A Searcher is a Runtime with tasks that only its heap shows, which must stand still to be searched.
type Searcher interface {
	// Search is called after Finish: for a core, where live is nil, and for a process that it may freeze.
	Search(live *process.Live, dump *Dump)
}

// An Inspector reads the variables of one frame, and gives each to v.Add, arguments first.
// Wherever a runtime makes a frame (Describe, Calls, Rest or Finish), it offers one like this:
//
//	if thread.WantsVars {
//		frame.Scope = stack.NewScope(c, func(v *stack.Values) { … })
//	}
//
// It is called at most once, as soon as the thread's walk or the Finishers have ended: for
// a thread's outermost frame first, and for many threads at once.
type Inspector func(v *Values)

// A Stepper walks the frames of one runtime. For each frame the walk finds the
// first stepper that owns it, calls Describe, and then Step.
type Stepper interface {
	// Owns reports whether the frame at the cursor is this runtime's.
	Owns(c *Cursor) bool
	// Describe appends the frame at the cursor, after any calls inlined into it. Start each from c.Frame().
	Describe(c *Cursor, frames []Frame) []Frame
	// Step moves the cursor to the caller. It returns ErrBottom if there is none, or says why it cannot.
	Step(c *Cursor) error
}

// A Resumer is a Stepper that has a record of its own, such as a frame anchor,
// from which a walk can go on when no step leads there.
type Resumer interface {
	// Resume is called when a step fails or claims the bottom, with the cursor
	// at that frame. If the runtime has frames further out, it moves the cursor
	// there, sets FoundBy, and returns true.
	Resume(c *Cursor) bool
}

var (
	// ErrBottom is the result of stepping from a stack's outermost frame.
	ErrBottom = errors.New("bottom of the stack")
	// ErrNoRegister is wrapped by a step that needs a register which is not
	// known. If the thread was read without a stop, and one is harmless, it is stopped and walked again.
	ErrNoRegister = errors.New("a register is unknown")
	// ErrOutdated is wrapped by a step that needs something which the target has
	// changed since the thread was copied. A dump then copies the thread again.
	ErrOutdated = errors.New("the stack's copy is out of date")
)

// A Cursor is the state of the processor in one frame.
type Cursor struct {
	Arch   *arch.Arch
	Thread *Thread
	PC     PC
	// Regs always has SP. A step forgets the registers that it cannot recover.
	Regs process.Regs
	// Stack is the thread's memory at the moment of its capture. Read the stack
	// and the runtime's Ranges here, and everything else through the snapshot.
	Stack process.Memory
	// FoundBy and Synthesized describe this frame. The walk clears them before each step.
	FoundBy     string
	Synthesized bool

	pointerMask process.Addr
	stackEnd    process.Addr // or 0
}

// SP returns the stack pointer.
func (c *Cursor) SP() process.Addr {
	sp, _ := c.Regs.Get(c.Arch.SP)
	return process.Addr(sp)
}

// FP returns the frame pointer register, and whether it is known.
func (c *Cursor) FP() (process.Addr, bool) {
	fp, known := c.Regs.Get(c.Arch.FP)
	return process.Addr(fp), known
}

// Frame returns a normal frame with what the cursor knows filled in.
func (c *Cursor) Frame() Frame {
	fp, hasFP := c.FP()
	return Frame{Thread: c.Thread, PC: c.PC, SP: c.SP(), FP: fp, HasFP: hasFP, FoundBy: c.FoundBy, Synthesized: c.Synthesized}
}
