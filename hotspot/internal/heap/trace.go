package heap

import (
	"encoding/binary"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// A tracer finds objects from the roots, in a heap that cannot be walked from end
// to end. It keeps a copy of each block in which one starts.
type tracer struct {
	*worker
	blocks  map[process.Addr]*block
	lately  [1 << 12]*block
	pending []process.Addr
	room    []byte // for more blocks
	// resolve returns the present address of what a reference in the heap leads to.
	resolve func(process.Addr) process.Addr
	err     error
}

// blockSize divides the size of every collector's regions.
const blockSize = 32 << 10

type block struct {
	start process.Addr
	// data goes on for a header's size. It is nil if the block cannot be read, or is free.
	data    []byte
	reached [blockSize / vm.Word / 64]uint64
}

// traced reports whether a collector leaves holes between objects, or moves them while the program runs.
func traced(r *vm.Reader) bool { return r.Heap.MovesConcurrently() || r.Heap.Collector == "CMS" }

func (c *census) newTracer() *tracer {
	t := &tracer{worker: new(worker).join(c), blocks: map[process.Addr]*block{}}
	t.tracer = t
	switch c.format.Collector {
	case "ZGC":
		t.resolve = c.r.ZResolver()
	case "Shenandoah":
		t.resolve = t.forwardee
	default:
		t.resolve = func(addr process.Addr) process.Addr { return addr }
	}
	return t
}

func (c *census) trace() error {
	t := c.newTracer()
	defer func() { t.tracer = nil }() // and with it the copy
	c.used()
	for _, root := range c.held {
		t.reach(root.object)
	}
	var unreported process.Addr
	for len(t.pending) > 0 && t.err == nil {
		addr := t.pending[len(t.pending)-1]
		t.pending = t.pending[:len(t.pending)-1]
		data := t.blockOf(addr).data[addr%blockSize:]
		// What is no object is left out, and the graph counts the references to it.
		tally, size := t.measure(data, true)
		if tally == nil || size == 0 || size > process.Addr(len(data)) && c.read(make([]byte, 1), addr+size-1) != nil {
			continue
		}
		tally.instances++
		tally.bytes += uint64(size)
		if err := t.visit(&tally.shape, addr, size, data); err != nil {
			return err
		}
		if unreported += size; unreported >= windowSize && t.err == nil {
			t.err, unreported = c.advance(unreported), 0
		}
	}
	c.done.Add(uint64(unreported))
	return t.err
}

// reach notes an object for a visit, if it is new.
func (t *tracer) reach(addr process.Addr) {
	if addr == 0 || addr&(t.format.Alignment-1) != 0 {
		return
	}
	b, index := t.blockOf(addr), addr%blockSize/vm.Word
	if word, bit := &b.reached[index/64], uint64(1)<<(index%64); *word&bit == 0 && b.data != nil {
		*word |= bit
		t.pending = append(t.pending, addr)
	}
}

func (t *tracer) forwardee(addr process.Addr) process.Addr {
	if data := t.blockOf(addr).data; data != nil {
		if mark := process.Addr(binary.LittleEndian.Uint64(data[addr%blockSize:])); mark&markMask == forwarded && mark > markMask {
			return mark &^ markMask
		}
	}
	return addr
}

func (t *tracer) blockOf(addr process.Addr) *block {
	start, slot := addr&^(blockSize-1), &t.lately[addr/blockSize%process.Addr(len(t.lately))]
	if *slot == nil || (*slot).start != start {
		if t.blocks[start] == nil {
			t.blocks[start] = &block{start: start, data: t.readBlock(start)}
		}
		*slot = t.blocks[start]
	}
	return *slot
}

func (t *tracer) readBlock(start process.Addr) []byte {
	const size, together = blockSize + headerSize, 256
	if len(t.room) == 0 && t.err == nil {
		if t.err = t.request.Afford(2 * together * size); t.err == nil {
			t.room = make([]byte, together*size)
		}
	}
	// A page that is being compacted in place has objects beyond its top, so only the lack of a page counts.
	if top, known := t.r.ZPageTop(start); t.err != nil || known && top == 0 {
		return nil
	}
	data := t.room[:size:size]
	if t.read(data, start) != nil && t.read(data[:blockSize], start) != nil {
		return nil
	}
	t.room = t.room[size:]
	return data
}
