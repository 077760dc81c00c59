package dwarf

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"
	"sync"
)

// A Kind says how the bytes of a type are to be read.
type Kind uint8

// An Opaque type is void, or one that cannot be read.
const (
	Opaque Kind = iota
	Bool
	Signed
	Unsigned
	Float
	Complex
	Enum
	Pointer
	Reference
	Array
	Structure // or a class or a union
	Subroutine
)

// A Type is a type (5), seen through its typedefs and qualifiers. What it refers to is
// read when first asked for. It is safe for concurrent use.
type Type struct {
	Kind Kind
	Size uint64
	// Name is that of the type under the typedefs, without its scopes. It may be empty.
	Name string
	// Character marks an integer that stands for one.
	Character bool
	// Incomplete marks a structure that is only declared here; see Definition.
	Incomplete bool
	// Count is the length of an array, or -1 if it is not a constant.
	Count int64
	// GoKind is the reflect.Kind of a Go type.
	GoKind uint8
	// Err says why an Opaque type cannot be read, unless it is void.
	Err error

	entry   entry // under the typedefs
	elem    func() *Type
	layout  func() *Layout
	display func() string
}

// String returns the type's name as the source has it.
func (t *Type) String() string { return t.display() }

// Elem returns what a pointer or an array is of, or the integer under an enumeration.
func (t *Type) Elem() *Type { return t.elem() }

// Layout returns the members of a structure or an enumeration. For other kinds it is empty.
func (t *Type) Layout() *Layout { return t.layout() }

// FullName returns Name with its scopes.
func (t *Type) FullName() string {
	if t.entry.abbrev == nil {
		return ""
	}
	return t.entry.asType(0).String()
}

func opaque(err error) *Type {
	t := &Type{Err: err, layout: func() *Layout { return new(Layout) }, display: func() string { return "" }}
	t.elem = func() *Type { return t }
	return t
}

const maxTypeDepth = 32

var errCircularType = errors.New("its type is made of itself")

// typeOf follows a reference to a type. An absent one is void.
func (u *Unit) typeOf(reference value) *Type { return u.typeWithin(reference, 0) }

func (u *Unit) typeWithin(reference value, depth int) *Type {
	if !reference.present() {
		return opaque(nil)
	}
	e, err := u.follow(reference)
	if err != nil {
		return opaque(err)
	}
	return e.asType(depth)
}

func (e entry) asType(depth int) *Type {
	types := &e.unit.data.types
	known, ok := types.Load(e.id())
	if !ok && depth > maxTypeDepth {
		return opaque(errCircularType)
	}
	if !ok {
		known, _ = types.LoadOrStore(e.id(), e.readType(depth+1))
	}
	return known.(*Type)
}

func (e entry) readType(depth int) *Type {
	u, inner := e.unit, e.get(atType)
	t := &Type{entry: e, Size: e.get(atByteSize).number}
	t.Name, t.Err = u.text(e.get(atName))
	t.elem = sync.OnceValue(func() *Type { return u.typeOf(inner) })
	t.layout = sync.OnceValue(func() *Layout { return e.readLayout(new(mostParts)) })
	switch e.tag {
	case tagTypedef, tagConst, tagVolatile, tagRestrict, tagAtomic:
		*t = *u.typeWithin(inner, depth)
	case tagBase:
		t.Kind, t.Character = kindOfEncoding(e.get(atEncoding).number)
	case tagPointer, tagUnspecified:
		t.Kind, t.Size = Pointer, uint64(u.addressSize)
	case tagReference, tagRvalueReference:
		t.Kind, t.Size = Reference, uint64(u.addressSize)
	case tagStructure, tagClass, tagUnion:
		t.Kind, t.Incomplete = Structure, e.get(atDeclaration).present()
	case tagEnum:
		t.Kind, t.Size = Enum, cmp.Or(t.Size, u.typeWithin(inner, depth).Size)
	case tagArray:
		t = e.arrayOf(u.typeWithin(inner, depth))
	case tagSubroutineType:
		if t.Kind = Subroutine; u.language() == Go { // a func value points to a closure
			t.Kind, t.Size = Pointer, uint64(u.addressSize)
		}
	}
	t.GoKind = cmp.Or(uint8(e.get(atGoKind).number), t.GoKind)
	t.display = sync.OnceValue(func() string { return e.typeName("", 0) })
	return t
}

// kindOfEncoding reads DW_AT_encoding (7.8).
func kindOfEncoding(encoding uint64) (kind Kind, character bool) {
	const utf = 0x10
	if encoding == utf {
		return Unsigned, true
	}
	kinds := [...]Kind{1: Unsigned, Bool, Complex, Float, Signed, Signed, Unsigned, Unsigned}
	if encoding >= uint64(len(kinds)) {
		return Opaque, false
	}
	return kinds[encoding], encoding == 6 || encoding == 8
}

// dimensions returns the lengths of an array, outermost first.
func (e entry) dimensions() (counts []int64) {
	for child := range e.children(nil) {
		if child.tag != tagSubrange || len(counts) == maxTypeDepth {
			continue
		}
		count := int64(-1)
		if v := child.get(atCount); v.isConstant() {
			count = int64(v.number)
		} else if v := child.get(atUpperBound); v.isConstant() {
			count = int64(v.number-child.get(atLowerBound).number) + 1
		}
		counts = append(counts, max(count, -1))
	}
	return counts
}

func (e entry) arrayOf(t *Type) *Type {
	counts := e.dimensions()
	if len(counts) == 0 {
		counts = []int64{-1}
	}
	for _, count := range slices.Backward(counts) {
		elem := t
		t = opaque(nil)
		t.Kind, t.Count, t.entry, t.elem = Array, count, e, func() *Type { return elem }
		overflow, size := bits.Mul64(uint64(max(count, 0)), elem.Size)
		if t.Size = size; overflow != 0 || elem.Kind == Array && elem.Count < 0 {
			t.Size, t.Count = 0, -1
		}
	}
	return t
}
