// Package stack turns a process's threads into frames. It holds the model and
// the one loop that walks a stack; what a frame means comes from a Runtime,
// of which there is one for each world. Package sonde wires them together.
package stack

import (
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
	// Plumbing marks the machinery of a runtime or the C library, as against the program's own code.
	Plumbing bool
	// Relay marks plumbing that only passes a call on, and so is no name for what was called.
	Relay bool
	// HasFP says whether FP is known. It is not in the innermost frames of a thread that was read without a stop.
	HasFP bool

	// Thread, SP and FP are not set in frames that several threads may share, as parked goroutines do; see Call.
	Thread *Thread
	PC     PC
	SP, FP process.Addr

	// Runtime is "native", or the name that a world gives its frames, such as "go" or "jvm".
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
	// Scope is nil unless variables were asked for, and the runtime can read them.
	Scope *Scope
	// FoundBy is empty if unwind rules led to this frame, and otherwise names the weaker means, such as "frame pointer".
	FoundBy string
	// Note says what is unknown or unusual about the frame.
	Note string
}
