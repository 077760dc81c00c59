package heap

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/process"
)

// A dump is an HPROF file that is being written. An object's ID is its address.
type dump struct {
	*spool
	names map[string]hprof.ID
	// head has the records that come before the heap.
	head []byte
	// objects is the class Object[], for the arrays that stand for what the VM keeps for an object.
	objects hprof.ID
	// depths has, for each thread, each frame's place in the dump, which leaves stubs out.
	depths [][]uint32
}

// extraField is added to the objects that have references beyond their fields.
const extraField = "<kept by the VM>"

// standIn is the ID of the array in extraField. It is within the object, and so is no other's.
func standIn(o process.Addr) hprof.ID { return hprof.ID(o) + 8 }

func (d *dump) name(text string) hprof.ID {
	if d.names[text] == 0 {
		d.names[text] = hprof.ID(len(d.names) + 1)
		d.head = hprof.AppendString(d.head, d.names[text], text)
	}
	return d.names[text]
}

// begin writes the names, the threads' stacks and the classes.
func (d *dump) begin(c *census) error {
	d.names, d.head = map[string]hprof.ID{}, hprof.AppendHeader(nil, time.Now())
	w := &worker{census: c}
	if traced(c.r) {
		w = c.newTracer().worker
		defer func() { w.tracer = nil }()
	}
	serials, classes := map[string]uint32{}, hprof.BeginSegment(nil)
	for i, s := range c.classes {
		var internal string
		if err := c.r.Try(func() { internal = c.roots.InternalName(s.class) }); err != nil {
			return err
		}
		name := d.name(internal)
		serials[s.class.Name], d.head = uint32(i+1), hprof.AppendLoadClass(d.head, uint32(i+1), hprof.ID(s.mirror), name)
		if s.class.Name == "java.lang.Object[]" {
			d.objects = hprof.ID(s.mirror)
		}
		class, err := d.describe(w, s)
		if err != nil {
			return err
		}
		classes = hprof.AppendClass(classes, class, s.dumpSize())
	}
	d.addStacks(c.threads, serials)
	if err := d.send(d.head); err != nil {
		return err
	}
	return d.send(hprof.EndSegment(classes, 0))
}

func (d *dump) describe(w *worker, s *shape) (*hprof.Class, error) {
	class := &hprof.Class{ID: hprof.ID(s.mirror), Loader: hprof.ID(s.loader)}
	if super := w.shapes[s.class.Super()]; super != nil && !s.class.Layout.IsArray() {
		class.Super = hprof.ID(super.mirror)
	} else if s.class.Layout.IsArray() {
		class.Super = hprof.ID(w.classes[0].mirror)
	}
	for _, f := range s.fields[:s.own] {
		class.Fields = append(class.Fields, hprof.Field{Name: d.name(f.name), Type: f.kind})
	}
	if s.hasExtra() && !s.super.hasExtra() {
		class.Fields = append([]hprof.Field{{Name: d.name(extraField), Type: hprof.Object}}, class.Fields...)
	}
	header := make([]byte, headerSize)
	_ = w.read(header, s.mirror) // which may be the heap's last object
	t, size := w.measure(header, true)
	if t == nil || t.kind != mirror {
		return nil, fmt.Errorf("the object of the class %s is damaged", s.class.Name)
	}
	data, err := w.readLarge(s.mirror, size)
	if err != nil {
		return nil, err
	}
	for _, f := range s.statics {
		if f.offset+w.sizeOf(f) <= size {
			class.Statics = append(class.Statics, hprof.Field{Name: d.name(f.name), Type: f.kind, Value: w.appendValue(nil, f.kind, data[f.offset:])})
		}
	}
	for _, l := range w.links(s, &object{&t.shape, s.mirror, size, data}) {
		if l.target != s.loader && len(class.Statics) < math.MaxUint16 {
			class.Statics = append(class.Statics, hprof.Field{Name: d.name("<" + l.name + ">"), Type: hprof.Object, Value: binary.BigEndian.AppendUint64(nil, uint64(l.target))})
		}
	}
	return class, nil
}

func (s *shape) hasExtra() bool { return s != nil && (s.kind == loader || s.kind == stackChunk) }

// dumpSize is that of an instance's fields in the dump.
func (s *shape) dumpSize() (size int) {
	for _, f := range s.fields {
		size += f.kind.Size(hprof.IDSize)
	}
	if s.hasExtra() {
		size += hprof.IDSize
	}
	return size
}

func (d *dump) addStacks(threads []thread, classSerials map[string]uint32) {
	var id hprof.ID
	d.head = hprof.AppendTrace(d.head, 0, nil)
	for i, t := range threads {
		var ids []hprof.ID
		depths := make([]uint32, len(t.frames))
		for j, f := range t.frames {
			depths[j] = uint32(len(ids))
			dot := max(strings.LastIndexByte(f.Function, '.'), 0)
			if class := classSerials[f.Function[:dot]]; class != 0 {
				id++
				method, signature, file := d.name(f.Function[dot+1:]), d.name(f.Signature), d.name(f.File)
				ids, d.head = append(ids, id), hprof.AppendFrame(d.head, id, method, signature, file, class, f.Line)
			}
		}
		d.depths, d.head = append(d.depths, depths), hprof.AppendTrace(d.head, uint32(i+1), ids)
	}
}

