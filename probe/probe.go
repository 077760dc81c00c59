// Package probe counts and times the calls of native functions in a running
// Linux process, on x86-64 or arm64, with no trap and no help from the kernel.
//
// A probe replaces a function's first instructions with a jump to a trampoline
// in a mapping of sonde's. Exits are probed at returns and tail jumps, and the
// return address is never touched, so exceptions, longjmp and unwinders keep
// working. The mapping describes itself: NewRuntime walks through its
// trampolines on any system, in a core too, and Clean removes it. If sonde is
// killed, at whatever moment, the process runs on correctly.
package probe

import (
	"time"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// MaxStacks bounds Options.Stacks.
const MaxStacks = 100_000

// Options say what to trace.
type Options struct {
	// Functions are symbols, demangled names with or without parameters, or globs.
	Functions []string
	// Modules, if not empty, are globs for the paths or base names of the modules to look in.
	Modules []string
	// CountOnly probes entries alone, which costs least.
	CountOnly bool
	// DebugDirs are searched for separate debug files, which name a stripped module's functions.
	DebugDirs []string
	// Debuginfod holds the URLs of servers to ask for them.
	Debuginfod []string
	// Worlds say which functions their runtimes know by address. Package sonde sets them.
	Worlds []*world.World

	// Stacks is how many of the first calls wait for their stack to be taken.
	Stacks int
	// Runtimes opens the runtimes that walk those stacks, that of NewRuntime
	// first. The trace closes those that are an io.Closer.
	Runtimes func(*process.Live) []stack.Runtime
}

// A Result is what a trace has seen.
type Result struct {
	PID int
	// CountOnly is the option: no function has a time.
	CountOnly bool
	// Functions are in order of module and address.
	Functions []Function
	Refused   []Refusal
	// Stacks are in the order of the calls.
	Stacks []*stack.Thread
	// Elapsed is how long the probes have been in place.
	Elapsed time.Duration
	// Pause is the longest time for which sonde stopped the process to change it.
	Pause    time.Duration
	Warnings []string
}

// A Function is the calls of one function, by all threads.
type Function struct {
	Name, Module string
	Address      process.Addr
	Calls        uint64
	// Timed counts the calls that were seen to end. The others are still
	// running, or were left by an exception or longjmp.
	Timed uint64
	// Total is their time. That of a recursive call counts once, within the outermost.
	Total time.Duration
	// Histogram runs from the fastest call's bucket to the slowest's.
	Histogram []Bucket
	// Untimed says why the function is only counted, though time was asked for.
	Untimed string
}

// A Bucket counts the calls that took at least From, and less than To.
type Bucket struct {
	From, To time.Duration
	Calls    uint64
}

// A Refusal is a function, or a pattern, that is not traced.
type Refusal struct {
	Name, Module, Reason string
}
