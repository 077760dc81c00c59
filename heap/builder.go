package heap

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// maxObjects bounds the objects of a graph, and its references.
const maxObjects = math.MaxUint32 - 2

// bytesPerObject is about what reading and analysing take at their peak, for an object with up to two references.
const bytesPerObject = 60

// A Builder gathers a Graph. It is safe for concurrent use, and the zero value is ready, but heeds no limit of memory.
type Builder struct {
	mu       sync.Mutex
	classes  []Class
	roots    []Root
	segments []*Segment

	// reserve is the part of one large array that no segment has yet, and reserved its whole size in bytes.
	reserve  []uint64
	reserved uint64

	request *Request
	taken   atomic.Uint64 // bytes
	failure atomic.Pointer[error]
}

// Class adds a class.
func (b *Builder) Class(c Class) ClassID {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.classes = append(b.classes, c)
	return ClassID(len(b.classes) - 1)
}

// Root adds a root. One that is not at the start of an object is passed over, so any word of a stack may be given.
func (b *Builder) Root(r Root) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.roots = append(b.roots, r)
}

// Segment returns a place for one goroutine to list objects, in any order.
func (b *Builder) Segment() *Segment {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.segments = append(b.segments, &Segment{builder: b})
	return b.segments[len(b.segments)-1]
}

// A Segment is a log of objects, which is quick to write while a process waits. An
// object is two words, the first with objectMark, and each of its references one more.
type Segment struct {
	full    [][]uint64
	words   []uint64
	objects uint64
	builder *Builder
	_       [64]byte // keeps two goroutines off one cache line
}

// The low bits of an address are free.
const objectMark = 1

// lastSlot stands for every later element of an array.
const lastSlot = math.MaxUint16

// Object adds an object, once. Its address is a multiple of 8 below 2⁴⁸, and its size is rounded up to one.
func (s *Segment) Object(addr process.Addr, class ClassID, size uint64) {
	s.Numbered(addr, class, uint32(min((size+granule-1)/granule, math.MaxUint32)))
}

// Numbered is Object for a class that has an Extent.
func (s *Segment) Numbered(addr process.Addr, class ClassID, number uint32) {
	if cap(s.words)-len(s.words) < 2 {
		s.grow()
	}
	s.objects++
	s.words = append(s.words, uint64(addr)|objectMark, uint64(class)<<32|uint64(number))
}

// Ref adds a strong reference, not null, from the last object. slot is its index in the class's Fields, or in the array.
func (s *Segment) Ref(slot int, target process.Addr) {
	if len(s.words) == cap(s.words) {
		s.grow()
	}
	if target>>addressBits != 0 || target%granule != 0 {
		target = 0 // which is no object
	}
	s.words = append(s.words, uint64(min(slot, lastSlot))<<addressBits|uint64(target))
}

func (s *Segment) grow() {
	const smallest, largest = 1 << 8, 1 << 19
	size := min(max(2*cap(s.words), smallest), largest)
	if !s.builder.take(8*uint64(size)) && s.words != nil {
		s.words = s.words[:0]
		return
	}
	s.full, s.words = append(s.full, s.words), s.builder.block(size)
}

// each calls fn for the objects, with their references. Those may come in several calls, of which only the first has a header.
func (s *Segment) each(fn func(addr process.Addr, header *uint64, refs []uint64)) {
	for _, words := range append(s.full, s.words) {
		for len(words) > 0 {
			var addr process.Addr
			var header *uint64
			if words[0]&objectMark != 0 {
				addr, header, words = process.Addr(words[0]-objectMark), &words[1], words[2:]
			}
			n := 0
			for n < len(words) && words[n]&objectMark == 0 {
				n++
			}
			fn(addr, header, words[:n])
			words = words[n:]
		}
	}
}

