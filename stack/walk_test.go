package stack

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A chart is a stepper whose frames lead to one another as a table says. Past the table is the bottom.
type chart struct {
	callers  []int
	failsAt  int
	resumeAt int
}

func (*chart) Owns(*Cursor) bool { return true }

func (*chart) Describe(c *Cursor, frames []Frame) []Frame { return append(frames, c.Frame()) }

func (s *chart) Step(c *Cursor) error {
	switch at := int(c.PC.Addr()); {
	case at >= len(s.callers):
		return ErrBottom
	case at == s.failsAt:
		return errors.New("lost")
	default:
		c.PC = Return(process.Addr(s.callers[at]))
		return nil
	}
}

func (s *chart) Resume(c *Cursor) bool {
	if int(c.PC.Addr()) >= s.resumeAt {
		return false
	}
	c.PC, c.FoundBy = Return(process.Addr(s.resumeAt)), "anchor"
	return true
}

func walk(s *chart) *Thread {
	thread := new(Thread)
	Unwind(&Cursor{Arch: arch.AMD64, Thread: thread, PC: Return(0)}, s)
	return thread
}

func TestEveryWalkEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 30).Draw(t, "n")
		callers := rapid.SliceOfN(rapid.IntRange(0, n), n, n).Draw(t, "callers")
		at, steps := 0, 0
		for ; at < n && steps <= n; steps++ {
			at = callers[at]
		}
		thread := walk(&chart{callers: callers, failsAt: -1})
		if loops := at < n; loops != strings.Contains(thread.Truncated, "loops") || !loops && len(thread.Frames) != steps+1 || len(thread.Frames) > 4*n {
			t.Fatalf("%d frames, ending with %q", len(thread.Frames), thread.Truncated)
		}
	})
}

func TestResumeMarksTheGap(t *testing.T) {
	thread := walk(&chart{callers: []int{1, 2, 3, 4}, failsAt: 1, resumeAt: 3})
	if f := thread.Frames; len(f) != 4 || thread.Truncated != "" || f[1].Note != "callers may be missing here: lost" || f[2].FoundBy != "anchor" || f[3].FoundBy != "" {
		t.Errorf("got %+v", thread)
	}
}

func TestDeadlocksAreExactlyTheCycles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const n = 8
		owners := rapid.SliceOfN(rapid.IntRange(0, n), n+1, n+1).Draw(t, "owners")
		moved := rapid.IntRange(0, n).Draw(t, "moved")
		var threads []*Thread
		var want [][]int
		for tid := 1; tid <= n; tid++ {
			threads = append(threads, &Thread{Thread: process.Thread{TID: tid}, ID: ID(strconv.Itoa(tid)), WaitingOn: &Lock{OwnerID: ID(strconv.Itoa(owners[tid]))}})
			path := []int{tid}
			for next := owners[tid]; next > tid && len(path) <= n; next = owners[next] {
				path = append(path, next)
			}
			if owners[path[len(path)-1]] == tid && !slices.Contains(path, moved) {
				want = append(want, path)
			}
		}
		d := &Dump{Target: &process.Target{}, Threads: threads}
		newGraph(nil).diagnose(d, func(n *node) bool { return n.TID != moved })
		if got := d.Deadlocks; !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
