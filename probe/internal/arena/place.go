package arena

import "github.com/sonde-tools/sonde/process"

// Place finds room for an arena within a jump's reach of all of a module. It
// takes the nearest gap below the module, or else the farthest address above,
// which is out of the way of a growing heap. mappings must be in order.
func Place(mappings []process.Mapping, module process.Range, size uint64) (process.Addr, bool) {
	const (
		reach  = 1<<31 - 1<<20
		lowest = 1 << 16 // the usual vm.mmap_min_addr
	)
	var below, above process.Addr
	free := process.Addr(lowest)
	for _, m := range mappings {
		gap := process.Range{Start: free, End: min(m.Start, (module.Start+reach)&^(pageSize-1))}
		free = max(free, m.End)
		// The stack grows into the gap below it.
		if m.Path == "[stack]" && m.Start-gap.End < 1<<40 || m.Path == "[vsyscall]" || gap.End < gap.Start || gap.Size() < size {
			continue
		}
		if top := gap.End - process.Addr(size); top >= module.End {
			above = top
		} else if module.End-top < reach && gap.End <= module.Start {
			below = top
		}
	}
	if below != 0 {
		return below, true
	}
	return above, above != 0
}
