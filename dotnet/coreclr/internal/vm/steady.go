package vm

import "slices"

// Steady reads facts about objects, which a collection can move at any moment. It
// reads through fresh memory until two readings in a row agree with no collection
// in sight, and so needs no pause. A fact is not settled if they never do.
func Steady[T comparable](vm *VM, count int, read func(v *View, i int) T) (facts []T, settled []bool) {
	const attempts = 6
	facts, settled = make([]T, count), make([]bool, count)
	valid := make([]bool, count)
	for attempt := 0; attempt < attempts && slices.Contains(settled, false); attempt++ {
		memory := vm.Target.NewCache()
		core := vm.Target.Core != ""
		if !core && vm.View(memory).Collecting() && attempt < attempts-2 {
			continue
		}
		for i := range count {
			if !settled[i] {
				v := vm.View(memory)
				fact := read(v, i)
				settled[i] = v.Err == nil && (core || valid[i] && fact == facts[i])
				facts[i], valid[i] = fact, v.Err == nil
			}
		}
		if core {
			break
		}
	}
	return facts, settled
}
