package stack

import (
	"strconv"
	"testing"
	"time"
)

func TestCPUTimeStaysWithItsThread(t *testing.T) {
	// A thread of 0 is a parked task, and a task of 0 is none.
	entry := func(tid int, task uint64, cpu time.Duration) *Thread {
		thread := &Thread{ID: ID(strconv.Itoa(tid)), Frames: []Frame{{Line: int(task)}}}
		thread.TID, thread.CPU = tid, cpu
		if task != 0 {
			thread.Task = &Task{Kind: "goroutine", ID: task}
		}
		if tid == 0 {
			thread.ID = ID("g" + strconv.Itoa(int(task)))
		}
		return thread
	}
	first := &Dump{Looks: 1, Threads: []*Thread{entry(10, 1, time.Hour), entry(11, 2, time.Minute), entry(0, 3, 0)}}
	second := &Dump{Looks: 1, Threads: []*Thread{entry(10, 3, time.Hour+time.Second), entry(11, 0, time.Minute), entry(0, 1, 0), entry(0, 4, 0)}}
	second.Follow(first)
	for i, want := range []struct {
		since    time.Duration
		progress Progress
		unmoved  bool
	}{{time.Second, Working, true}, {0, NoProgress, false}, {0, "", true}, {0, "", false}} {
		if got := second.Threads[i]; got.CPUSince != want.since || got.Progress != want.progress || got.Unmoved != want.unmoved {
			t.Errorf("%s: got %v, %q and %v, want %+v", got.Label(), got.CPUSince, got.Progress, got.Unmoved, want)
		}
	}
}