// Build returns the graph, and uses the builder up.
func (b *Builder) Build() (*Graph, error) {
	if !b.take(b.rest()) {
		return nil, b.Err()
	}
	g := &Graph{classes: append(b.classes, Class{Holder: true})}
	g.extents = extentsOf(g.classes)
	objects, err := b.index(&g.index, g.extents)
	if err != nil {
		return nil, err
	}
	for _, guess := range []bool{false, true} {
		g.certainRoots = uint32(len(g.roots))
		for _, root := range b.roots {
			if root.Guess == guess && g.index.find(root.Object) != top {
				g.roots = append(g.roots, root)
			}
		}
	}
	g.class, g.number, g.first = newArray[ClassID](objects+1), newArray[uint32](objects+1), newArray[uint32](objects+2)
	g.class[top], g.first[top+1] = ClassID(len(g.classes)-1), uint32(len(g.roots))
	b.forEach(g, func(o object, header *uint64, refs []uint64, _ uint32) {
		if header != nil {
			g.class[o], g.number[o] = ClassID(*header>>32), uint32(*header)
		}
		g.first[o+1] += uint32(len(refs))
	})
	total := uint64(0)
	for o, count := range g.first {
		total += uint64(count)
		g.first[o] = uint32(total)
	}
	if total > maxObjects {
		return nil, fmt.Errorf("the heap has %d references, and the limit is %d", total, uint64(maxObjects))
	}

	g.target, g.slot = newArray[object](total), newArray[uint16](total)
	for i, root := range g.roots {
		g.target[i] = g.index.find(root.Object)
	}
	var strays atomic.Uint64
	b.forEach(g, func(o object, _ *uint64, refs []uint64, done uint32) {
		at := g.first[o] + done
		for _, ref := range refs {
			to := process.Addr(ref & (1<<addressBits - 1))
			g.target[at], g.slot[at] = g.index.find(to), uint16(ref>>addressBits)
			if g.target[at] == top && strays.Add(1) <= mostStrays {
				b.mu.Lock()
				g.strays = append(g.strays, stray{o, to})
				b.mu.Unlock()
			}
			at++
		}
	})
	reusable := b.reserved > b.logged()/4*3
	for _, s := range b.segments {
		*s = Segment{} // which a world may still point to
	}
	*b = Builder{}
	if reusable {
		runtime.GC() // The analysis's arrays then fit where the log was, and fresh memory is the larger part of their cost.
	} else {
		release(objects)
	}
	return g, nil
}

// index gives each object its place.
func (b *Builder) index(index *addressIndex, extents []Extent) (objects uint64, err error) {
	const leastAllowance = 256 << 20
	var bytes uint64
	for _, s := range b.segments {
		objects += s.objects
		s.each(func(addr process.Addr, header *uint64, _ []uint64) {
			switch {
			case header == nil || err != nil:
			case addr == 0 || addr%granule != 0 || addr>>addressBits != 0:
				err = fmt.Errorf("no object can be at %v", addr)
			case !index.add(addr):
				err = fmt.Errorf("two objects are at %v", addr)
			case index.cost > leastAllowance+bytes+objects*bytesPerObject:
				err = errors.New("the objects' addresses are too scattered to be those of a heap")
			default:
				bytes += extents[*header>>32].bytes(uint32(*header))
			}
		})
	}
	if objects > maxObjects {
		return 0, fmt.Errorf("the heap has %d objects, and the limit is %d", objects, uint64(maxObjects))
	}
	index.seal()
	return objects, err
}

// forEach goes over the segments side by side. done counts the object's references in earlier calls.
func (b *Builder) forEach(g *Graph, fn func(o object, header *uint64, refs []uint64, done uint32)) {
	_ = parallel.For(len(b.segments), func(i int) error {
		o, done := top, uint32(0)
		b.segments[i].each(func(addr process.Addr, header *uint64, refs []uint64) {
			if header != nil {
				o, done = g.index.find(addr), 0
			}
			fn(o, header, refs, done)
			done += uint32(len(refs))
		})
		return nil
	})
}

// release returns what a step has finished with to the system before the next takes as much again.
// That costs little, since the arrays hold no pointer.
func release(objects uint64) {
	const worthIt = 1 << 20
	if objects >= worthIt {
		debug.FreeOSMemory()
	}
}
