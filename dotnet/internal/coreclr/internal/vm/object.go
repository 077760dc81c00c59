package vm

import (
	"iter"

	"golang.org/x/text/encoding/unicode"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// TypeOf returns the type of an object.
func (v *View) TypeOf(object Addr) *Type {
	return v.Type(v.Pointer(object) &^ 7) // the collector marks objects in the low bits
}

// DecodeUTF16 converts little-endian text.
func DecodeUTF16(units []byte) string {
	text, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(units)
	return string(text)
}

// Chars returns the UTF-16 of up to limit characters of a string object, and its whole length.
func (v *View) Chars(object Addr, limit int) (units []byte, length int) {
	if v.Pointer(object)&^7 != v.Pointer(v.l.Global.StringMethodTable) {
		v.notA("string", object)
	}
	length = int(v.U32(object + 8))
	return v.Bytes(object+12, 2*min(length, limit)), length
}

// A Field is what a FieldDesc stands for.
type Field struct {
	Token                    metadata.Token
	Offset                   Addr
	Static, ThreadLocal, RVA bool
	// Element is the field's kind: Class for any reference, and an enum's underlying type.
	Element metadata.ElementType
}

const fieldDescSize = 16

// field decodes a FieldDesc (vm/field.h): its type's MethodTable and two words of bit fields.
func (v *View) field(addr Addr) Field {
	first, second := v.U32(addr+8), v.U32(addr+12)
	return Field{
		Token:  metadata.Field.Token(first & 0xffffff),
		Static: first>>24&1 != 0, ThreadLocal: first>>25&1 != 0, RVA: first>>26&1 != 0,
		Offset: Addr(second & (1<<27 - 1)), Element: metadata.ElementType(second >> 27),
	}
}

// Fields yields the fields that a type itself declares.
func (v *View) Fields(t *Type) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		if t.Module == nil || t.Module.Metadata == nil {
			return
		}
		at := v.Pointer(t.class + v.l.EEClass.FieldDescList)
		const literal = 0x40 // such a field has no storage, and so no FieldDesc
		for row := range t.Module.Metadata.List(metadata.TypeDefFields, t.Token.Row()) {
			if t.Module.Metadata.Uint(metadata.FieldFlags, row)&literal != 0 {
				continue
			}
			f := v.field(at)
			if !t.Module.declares(t.Token, f.Token) {
				v.failf("no field of %s is at %v", t.Name, at)
			}
			if v.Err != nil || !yield(f) {
				return
			}
			at += fieldDescSize
		}
	}
}

type fieldKey struct {
	definition, name string
}

// member returns the address of a field of an object, whose type must be or derive
// from the class in the core library that has the field.
func (v *View) member(object Addr, definition, name string) Addr {
	t := v.ancestor(v.TypeOf(object), func(t *Type) bool { return t.Definition == definition && t.Module == v.coreLib })
	if v.Err != nil {
		return 0
	}
	key := fieldKey{definition, name}
	if offset, ok := v.fields.Load(key); ok {
		return object + offset.(Addr)
	}
	for f := range v.Fields(t) {
		if !f.Static && t.Module.simpleName(f.Token) == name {
			v.fields.Store(key, 8+f.Offset)
			return object + 8 + f.Offset
		}
	}
	v.failf("%s has no field %s", definition, name)
	return 0
}

// textMember reads a string field for display. Null reads as empty.
func (v *View) textMember(object Addr, definition, name string) string {
	const limit = 4096
	value := v.Pointer(v.member(object, definition, name))
	if value == 0 {
		return ""
	}
	units, length := v.Chars(value, limit)
	if length > limit {
		return DecodeUTF16(units) + "..."
	}
	return DecodeUTF16(units)
}

// InHeap reports whether addr is within the bounds of the collected heap.
func (v *View) InHeap(addr Addr) bool {
	return addr >= v.Pointer(v.l.Global.LowestHeapAddress) && addr < v.Pointer(v.l.Global.HighestHeapAddress)
}

// collecting reports whether managed threads are suspended, so that objects may be on the move.
func (v *View) collecting() bool { return v.Pointer(v.l.Global.GCThread) != 0 }

// ObjectAround returns the object that holds addr, and its type, by looking for the
// nearest type pointer before it. It suits only heaps whose objects never move.
func (v *View) ObjectAround(addr Addr) (Addr, *Type) {
	const furthest = 1024
	for object := addr &^ 7; addr-object < furthest && v.Err == nil; object -= 8 {
		// The first half of an object's header is unused.
		table := v.Pointer(object)
		if table%8 != 0 || table < 1<<32 || v.U32(object-8) != 0 {
			continue
		}
		try := v.Fork()
		if t := try.Type(table); try.Err == nil {
			if addr >= object+try.ObjectSize(object, t) {
				break
			}
			return object, t
		}
	}
	return 0, nil
}

// ObjectSize returns the size of an object from its type pointer on.
func (v *View) ObjectSize(object Addr, t *Type) Addr {
	const header = 8
	size := Addr(v.U32(t.Addr+v.l.MethodTable.BaseSize)) - header
	if t.flags&hasComponentSize != 0 {
		size += Addr(uint16(t.flags)) * Addr(v.U32(object+8))
	}
	return size
}

// Reflected returns the type that a RuntimeType object stands for.
func (v *View) Reflected(object Addr) *Type {
	return v.Type(v.Pointer(v.member(object, "System.RuntimeType", "m_handle")))
}
