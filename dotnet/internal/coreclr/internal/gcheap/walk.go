// Package gcheap visits the objects of CoreCLR's collected heap, which must stand still
// meanwhile. It lists them with their roots for package heap, and finds async methods among them.
// Package coreclr holds the process, and adds what the threads' frames refer to.
package gcheap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// windowSize is how much of the heap is read at a time: it stays in the processor's cache.
const windowSize = 128 << 10

// A class is the objects of one MethodTable.
type class struct {
	vm.Class
	table vm.Addr
	// note is the visitor's.
	note uint32
	// A Lister sets extent if the objects have a number: an array's length, or what collection reads.
	extent     heap.Extent
	collection *collection
}

// A census is one pass over the heap.
type census struct {
	*vm.VM
	request *heap.Request
	memory  process.Memory
	// learn gives a class its note. It is called with mu held.
	learn func(*class) uint32

	mu      sync.Mutex
	classes map[vm.Addr]*class // nil for what is no MethodTable

	// These count bytes. Those that are lost held no object that could be read.
	total               uint64
	done, lost, missing atomic.Uint64
	// cause is why the first bytes are missing.
	cause atomic.Pointer[process.UnreadableError]
}

func newCensus(v *vm.View, request *heap.Request, learn func(*class) uint32) *census {
	return &census{VM: v.VM, request: request, memory: v.Memory, learn: learn, classes: map[vm.Addr]*class{}}
}

func (c *census) class(table vm.Addr) *class {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, known := c.classes[table]
	if known {
		return found
	}
	v := c.View(c.memory)
	v.Lenient = c.Target.Core != ""
	if read := v.Class(table); v.Err == nil {
		found = &class{Class: read, table: table}
		if read.Type != nil {
			found.note = c.learn(found)
		}
	}
	const mostKept = 1 << 20
	if found != nil || len(c.classes) < mostKept {
		c.classes[table] = found
	}
	return found
}

// An object is one that is being visited.
type object struct {
	*class
	addr, size vm.Addr
	// length counts its elements, if its class has a Stride.
	length vm.Addr
}

// repeats returns how many times the object has its class's References.
func (o *object) repeats() vm.Addr {
	switch {
	case len(o.References) == 0:
		return 0
	case o.Stride == 0:
		return 1
	}
	return o.length
}

// each calls fn for the spans side by side, and fails if too little of them could be read.
func (c *census) each(fn func(*worker, vm.Span)) error {
	v := c.View(c.memory)
	spans := v.Spans()
	if v.Err != nil {
		return Unreadable(v, "the collector's list of regions")
	}
	for _, s := range spans {
		c.total += s.Size()
	}
	err := parallel.ForWith(len(spans), func(w *worker, i int) error {
		w.census = c
		fn(w, spans[i])
		return c.request.Context.Err()
	})
	if bad := c.missing.Load() + c.lost.Load(); err == nil && bad > c.total/2 {
		return advice.Damagedf("%d of the heap's %d bytes cannot be read: %s", bad, c.total, c.doubts()[0])
	}
	return err
}

// Unreadable words a view's error, for something without which there is no answer.
func Unreadable(v *vm.View, what string) error {
	if v.LeftOut() {
		return advice.Errorf("cannot read %s: %w; it takes a whole core, as createdump --withheap writes", what, v.Err)
	}
	return fmt.Errorf("cannot read %s: %w", what, v.Err)
}

func (c *census) doubts() (warnings []string) {
	if n := c.missing.Load(); n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d bytes of the heap are missing, with their objects and references: %v", n, c.cause.Load()))
	}
	if n := c.lost.Load(); n > 0 {
		warnings = append(warnings, fmt.Sprintf("%d bytes of the heap are not counted: they hold objects that were half made, or damaged, or whose type cannot be read", n))
	}
	return warnings
}

// A worker visits some of the spans.
type worker struct {
	*census
	// window has the heap from start on. It never goes past end, the span's.
	window, buffer []byte
	start, end     vm.Addr
	// recent saves a look-up in classes for most objects.
	recent [1 << recentBits]*class

	segment *heap.Segment
}

const recentBits = 10

// view returns the span from an address on: at least n bytes, up to windowSize, or nil if they are missing.
func (w *worker) view(at, n vm.Addr) []byte {
	if at >= w.start && at-w.start+n <= vm.Addr(len(w.window)) {
		return w.window[at-w.start:]
	}
	return w.refill(at, n)
}

func (w *worker) refill(at, n vm.Addr) []byte {
	if w.buffer == nil {
		w.buffer = make([]byte, windowSize)
	}
	w.start, w.window = at, w.buffer[:min(w.end-at, windowSize)]
	if w.request.Context.Err() != nil {
		w.window = nil
	} else if cause, cut := errors.AsType[*process.UnreadableError](w.Target.Read(w.window, at)); cut {
		w.window = w.window[:cause.Addr-at]
		w.cause.CompareAndSwap(nil, cause)
	}
	if vm.Addr(len(w.window)) < n {
		return nil
	}
	return w.window
}

