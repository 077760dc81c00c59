package stack_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

func bothWays(t *testing.T, source string) (own, shared []*stack.Thread) {
	look := func(share bool) []*stack.Thread {
		return must(sonde.Stacks(t.Context(), source, sonde.Options{NamesOnly: true}, sonde.StackOptions{ShareFrames: share}))[0].Threads
	}
	return look(false), look(true)
}

func TestLikeStacksHaveOneOutline(t *testing.T) {
	_, threads := bothWays(t, testbed.Start(t, compileRunning(t), "pool").Settle().Arg())
	for _, thread := range threads[1:] {
		if &thread.Frames[0] != &threads[1].Frames[0] || len(thread.Frames) != 64 || thread.Depth() < 5000 {
			t.Fatalf("%s has %d frames for %d calls", thread.Label(), len(thread.Frames), thread.Depth())
		}
	}
}

// The threads are enough for several batches, and no two are equally deep.
func TestSharingLosesNothing(t *testing.T) {
	p := testbed.Start(t, "sh", "-c", `ulimit -s 64 && exec "$0" ladder 600 1`, compileRunning(t)).Settle()
	for _, source := range []func() string{p.Arg, func() string { return p.Crash(syscall.SIGABRT) }} {
		own, shared := bothWays(t, source())
		if len(own) != 601 || len(shared) != 601 {
			t.Fatalf("%d threads, and %d if they share", len(own), len(shared))
		}
		distinct := map[*stack.Frame]bool{}
		for i, want := range own[1:] {
			got := shared[1+i]
			same := slices.EqualFunc(slices.Collect(got.Calls()), want.Frames, func(c stack.Call, f stack.Frame) bool {
				distinct[c.Frame] = true
				return c.PC == f.PC && c.SP == f.SP && c.FP == f.FP && c.HasFP == f.HasFP && c.Function == f.Function && c.Plumbing == f.Plumbing
			})
			if !same || got.TID != want.TID || got.Truncated != "" || got.OwnFrame().Function != "park" {
				t.Fatalf("%s differs in its %d calls: %s", got.Label(), got.Depth(), got.Truncated)
			}
		}
		if len(distinct) > 20 {
			t.Errorf("%d frames are kept", len(distinct))
		}
	}
}

// Each runtime's Finish must say all that it does with frames of the threads' own.
func TestEachWorldShares(t *testing.T) {
	const depth = "1100" // more than one piece of pointers
	for name, start := range map[string]func(*testing.T) *testbed.Program{
		"python": func(t *testing.T) *testbed.Program { return testbed.StartPython(t, "debian", "target.py", "4", depth) },
		"go": func(t *testing.T) *testbed.Program {
			return testbed.Start(t, testbed.GoTarget(t, testbed.ThisGo, nil), "4", depth)
		},
		"dotnet": func(t *testing.T) *testbed.Program {
			_, dotnet := testbed.DotnetSDK(t)
			assembly := dotnet.Program(t, filepath.Join(t.TempDir(), "Target.dll"), testbed.Workload(t, "coreclr", "Target.cs"))
			p := testbed.Launch(t, dotnet.Command(assembly, "4", depth))
			p.Await("ready")
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t).Settle()
			p.Signal(syscall.SIGSTOP)
			testbed.Eventually(t, "it has stopped", func() bool { return strings.Trim(p.States(), "T") == "" })
			own, shared := bothWays(t, p.Arg())
			if len(own) != len(shared) {
				t.Fatalf("%d threads, and %d if they share", len(own), len(shared))
			}
			deep := 0
			for i, got := range shared {
				if want, have := account(own[i]), account(got); !slices.Equal(want, have) {
					t.Errorf("%d lines begin %q\nand if it shares, %d begin %q", len(want), want[:min(len(want), 20)], len(have), have[:min(len(have), 20)])
				}
				if got.Depth() > 1100 && len(got.Frames) < 100 {
					deep++
				}
			}
			if deep != 4 {
				t.Errorf("%d deep stacks are shared", deep)
			}
		})
	}
}

// account has a line for a thread, and one for each call.
func account(t *stack.Thread) []string {
	lines := []string{fmt.Sprint(t.Label(), t.ManagedState, t.WaitingOn, t.Holds, t.Task != nil, t.HoldsEventLoop, t.Truncated)}
	for c := range t.Calls() {
		lines = append(lines, fmt.Sprint(c.PC, c.SP, c.FP, c.HasFP, c.Function, c.Signature, c.Line, c.Plumbing, c.Relay))
	}
	return lines
}