// end writes what the workers have left, and the roots. The process need not stand still.
func (d *dump) end(c *census, guesses map[process.Addr]bool) error {
	for _, w := range c.workers {
		if err := w.flush(); err != nil {
			return err
		}
	}
	out := hprof.BeginSegment(d.piece())
	for _, r := range c.held {
		if r.from.Certainty == walk.Guessed && !guesses[r.object] {
			continue
		}
		e := hprof.Entry{Kind: r.kind, ID: hprof.ID(r.object), Thread: uint32(r.thread + 1), Depth: math.MaxUint32}
		if r.kind == hprof.FrameRoot && r.from.Frame >= 0 {
			e.Depth = d.depths[r.thread][r.from.Frame]
		} else if r.kind == hprof.FrameRoot {
			e.Kind = hprof.NativeStackRoot
		}
		out = hprof.AppendRoot(out, &e)
	}
	if err := d.send(hprof.AppendEnd(hprof.EndSegment(out, 0))); err != nil {
		return err
	}
	return d.finish()
}

// flush sends the worker's segment.
func (w *worker) flush() error {
	if w.out == nil {
		return nil
	}
	w.dump.order.Lock()
	defer w.dump.order.Unlock()
	out := hprof.EndSegment(w.out, 0)
	w.out = nil
	return w.dump.send(out)
}

// smallEntry is the size up to which an array shares a segment. In the dump it is at most twice that.
const smallEntry = pieceSize / 16

func (w *worker) dumpObject(o *object, extra []process.Addr) (err error) {
	if o.mirror == 0 {
		return nil // it is in the VM's archive, and its class is not loaded
	}
	if w.out == nil {
		w.out = hprof.BeginSegment(w.dump.piece())
	}
	switch {
	case o.kind != primitiveArray && o.kind != objectArray:
		w.dumpInstance(o, extra)
	case o.size > smallEntry:
		err = w.dumpLargeArray(o)
	default:
		w.out = hprof.AppendArray(w.out, hprof.ID(o.addr), hprof.ID(o.mirror), o.element, uint32(o.length()))
		err = w.elements(o, o.length(), func(data []byte) error {
			w.out = w.appendValues(w.out, o.element, data)
			return nil
		})
	}
	if err == nil && len(w.out) > pieceSize-3*smallEntry {
		return w.flush()
	}
	return err
}

func (w *worker) dumpInstance(o *object, extra []process.Addr) {
	out := hprof.AppendInstance(w.out, hprof.ID(o.addr), hprof.ID(o.mirror), o.dumpSize())
	for s := o.shape; s != nil; s = s.super {
		if s.hasExtra() && !s.super.hasExtra() {
			out = binary.BigEndian.AppendUint64(out, standIn(o.addr)*uint64(min(len(extra), 1)))
		}
		for i := range s.fields[:s.own] {
			out = w.appendValue(out, s.fields[i].kind, o.data[s.fields[i].offset:])
		}
	}
	if len(extra) > 0 {
		out = hprof.AppendArray(out, standIn(o.addr), w.dump.objects, hprof.Object, uint32(len(extra)))
		for _, target := range extra {
			out = binary.BigEndian.AppendUint64(out, uint64(target))
		}
	}
	w.out = out
}

// dumpLargeArray gives an array a segment of its own, which it sends in pieces.
func (w *worker) dumpLargeArray(o *object) error {
	d, size := w.dump, process.Addr(o.element.Size(hprof.IDSize))
	length := min(o.length(), hprof.LargestArray/size)
	if length < o.length() {
		w.Target.Warnf("the dump has only the first %d elements of the array at %v, since the format allows no more", uint64(length), o.addr)
	}
	d.order.Lock()
	defer d.order.Unlock()
	out := hprof.AppendArray(hprof.BeginSegment(d.piece()), hprof.ID(o.addr), hprof.ID(o.mirror), o.element, uint32(length))
	out = hprof.EndSegment(out, uint32(length*size))
	err := w.elements(o, length, func(data []byte) (err error) {
		if out = w.appendValues(out, o.element, data); len(out) > pieceSize-3*windowSize {
			err, out = d.send(out), d.piece()
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.send(out)
}

func (w *worker) appendValue(out []byte, kind hprof.Type, data []byte) []byte {
	switch kind {
	case hprof.Object:
		return binary.BigEndian.AppendUint64(out, uint64(w.decode(data)))
	case hprof.Long, hprof.Double:
		return binary.BigEndian.AppendUint64(out, binary.LittleEndian.Uint64(data))
	case hprof.Int, hprof.Float:
		return binary.BigEndian.AppendUint32(out, binary.LittleEndian.Uint32(data))
	case hprof.Char, hprof.Short:
		return append(out, data[1], data[0])
	}
	return append(out, data[0])
}

func (w *worker) appendValues(out []byte, kind hprof.Type, data []byte) []byte {
	size := kind.Size(int(w.format.RefSize()))
	if size == 1 {
		return append(out, data...)
	}
	for at := 0; at < len(data); at += size {
		out = w.appendValue(out, kind, data[at:])
	}
	return out
}
