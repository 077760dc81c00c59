package profile

import (
	"fmt"
	"testing"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func TestMemoryFollowsDistinctStacks(t *testing.T) {
	counts := newTally()
	const threads = 50000
	for tid := 1; tid <= threads; tid++ {
		thread := &stack.Thread{
			Thread:    process.Thread{TID: tid, Name: fmt.Sprint("request-", tid)},
			Frames:    []stack.Frame{{Function: "serve", PC: stack.Exact(process.Addr(tid))}},
			Truncated: fmt.Sprintf("no unwind rule for %#x, sorry", tid),
		}
		counts.entry(1, nil, thread).Count++
	}
	var p Profile
	counts.fill(&p)
	if len(p.Stacks) != 2001 || p.Samples != threads || p.Stacks[0].Thread.Name != "other threads" {
		t.Errorf("%d samples in %d stacks, the first of %+v", p.Samples, len(p.Stacks), p.Stacks[0].Thread)
	}
	if want := "50000 of 50000 samples are truncated: no unwind rule for 0x…, sorry"; len(p.Warnings) != 1 || p.Warnings[0] != want {
		t.Errorf("got %q, want %q", p.Warnings, want)
	}
}
