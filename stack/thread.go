package stack

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sonde-tools/sonde/process"
)

// An ID names a thread of any kind, uniquely in its process. A kernel thread's
// is its TID in decimal, and so is that of whatever is mounted on it.
type ID string

// A Task is a thread that a runtime schedules itself.
type Task struct {
	// Kind is "goroutine", "async", or "virtual" for Java's virtual threads.
	Kind string
	// ID is the runtime's number for it, which stays the same as it is mounted and unmounted.
	ID uint64
	// Parent is the ID of the task that started it, or 0 if that is not known.
	Parent uint64
	// CreatedBy is the call that started it, or nil. Tasks share it.
	CreatedBy *Frame
	// Labels are what the program has tagged it with, sorted by key.
	Labels []Label
	// AwaitedBy lists the tasks that wait for it to end.
	AwaitedBy []ID
}

// A Label is a tag on a task, such as one of Go's profiler labels.
type Label struct{ Key, Value string }

// A Thread is a thread with its frames.
type Thread struct {
	// Thread is what the kernel shows. An unmounted virtual thread has only a Name.
	// A runtime replaces Name with the full one where it has it.
	process.Thread
	ID ID
	// Task is nil for a kernel thread on which none is mounted.
	Task *Task
	// ManagedState is the runtime's own word for the state, such as "BLOCKED".
	ManagedState    string
	Daemon, Virtual bool
	// HoldsEventLoop says that the thread runs the program's event loop, and is in a call that must return before that goes on.
	HoldsEventLoop bool
	// Exception is the exception in flight: its type and message.
	Exception string
	WaitingOn *Lock
	Holds     []Lock

	// WantsVars says that runtimes are to give its frames a Scope; see Inspector.
	WantsVars bool

	// Frames run from the innermost outward. With Walker.ShareFrames, use Calls to have them all.
	Frames []Frame
	// Truncated says why the walk did not reach the stack's bottom. It is empty if it did.
	Truncated string

	// Unmoved says that the stack was the same in each of several looks, and
	// CPUSince is the CPU time used since the first. Dump.Follow sets them.
	Unmoved  bool
	CPUSince time.Duration

	// Progress is set with them, for a kernel thread.
	Progress Progress

	shared         *sharedCalls // nil if Frames are its own
	firstSP        process.Addr // of shared frames
	sleeps         uint64       // how often it had blocked when it was seen running
	wantsRegisters bool
	valuesInDoubt  bool            // some were marked MayHaveChanged
	valuePages     []process.Range // what they needed besides the thread's copy
	outdated       bool            // a step failed with ErrOutdated
}

// A Progress tells a hung thread from a slow one, over several looks.
type Progress string

const (
	// NoProgress is that of a thread which never ran.
	NoProgress Progress = "none"
	// Spinning is that of one which ran all the while, within one call.
	Spinning Progress = "spinning"
	// Working is that of any other that ran, even if it came back to the same place.
	Working Progress = "working"
)

// Outdate is how an Interpreter says what a step says with ErrOutdated.
func (t *Thread) Outdate() { t.outdated = true }

// OwnFrame returns the innermost frame that is not plumbing, or nil.
func (t *Thread) OwnFrame() *Frame { return ownFrame(t.Frames) }

func ownFrame(frames []Frame) *Frame {
	for i := range frames {
		if f := &frames[i]; !f.Plumbing && f.Kind == Normal {
			return f
		}
	}
	return nil
}

// Label names a thread for a person, as in `4130 "worker-1"`. The name is the target's text.
func (t *Thread) Label() string {
	switch {
	case t.Name == "" && t.TID == 0 && t.Task != nil:
		return fmt.Sprint(t.Task.Kind, " ", t.Task.ID)
	case t.TID == 0:
		return `"` + t.Name + `"`
	}
	label := strconv.Itoa(t.TID)
	if t.Name != "" {
		label += ` "` + t.Name + `"`
	}
	if t.Task != nil && t.Task.Kind == "goroutine" { // other tasks go by their names
		label += fmt.Sprintf(" (%s %d)", t.Task.Kind, t.Task.ID)
	}
	return label
}

// isMain reports whether it is the program's first thread, and not a task that only happens to run there.
func (t *Thread) isMain(pid int) bool {
	return t.TID == pid && (t.Task == nil || t.Task.CreatedBy == nil)
}
