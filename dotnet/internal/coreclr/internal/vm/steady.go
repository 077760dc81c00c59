package vm

import "slices"

// Steady reads facts about objects, which a collection can move at any moment. It
// reads through fresh memory until two readings in a row agree, if it can while no
// collection runs, and so needs no pause. A fact is not settled if they never do.
// The zero fact, that there is nothing to tell, needs only one reading.
func Steady[T comparable](vm *VM, count int, read func(v *View, i int) T) (facts []T, settled []bool) {
	const attempts = 6
	facts, settled = make([]T, count), make([]bool, count)
	core := vm.Target.Core != ""
	var nothing T
	for attempt := 0; attempt < attempts && slices.Contains(settled, false); attempt++ {
		memory := vm.Target.NewCache()
		if !core && attempt < attempts-2 && vm.View(memory).Collecting() {
			continue
		}
		for i := range count {
			if settled[i] {
				continue
			}
			v := vm.View(memory)
			fact := read(v, i)
			if v.Err != nil {
				fact = nothing
			}
			facts[i], settled[i] = fact, v.Err == nil && (core || fact == nothing || fact == facts[i])
		}
		if core {
			break
		}
	}
	return facts, settled
}
