package stack

import "slices"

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
	for _, thread := range previous.Threads {
		earlier[keyOf(thread)] = thread
	}
	d.Looks, d.Pause = previous.Looks+1, max(d.Pause, previous.Pause)
	for _, thread := range d.Threads {
		before := earlier[keyOf(thread)]
		if before == nil {
			thread.CPUSince = thread.CPU
			continue
		}
		thread.CPUSince = before.CPUSince + max(thread.CPU-before.CPU, 0)
		thread.Unmoved = (before.Unmoved || previous.Looks == 1) && len(thread.Frames) > 0 &&
			slices.EqualFunc(before.Frames, thread.Frames, func(a, b Frame) bool {
				return a.PC == b.PC && a.SP == b.SP && a.Line == b.Line
			})
	}
}
