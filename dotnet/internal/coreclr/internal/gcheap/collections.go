package gcheap

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/heap"
)

// A collection is how one of the standard types counts its entries.
type collection struct {
	heap.Counting
	// An object's number comes from some int32 fields: the first less any second. With a
	// third, those are the ends of a ring, and that is its mask.
	integers []string
	// counts is instead an array of int32, whose sum is the number.
	counts string

	// offsets are those of the integers, or of the counts, from an object's address.
	offsets []vm.Addr
}

func standardCollection(definition string) *collection {
	name, isStandard := strings.CutPrefix(definition, "System.Collections.")
	if !isStandard {
		return nil
	}
	number := func(integers ...string) *collection { return &collection{integers: integers} }
	through := func(next string) *collection { return &collection{Counting: heap.Counting{Next: next}} }
	switch name {
	case "Generic.Dictionary`2", "Generic.HashSet`1":
		return number("_count", "_freeCount")
	case "Generic.List`1", "Generic.Queue`1", "Generic.Stack`1", "Generic.SortedList`2", "Generic.PriorityQueue`2", "ArrayList", "Queue", "Stack":
		return number("_size")
	case "Generic.LinkedList`1", "Generic.SortedSet`1":
		return number("count")
	case "Generic.OrderedDictionary`2", "Hashtable", "Immutable.ImmutableDictionary`2", "Immutable.ImmutableHashSet`1":
		return number("_count")

	case "Generic.SortedDictionary`2":
		return through("_set")
	case "ObjectModel.Collection`1":
		return through("items")
	case "ObjectModel.ReadOnlyCollection`1":
		return through("list")
	case "Concurrent.ConcurrentDictionary`2":
		return through("_tables")
	case "Concurrent.ConcurrentQueue`1":
		return through("_head")
	case "Concurrent.BlockingCollection`1":
		return through("_collection")
	case "Immutable.ImmutableList`1":
		return through("_root")

	case "Concurrent.ConcurrentDictionary`2+Tables":
		return &collection{Counting: heap.Counting{Part: true}, counts: "_countPerLock"}
	case "Concurrent.ConcurrentQueueSegment`1":
		return &collection{Counting: heap.Counting{Part: true, Next: "_nextSegment"}, integers: []string{"_headAndTail.Tail", "_headAndTail.Head", "_slotsMask"}}
	case "Immutable.ImmutableList`1+Node":
		return &collection{Counting: heap.Counting{Part: true}, integers: []string{"_count"}}
	}
	return nil
}

// collectionOf returns nil unless a type is or extends a standard collection, with the fields that are expected.
func collectionOf(v *vm.View, c *class) (found *collection) {
	base := v.Ancestor(c.Type, func(t *vm.Type) bool {
		found = standardCollection(t.Definition)
		return found != nil || v.IsCore(t, "System.Object")
	})
	// One that is nested in its base, as ArrayList+SyncArrayList is, is a view of another, and its own fields say nothing.
	if v.Err != nil || found == nil || strings.HasPrefix(c.Type.Definition, base.Definition+"+") {
		return nil
	}
	leaves, complete := v.Leaves(base), true
	offsetOf := func(name string, element metadata.ElementType) vm.Addr {
		i := slices.IndexFunc(leaves, func(f vm.Variable) bool { return f.Name == name && f.Element == element })
		if i < 0 || 8+leaves[i].Offset+4 > c.Base-8 {
			complete = false
			return 0
		}
		return 8 + leaves[i].Offset
	}
	for _, name := range found.References() {
		offsetOf(name, metadata.Class)
	}
	for _, name := range found.integers {
		found.offsets = append(found.offsets, offsetOf(name, metadata.I4))
	}
	if found.counts != "" {
		found.offsets = append(found.offsets, offsetOf(found.counts, metadata.Class))
	}
	if v.Err != nil || !complete {
		return nil
	}
	return found
}

// unknownNumber is negative, which package heap takes for no count.
const unknownNumber = math.MaxInt32 + 1

// number reads that of an object whose collection has offsets.
func (w *worker) number(o *object) uint32 {
	c := o.collection
	if c.counts != "" {
		if field := w.view(o.addr+c.offsets[0], 8); field != nil {
			return w.sum(vm.Addr(binary.LittleEndian.Uint64(field)))
		}
		return unknownNumber
	}
	values := [3]uint32{2: math.MaxUint32}
	for i, offset := range c.offsets {
		field := w.view(o.addr+offset, 4)
		if field == nil {
			return unknownNumber
		}
		values[i] = binary.LittleEndian.Uint32(field)
	}
	// A ring is closed to more entries by adding twice its length to its tail.
	return (values[0] - values[1]) & (2*values[2] + 1)
}

// sum adds up an array of int32.
func (w *worker) sum(array vm.Addr) (sum uint32) {
	const header, longest = 16, 1 << 16
	head := w.aside(array, header)
	if head == nil || binary.LittleEndian.Uint32(head[8:]) > longest {
		return unknownNumber
	}
	data := w.aside(array+header, 4*vm.Addr(binary.LittleEndian.Uint32(head[8:])))
	if data == nil {
		return unknownNumber
	}
	for ; len(data) > 0; data = data[4:] {
		sum += binary.LittleEndian.Uint32(data)
	}
	return sum
}

// aside returns n bytes from anywhere, or nil, and leaves the window where it is.
func (w *worker) aside(at, n vm.Addr) []byte {
	if offset := at - w.start; offset < vm.Addr(len(w.window)) && offset+n <= vm.Addr(len(w.window)) {
		return w.window[offset : offset+n]
	}
	data := make([]byte, n)
	if w.Target.Read(data, at) != nil {
		return nil
	}
	return data
}
