package heap

import (
	"maps"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/hprof"
)

// A dumpClass is a class with what it inherits.
type dumpClass struct {
	*hprof.Class
	name string
	id   ClassID
	// listed is what the builder is given.
	listed Class
	// fields are in the order of an instance's data, and references are the offsets there of the strong ones, a superclass's first.
	fields     []dumpField
	references []int
	// dataSize is the length of that data, and primitiveSize the part of it that is no reference.
	dataSize, primitiveSize int
	// numberEnd is where the field ends that is a collection's number, or 0.
	numberEnd int
}

type dumpField struct {
	name   string
	kind   hprof.Type
	offset int
}

func (d *dump) linkClasses() error {
	const mostFields, deepest = 64 << 20, 1000
	total := 0
	for _, id := range slices.Sorted(maps.Keys(d.classes)) {
		c := d.classes[id]
		for declarer, depth := c, 0; declarer != nil; declarer, depth = d.classes[declarer.Super], depth+1 {
			if total += len(declarer.Fields); depth == deepest || total > mostFields {
				return advice.Damagedf("the class %q inherits without end", c.name)
			}
			d.inherit(c, declarer)
		}
		slices.Reverse(c.references)
		slices.Reverse(c.listed.Fields)
	}
	return nil
}

// inherit gives a class its own fields, or those of its next superclass. It lists the references backward.
func (d *dump) inherit(c, declarer *dumpClass) {
	first := len(c.fields)
	for _, f := range declarer.Fields {
		c.fields = append(c.fields, dumpField{d.String(f.Name), f.Type, c.dataSize})
		c.dataSize, c.primitiveSize = c.dataSize+f.Type.Size(d.IDSize), c.primitiveSize+f.Type.Size(0)
	}
	declared := c.fields[first:]
	for _, f := range slices.Backward(declared) {
		if f.kind == hprof.Object && !hprof.IsWeak(declarer.name, f.name) {
			c.references, c.listed.Fields = append(c.references, f.offset), append(c.listed.Fields, f.name)
		}
	}
	c.listed.Holder = c.listed.Holder || hprof.IsHolder(declarer.name)
	if c.listed.Counting != nil {
		return
	}
	counting, number := JavaCounting(declarer.name, len(declared), func(i int) (string, string) { return declared[i].name, declared[i].kind.String() })
	if c.listed.Counting = counting; number >= 0 {
		c.numberEnd = declared[number].offset + declared[number].kind.Size(0)
	}
}

// addClasses needs the layout.
func (d *dump) addClasses() {
	for _, id := range slices.Sorted(maps.Keys(d.classes)) {
		c := d.classes[id]
		c.listed.Name, c.listed.Fields = c.name, append(c.listed.Fields, "(class)")
		if strings.HasSuffix(c.name, "[]") {
			c.listed.Fields, c.listed.Extent = nil, d.layout.arrayExtent(hprof.Object)
		} else if c.numberEnd != 0 {
			c.listed.Extent = Extent{Base: d.layout.instanceSize(c, d.IDSize), Alignment: granule}
		}
		c.id = d.builder.Class(c.listed)
	}
	for kind := hprof.Boolean; kind <= hprof.Long; kind++ {
		d.primitiveArrays[kind] = d.builder.Class(Class{Name: kind.String() + "[]", Extent: d.layout.arrayExtent(kind)})
	}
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