// measure returns the object whose first two words are given. Its class is nil if it is none.
func (w *worker) measure(at vm.Addr, head []byte) object {
	table := vm.Addr(binary.LittleEndian.Uint64(head)) &^ 7 // the collector marks objects in the low bits
	slot := &w.recent[table*0x9e3779b97f4a7c15>>(64-recentBits)]
	c := *slot
	if c == nil || c.table != table {
		if c = w.class(table); c == nil {
			return object{}
		}
		*slot = c
	}
	length := vm.Addr(binary.LittleEndian.Uint32(head[8:]))
	size := (c.Base + c.Stride*length + 7) &^ 7
	if size > w.end-at {
		return object{}
	}
	return object{c, at, size, length}
}

// walk visits the objects of a span that start before stop, and returns where the last ends.
func (w *worker) walk(span process.Range, stop vm.Addr, visit func(*object)) vm.Addr {
	w.window, w.end = nil, span.End
	stop = min(stop, max(span.End, vm.SmallestObject)-vm.SmallestObject+1)
	at, told := span.Start, span.Start
	var o object
	for at < stop {
		head := w.view(at, 16)
		if head == nil {
			w.missing.Add(uint64(span.End - at))
			break
		}
		o = w.measure(at, head)
		if o.class == nil {
			at = w.recover(at, stop)
			continue
		}
		if o.Type != nil {
			visit(&o)
		}
		at += o.size
		if at-told >= windowSize {
			w.request.Tell(w.done.Add(uint64(at-told)), w.total)
			told = at
		}
	}
	w.done.Add(uint64(at - told))
	return at
}

// isHeader reports whether a word can be an object's header, whose first half is unused, or memory that is only cleared.
func isHeader(word []byte) bool { return binary.LittleEndian.Uint32(word) == 0 }

// recover returns the next object after an address that has none. Cleared memory is no loss:
// a thread was about to make an object there. After anything else, it takes two objects in a row to be believed.
func (w *worker) recover(from, stop vm.Addr) vm.Addr {
	clean, afterHeader := true, false
	at := from
	for ; at < stop; at += 8 {
		head := w.view(at, 16)
		if head == nil {
			break
		}
		header := isHeader(head)
		if afterHeader && w.startsObject(at, head, clean) {
			break
		}
		clean, afterHeader = clean && header, header
	}
	if !clean {
		w.lost.Add(uint64(at - from))
	}
	return at
}

func (w *worker) startsObject(at vm.Addr, head []byte, trusted bool) bool {
	const lowestTable, highestTable = 1 << 32, 1 << 47
	if word := binary.LittleEndian.Uint64(head); word < lowestTable || word >= highestTable {
		return false
	}
	o := w.measure(at, head)
	if o.class == nil || trusted || w.end-at-o.size < vm.SmallestObject {
		return o.class != nil
	}
	var next [24]byte
	return w.Target.Read(next[:], at+o.size-8) == nil && isHeader(next[:]) && w.measure(at+o.size, next[8:]).class != nil
}

// references calls fn for each of an object's that is not null, with its index among the class's or that of its element.
func (w *worker) references(o *object, fn func(slot int, at, target vm.Addr)) {
	for element := range o.repeats() {
		for i, offset := range o.References {
			at := o.addr + element*o.Stride + offset
			word := w.view(at, 8)
			if word == nil {
				w.missing.Add(uint64(o.addr + o.size - at))
				return
			}
			if o.Stride != 0 {
				i = int(element)
			}
			if target := vm.Addr(binary.LittleEndian.Uint64(word)); target != 0 {
				fn(i, at, target)
			}
		}
	}
}

// Estimate returns about how much memory a heap's graph will take, from the start of some of its spans. It may run meanwhile.
func Estimate(runtime *vm.VM, request *heap.Request) uint64 {
	const samples, sampleSize = 256, 8 << 10
	v := runtime.View(runtime.Target.NewCache())
	quiet := &heap.Request{Context: request.Context}
	w := &worker{census: newCensus(v, quiet, func(*class) uint32 { return 0 })}
	spans := v.Spans()
	var need, perByte float64
	for i, s := range spans {
		if i%(len(spans)/samples+1) == 0 && s.Start%8 == 0 {
			var objects, references uint64
			end := w.walk(s.Range, s.Start+sampleSize, func(o *object) {
				objects++
				references += uint64(len(o.References)) * uint64(o.repeats())
			})
			perByte = float64(heap.Need(objects, references*2/3)) / float64(max(end-s.Start, 1)) // the others are null
		}
		need += perByte * float64(s.Size())
	}
	return uint64(need)
}
