package heap

import (
	"encoding/binary"
	"fmt"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

const (
	// headerSize is how much of an object may be needed to tell its size.
	headerSize = 256
	// windowSize is how much of the heap is read at a time: it stays in the processor's cache.
	windowSize = 128 << 10
)

// A worker visits some of the objects.
type worker struct {
	*census
	// known keeps it to the classes that have been met.
	known bool
	// window has the objects that are being walked, and large the rest of one that goes on beyond it.
	window, large []byte
	tallies       map[uint64]*tally
	// recent saves a look-up in tallies for most objects.
	recent  [1 << recentBits]*tally
	skipped uint64

	segment *heap.Segment
	tracer  *tracer
	out     []byte // a segment of the dump
}

const recentBits = 10

type tally struct {
	key uint64
	shape
	instances, bytes uint64
}

// An object is one that is being visited.
type object struct {
	*shape
	addr, size process.Addr
	// data starts with it, and is all of it unless it is an array.
	data []byte
}

// join makes a new worker one of a census's.
func (w *worker) join(c *census) *worker {
	if w.census == nil {
		if w.census = c; c.builder != nil {
			w.segment = c.builder.Segment()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.workers = append(c.workers, w)
	}
	return w
}

// measure returns the tally and the size of the object whose header is given,
// or nil if it is none.
func (w *worker) measure(header []byte, learn bool) (*tally, process.Addr) {
	if len(header) < headerSize {
		return nil, 0
	}
	key := w.classIn(header)
	slot := &w.recent[key*0x9e3779b97f4a7c15>>(64-recentBits)]
	t := *slot
	if t == nil || t.key != key {
		if t = w.tally(key, learn); t == nil {
			return nil, 0
		}
		*slot = t
	}
	size := t.fixed
	if t.lengthAt != 0 {
		length := process.Addr(binary.LittleEndian.Uint32(header[t.lengthAt:]))
		if size += length << (t.shift % 64); t.kind == stackChunk {
			references := length * vm.Word / w.format.RefSize()
			size += (references + 63) / 64 * vm.Word
		} else if t.kind == mirror && size < t.class.Layout.InstanceSize() {
			return nil, 0
		}
	}
	return t, w.align(size)
}

func (w *worker) tally(key uint64, learn bool) *tally {
	if t := w.tallies[key]; t != nil {
		return t
	}
	s := w.shapeOf(key, learn && !w.known)
	if s == nil {
		return nil
	}
	if w.tallies == nil {
		w.tallies = map[uint64]*tally{}
	}
	w.tallies[key] = &tally{key: key, shape: *s}
	return w.tallies[key]
}

// The low bits of a mark word (markWord.hpp).
const markMask, unlocked, forwarded, ageMask = 3, 1, 3, 0x78

// walk visits the objects of one run. Where there is none, as when a thread was
// stopped before it wrote a header or a dead object's class is unloaded, it is lost,
// and searches on for an unlocked object. Only a mark with no hash in it is worth
// looking up a class that has not been met.
func (w *worker) walk(run process.Range, lost bool) error {
	if w.window == nil {
		w.window = make([]byte, windowSize+headerSize)
	}
	for at := run.Start; at < run.End; {
		base, n := at, min(run.End-at, windowSize+headerSize)
		if err := w.read(w.window[:n], at); err != nil {
			return err
		}
		for end := base + min(n, windowSize); at < end; {
			header := w.window[at-base:]
			if !lost || header[0]&markMask == unlocked {
				if t, size := w.measure(header, !lost || binary.LittleEndian.Uint32(header)&^ageMask == unlocked); t != nil && size > 0 && size <= run.End-at {
					t.instances++
					t.bytes += uint64(size)
					if w.segment != nil {
						if err := w.visit(&t.shape, at, size, header); err != nil {
							return err
						}
					}
					at, lost = at+size, false
					continue
				}
			}
			w.skipped += uint64(w.format.Alignment)
			at, lost = at+w.format.Alignment, true
		}
		if err := w.advance(at - base); err != nil {
			return err
		}
	}
	return nil
}

func (c *census) read(buf []byte, addr process.Addr) error {
	if err := c.Target.Read(buf, addr); err != nil {
		return fmt.Errorf("the heap is not all there: %w", err)
	}
	return nil
}

// readLarge returns bytes that are good until the next call.
func (w *worker) readLarge(addr, size process.Addr) ([]byte, error) {
	const most = 1 << 30 // of a thread's stack, which is the largest object but for arrays
	if size > most {
		return nil, fmt.Errorf("the object at %v claims a size of %d bytes", addr, size)
	}
	if process.Addr(cap(w.large)) < size {
		w.large = make([]byte, max(size, windowSize))
	}
	return w.large[:size], w.read(w.large[:size], addr)
}

func (o *object) length() process.Addr {
	return process.Addr(binary.LittleEndian.Uint32(o.data[o.lengthAt:]))
}

// elements gives fn an array's first elements, in pieces.
func (w *worker) elements(o *object, length process.Addr, fn func([]byte) error) error {
	end := o.fixed + length<<o.shift
	if end <= process.Addr(len(o.data)) {
		return fn(o.data[o.fixed:end])
	}
	for at := o.fixed; at < end; at += windowSize {
		piece, err := w.readLarge(o.addr+at, min(end-at, windowSize))
		if err == nil {
			err = fn(piece)
		}
		if err == nil {
			err = w.advance(0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
