package heap

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

type bufferLayout struct {
	Buffer   vm.Field `vm:"Thread::_tlab"`
	Top      vm.Field `vm:"ThreadLocalAllocBuffer::_top"`
	End      vm.Field `vm:"ThreadLocalAllocBuffer::_end"`
	Prefetch vm.Field `vm:"?ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch|Abstract_VM_Version::_reserve_for_allocation_prefetch"`
	Reserve  vm.Field `vm:"?CollectedHeap::_lab_alignment_reserve"`
}

// A census is one visit to every object, and what its workers share.
type census struct {
	Source
	request    *heap.Request
	format     vm.HeapFormat
	mirrorSize process.Addr // where a java.lang.Class has its own size
	// builder and dump take the objects, if they are set.
	builder *heap.Builder
	dump    *dump
	done    atomic.Uint64 // bytes
	total   uint64

	// These are set before the workers start, if references are followed.
	code    *walk.Code
	classes []*shape
	mirrors map[process.Addr]*shape
	// loaded has what a loader, or a class that is unloaded by itself, keeps alive through the VM. The boot loader is 0.
	loaded  map[process.Addr][]process.Addr
	threads []thread
	held    []root
	unread  int // classes

	mu       sync.Mutex
	r        *vm.Reader
	roots    *vm.Roots               // r, if references are followed
	shapes   map[process.Addr]*shape // by the address of the class
	workers  []*worker
	warnings []string
}

func newCensus(source Source, request *heap.Request, followReferences bool) (*census, error) {
	r := source.VM.NewReader()
	c := &census{Source: source, request: request, format: r.Heap, r: r, shapes: map[process.Addr]*shape{}}
	return c, r.Try(func() {
		if c.mirrorSize = r.StaticAddr(bind[mirrorLayout](r).Size); followReferences {
			c.roots = r.Dense().Roots()
		}
	})
}

// try turns a fault in one part of the VM into a warning.
func (c *census) try(what string, fn func()) {
	const most = 5
	if err := c.r.Try(fn); err != nil && len(c.warnings) < most {
		c.warnings = append(c.warnings, fmt.Sprintf("%s cannot be read, so what only that holds counts as garbage: %v", what, err))
	}
}

// errCollecting means that the heap is in the middle of a collection.
var errCollecting = errors.New("a collection is under way, so objects are half moved and cannot be counted")

// take visits the objects of a heap that stands still. After errCollecting it has done nothing.
func (c *census) take() error {
	r := c.r
	r.Still = true
	r.Refresh()
	var runs []process.Range
	err := r.Try(func() {
		if r.Collections().Active {
			r.Fail(errCollecting)
		} else if c.roots != nil {
			c.placeClasses()
			c.findRoots()
		} else {
			r.Forget()
		}
		if !traced(r) {
			runs = c.runs()
		}
	})
	if err != nil {
		return err
	}
	if c.dump != nil {
		if err := c.dump.begin(c); err != nil {
			return err
		}
	}
	if traced(r) {
		return c.trace()
	}
	c.total = 0
	for _, run := range runs {
		c.total += run.Size()
	}
	return parallel.ForWith(len(runs), func(w *worker, i int) error { return w.join(c).walk(runs[i], false) })
}

// advance reports progress, and returns any reason to stop.
func (c *census) advance(bytes process.Addr) error {
	c.request.Tell(c.done.Add(uint64(bytes)), c.total)
	if c.builder != nil && c.builder.Err() != nil {
		return c.builder.Err()
	}
	return c.request.Context.Err()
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
			if _, size := (&worker{census: c}).measure(r.Bytes(start, headerSize), true); start+size > s.end {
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

func (c *census) classAddr(key uint64) process.Addr {
	if c.format.CompressedClasses {
		return c.format.DecodeKlass(key)
	}
	return process.Addr(key)
}

// shapeOf takes a class as a header has it. It returns nil for what is no class, or,
// unless learn is set, for a class that has not been met.
func (c *census) shapeOf(key uint64, learn bool) *shape {
	addr := c.classAddr(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !learn {
		return c.shapes[addr]
	}
	return c.shapeAt(addr)
}
