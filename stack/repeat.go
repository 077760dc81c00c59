package stack

import "slices"

// Follow compares a dump with the one before it, of the same process, and
// marks the threads whose stack has been the same in every look so far.
func (d *Dump) Follow(previous *Dump) {
	type key struct {
		tid  int
		name string // tells apart the threads that have no TID
	}
	keyOf := func(t *Thread) key {
		if t.TID != 0 {
			return key{tid: t.TID}
		}
		return key{name: t.Name}
	}
	earlier := map[key][]*Thread{}
	for _, thread := range previous.Threads {
		earlier[keyOf(thread)] = append(earlier[keyOf(thread)], thread)
	}
	d.Looks, d.Pause = previous.Looks+1, max(d.Pause, previous.Pause)
	for _, thread := range d.Threads {
		k := keyOf(thread)
		if thread.CPUSince = thread.CPU; len(earlier[k]) == 0 {
			continue
		}
		before := earlier[k][0]
		earlier[k] = earlier[k][1:]
		thread.CPUSince = before.CPUSince + max(thread.CPU-before.CPU, 0)
		thread.Unmoved = (before.Unmoved || previous.Looks == 1) && len(thread.Frames) > 0 &&
			slices.EqualFunc(before.Frames, thread.Frames, func(a, b Frame) bool {
				return a.PC == b.PC && a.SP == b.SP && a.Line == b.Line
			})
	}
}
