package stack_test

import (
	"slices"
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
