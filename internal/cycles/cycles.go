// Package cycles finds the cycles among things that each wait for one other.
package cycles

// Find returns each cycle once, in the order of next. next gives the zero value for a node that waits for nothing.
func Find[T comparable](nodes []T, next func(T) T) (cycles [][]T) {
	var none T
	reachedFrom := map[T]T{}
	for _, start := range nodes {
		at := start
		for ; at != none && next(at) != none && reachedFrom[at] == none; at = next(at) {
			reachedFrom[at] = start
		}
		if at == none || reachedFrom[at] != start {
			continue
		}
		cycle := []T{at}
		for member := next(at); member != at; member = next(member) {
			cycle = append(cycle, member)
		}
		cycles = append(cycles, cycle)
	}
	return cycles
}
