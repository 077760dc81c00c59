package heap

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// ErrCollecting means that the heap is in the middle of a collection.
var ErrCollecting = errors.New("a collection is under way, so objects are half moved and cannot be counted")

// A Count is the objects of one class.
type Count struct {
	Class            *vm.Class
	Instances, Bytes uint64
}

// A Histogram counts all objects in a heap, dead or alive.
type Histogram struct {
	Counts []Count // in no order
	// Skipped is the number of bytes that held no readable object.
	Skipped uint64
}

type bufferLayout struct {
	Buffer   vm.Field `vm:"Thread::_tlab"`
	Top      vm.Field `vm:"ThreadLocalAllocBuffer::_top"`
	End      vm.Field `vm:"ThreadLocalAllocBuffer::_end"`
	Prefetch vm.Field `vm:"?ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch|Abstract_VM_Version::_reserve_for_allocation_prefetch"`
	Reserve  vm.Field `vm:"?CollectedHeap::_lab_alignment_reserve"`
}

type mirrorLayout struct {
	Size vm.Field `vm:"java_lang_Class::_oop_size_offset"`
}

// A census is what the workers of one histogram share.
type census struct {
	format vm.HeapFormat
	read   func(buf []byte, addr process.Addr) error

	mu         sync.Mutex
	r          *vm.Reader
	mirrorSize process.Addr      // where a java.lang.Class has its own size
	shapes     map[uint64]*shape // by the class as a header has it
	workers    []*worker
}

// A shape is how to find the size of a class's objects.
type shape struct {
	class *vm.Class
	// The size is fixed, plus a 32-bit count at lengthAt shifted left, unless that is zero.
	fixed, lengthAt process.Addr
	shift           uint64
	chunk           bool // a StackChunk, whose words are followed by a bitmap
}

// Walk counts the objects of a heap that stands still.
func Walk(r *vm.Reader, read func(buf []byte, addr process.Addr) error) (*Histogram, error) {
	c := &census{format: r.Heap, read: read, r: r, shapes: map[uint64]*shape{}}
	var runs []process.Range
	if err := r.Try(func() {
		c.mirrorSize = r.StaticAddr(bind[mirrorLayout](r).Size)
		if runs = c.runs(); r.Collections().Active {
			r.Fail(ErrCollecting)
		}
	}); err != nil {
		return nil, err
	}
	if err := parallel.ForWith(len(runs), func(w *worker, i int) error { return w.walk(c, runs[i]) }); err != nil {
		return nil, err
	}
	h, totals := &Histogram{}, map[*vm.Class]Count{}
	for _, w := range c.workers {
		h.Skipped += w.skipped
		for _, t := range w.tallies {
			if sum := totals[t.class]; t.instances > 0 {
				totals[t.class] = Count{t.class, sum.Instances + t.instances, sum.Bytes + t.bytes}
			}
		}
	}
	h.Counts = slices.Collect(maps.Values(totals))
	return h, nil
}

// runs returns the stretches of objects: the used part of each space, less what
// threads have yet to use of their allocation buffers.
func (c *census) runs() (runs []process.Range) {
	r, gaps := c.r, c.unusedBuffers()
	all := spaces(r)
	slices.SortFunc(all, func(a, b space) int { return cmp.Compare(a.bottom, b.bottom) })
	var start process.Addr
	for _, s := range all {
		start = max(start, s.bottom)
		// A humongous object fills its first region and runs on into the next ones.
		if r.Heap.Collector == "G1" && start == s.bottom && s.top == s.end && (len(gaps) == 0 || gaps[0].Start != start) {
			if _, size := new(worker).measure(c, r.Bytes(start, headerSize), true); start+size > s.end {
				runs, start = append(runs, process.Range{Start: start, End: start + size}), start+size
			}
		}
		for ; len(gaps) > 0 && gaps[0].Start < s.top; gaps = gaps[1:] {
			if gaps[0].Start >= start {
				runs, start = append(runs, process.Range{Start: start, End: gaps[0].Start}), gaps[0].End
			}
		}
		runs = append(runs, process.Range{Start: start, End: s.top})
	}
	return slices.DeleteFunc(runs, func(run process.Range) bool { return run.Start >= run.End })
}

// unusedBuffers returns the free tail of each thread's TLAB, in order.
func (c *census) unusedBuffers() (gaps []process.Range) {
	r := c.r
	l := bind[bufferLayout](r)
	// Past its end, a buffer has room for prefetching, in the releases that say so, or for a filler array's header.
	reserve := max(r.StaticAddr(l.Prefetch), r.StaticAddr(l.Reserve)) * vm.Word
	if !l.Reserve.OK {
		reserve = max(reserve, c.align(r.Heap.LengthOffset+4))
	}
	for _, thread := range r.ThreadAddrs() {
		if buffer := thread + l.Buffer.At; r.Addr(buffer, l.Top) != 0 {
			gaps = append(gaps, process.Range{Start: r.Addr(buffer, l.Top), End: c.align(r.Addr(buffer, l.End) + reserve)})
		}
	}
	slices.SortFunc(gaps, func(a, b process.Range) int { return cmp.Compare(a.Start, b.Start) })
	return gaps
}

func (c *census) align(n process.Addr) process.Addr {
	return (n + c.format.Alignment - 1) &^ (c.format.Alignment - 1)
}

// classIn returns the class as a header has it.
func (c *census) classIn(header []byte) uint64 {
	switch f := &c.format; {
	case f.CompactHeaders:
		return binary.LittleEndian.Uint64(header) >> (f.MarkKlassShift % 64)
	case f.CompressedClasses:
		return uint64(binary.LittleEndian.Uint32(header[f.KlassOffset:]))
	default:
		return binary.LittleEndian.Uint64(header[f.KlassOffset:])
	}
}

// shapeOf returns nil for what is no class, or, unless learn is set, for a class
// that has not been met.
func (c *census) shapeOf(key uint64, learn bool) *shape {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.shapes[key]; s != nil || !learn {
		return s
	}
	r, addr := c.r, process.Addr(key)
	if c.format.CompressedClasses {
		addr = c.format.DecodeKlass(key)
	}
	var s *shape
	err := r.Try(func() {
		class := r.Class(addr)
		s = &shape{class: class, fixed: class.Layout.InstanceSize()}
		switch {
		case class.Layout.IsArray():
			s.fixed, s.lengthAt, s.shift = class.Layout.ArrayHeader(), c.format.LengthOffset, class.Layout.ElementShift()
		case class.Name == "java.lang.Class":
			s.fixed, s.lengthAt, s.shift = 0, c.mirrorSize, 3
		case class.Name == "jdk.internal.vm.StackChunk":
			size, _ := r.JavaField(class, "size")
			s.lengthAt, s.shift, s.chunk = size.Offset, 3, true
		}
		if s.fixed+s.lengthAt == 0 || s.lengthAt+4 > headerSize || r.Ancestor(class, "java.lang.Object") == nil {
			r.Failf("no class")
		}
	})
	if err != nil {
		return nil
	}
	c.shapes[key] = s
	return s
}
