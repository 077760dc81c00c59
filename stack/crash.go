package stack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// A Crash is why a process ended. Each world adds what it can read; what is unknown is empty.
type Crash struct {
	Thread *Thread
	// Signal is the first signal. If its handler raised another, that is the Thread's Signal.
	Signal *process.Signal
	// Frame is the index of the frame that the first signal interrupted.
	Frame int
	// Access is "reading", "writing" or "jumping to", for a fault on an address.
	Access string
	// Cause is what the address shows, such as "a null pointer" or "a stack overflow".
	Cause string
	// Messages are the last words of the program or its runtime, such as a failed assertion's.
	Messages []string
	// Instruction is the one that faulted, and Registers are as they were then.
	Instruction string
	Registers   []Register

	self int // the process, as it numbers itself
}

// A Register is a register's name and value.
type Register struct {
	Name  string
	Value uint64
}

func (d *Dump) noteCrash() {
	if len(d.Threads) > 0 && d.Threads[0].Signal != nil {
		d.Crash = &Crash{Thread: d.Threads[0], Signal: d.Threads[0].Signal, self: d.Target.NSPID}
	}
}

func (c *Crash) finding() Finding {
	t, s := c.Thread, c.Signal
	text := "Crash: " + s.Name
	switch {
	case s.Fault && c.Access != "":
		text += " " + c.Access + " " + s.Addr.String()
	case s.Fault:
		text += " at " + s.Addr.String()
	}
	text += c.where() + ", thread " + t.Label()
	if cause := cmp.Or(c.Cause, s.Cause); cause != "" && (s.Sender == 0 || s.Sender != c.self) {
		text += ": " + cause
	}
	if last := t.Signal; last != s && last.Name == "SIGABRT" {
		text += "; its handler then aborted"
	} else if last != s {
		text += "; its handler then ended with " + last.Name
	}

	f := Finding{Kind: Crashed, Threads: []ID{t.ID}, Text: text, Details: slices.Clone(c.Messages)}
	if t.Exception != "" {
		f.Details = append(f.Details, "uncaught "+t.Exception)
	}
	if c.Instruction != "" {
		f.Details = append(f.Details, "the instruction is "+c.Instruction)
	}
	const perLine = 6
	for registers := range slices.Chunk(c.Registers, perLine) {
		var words []string
		for _, r := range registers {
			words = append(words, fmt.Sprintf("%s=%#x", r.Name, r.Value))
		}
		f.Details = append(f.Details, strings.Join(words, " "))
	}
	return f
}

// where names the program's own frame, and before it the plumbing in which a fault came.
func (c *Crash) where() string {
	frames := c.Thread.Frames[min(c.Frame, len(c.Thread.Frames)):]
	calledFrom := func(f *Frame) string { return strings.Replace(whereFrame(f), " in ", ", called from ", 1) }
	switch own := ownFrame(frames); {
	case len(frames) == 0:
		return ""
	case c.Access == "jumping to":
		return calledFrom(ownFrame(frames[1:]))
	case own == nil:
		return whereFrame(&frames[0])
	case own != &frames[0] && c.Signal.FromProcessor:
		return whereFrame(&frames[0]) + calledFrom(own)
	default:
		return whereFrame(own)
	}
}
