package heap

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
)

// A dump is an HPROF file on its way into a graph.
type dump struct {
	*hprof.File
	builder *Builder
	// spans has the lowest and highest ID in each segment.
	spans   [][2]hprof.ID
	classes map[hprof.ID]*dumpClass
	roots   []hprof.Entry
	layout  javaLayout
	// primitiveArrays has the class of each kind of array, which an entry does not name.
	primitiveArrays [hprof.Long + 1]ClassID
	warnings        []string
}

// ReadHPROF lists the heap of a Java heap dump. release, if not nil, is called now and then to
// let go of the pages of data that have been read. Of the request, it takes no HPROF and no Live.
func ReadHPROF(data []byte, release func(), request *Request) (*Graph, error) {
	file, err := hprof.Open(data)
	if err != nil {
		return nil, err
	}
	d := &dump{File: file, builder: request.NewBuilder(), spans: make([][2]hprof.ID, len(file.Segments)), classes: map[hprof.ID]*dumpClass{}}
	var read atomic.Uint64
	// Each segment is read twice: for classes and roots, and then for objects.
	eachSegment := func(fn func(*worker, int) error) error {
		return parallel.ForWith(len(d.Segments), func(w *worker, i int) error {
			const releaseEvery = 32 << 20
			err := fn(w, i)
			size := uint64(len(d.Segments[i]))
			done := read.Add(size)
			if request.Tell(done/2, uint64(len(data))); release != nil && done/releaseEvery != (done-size)/releaseEvery {
				release()
			}
			if errors.Is(err, hprof.ErrShort) && d.Truncated && i == len(d.Segments)-1 {
				err = nil
			}
			return errors.Join(err, request.Context.Err(), d.builder.Err())
		})
	}
	var mu sync.Mutex
	if err := eachSegment(func(_ *worker, i int) error { return d.survey(i, &mu) }); err != nil {
		return nil, err
	}
	if err := d.linkClasses(); err != nil {
		return nil, err
	}
	d.chooseLayout()
	d.addClasses()
	d.addClassObjects()
	d.addRoots()
	if err := eachSegment(d.addObjects); err != nil {
		return nil, err
	}
	var fields []Field
	if request.Object != 0 {
		fields = d.inspect(request.Object)
	}
	if release != nil {
		release()
	}
	g, err := d.builder.Build()
	if err != nil {
		return nil, cmp.Or(d.builder.Err(), advice.Damagedf("%w", err))
	}
	if d.Truncated {
		// HotSpot writes the roots last, and without them any owner would be a guess.
		if !slices.ContainsFunc(d.roots, func(e hprof.Entry) bool { return e.Kind == hprof.StickyClassRoot }) {
			return nil, advice.Damagedf("it is cut short before its roots, so what is alive cannot be told")
		}
		d.warnings = append(d.warnings, "the file is cut short: objects and roots may be missing")
	}
	g.Fields, g.Warnings, g.expectsDangling, g.estimatesSizes = fields, d.warnings, !d.Truncated, true
	return g, nil
}

// address spreads a 32-bit VM's IDs, which may be multiples of only 4.
func (d *dump) address(id hprof.ID) process.Addr { return process.Addr(id * uint64(8/d.IDSize)) }

