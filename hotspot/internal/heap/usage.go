package heap

import (
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

type g1SizesLayout struct {
	Support  vm.Field `vm:"G1CollectedHeap::_monitoring_support|G1CollectedHeap::_g1mm"`
	Eden     vm.Field `vm:"G1MonitoringSupport::_eden_space_committed|G1MonitoringSupport::_eden_committed"`
	Survivor vm.Field `vm:"G1MonitoringSupport::_survivor_space_committed|G1MonitoringSupport::_survivor_committed"`
	Old      vm.Field `vm:"G1MonitoringSupport::_old_gen_committed|G1MonitoringSupport::_old_committed"`
}

type shenandoahLayout struct {
	// Counter points to what has Used, if that is not the heap itself.
	Counter   vm.Field `vm:"?ShenandoahHeap::_free_set|ShenandoahHeap::_global_generation"`
	Used      vm.Field `vm:"ShenandoahFreeSet::_total_global_used|ShenandoahHeap::_used|ShenandoahGeneration::_used"`
	Committed vm.Field `vm:"ShenandoahHeap::_committed"`
}

type zLayout struct {
	Heap       vm.Field `vm:"ZCollectedHeap::_heap"`
	Allocator  vm.Field `vm:"ZHeap::_page_allocator"`
	Used       vm.Field `vm:"ZPageAllocator::_used|ZPartition::_used"`
	Capacity   vm.Field `vm:"ZPageAllocator::_capacity|ZPartition::_capacity|ZPhysicalMemoryManager::_capacity"`
	Physical   vm.Field `vm:"?ZPageAllocator::_physical"`
	Partitions vm.Field `vm:"?ZPageAllocator::_partitions"`
	First      vm.Field `vm:"?ZPerNUMAZPartition::_addr"`
	Nodes      vm.Field `vm:"?ZNUMA::_count"`
}

type xLayout struct {
	Heap      vm.Field `vm:"XCollectedHeap::_heap"`
	Allocator vm.Field `vm:"XHeap::_page_allocator"`
	Used      vm.Field `vm:"XPageAllocator::_used"`
	Capacity  vm.Field `vm:"XPageAllocator::_capacity"`
}

// Usage returns how many bytes of the heap are in use, garbage included, and
// how many are committed.
func Usage(r *vm.Reader) (used, committed uint64) {
	heap := r.Heap.Addr
	switch r.Heap.Collector {
	case "Shenandoah":
		l, counted := bind[shenandoahLayout](r), heap
		if l.Counter.OK {
			counted = r.Addr(heap, l.Counter)
		}
		return r.Get(counted, l.Used), r.Get(heap, l.Committed)
	case "ZGC":
		return zUsage(r)
	case "CMS":
		r.Failf("the CMS collector keeps no total")
		return 0, 0
	}
	for _, s := range spaces(r) {
		used, committed = used+uint64(s.top-s.bottom), committed+uint64(s.end-s.bottom)
	}
	if r.Heap.Collector == "G1" { // its table also has the regions that were given back
		l := bind[g1SizesLayout](r)
		sizes := r.Addr(heap, l.Support)
		committed = r.Get(sizes, l.Eden) + r.Get(sizes, l.Survivor) + r.Get(sizes, l.Old)
	}
	return used, committed
}

func zUsage(r *vm.Reader) (used, committed uint64) {
	if r.OlderZGC() {
		l := bind[xLayout](r)
		allocator := r.Heap.Addr + l.Heap.At + l.Allocator.At
		return r.Get(allocator, l.Used), r.Get(allocator, l.Capacity)
	}
	l := bind[zLayout](r)
	allocator := r.Heap.Addr + l.Heap.At + l.Allocator.At
	if !l.Partitions.OK {
		return r.Get(allocator, l.Used), r.Get(allocator+l.Physical.At, l.Capacity)
	}
	const stride = 4096 // between the values of a ZPerNUMA (zValue.hpp)
	for node := range r.Count(r.Static(l.Nodes), "count of NUMA nodes") {
		partition := r.Addr(allocator+l.Partitions.At, l.First) + process.Addr(node)*stride
		used, committed = used+r.Get(partition, l.Used), committed+r.Get(partition, l.Capacity)
	}
	return used, committed
}
