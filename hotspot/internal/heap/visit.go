package heap

import (
	"encoding/binary"
	"math/bits"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/process"
)

// visit passes an object and its references on to the graph, the tracer and the dump. data starts with it.
func (w *worker) visit(s *shape, addr, size process.Addr, data []byte) (err error) {
	if size > process.Addr(len(data)) && s.kind != primitiveArray && s.kind != objectArray {
		if data, err = w.readLarge(addr, size); err != nil {
			return err
		}
	}
	if s.kind == mirror && w.mirrors[addr] != nil {
		w.visitClass(w.mirrors[addr], &object{s, addr, size, data})
		return nil
	}
	if w.segment != nil && s.numberAt != 0 {
		w.segment.Numbered(addr, s.id, binary.LittleEndian.Uint32(data[s.numberAt:]))
	} else if w.segment != nil {
		w.segment.Object(addr, s.id, uint64(size))
	}
	for slot, offset := range s.strong {
		if target := w.decode(data[offset:]); target != 0 {
			w.refer(slot, target)
		}
	}
	if s.unloadable {
		w.refer(len(s.strong)+classSlot, s.mirror)
	}
	if s.kind <= primitiveArray && w.tracer == nil && w.dump == nil {
		return nil
	}
	return w.visitRest(&object{s, addr, size, data})
}

func (w *worker) visitRest(o *object) (err error) {
	var extra []process.Addr
	switch o.kind {
	case objectArray:
		index, step := 0, int(w.format.RefSize())
		err = w.elements(o, o.length(), func(data []byte) error {
			for at := 0; at < len(data); at, index = at+step, index+1 {
				if target := w.decode(data[at:]); target != 0 {
					w.refer(index, target)
				}
			}
			return nil
		})
	case loader:
		extra = w.loaded[o.addr]
	case stackChunk:
		extra = w.inFrames(o)
	}
	for _, target := range extra {
		w.refer(len(o.strong)+extraSlot, target)
	}
	if w.tracer != nil {
		for _, offset := range o.weak { // so that what is weakly held is counted, as garbage
			w.tracer.reach(w.decode(o.data[offset:]))
		}
	}
	if err != nil || w.dump == nil {
		return err
	}
	return w.dumpObject(o, extra)
}

// decode returns the address that the reference at the start of some bytes leads to, or 0.
func (w *worker) decode(data []byte) (addr process.Addr) {
	if !w.format.CompressedOops {
		addr = process.Addr(binary.LittleEndian.Uint64(data))
	} else if narrow := binary.LittleEndian.Uint32(data); narrow != 0 {
		addr = w.format.OopBase + process.Addr(narrow)<<(w.format.OopShift%64)
	}
	if w.tracer != nil {
		return w.tracer.resolve(addr)
	}
	return addr
}

func (w *worker) refer(slot int, target process.Addr) {
	if w.segment != nil {
		w.segment.Ref(slot, target)
	}
	if w.tracer != nil {
		w.tracer.reach(target)
	}
}

// A link is a reference that a class has, other than a static field.
type link struct {
	name   string
	target process.Addr
}

// links returns the references of a class's mirror, and those that the VM has on the class's behalf.
func (w *worker) links(class *shape, o *object) (links []link) {
	add := func(name string, target process.Addr) {
		if target != 0 {
			links = append(links, link{name, target})
		}
	}
	for slot, offset := range o.strong {
		add(o.names[slot], w.decode(o.data[offset:]))
	}
	add("constants", class.constants)
	if class.super != nil && class.super.unloadable {
		add("superclass", class.super.mirror)
	}
	for _, target := range w.loaded[o.addr] {
		add("handles", target)
	}
	return links
}

// visitClass is for the mirror of a loaded class.
func (w *worker) visitClass(class *shape, o *object) {
	var names []string
	var targets []process.Addr
	for _, f := range class.statics {
		if f.kind != hprof.Object || f.offset+w.sizeOf(f) > o.size {
			continue
		}
		if target := w.decode(o.data[f.offset:]); target != 0 {
			names, targets = append(names, "static "+class.class.Name+"."+f.name), append(targets, target)
		}
	}
	for _, l := range w.links(class, o) {
		names, targets = append(names, "the class "+class.class.Name+", its "+l.name), append(targets, l.target)
	}
	if w.segment != nil {
		w.segment.Object(o.addr, w.builder.Class(heap.Class{Name: o.class.Name, Fields: names, Statics: true}), uint64(o.size))
	}
	for slot, target := range targets {
		w.refer(slot, target)
	}
}

// inFrames returns what the frames in a stack chunk refer to.
func (w *worker) inFrames(o *object) (targets []process.Addr) {
	if o.data[o.offsetOf("flags")]&vm.ChunkHasBitmap == 0 {
		return w.inUnmarkedFrames(o)
	}
	// The bitmap has a bit for each place that could hold a reference. The two words below SP are the top frame's.
	step, end := w.format.RefSize(), o.fixed+o.length()*vm.Word
	live := process.Addr(binary.LittleEndian.Uint32(o.data[o.offsetOf("sp"):])) * vm.Word
	for i, marks := range o.data[end:o.size] {
		for ; marks != 0; marks &= marks - 1 {
			if at := process.Addr(8*i+bits.TrailingZeros8(marks)) * step; at+2*vm.Word >= live && o.fixed+at < end {
				if target := w.decode(o.data[o.fixed+at:]); target != 0 {
					targets = append(targets, target)
				}
			}
		}
	}
	return targets
}

func (w *worker) inUnmarkedFrames(o *object) (targets []process.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var chunk vm.Chunk
	var hasFrames bool
	if w.r.Try(func() { chunk, hasFrames = w.r.Chunk(vm.Object(o.addr)) }) != nil || !hasFrames {
		return nil
	}
	for _, ref := range w.code.ScanChunk(chunk).References {
		targets = append(targets, w.objectsOf(0, ref)...)
	}
	return targets
}
