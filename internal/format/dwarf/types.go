package dwarf

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"
	"strconv"
	"sync"

	"github.com/sonde-tools/sonde/internal/binread"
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

// A Layout is what a structure or an enumeration holds.
type Layout struct {
	// Fields include those of base classes, and of members that have no name.
	Fields []Field
	// Parameters are a template's type arguments.
	Parameters []*Type
	// One of the Variants is there, as Tag says. That is nil if there is only one.
	Variants    []Variant
	Tag         *Field
	Enumerators []Enumerator
	// Err says that some of it is missing.
	Err error
}

// A Field is a member of a structure.
type Field struct {
	Name string
	Type *Type
	// Offset is in bits. Bits is 0 but for a bit field.
	Offset, Bits uint64
}

// A Variant is one case of a Rust enum (5.7.10).
type Variant struct {
	Field
	Value   uint64
	Default bool
}

// An Enumerator is a named value.
type Enumerator struct {
	Name  string
	Value uint64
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

// The bounds on a structure's fields, and on its base classes and members without a name.
const maxFields, mostParts = 1 << 12, 256

var errFieldsMissing = errors.New("some fields have no fixed place, or no description")

func (e entry) readLayout(parts *int) *Layout {
	l := new(Layout)
	for child := range e.children(&l.Err) {
		switch child.tag {
		case tagMember, tagInheritance:
			l.addMember(child, parts)
		case tagTemplateType:
			l.Parameters = append(l.Parameters, e.unit.typeOf(child.get(atType)))
		case tagEnumerator:
			name, _ := e.unit.text(child.get(atName))
			l.Enumerators = append(l.Enumerators, Enumerator{name, child.get(atConstValue).number})
		case tagVariantPart:
			l.addVariants(child)
		}
	}
	return l
}

func (l *Layout) addMember(e entry, parts *int) {
	if e.get(atExternal, atDeclaration).present() || e.get(atArtificial).present() { // static, or the vtable's pointer
		return
	}
	f, ok := e.field()
	switch {
	case !ok || len(l.Fields) >= maxFields:
		l.Err = errFieldsMissing
	case f.Name != "":
		l.Fields = append(l.Fields, f)
	case f.Type.Kind != Structure: // padding
	case f.Type.Incomplete || *parts == 0:
		l.Err = errFieldsMissing
	default:
		*parts--
		inner := f.Type.entry.readLayout(parts)
		for _, inherited := range inner.Fields {
			inherited.Offset += f.Offset
			l.Fields = append(l.Fields, inherited)
		}
		l.Err = cmp.Or(l.Err, inner.Err)
	}
}

// field fails for a virtual base, whose place is in the object.
func (e entry) field() (f Field, ok bool) {
	f.Name, _ = e.unit.text(e.get(atName))
	f.Type, f.Bits = e.unit.typeOf(e.get(atType)), e.get(atBitSize).number
	place := e.get(atMemberLocation)
	if place.isBlock() {
		const plusUconst = 0x23
		r := binread.New("", place.bytes)
		if op := r.U8(); op != plusUconst {
			return f, false
		}
		place.number = r.ULEB()
	}
	f.Offset = 8*place.number + e.get(atDataBitOffset).number
	if fromTop := e.get(atBitOffset); fromTop.present() { // before DWARF 4
		f.Offset += 8*cmp.Or(e.get(atByteSize).number, f.Type.Size) - fromTop.number - f.Bits
	}
	return f, f.Bits <= 64
}

func (l *Layout) addVariants(part entry) {
	if member, err := part.unit.follow(part.get(atDiscr)); err == nil {
		if tag, ok := member.field(); ok {
			l.Tag = &tag
		}
	}
	for variant := range part.children(&l.Err) {
		if variant.tag != tagVariant {
			continue
		}
		value := variant.get(atDiscrValue)
		if value.bytes != nil { // of 128 bits
			l.Err = errFieldsMissing
		}
		for member := range variant.children(&l.Err) {
			if f, ok := member.field(); ok && member.tag == tagMember {
				l.Variants = append(l.Variants, Variant{f, value.number, !value.present()})
			}
		}
	}
}

// typeName words a type as C declares it, around what is already known of the declarator.
func (e entry) typeName(declarator string, depth int) string {
	name, _ := e.unit.text(e.get(atName))
	inner := func(declarator string) string {
		next, err := e.unit.follow(e.get(atType))
		if err != nil || depth == maxTypeDepth {
			return spaced("void", declarator)
		}
		return next.typeName(declarator, depth+1)
	}
	tight := declarator
	if len(tight) > 0 && (tight[0] == '*' || tight[0] == '&') {
		tight = "(" + tight + ")"
	}
	// An entry that dwz has moved is in a unit that may not state its language.
	language := e.unit.language()
	switch {
	case name != "" && language == C && keyword(e.tag) != "" && e.unit.root.get(atLanguage).present():
		return spaced(keyword(e.tag)+" "+name, declarator)
	case name != "" && language != Go && e.tag != tagBase && e.tag != tagPointer:
		name, _ = e.qualify(name)
		return spaced(name, declarator)
	case name != "":
		return spaced(name, declarator)
	}
	switch e.tag {
	case tagPointer:
		return inner("*" + declarator)
	case tagReference:
		return inner("&" + declarator)
	case tagRvalueReference:
		return inner("&&" + declarator)
	case tagConst:
		if next, err := e.unit.follow(e.get(atType)); err == nil && (next.tag == tagPointer || next.tag == tagArray) {
			return inner(declarator)
		}
		return "const " + inner(declarator)
	case tagSubroutineType:
		return inner(tight + "(…)")
	case tagArray:
		for _, count := range e.dimensions() {
			length := ""
			if count >= 0 {
				length = strconv.FormatInt(count, 10)
			}
			if language == Rust {
				return "[" + inner("") + "; " + length + "]"
			}
			tight += "[" + length + "]"
		}
		return inner(tight)
	case tagStructure, tagClass, tagUnion, tagEnum:
		return spaced(keyword(e.tag)+" {…}", declarator)
	}
	return inner(declarator)
}

func spaced(name, declarator string) string {
	if declarator == "" || declarator[0] == '[' {
		return name + declarator
	}
	return name + " " + declarator
}

func keyword(tag uint16) string {
	switch tag {
	case tagStructure:
		return "struct"
	case tagClass:
		return "class"
	case tagUnion:
		return "union"
	case tagEnum:
		return "enum"
	}
	return ""
}
