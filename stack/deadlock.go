package stack

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/internal/cycles"
)

// findDeadlocks finds the cycles of threads that each wait for a lock which the
// next one owns. Threads are not captured at one instant, so a cycle counts
// only if each of its kernel threads still waits. A world checks its own tasks.
func (d *Dump) findDeadlocks(stillWaits func(*Thread) bool) {
	byID := make(map[ID]*Thread, len(d.Threads))
	for _, t := range d.Threads {
		byID[t.ID] = t
	}
	owner := func(t *Thread) *Thread {
		if t.WaitingOn == nil {
			return nil
		}
		return byID[t.WaitingOn.OwnerID]
	}
	order := func(a, b *Thread) int { return cmp.Or(cmp.Compare(a.TID, b.TID), cmp.Compare(a.ID, b.ID)) }
	for _, cycle := range cycles.Find(d.Threads, owner) {
		if !slices.ContainsFunc(cycle, func(t *Thread) bool { return t.TID != 0 && !stillWaits(t) }) {
			lowest := slices.Index(cycle, slices.MinFunc(cycle, order))
			d.Cycles = append(d.Cycles, slices.Concat(cycle[lowest:], cycle[:lowest]))
		}
	}
	slices.SortFunc(d.Cycles, func(a, b []*Thread) int { return order(a[0], b[0]) })
	for _, cycle := range d.Cycles {
		tids := make([]int, len(cycle))
		for i, t := range cycle {
			tids[i] = t.TID
		}
		if !slices.Contains(tids, 0) {
			d.Deadlocks = append(d.Deadlocks, tids)
		}
	}
}
