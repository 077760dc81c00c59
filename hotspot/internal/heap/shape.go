package heap

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/process"
)

// A kind says where an object has references, beyond its fields.
type kind uint8

const (
	plain kind = iota
	primitiveArray
	objectArray
	mirror     // a java.lang.Class, which has its class's static fields
	loader     // a ClassLoader, which has its classes
	stackChunk // a virtual thread's frames, which are followed by a bitmap
)

// A shape is how a class's objects are laid out.
type shape struct {
	class *vm.Class
	kind  kind
	// The size is fixed, plus a 32-bit count at lengthAt shifted left, unless that is zero.
	fixed, lengthAt process.Addr
	shift           uint64

	// The rest is set only if references are followed.
	identity vm.ClassIdentity
	super    *shape
	// fields has the class's own first, and then those of each superclass.
	fields, statics []field
	own             int
	// strong and weak are the offsets of references, and names are those of the strong.
	strong, weak []uint32
	names        []string
	element      hprof.Type
	holder       bool
	// counting is set for a collection. numberAt is the offset of its number or of an array's length, or 0.
	counting *heap.Counting
	numberAt process.Addr

	placement
	id heap.ClassID
}

type field struct {
	name   string
	offset process.Addr
	kind   hprof.Type
}

type mirrorLayout struct {
	Size vm.Field `vm:"java_lang_Class::_oop_size_offset"`
}

// shapeAt returns nil for what is no class. It must be called with the lock held.
func (c *census) shapeAt(addr process.Addr) (s *shape) {
	if s = c.shapes[addr]; s != nil {
		return s
	}
	r := c.r
	err := r.Try(func() {
		class := r.Class(addr)
		s = &shape{class: class, fixed: class.Layout.InstanceSize()}
		switch {
		case class.Layout.IsArray():
			s.fixed, s.lengthAt, s.shift = class.Layout.ArrayHeader(), c.format.LengthOffset, class.Layout.ElementShift()
			s.element, s.kind = hprof.Type(class.Layout.ElementType()), primitiveArray // the format has the VM's numbers
			if s.element > hprof.Long {
				s.element, s.kind = hprof.Object, objectArray
			}
		case class.Name == "java.lang.Class":
			s.fixed, s.lengthAt, s.shift, s.kind = 0, c.mirrorSize, 3, mirror
		case class.Name == "jdk.internal.vm.StackChunk":
			size, _ := r.JavaField(class, "size")
			s.lengthAt, s.shift, s.kind = size.Offset, 3, stackChunk
		}
		if s.fixed+s.lengthAt == 0 || s.lengthAt+4 > headerSize || r.Ancestor(class, "java.lang.Object") == nil {
			r.Failf("no class")
		}
		if c.roots != nil && r.OK() {
			c.describe(s)
		}
	})
	if err != nil {
		return nil
	}
	if c.shapes[addr] = s; c.builder != nil {
		c.register(s)
	}
	return s
}

// describe reads a class's fields.
func (c *census) describe(s *shape) {
	r, class := c.roots, s.class
	s.identity = r.Identity(class.Addr)
	if class.Layout.IsArray() {
		if s.element.Size(int(c.format.RefSize())) != 1<<s.shift {
			r.Failf("no class")
		}
		s.numberAt = s.lengthAt
		return
	}
	inherited := new(shape)
	if class.Super() != 0 {
		if s.super = c.shapeAt(class.Super()); s.super == nil || s.super.class.Layout.InstanceSize() > class.Layout.InstanceSize() {
			r.Failf("no superclass")
			return
		}
		inherited = s.super
	}
	known := map[process.Addr]bool{}
	for name, declared := range r.DeclaredFields(class) {
		switch f := (field{name, declared.Offset, hprof.TypeOf(r.Descriptor(declared))}); {
		case f.kind == 0: // injected
		case declared.Static:
			s.statics = append(s.statics, f)
		case f.offset+c.sizeOf(f) > class.Layout.InstanceSize():
			r.Failf("no such field")
		default:
			s.fields, known[f.offset] = append(s.fields, f), true
		}
	}
	for _, f := range inherited.fields {
		known[f.offset] = true
	}
	for _, offset := range r.ReferenceOffsets(class) {
		if !known[offset] {
			s.fields = append(s.fields, field{"<injected>", offset, hprof.Object})
		}
	}
	byOffset := func(a, b field) int { return cmp.Compare(a.offset, b.offset) }
	slices.SortFunc(s.fields, byOffset)
	slices.SortFunc(s.statics, byOffset)

	s.strong, s.weak, s.names = slices.Clone(inherited.strong), slices.Clone(inherited.weak), slices.Clone(inherited.names)
	for _, f := range s.fields {
		if f.kind == hprof.Object && hprof.IsWeak(class.Name, f.name) {
			s.weak = append(s.weak, uint32(f.offset))
		} else if f.kind == hprof.Object {
			s.strong, s.names = append(s.strong, uint32(f.offset)), append(s.names, f.name)
		}
	}
	s.findCounting(inherited)
	s.own, s.fields = len(s.fields), append(s.fields, inherited.fields...)
	s.holder = inherited.holder || hprof.IsHolder(class.Name) || s.kind == mirror || s.kind == stackChunk
	if inherited.kind == loader || class.Name == "java.lang.ClassLoader" {
		s.kind = loader
	}
}

// findCounting is called while fields has only the class's own.
func (s *shape) findCounting(inherited *shape) {
	counting, number := heap.JavaCounting(s.class.Name, len(s.fields), func(i int) (string, string) { return s.fields[i].name, s.fields[i].kind.String() })
	switch {
	case counting == nil:
		s.counting, s.numberAt = inherited.counting, inherited.numberAt
	case number >= 0:
		s.counting, s.numberAt = counting, s.fields[number].offset
	default:
		s.counting = counting
	}
}

func (c *census) sizeOf(f field) process.Addr {
	return process.Addr(f.kind.Size(int(c.format.RefSize())))
}

// The slots that follow those of an instance's fields.
const (
	classSlot = iota
	extraSlot
)

// register gives the builder a shape's class.
func (c *census) register(s *shape) {
	class := heap.Class{Name: s.class.Name, Holder: s.holder, Untyped: s.kind == stackChunk, Counting: s.counting}
	if s.numberAt != 0 {
		class.Extent = heap.Extent{Base: uint64(s.fixed), Alignment: uint64(c.format.Alignment)}
	}
	switch s.kind {
	case primitiveArray, objectArray:
		class.Extent.Stride = 1 << s.shift
	case loader:
		class.Fields = append(slices.Clip(s.names), "(class)", "(loaded)")
	default:
		class.Fields = append(slices.Clip(s.names), "(class)", "(frames)")
	}
	s.id = c.builder.Class(class)
}

// offsetOf returns 0 for a field that the class lacks.
func (s *shape) offsetOf(name string) process.Addr {
	if i := slices.IndexFunc(s.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return s.fields[i].offset
	}
	return 0
}
