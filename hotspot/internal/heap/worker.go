package heap

import (
	"encoding/binary"
	"fmt"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

const (
	// headerSize is how much of an object may be needed to tell its size.
	headerSize = 256
	// windowSize is how much of the heap is read at a time: it stays in the processor's cache.
	windowSize = 128 << 10
)

// A worker counts the objects of some runs.
type worker struct {
	window  []byte
	tallies map[uint64]*tally
	// recent saves a look-up in tallies for most objects.
	recent  [1 << recentBits]*tally
	skipped uint64
}

const recentBits = 10

type tally struct {
	key uint64
	shape
	instances, bytes uint64
}

// measure returns the tally and the size of the object whose header is given,
// or nil if it is none.
func (w *worker) measure(c *census, header []byte, learn bool) (*tally, process.Addr) {
	if len(header) < headerSize {
		return nil, 0
	}
	key := c.classIn(header)
	slot := &w.recent[key*0x9e3779b97f4a7c15>>(64-recentBits)]
	t := *slot
	if t == nil || t.key != key {
		if t = w.tally(c, key, learn); t == nil {
			return nil, 0
		}
		*slot = t
	}
	size := t.fixed
	if t.lengthAt != 0 {
		length := process.Addr(binary.LittleEndian.Uint32(header[t.lengthAt:]))
		if size += length << (t.shift % 64); t.chunk {
			references := length * vm.Word / c.format.RefSize()
			size += (references + 63) / 64 * vm.Word
		}
	}
	return t, c.align(size)
}

func (w *worker) tally(c *census, key uint64, learn bool) *tally {
	if t := w.tallies[key]; t != nil {
		return t
	}
	s := c.shapeOf(key, learn)
	if s == nil {
		return nil
	}
	if w.tallies == nil {
		w.tallies = map[uint64]*tally{}
	}
	w.tallies[key] = &tally{key: key, shape: *s}
	return w.tallies[key]
}

// walk counts the objects of one run. Where there is none, as when a thread was
// stopped before it wrote a header or a dead object's class is unloaded, it
// searches on for an unlocked object. Only a mark with no hash in it is worth
// looking up a class that has not been met.
func (w *worker) walk(c *census, run process.Range) error {
	if w.window == nil {
		w.window = make([]byte, windowSize+headerSize)
		c.mu.Lock()
		c.workers = append(c.workers, w)
		c.mu.Unlock()
	}
	const markMask, unlocked, ageMask = 3, 1, 0x78
	lost := false
	for at := run.Start; at < run.End; {
		base, n := at, min(run.End-at, windowSize+headerSize)
		if err := c.read(w.window[:n], at); err != nil {
			return fmt.Errorf("the heap is not all there: %w", err)
		}
		for end := base + min(n, windowSize); at < end; {
			header := w.window[at-base:]
			if !lost || header[0]&markMask == unlocked {
				if t, size := w.measure(c, header, !lost || binary.LittleEndian.Uint32(header)&^ageMask == unlocked); t != nil && size > 0 && size <= run.End-at {
					t.instances++
					t.bytes += uint64(size)
					at, lost = at+size, false
					continue
				}
			}
			w.skipped += uint64(c.format.Alignment)
			at, lost = at+c.format.Alignment, true
		}
	}
	return nil
}
