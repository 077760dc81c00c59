package vm

import (
	"math/bits"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/process"
)

// A Place is memory of the runtime's that belongs to a type, and that code may refer to.
type Place struct {
	process.Range
	Table Addr // the type's MethodTable
	// Role says what it is for, unless it is a static field's.
	Role  string
	Field Field
}

// HoldsObject reports whether the place is a static field that refers to an object.
func (p *Place) HoldsObject() bool { return p.Role == "" && p.Field.HoldsObject() }

// HoldsObject reports whether a static field refers to an object. A struct is kept in a box.
func (f Field) HoldsObject() bool {
	return f.Element == metadata.Class || f.Element == metadata.ValueType
}

// hasStatics is a bit of MethodTable.MTFlags2, from .NET 9.
const hasStatics = 2

// MayHaveStatics rules most TypeHandles out without reading their types.
func (v *View) MayHaveStatics(table Addr) bool {
	return table&2 == 0 && (v.l.Module.DomainLocalModule != absent || v.U32(table+v.l.MethodTable.MTFlags2)&hasStatics != 0)
}

// Places lists what a loaded type has: its static fields, and its records of them
// and of whether it is initialised.
func (v *View) Places(table Addr) (places []Place) {
	if table&2 != 0 {
		return nil
	}
	add := func(role string, start, size Addr) {
		places = append(places, Place{Range: process.Range{Start: start, End: start + size}, Table: table, Role: role})
	}
	// Code reads a virtual method's address from a chunk of eight slots.
	add("type", table, v.afterVtable(table)-table)
	auxiliary := v.Pointer(table + v.l.MethodTable.AuxiliaryData)
	add("state", auxiliary, 24)

	var plain, references Addr
	if v.l.Module.DomainLocalModule != absent {
		plain, references = v.moduleStatics(table, add)
	} else {
		// A DynamicStaticsInfo lies before the auxiliary data, and a ThreadStaticsInfo before that.
		const infoSize = 24
		if v.U32(table+v.l.MethodTable.MTFlags2)&hasStatics == 0 || v.Pointer(auxiliary-8) != table {
			return places
		}
		add("statics", auxiliary-infoSize, infoSize)
		references, plain = v.Pointer(auxiliary-infoSize)&^1, v.Pointer(auxiliary-infoSize+8)&^1
	}
	hasThreadStatics := false
	for f := range v.Fields(v.Type(table)) {
		p := Place{Table: table, Field: f}
		base := plain
		if p.HoldsObject() {
			base = references
		}
		if hasThreadStatics = hasThreadStatics || f.ThreadLocal; f.Static && !f.ThreadLocal && !f.RVA && base != 0 {
			p.Start, p.End = base+f.Offset, base+f.Offset+PrimitiveSize(f.Element)
			places = append(places, p)
		}
	}
	if hasThreadStatics && v.l.Module.DomainLocalModule == absent {
		add("thread statics", auxiliary-40, 16)
	}
	if plain != 0 && v.l.Module.DomainLocalModule != absent && len(v.Type(table).Arguments) > 0 {
		add("statics", plain, 8)
	}
	return places
}

// PrimitiveSize returns the size of a number, a pointer or a reference.
func PrimitiveSize(element metadata.ElementType) Addr {
	switch element {
	case metadata.Boolean, metadata.I1, metadata.U1:
		return 1
	case metadata.Char, metadata.I2, metadata.U2:
		return 2
	case metadata.I4, metadata.U4, metadata.R4:
		return 4
	}
	return 8
}

// moduleStatics returns the bases of a type's statics in .NET 8, which keeps them by
// module, and those of generic types in a table of the module that loaded them.
func (v *View) moduleStatics(table Addr, add func(role string, start, size Addr)) (plain, references Addr) {
	const dynamic, generic = 2, 4
	l := &v.l.DomainLocalModule
	flags := v.U32(table + v.l.MethodTable.MTFlags)
	local := v.Pointer(v.Pointer(table+v.l.MethodTable.Module) + v.l.Module.DomainLocalModule)
	if flags&categoryMask == categoryArray {
		return 0, 0
	}
	if flags&hasComponentSize != 0 || flags&(dynamic|generic|genericsMask) == 0 {
		add("initialised", local+l.ClassFlags+Addr(v.Type(table).Token.Row())-1, 1)
		return local, v.Pointer(local + l.GCStatics)
	}
	if flags&generic == 0 {
		return 0, 0
	}
	id := v.dynamicClassID(table)
	if id >= v.Pointer(local+l.DynamicClassCount) {
		return 0, 0
	}
	if plain = v.Pointer(v.Pointer(local+l.DynamicClasses) + 16*id); plain == 0 {
		return 0, 0
	}
	return plain, v.Pointer(plain)
}

// dynamicClassID returns where .NET 8 has the statics of a generic type, in its module's tables.
func (v *View) dynamicClassID(table Addr) Addr {
	// The GenericsStaticsInfo is the first optional member, after the multipurpose slots.
	slots := bits.OnesCount16(v.U16(table+v.l.MethodTable.MTFlags2) & 0x1f)
	return v.Pointer(v.afterVtable(table) + 8*Addr(max(slots-2, 0)) + 8)
}

// ModuleStatics returns the block in which .NET 8 keeps a module's statics, and its
// array of references. Later versions have neither.
func (v *View) ModuleStatics(m *Module) (local, references Addr) {
	if v.l.Module.DomainLocalModule == absent {
		return 0, 0
	}
	local = v.Pointer(m.Addr + v.l.Module.DomainLocalModule)
	return local, v.Pointer(local + v.l.DomainLocalModule.GCStatics)
}

// FieldAt reads a FieldDesc, and returns its type too.
func (v *View) FieldAt(addr Addr) (*Type, Field) {
	t, f := v.Type(v.Pointer(addr)), v.field(addr)
	if v.Err == nil && !t.Module.declares(t.Token, f.Token) {
		v.notA("field", addr)
	}
	return t, f
}

// FieldName returns the simple name of a field of a type.
func (t *Type) FieldName(f Field) string { return t.Module.simpleName(f.Token) }

// SourceName is FieldName, but names a property in place of the field that the compiler made for it.
func (t *Type) SourceName(f Field) string { return sourceName(t.FieldName(f)) }
