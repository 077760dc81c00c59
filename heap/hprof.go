package heap

import (
	"cmp"
	"errors"
	"maps"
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

// A dumpClass is a class with what it inherits.
type dumpClass struct {
	*hprof.Class
	name string
	id   ClassID
	// fields are in the order of an instance's data, and references are the offsets of the strong ones there.
	fields     []dumpField
	references []int
	// dataSize is the length of that data, and primitiveSize the part of it that is no reference.
	dataSize, primitiveSize int
}

type dumpField struct {
	name   string
	kind   hprof.Type
	offset int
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

func (d *dump) linkClasses() error {
	const mostFields, deepest = 64 << 20, 1000
	total := 0
	for _, id := range slices.Sorted(maps.Keys(d.classes)) {
		c := d.classes[id]
		class := Class{Name: c.name, Fields: []string{}}
		for declarer, depth := c, 0; declarer != nil; declarer, depth = d.classes[declarer.Super], depth+1 {
			if total += len(declarer.Fields); depth == deepest || total > mostFields {
				return advice.Damagedf("the class %q inherits without end", c.name)
			}
			class.Holder = class.Holder || hprof.IsHolder(declarer.name)
			for _, f := range declarer.Fields {
				name := d.String(f.Name)
				c.fields = append(c.fields, dumpField{name, f.Type, c.dataSize})
				if f.Type == hprof.Object && !hprof.IsWeak(declarer.name, name) {
					c.references, class.Fields = append(c.references, c.dataSize), append(class.Fields, name)
				}
				c.dataSize, c.primitiveSize = c.dataSize+f.Type.Size(d.IDSize), c.primitiveSize+f.Type.Size(0)
			}
		}
		class.Fields = append(class.Fields, "(class)")
		if len(c.name) > 2 && c.name[len(c.name)-2:] == "[]" {
			class.Fields = nil
		}
		c.id = d.builder.Class(class)
	}
	for kind := hprof.Boolean; kind <= hprof.Long; kind++ {
		d.primitiveArrays[kind] = d.builder.Class(Class{Name: kind.String() + "[]"})
	}
	return nil
}

func (d *dump) addClassObjects() {
	s := d.builder.Segment()
	var ownSize uint64
	for _, c := range d.classes {
		if c.name == "java.lang.Class" {
			ownSize = d.layout.instanceSize(c, d.IDSize)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(d.classes)) {
		c, size := d.classes[id], ownSize
		class := Class{Name: "java.lang.Class", Statics: true}
		var targets []hprof.ID
		add := func(name string, target hprof.ID) {
			if target != 0 {
				class.Fields, targets = append(class.Fields, name), append(targets, target)
			}
		}
		for _, f := range c.Statics {
			if size += uint64(f.Type.Size(d.layout.reference)); f.Type == hprof.Object {
				add("static "+c.name+"."+d.String(f.Name), hprof.Uint(f.Value))
			}
		}
		add("the superclass of "+c.name, c.Super)
		add("the loader of "+c.name, c.Loader)
		add("the signers of "+c.name, c.Signers)
		add("the protection domain of "+c.name, c.ProtectionDomain)
		s.Object(d.address(id), d.builder.Class(class), size)
		for slot, target := range targets {
			s.Ref(slot, d.address(target))
		}
		if c.Loader == 0 {
			d.builder.Root(Root{Object: d.address(id), Label: "the class " + c.name})
		}
	}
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
			s.Object(d.address(e.ID), d.primitiveArrays[e.Element], d.layout.arraySize(e, d.IDSize))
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
		case e.Kind == hprof.ObjectArray:
			s.Object(d.address(e.ID), c.id, d.layout.arraySize(e, d.IDSize))
			for i := range len(e.Data) / d.IDSize {
				ref(i, i*d.IDSize)
			}
		case len(e.Data) != c.dataSize:
			damage = advice.Damagedf("the object %#x has %d bytes, and its class %d", e.ID, len(e.Data), c.dataSize)
		default:
			s.Object(d.address(e.ID), c.id, d.layout.instanceSize(c, d.IDSize))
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