func (d *dump) survey(segment int, mu *sync.Mutex) error {
	span := [2]hprof.ID{^hprof.ID(0), 0}
	defer func() { d.spans[segment] = span }()
	return d.Entries(d.Segments[segment], func(e *hprof.Entry) {
		if !e.Kind.IsRoot() && e.Kind != hprof.ClassDump {
			span = [2]hprof.ID{min(span[0], e.ID), max(span[1], e.ID)}
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if e.Kind == hprof.ClassDump {
			d.classes[e.ID] = &dumpClass{Class: e.Description, name: d.ClassName(e.ID)}
		} else {
			d.roots = append(d.roots, *e)
		}
	})
}

func (d *dump) addRoots() {
	var threads []hprof.ID
	for _, e := range d.roots {
		if e.Kind == hprof.ThreadRoot {
			threads = append(threads, e.ID)
		}
	}
	names, labels := d.threadNames(threads), map[uint32]string{}
	for _, e := range d.roots {
		if e.Kind == hprof.ThreadRoot {
			labels[e.Thread] = `thread "` + names[e.ID] + `"`
		}
	}
	slices.SortStableFunc(d.roots, func(a, b hprof.Entry) int { return int(b.Kind) - int(a.Kind) }) // threads before their frames, whichever was read first
	for _, e := range d.roots {
		root := Root{Object: d.address(e.ID), Label: labels[e.Thread]}
		switch e.Kind {
		case hprof.ThreadRoot:
		case hprof.FrameRoot, hprof.JNILocalRoot, hprof.NativeStackRoot, hprof.ThreadBlockRoot:
			root.Weak = true
			if method := d.Method(e.Thread, e.Depth); method != "" && e.Kind <= hprof.FrameRoot {
				root.Label += ", a variable of " + method
			}
		case hprof.JNIGlobalRoot:
			root.Label = "a JNI global reference"
		case hprof.MonitorRoot:
			root.Label, root.Weak = "a monitor in use", true
		default:
			root.Label = "the VM"
		}
		d.builder.Root(root)
	}
}

// A worker lists the objects of the segments that fall to it.
type worker struct {
	segment *Segment
	// last is the class of the previous object, which is often that of the next.
	last *dumpClass
}

func (d *dump) addObjects(w *worker, segment int) error {
	if w.segment == nil {
		w.segment, w.last = d.builder.Segment(), &dumpClass{Class: &hprof.Class{}}
	}
	s := w.segment
	var damage error
	err := d.Entries(d.Segments[segment], func(e *hprof.Entry) {
		if e.Kind.IsRoot() || e.Kind == hprof.ClassDump || damage != nil {
			return
		}
		if e.Kind == hprof.PrimitiveArray {
			d.addArray(s, e, d.primitiveArrays[e.Element])
			return
		}
		if w.last.ID != e.Class || e.Class == 0 {
			class := d.classes[e.Class]
			if class == nil {
				damage = advice.Damagedf("the object %#x is of a class that the file does not describe", e.ID)
				return
			}
			w.last = class
		}
		c := w.last
		ref := func(slot, offset int) {
			if target := hprof.Uint(e.Data[offset : offset+d.IDSize]); target != 0 {
				s.Ref(slot, d.address(target))
			}
		}
		switch {
		case (e.Kind == hprof.ObjectArray) != c.listed.isArray():
			damage = advice.Damagedf("only one of the object %#x and its class %q is an array", e.ID, c.name)
		case e.Kind == hprof.ObjectArray:
			d.addArray(s, e, c.id)
			for i := range len(e.Data) / d.IDSize {
				ref(i, i*d.IDSize)
			}
		case len(e.Data) != c.dataSize:
			damage = advice.Damagedf("the object %#x has %d bytes, and its class %d", e.ID, len(e.Data), c.dataSize)
		default:
			if c.numberEnd != 0 {
				s.Numbered(d.address(e.ID), c.id, binary.BigEndian.Uint32(e.Data[c.numberEnd-4:]))
			} else {
				s.Object(d.address(e.ID), c.id, d.layout.instanceSize(c, d.IDSize))
			}
			for slot, offset := range c.references {
				ref(slot, offset)
			}
			if c.Loader != 0 { // which one instance keeps alive, with all its classes
				s.Ref(len(c.references), d.address(c.ID))
			}
		}
	})
	return cmp.Or(damage, err)
}

func (d *dump) addArray(s *Segment, e *hprof.Entry, class ClassID) {
	// A writer cuts an array that does not fit in a record, so the length of one that fills it is not known.
	const margin = 1 << 10
	if uint64(len(e.Data)) < hprof.LargestArray-margin {
		s.Numbered(d.address(e.ID), class, arrayLength(e, d.IDSize))
		return
	}
	name := e.Element.String() + "[]"
	if e.Kind == hprof.ObjectArray {
		name = d.classes[e.Class].name
	}
	s.Object(d.address(e.ID), d.builder.Class(Class{Name: name}), d.layout.arraySize(e, d.IDSize))
}
