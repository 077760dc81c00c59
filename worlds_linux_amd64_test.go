package sonde_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/probe"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/profile"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// toyWorld is all that the interpreter of toy.c needs.
var toyWorld = world.World{
	Name:    "toy",
	Detect:  func(target *process.Target) bool { return findToy(target) != 0 },
	Runtime: func(target *process.Target, _ *world.Options) stack.Runtime { return toyRuntime{findToy(target)} },
}

func findToy(target *process.Target) process.Addr {
	for _, m := range target.Modules() {
		if current, ok := m.Lookup("toy_current"); ok {
			return current
		}
	}
	return 0
}

type toyRuntime struct{ current process.Addr }

func (toyRuntime) Prepare() error                                         { return nil }
func (toyRuntime) Stepper(*process.Snapshot, *stack.Thread) stack.Stepper { return nil }

func (rt toyRuntime) Interpreter(snapshot *process.Snapshot, _ *stack.Thread) stack.Interpreter {
	w := &toyWalk{memory: process.Reader{Memory: snapshot.Memory}}
	w.next = w.memory.Pointer(rt.current)
	return w
}

type toyWalk struct {
	memory process.Reader
	next   process.Addr
}

// Calls places each call by where its record lies.
func (w *toyWalk) Calls(calls []stack.Frame, c *stack.Cursor, end process.Addr, _ []stack.Frame) []stack.Frame {
	for c.SP() <= w.next && w.next < end {
		frame := c.Frame()
		frame.Runtime, frame.Function = "toy", w.memory.CString(w.memory.Pointer(w.next+8), 100)
		calls, w.next = append(calls, frame), w.memory.Pointer(w.next)
	}
	return calls
}

func (w *toyWalk) Rest(calls []stack.Frame) []stack.Frame { return calls }

func TestAnInterpreterShowsInEveryVerb(t *testing.T) {
	const want = "toy.parse toy_eval toy.serve toy_eval toy.main toy_eval main"
	exe := testbed.Compile(t, "gcc", "toy", "-O1", "-g", "-rdynamic", testbed.Workload(t, "native", "toy.c"))
	program, options := testbed.Start(t, exe), sonde.Options{Worlds: []*world.World{&toyWorld}}
	check := func(verb string, frames []stack.Frame) {
		var names []string
		for _, f := range frames {
			names = append(names, f.Function)
		}
		if got := strings.Join(names, " "); !strings.Contains(got, want) {
			t.Errorf("%s has %s, want %s", verb, got, want)
		}
	}
	p, err := sonde.OpenPID(program.PID, options)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()

	dump, err := p.Stack(time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	check("stack", dump.Threads[0].Frames)

	var sampled *profile.Profile
	testbed.Eventually(t, "the profile has a sample", func() bool {
		if sampled, err = sonde.Profile(t.Context(), program.Arg(), options, profile.Options{Duration: 100 * time.Millisecond}); err != nil {
			t.Fatal(err)
		}
		return len(sampled.Stacks) > 0
	})
	var frames []stack.Frame
	for _, f := range sampled.Stacks[0].Frames {
		frames = append(frames, stack.Frame{Function: f.Function})
	}
	check("profile", frames)

	trace, err := p.Trace(probe.Options{Functions: []string{"toy_work"}, Stacks: 1})
	if err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "a call's stack is taken", func() bool {
		result := trace.Result()
		return slices.ContainsFunc(result.Functions, func(f probe.Function) bool { return f.Calls > 1 })
	})
	result, err := trace.Detach()
	if err != nil || len(result.Stacks) != 1 {
		t.Fatalf("%+v, %v", result, err)
	}
	check("trace", result.Stacks[0].Frames)
}
