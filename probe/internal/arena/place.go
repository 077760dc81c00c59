package arena

import (
	"cmp"

	"github.com/sonde-tools/sonde/process"
)

// Place finds room for an arena within a jump's reach of a module. It
// takes the nearest gap below the module, or else the farthest address above,
// which is out of the way of a growing heap. As a last resort it takes the far
// end of the gap below the main stack, beyond stackLimit. mappings must be in order.
func (c *Config) Place(mappings []process.Mapping, module process.Range, size, stackLimit uint64) (process.Addr, bool) {
	const (
		lowest = 1 << 16 // the usual vm.mmap_min_addr
		guard  = 1 << 20 // the usual stack_guard_gap
	)
	var below, above, nearStack process.Addr
	module, reach := machineOf(c.Arch).reach(module, mappings)
	free := process.Addr(lowest)
	for _, m := range mappings {
		gap := process.Range{Start: free, End: min(m.Start, (module.Start+reach)&^process.Addr(c.PageSize-1))}
		free = max(free, m.End)
		if m.Path == "[vsyscall]" || gap.End < gap.Start || gap.Size() < size {
			continue
		}
		// The stack grows into the gap below it.
		if m.Path == "[stack]" && m.Start-gap.End < 1<<40 {
			if left := uint64(m.End-gap.Start) - size; left > guard && left-guard > stackLimit {
				nearStack = gap.Start
			}
			continue
		}
		if top := gap.End - process.Addr(size); top >= module.End {
			above = top
		} else if module.End-top < reach && gap.End <= module.Start {
			below = top
		}
	}
	addr := cmp.Or(below, above, nearStack)
	return addr, addr != 0
}
