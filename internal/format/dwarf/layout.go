package dwarf

import (
	"cmp"
	"errors"

	"github.com/sonde-tools/sonde/internal/binread"
)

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
