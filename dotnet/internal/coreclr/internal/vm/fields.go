package vm

import (
	"iter"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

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

// FieldNamed finds a field, static or not, that a type itself declares.
func (v *View) FieldNamed(t *Type, name string) (Field, bool) {
	key := fieldKey{t.class, name}
	if f, ok := v.fields.Load(key); ok {
		return f.(Field), true
	}
	for f := range v.Fields(t) {
		if t.Module.Metadata.Name(f.Token) != name {
			continue
		}
		if !t.collectible {
			v.fields.Store(key, f)
		}
		return f, true
	}
	return Field{}, false
}

type fieldKey struct {
	class Addr
	name  string
}

// Member returns the address of a field of an object, whose type must be or derive
// from the class in the core library that has the field.
func (v *View) Member(object Addr, definition, name string) Addr {
	t := v.Ancestor(v.TypeOf(object), func(t *Type) bool { return v.IsCore(t, definition) })
	return v.StructMember(object+8, t, name)
}

// StructMember returns the address of a field of a struct, which has no type pointer before its fields.
func (v *View) StructMember(start Addr, t *Type, name string) Addr {
	if v.Err != nil {
		return 0
	}
	f, ok := v.FieldNamed(t, name)
	if !ok || f.Static {
		v.failf("%s has no field %s", t.Definition, name)
		return 0
	}
	return start + f.Offset
}

// Static returns the address of a static field, or 0 if its type has no storage for it yet.
func (v *View) Static(t *Type, name string) Addr {
	for _, p := range v.Places(t.Addr) {
		if p.Role == "" && t.Module.Metadata.Name(p.Field.Token) == name {
			return p.Start
		}
	}
	return 0
}

// IsCore reports whether t is the type of the core library that has a full name.
func (vm *VM) IsCore(t *Type, definition string) bool {
	return t.Definition == definition && t.Module == vm.coreLib
}

// CoreType returns a type of the core library, or nil if the process has not loaded it. A nested one has no namespace.
func (v *View) CoreType(namespace, name string) *Type {
	r := v.coreLib.Metadata
	for row := uint32(1); row <= r.Rows(metadata.TypeDef); row++ {
		if token := metadata.TypeDef.Token(row); r.Name(token) == name && r.Namespace(token) == namespace {
			return v.DefinedType(v.coreLib, token)
		}
	}
	return nil
}

// DefinedType returns the type of a module's TypeDef, or nil if the process has not loaded it.
func (v *View) DefinedType(m *Module, token metadata.Token) *Type {
	l, index := &v.l.ModuleLookupMap, token.Row()
	block := m.Addr + v.l.Module.TypeDefToMethodTableMap
	for blocks := 0; block != 0 && index >= v.U32(block+l.Count) && blocks < maxProbes; blocks++ {
		index, block = index-v.U32(block+l.Count), v.Pointer(block+l.Next)
	}
	if block == 0 {
		return nil
	}
	table := v.Pointer(v.Pointer(block+l.TableData)+8*Addr(index)) &^ 7
	if table == 0 {
		return nil
	}
	t := v.Type(table)
	if v.Err == nil && t.Token != token {
		v.notA("type", table)
	}
	return t
}

// sourceName returns the name of a field, or of the property that the compiler made it for.
func sourceName(field string) string {
	if property, ok := strings.CutSuffix(field, ">k__BackingField"); ok {
		return strings.TrimPrefix(property, "<")
	}
	return field
}

// elements yields the objects in an array of references.
func (v *View) elements(array Addr) iter.Seq[Addr] { return v.pointers(array+16, v.U32(array+8)) }

// TextMember reads a string field for display. Null reads as empty.
func (v *View) TextMember(object Addr, definition, name string) string {
	const limit = 4096
	value := v.Pointer(v.Member(object, definition, name))
	if value == 0 {
		return ""
	}
	units, length := v.Chars(value, limit)
	if length > limit {
		return DecodeUTF16(units) + "..."
	}
	return DecodeUTF16(units)
}
