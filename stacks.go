package sonde

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/golang"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// StackOptions say how much Stacks looks at. The zero value takes one dump of one process.
type StackOptions struct {
	// Tree takes the process's descendants too.
	Tree bool
	// Repeat is the number of looks, Every apart. The last is returned, with its unmoved threads marked.
	Repeat int
	Every  time.Duration
	// MaxPause is as in Process.Stack.
	MaxPause time.Duration
	// Pause allows a live process to be held still, to find what only its heap shows: .NET's waiting async methods.
	Pause bool
	// ShareFrames saves memory where stacks are many or deep. Read them with Thread.Calls then; see stack.Walker.
	ShareFrames bool
	// Vars, if set, asks for the arguments and locals of each frame.
	Vars *stack.VarOptions
}

// Stacks opens a live process or a core as Open does, and dumps it. The
// process comes first, and its descendants after it. One that cannot be read
// is a warning of the first dump. Cancelling the context ends the repeats early.
func Stacks(ctx context.Context, name string, options Options, how StackOptions) ([]*stack.Dump, error) {
	first, err := Open(name, options)
	if err != nil {
		return nil, err
	}
	watched := []*watch{{Process: first}}
	defer func() {
		for _, w := range watched {
			w.Close()
		}
	}()
	if first.Live == nil && (how.Tree || how.Repeat > 1) {
		return nil, advice.Errorf("%v and %v need a live process; a core holds one process at one moment", advice.Tree, advice.Repeat)
	}
	var warnings []string
	if how.Tree {
		tree, err := process.Descendants(first.PID)
		if err != nil {
			return nil, err
		}
		for _, pid := range tree[1:] {
			if p, err := OpenPID(pid, *first.options); err != nil {
				warnings = append(warnings, err.Error())
			} else {
				watched = append(watched, &watch{Process: p})
			}
		}
	}
	for round := 1; ; round++ {
		next, alive := time.After(how.Every), false
		for _, w := range watched {
			w.look(how)
			alive = alive || w.err == nil
		}
		if round >= how.Repeat || !alive {
			break
		}
		select {
		case <-next:
			continue
		case <-ctx.Done():
		}
		break
	}

	var dumps []*stack.Dump
	for _, w := range watched {
		if w.last != nil {
			dumps = append(dumps, w.last)
		}
		if w.err != nil && w.last != nil {
			warnings = append(warnings, fmt.Sprintf("%v; this is look %d of %d", w.err, w.last.Looks, how.Repeat))
		} else if w.err != nil {
			warnings = append(warnings, w.err.Error())
		}
	}
	if len(dumps) == 0 {
		return nil, watched[0].err
	}
	dumps[0].Warnings = append(dumps[0].Warnings, warnings...)
	return dumps, diagnose(dumps...)
}

// diagnose lets waits be followed into other processes. Those are read for no more than their locks, and never stopped.
func diagnose(dumps ...*stack.Dump) error {
	var others []io.Closer
	defer func() {
		for _, other := range slices.Backward(others) {
			other.Close()
		}
	}()
	return stack.Diagnose(func(pid int) (*stack.Dump, error) {
		live, err := process.OpenLive(pid)
		if err != nil {
			return nil, err
		}
		runtime := native.New(live.Target, native.Options{NamesOnly: true})
		others = append(others, live, runtime)
		runtimes := []stack.Runtime{marker(native.World.Plumbing), runtime}
		if w := &golang.World; w.Detect(live.Target) { // its threads cannot be walked otherwise, but its goroutines are not wanted
			runtimes = slices.Insert[[]stack.Runtime, stack.Runtime](runtimes, 0, struct{ stack.Runtime }{w.Runtime(live.Target, &world.Options{NamesOnly: true})}, marker(w.Plumbing))
		}
		return stack.NewWalker(live.Target, runtimes...).Glance()
	}, dumps...)
}

// A watch is a process that is looked at until it fails.
type watch struct {
	*Process
	last *stack.Dump
	err  error
}

func (w *watch) look(how StackOptions) {
	if w.err != nil {
		return
	}
	var dump *stack.Dump
	if dump, w.err = w.collect(how); w.err == nil {
		if w.last != nil {
			dump.Follow(w.last)
		}
		w.last = dump
	}
}
