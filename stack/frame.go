// Package stack turns a process's threads into frames. It holds the model and
// the one loop that walks a stack; what a frame means comes from a Runtime,
// of which there is one for each world. Package sonde wires them together.
package stack

import (
	"time"

	"github.com/sonde-tools/sonde/process"
)

// A PC is a place in code. It is either exact (a thread's top frame, or a frame
// that a signal interrupted) or a return address. A return address is looked up
// one byte earlier, because a call that never returns can be a function's last instruction.
type PC struct {
	addr  process.Addr
	exact bool
}

// Exact returns the PC of an instruction that is about to run.
func Exact(addr process.Addr) PC { return PC{addr, true} }

// Return returns the PC of a return address.
func Return(addr process.Addr) PC { return PC{addr, false} }

// Addr returns the address itself.
func (pc PC) Addr() process.Addr { return pc.addr }

// IsExact reports whether the PC is exact and not a return address.
func (pc PC) IsExact() bool { return pc.exact }

// Lookup returns an address within the frame's current instruction: the one to find its function, line and unwind rule by.
func (pc PC) Lookup() process.Addr {
	if pc.exact {
		return pc.addr
	}
	return pc.addr - 1
}

// A Kind tells a function's frame from the frames that stand between functions.
type Kind uint8

const (
	// Normal is a call of a function.
	Normal Kind = iota
	// Signal is the kernel's frame between a handler and what it interrupted.
	Signal
	// Trampoline is sonde's own instrumentation.
	Trampoline
)

func (k Kind) String() string { return [...]string{"normal", "signal", "trampoline"}[k] }

// A Point is where a function is instrumented.
type Point struct {
	Function string
	At       string // "entry" or "exit"
}

// A Frame is one call in a stack.
type Frame struct {
	Kind Kind
	// Inlined marks a call that the compiler merged into the next frame, whose PC, SP and FP it shares.
	Inlined bool
	// Synthesized marks a frame that is not on the stack as such; the walker rebuilt it.
	Synthesized bool
	// HasFP says whether FP is known. It is not in the innermost frames of a thread that was read without a stop.
	HasFP bool

	Thread *Thread
	PC     PC
	SP, FP process.Addr

	// Runtime is "native", "jvm" or "dotnet".
	Runtime string
	// Function is empty if it is unknown. A managed one is the type's full name, a dot and the method's name.
	Function  string
	Signature string
	File      string
	Line      int
	// Tier says how managed code runs, such as "interpreted" or "c2".
	Tier string
	// Module is the ELF module that holds PC, if one does.
	Module *process.Module

	// Point is set on a trampoline frame, and on no other.
	Point *Point
	// Holds lists the monitors that this call has entered.
	Holds []Lock
	// FoundBy is empty if unwind rules led to this frame, and otherwise names the weaker means, such as "frame pointer".
	FoundBy string
	// Note says what is unknown or unusual about the frame.
	Note string
}

// A Lock is something that a thread holds or waits for.
type Lock struct {
	Addr process.Addr
	// Class is its type, such as "pthread_mutex_t" or "java.lang.Object".
	Class string
	// Owner is the TID of the thread that holds it, or 0 if there is none or it is unknown.
	Owner int
	// OwnerName names an owner that has no TID, such as a parked virtual thread.
	OwnerName string
}

// A Thread is a thread with its frames.
type Thread struct {
	// Thread is what the kernel shows. An unmounted virtual thread has only a Name.
	// A runtime replaces Name with the full one where it has it.
	process.Thread
	// ManagedState is the runtime's own word for the state, such as "BLOCKED".
	ManagedState    string
	Daemon, Virtual bool
	// Exception is the exception in flight: its type and message.
	Exception string
	WaitingOn *Lock
	Holds     []Lock

	// Frames run from the innermost outward.
	Frames []Frame
	// Truncated says why the walk did not reach the stack's bottom. It is empty if it did.
	Truncated string

	// Unmoved says that the stack was the same in each of several looks, and
	// CPUSince is the CPU time used since the first. Dump.Follow sets them.
	Unmoved  bool
	CPUSince time.Duration

	wantsRegisters bool
}

// A Dump is every thread of one process.
type Dump struct {
	// Target describes the process. It may be closed by now.
	Target *process.Target
	// Threads are in TID order, with a crashing thread first and unmounted virtual threads last.
	Threads []*Thread
	// Deadlocks are cycles of TIDs in which each waits for the next. Each starts at its lowest.
	Deadlocks [][]int
	// Pause is the longest time for which any thread was stopped.
	Pause time.Duration
	// Looks counts this dump and those that it follows.
	Looks    int
	Warnings []string
}
