package stack

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack/internal/kernel"
)

// Follow compares a dump with the one before it, of the same process, and
// marks the threads whose stack has been the same in every look so far.
func (d *Dump) Follow(previous *Dump) {
	// A task is followed as it moves on and off kernel threads.
	type key struct {
		thread ID
		kind   string
		task   uint64
	}
	keyOf := func(t *Thread) key {
		if t.Task != nil {
			return key{kind: t.Task.Kind, task: t.Task.ID}
		}
		return key{thread: t.ID}
	}
	earlier := make(map[key]*Thread, len(previous.Threads))
	byTID := map[int]*Thread{} // processor time is a kernel thread's, whichever task it runs
	for _, thread := range previous.Threads {
		earlier[keyOf(thread)], byTID[thread.TID] = thread, thread
	}
	var calls []Call
	d.began = previous.began
	d.followCounts(previous)
	d.Looks, d.Pause = previous.Looks+1, max(d.Pause, previous.Pause)
	for _, thread := range d.Threads {
		switch before := byTID[thread.TID]; {
		case thread.TID == 0:
		case before == nil:
			thread.CPUSince, thread.Progress = thread.CPU, Working
		default:
			thread.CPUSince = before.CPUSince + max(thread.CPU-before.CPU, 0)
			thread.Progress = progress(before, thread, d.Pause > 0)
		}
		before := earlier[keyOf(thread)]
		thread.Unmoved = before != nil && (before.Unmoved || previous.Looks == 1) && len(thread.Frames) > 0 &&
			before.Depth() == thread.Depth() && isUnmoved(before, thread, &calls)
	}
}

// isUnmoved compares two stacks of one depth.
func isUnmoved(before, now *Thread, scratch *[]Call) bool {
	*scratch = slices.AppendSeq((*scratch)[:0], before.Calls())
	earlier := *scratch
	for call := range now.Calls() {
		if was := earlier[0]; was.PC != call.PC || was.SP != call.SP || was.Line != call.Line {
			return false
		}
		earlier = earlier[1:]
	}
	return true
}

// noteSleeps records how often each running thread has blocked so far.
func (d *Dump) noteSleeps() {
	for _, t := range d.Threads {
		if t.State == process.Running {
			t.sleeps, _ = kernel.Sleeps(t.TID)
		}
	}
}

// progress goes by the scheduler's counters, since a thread that serves requests is in the same place at nearly every look.
func progress(before, now *Thread, paused bool) Progress {
	ownSleeps := uint64(0)
	if paused {
		ownSleeps = 4 // each of sonde's stops counts as one
	}
	since := Working
	switch running := before.State == process.Running && now.State == process.Running; {
	case now.CPU == before.CPU && before.State == now.State:
		since = NoProgress
	case running && now.sleeps-before.sleeps <= ownSleeps && inSameCall(before, now):
		since = Spinning
	}
	switch {
	case before.Progress == "" || before.Progress == since:
		return since
	case now.State == process.Running && before.Progress != Working && since != Working:
		return Spinning // for a while it got no processor
	}
	return Working
}

// inSameCall reports whether the innermost function of the program's own, and all its callers, are the same in two stacks.
func inSameCall(before, now *Thread) bool {
	own := func(t *Thread) []Call {
		calls := slices.Collect(t.Calls())
		first := slices.IndexFunc(calls, func(c Call) bool { return !c.Plumbing && !c.Inlined })
		return calls[max(first, 0):]
	}
	a, b := own(before), own(now)
	return len(a) > 0 && len(b) > 0 && a[0].Function == b[0].Function &&
		slices.EqualFunc(a[1:], b[1:], func(x, y Call) bool { return x.Function == y.Function && x.Line == y.Line && x.SP == y.SP })
}
