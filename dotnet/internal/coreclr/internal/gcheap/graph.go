package gcheap

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/heap"
)

// A Lister makes a heap's graph. Only List needs the process to stand still.
type Lister struct {
	*census
	builder *heap.Builder
	owners  []staticsOwner
	// marks are sorted by address.
	marks []mark
	// allocators has the managed object of each LoaderAllocator.
	allocators map[vm.Addr]vm.Addr
	// unnamed has the Fields of the builder's classes, which Graph fills in.
	unnamed   map[*class][]string
	keyArrays map[*class]heap.ClassID
	warnings  []string
}

// The steps of a path that are no field. They follow a class's own.
const (
	dependentStep = "(the value that a dependent handle gives it)"
	allocatorStep = "(the loader of its type)"
)

// NewLister does what can be done while the process runs. It fails if memory will not suffice.
func NewLister(runtime *vm.VM, request *heap.Request) (*Lister, error) {
	if err := request.Afford(Estimate(runtime, request)); err != nil {
		return nil, err
	}
	l := &Lister{builder: request.NewBuilder(), unnamed: map[*class][]string{}, keyArrays: map[*class]heap.ClassID{}}
	v := runtime.View(runtime.Target.NewCache())
	l.census = newCensus(v, request, l.addClass)
	l.findStaticsOwners(v)
	return l, nil
}

// List visits every object.
func (l *Lister) List(v *vm.View, threads []Thread, frames []Reference) error {
	l.memory = v.Memory
	if err := l.findRoots(v, threads, frames); err != nil {
		return err
	}
	slices.SortStableFunc(l.marks, func(a, b mark) int { return cmp.Compare(a.addr, b.addr) })
	return l.each(l.listSpan)
}

// Graph returns what was listed.
func (l *Lister) Graph() (*heap.Graph, error) {
	for c, names := range l.unnamed {
		leaves := l.View(l.memory).Leaves(c.Type)
		for i, offset := range c.References {
			if leaf := vm.LeafAt(leaves, offset-8); leaf != nil {
				names[i] = leaf.Name
			} else {
				names[i] = fmt.Sprintf("(the field at %d)", uint64(offset))
			}
		}
	}
	g, err := l.builder.Build()
	if err == nil {
		g.Warnings = append(l.warnings, l.doubts()...)
	}
	return g, err
}

func (l *Lister) addClass(c *class) uint32 {
	added := heap.Class{Name: c.Type.Name, Holder: l.IsCore(c.Type, "System.Threading.Thread") || l.IsCore(c.Type, allocatorClass)}
	if c.Stride == 0 {
		added.Fields = append(make([]string, len(c.References), len(c.References)+2), dependentStep, allocatorStep)
		if len(c.References) > 0 {
			l.unnamed[c] = added.Fields
		}
		v := l.View(l.memory)
		v.Lenient = l.Target.Core != ""
		c.collection = collectionOf(v, c)
	}
	if c.collection != nil {
		added.Counting = &c.collection.Counting
	}
	if c.Stride != 0 && c.Type.Element != nil || c.collection != nil && c.collection.offsets != nil {
		c.extent = heap.Extent{Base: uint64(c.Base), Stride: uint64(c.Stride), Alignment: 8}
	}
	added.Extent = c.extent
	return uint32(l.builder.Class(added))
}

// add lists an object as of a class that has the extent of its own.
func (w *worker) add(o *object, id heap.ClassID) {
	switch {
	case o.extent.Base == 0:
		w.segment.Object(o.addr, id, uint64(o.size))
	case o.Stride != 0:
		w.segment.Numbered(o.addr, id, uint32(o.length))
	default:
		w.segment.Numbered(o.addr, id, w.number(o))
	}
}

func (l *Lister) listSpan(w *worker, span vm.Span) {
	if w.segment == nil {
		w.segment = l.builder.Segment()
	}
	first, _ := slices.BinarySearchFunc(l.marks, span.Start, func(m mark, start vm.Addr) int { return cmp.Compare(m.addr, start) })
	marks, segment := l.marks[first:], w.segment
	w.walk(span.Range, span.End, func(o *object) {
		within := 0
		for len(marks) > 0 && marks[0].addr < o.addr {
			marks = marks[1:]
		}
		for within < len(marks) && marks[within].addr < o.addr+o.size {
			within++
		}
		if within > 0 {
			l.listMarked(w, o, marks[:within])
		} else {
			w.add(o, heap.ClassID(o.note))
			w.references(o, func(slot int, _, target vm.Addr) { segment.Ref(slot, target) })
		}
		if o.Allocator != 0 && l.allocators[o.Allocator] != 0 {
			segment.Ref(len(o.References)+1, l.allocators[o.Allocator])
		}
		if span.Frozen {
			l.builder.Root(heap.Root{Object: o.addr, Label: "the heap of frozen objects", Weak: true})
		}
	})
}

// listMarked lists an object of which the roots say more than its class does.
func (l *Lister) listMarked(w *worker, o *object, marks []mark) {
	var fields []string
	var dependents []vm.Addr
	threadStatics := map[vm.Addr]string{}
	isTable := o.Stride == 8 && len(o.References) == 1
	for _, m := range marks {
		switch index := (m.addr - o.addr - 16) / 8; {
		case m.kind == interior:
			l.builder.Root(heap.Root{Object: o.addr, Label: m.label, Weak: true})
		case m.kind == dependent && m.addr == o.addr:
			dependents = append(dependents, m.target)
		case m.kind == threadStatic:
			threadStatics[m.addr] = m.label
		case m.kind == static && isTable && index < o.length:
			if fields == nil {
				fields = slices.Repeat([]string{"the runtime's table of literals and types"}, int(o.length))
			}
			fields[index] = m.label
		}
	}
	// Unless it is a table of statics, an array that is a key has one field and then elements with no index.
	id, dependentSlot, firstElement := heap.ClassID(o.note), len(o.References), 0
	if fields != nil {
		id, dependentSlot = l.builder.Class(heap.Class{Name: o.Type.Name, Fields: fields, Statics: true, Extent: o.extent}), len(fields)
	} else if o.Stride != 0 && dependents != nil {
		id, dependentSlot, firstElement = l.keyArray(o.class), 0, math.MaxInt32
	}
	w.add(o, id)
	w.references(o, func(slot int, at, target vm.Addr) {
		if label, ok := threadStatics[at]; ok {
			l.builder.Root(heap.Root{Object: target, Label: label})
		} else {
			w.segment.Ref(firstElement+slot, target)
		}
	})
	for _, target := range dependents {
		w.segment.Ref(dependentSlot, target)
	}
}

// keyArray returns the class for an array or a string that has a dependent.
func (l *Lister) keyArray(c *class) heap.ClassID {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.keyArrays[c]; !known {
		l.keyArrays[c] = l.builder.Class(heap.Class{Name: c.Type.Name, Fields: []string{dependentStep}, Extent: c.extent})
	}
	return l.keyArrays[c]
}
