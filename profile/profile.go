// Package profile samples the stacks of a running process, and counts them.
//
// It knows no language: it is handed the runtimes that walk and name frames, so
// a profile has every kind of frame that a stack dump has. Most callers want
// sonde.Profile, which hands it all of them.
package profile

import (
	"cmp"
	"slices"
	"time"
)

// A Method is a way of taking samples.
type Method string

const (
	// Perf has the kernel copy each sample, and does not stop the target.
	Perf Method = "perf"
	// Pause stops the threads that are running while their stacks are copied.
	Pause Method = "pause"
	// Stored is the method of a profile that was read from a file.
	Stored Method = "file"
)

// A Profile is the stacks that were seen, each with how often.
type Profile struct {
	PID int
	Exe string
	// Command is the command line, with no secret masked.
	Command  []string
	Start    time.Time
	Duration time.Duration
	// Period is the time of one thread that a sample stands for.
	Period time.Duration
	// Wall says that all of each thread's time was sampled, and not just its CPU time.
	Wall   bool
	Method Method
	// Pause is the longest time for which any thread was stopped.
	Pause time.Duration

	// Stacks are ordered by count, the largest first.
	Stacks []Stack
	// Samples is the sum of their counts. Truncated of them lack their outermost frames.
	Samples, Truncated int
	// Lost counts the samples that were due but could not be taken.
	Lost     int
	Warnings []string
}

// A Stack is the samples of one thread that have the same frames.
type Stack struct {
	Thread Thread
	// Frames run from the innermost outward. Equal frames are the same pointer.
	Frames []*Frame
	Count  int
}

// A Thread names a thread. Past the first thousand, threads are told apart only
// by name, and have no PID or TID; past two thousand, not at all.
type Thread struct {
	PID, TID int
	Name     string
}

// A Frame is a line of a function.
type Frame struct {
	// Function is never empty. Code with no name is "libz.so.1+0x4f10" if it is
	// known where its function starts. All other stand-ins are in square brackets.
	Function string
	// Runtime is as in stack.Frame, or "kernel", or empty for the mark of a truncated stack.
	Runtime string
	// Module is the path of the ELF file that holds the code, if one does.
	Module  string
	File    string
	Line    int
	Inlined bool
	// Plumbing and Relay are as in stack.Frame. The kernel is plumbing.
	Plumbing, Relay bool
}

// Stand-ins for frames.
const kernelMark, truncatedMark = "[kernel]", "[truncated]"

// Time returns how long so many samples stand for.
func (p *Profile) Time(samples int) time.Duration { return time.Duration(samples) * p.Period }

// A Function is the samples that have one function among their frames.
type Function struct {
	Name, Runtime, Module string
	// Self counts those in which it is innermost, and Total all, each once.
	Self, Total int
}

// Functions returns every function, by Self and then by Total, the largest first.
func (p *Profile) Functions() []Function { return p.functions(false) }

func (p *Profile) functions(byNameAlone bool) []Function {
	var functions []Function
	var lastStack []int // of each function, so that recursion counts once
	byName, byFrame := map[Function]int{}, map[*Frame]int{}
	for n, stack := range p.Stacks {
		for depth, frame := range stack.Frames {
			i, known := byFrame[frame]
			if !known {
				name := Function{Name: frame.Function, Runtime: frame.Runtime, Module: frame.Module}
				key := name
				if byNameAlone {
					key = Function{Name: name.Name}
				}
				if i, known = byName[key]; !known {
					i, functions, lastStack = len(functions), append(functions, name), append(lastStack, -1)
				}
				byName[key], byFrame[frame] = i, i
			}
			if depth == 0 {
				functions[i].Self += stack.Count
			}
			if lastStack[i] != n {
				functions[i].Total, lastStack[i] = functions[i].Total+stack.Count, n
			}
		}
	}
	slices.SortFunc(functions, func(a, b Function) int {
		return cmp.Or(b.Self-a.Self, b.Total-a.Total, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Module, b.Module))
	})
	return functions
}
