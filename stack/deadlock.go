package stack

import "slices"

// deadlocks finds the cycles of threads that each wait for a lock which the
// next one owns. Threads are not captured at one instant, so a cycle counts
// only if each of its threads still waits.
func deadlocks(threads []*Thread, stillWaits func(*Thread) bool) [][]int {
	waiters := map[int]*Thread{}
	for _, t := range threads {
		if t.TID != 0 && t.WaitingOn != nil && t.WaitingOn.Owner != 0 {
			waiters[t.TID] = t
		}
	}
	var cycles [][]int
	visited := map[int]bool{}
	for _, start := range threads {
		var path []int
		tid := start.TID
		for waiters[tid] != nil && !visited[tid] {
			visited[tid], path = true, append(path, tid)
			tid = waiters[tid].WaitingOn.Owner
		}
		entry := slices.Index(path, tid)
		if entry < 0 {
			continue
		}
		cycle := path[entry:]
		if !slices.ContainsFunc(cycle, func(tid int) bool { return !stillWaits(waiters[tid]) }) {
			lowest := slices.Index(cycle, slices.Min(cycle))
			cycles = append(cycles, slices.Concat(cycle[lowest:], cycle[:lowest]))
		}
	}
	slices.SortFunc(cycles, slices.Compare)
	return cycles
}
