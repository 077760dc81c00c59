// Package heap measures a JVM's heap and visits the objects in it: to count them, for
// package heap's graph, or for an HPROF file. It walks a heap from end to end where the
// collector allows that, and otherwise traces it from the roots.
package heap

import (
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// A space is a stretch of the heap that is filled from the bottom up.
type space struct{ bottom, top, end process.Addr }

type serialLayout struct {
	Old         vm.Field `vm:"?SerialHeap::_old_gen|GenCollectedHeap::_old_gen"`
	Generations vm.Field `vm:"SerialHeap::_young_gen|GenCollectedHeap::_young_gen|GenCollectedHeap::_gens"`
	Eden        vm.Field `vm:"DefNewGeneration::_eden_space"`
	From        vm.Field `vm:"DefNewGeneration::_from_space"`
	To          vm.Field `vm:"DefNewGeneration::_to_space"`
	Tenured     vm.Field `vm:"TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space"`
}

type contiguousLayout struct {
	Bottom vm.Field `vm:"ContiguousSpace::_bottom"`
	Top    vm.Field `vm:"ContiguousSpace::_top"`
	End    vm.Field `vm:"ContiguousSpace::_end"`
}

type parallelLayout struct {
	Young   vm.Field `vm:"ParallelScavengeHeap::_young_gen"`
	Old     vm.Field `vm:"ParallelScavengeHeap::_old_gen"`
	Eden    vm.Field `vm:"PSYoungGen::_eden_space"`
	From    vm.Field `vm:"PSYoungGen::_from_space"`
	To      vm.Field `vm:"PSYoungGen::_to_space"`
	Tenured vm.Field `vm:"PSOldGen::_object_space"`
	Bottom  vm.Field `vm:"MutableSpace::_bottom"`
	Top     vm.Field `vm:"MutableSpace::_top"`
	End     vm.Field `vm:"MutableSpace::_end"`
}

type g1Layout struct {
	Manager vm.Field `vm:"G1CollectedHeap::_hrm"`
	Regions vm.Field `vm:"G1HeapRegionManager::_regions|HeapRegionManager::_regions"`
	Base    vm.Field `vm:"G1HeapRegionTable::_base"`
	Length  vm.Field `vm:"G1HeapRegionTable::_length"`
	Bottom  vm.Field `vm:"G1HeapRegion::_bottom|HeapRegion::_bottom"`
	Top     vm.Field `vm:"G1HeapRegion::_top|HeapRegion::_top"`
	End     vm.Field `vm:"G1HeapRegion::_end|HeapRegion::_end"`
}

type epsilonLayout struct {
	Space vm.Field `vm:"EpsilonHeap::_space"`
}

func bind[Layout any](r *vm.Reader) *Layout {
	l := new(Layout)
	r.Fail(r.Bind(l))
	return l
}

// spaces lists the parts of a heap whose objects lie end to end.
func spaces(r *vm.Reader) (all []space) {
	heap := r.Heap.Addr
	add := func(bottom, top, end vm.Field, addrs ...process.Addr) {
		for _, addr := range addrs {
			s := space{r.Addr(addr, bottom), r.Addr(addr, top), r.Addr(addr, end)}
			if s.top < s.bottom || s.top > s.end {
				r.Failf("corrupt heap space at %v", addr)
			}
			all = append(all, s)
		}
	}
	switch r.Heap.Collector {
	case "Serial":
		l, c := bind[serialLayout](r), bind[contiguousLayout](r)
		young, old := r.Addr(heap, l.Generations), r.Addr(heap, l.Old)
		if !l.Old.OK {
			old = r.Addr(heap+vm.Word, l.Generations)
		}
		add(c.Bottom, c.Top, c.End, r.Addr(young, l.Eden), r.Addr(young, l.From), r.Addr(young, l.To), r.Addr(old, l.Tenured))
	case "Epsilon":
		c := bind[contiguousLayout](r)
		add(c.Bottom, c.Top, c.End, r.Addr(heap, bind[epsilonLayout](r).Space))
	case "Parallel":
		l := bind[parallelLayout](r)
		young, old := r.StaticAddr(l.Young), r.StaticAddr(l.Old)
		add(l.Bottom, l.Top, l.End, r.Addr(young, l.Eden), r.Addr(young, l.From), r.Addr(young, l.To), r.Addr(old, l.Tenured))
	case "G1":
		l := bind[g1Layout](r)
		table := heap + l.Manager.At + l.Regions.At
		for _, region := range r.Pointers(r.Addr(table, l.Base), r.Get(table, l.Length), "table of G1 regions") {
			// In 8 the first region of a humongous object spans the others too.
			if region != 0 && (len(all) == 0 || r.Addr(region, l.Bottom) >= all[len(all)-1].end) {
				add(l.Bottom, l.Top, l.End, region)
			}
		}
	default:
		r.Failf("the heap of %s has no spaces", r.Heap.Collector)
	}
	return all
}
