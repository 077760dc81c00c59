package vm

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/process"
)

// A Type is what a TypeHandle stands for.
type Type struct {
	Addr Addr
	// Name is as IL writes it, with type arguments: "Acme.Box`1<string>[]".
	Name string
	// Definition is the full name without arguments. It, Module and Token are set
	// only for a type that metadata defines.
	Definition string
	Module     *Module
	Token      metadata.Token
	Arguments  []*Type
	// Element is set for an array.
	Element *Type

	class       Addr // the EEClass, which instantiations that share code have in common
	flags       uint32
	collectible bool // or for another reason not to be remembered

	instanceFields atomic.Pointer[[]Variable] // what InstanceFields returned
}

// Bits of MethodTable.MTFlags.
const (
	hasComponentSize = 0x80000000 // the low half is then a size, not flags
	genericsMask     = 0x30
	categoryMask     = 0xc0000
	categoryArray    = 0x80000
	vectorArray      = 0x20000
	interfaceKind    = 0xc0000
	valueTypeKind    = 0x40000
)

// isValueType reports whether t is a struct, an enum or a primitive.
func (t *Type) isValueType() bool { return t.flags&categoryMask == valueTypeKind }

// Names of generic types can double in length with each level.
const (
	maxTypeDepth  = 64
	maxNameLength = 1 << 16
)

// Type reads a TypeHandle.
func (v *View) Type(handle Addr) *Type { return v.typeAt(handle, 0) }

func (v *View) typeAt(handle Addr, depth int) *Type {
	if t, ok := v.types.Load(handle); ok {
		return t.(*Type)
	}
	t := &Type{Addr: handle}
	switch {
	case depth > maxTypeDepth:
		v.failf("the type at %v is nested more than %d deep", handle, maxTypeDepth)
	case v.Err != nil:
	case handle&2 != 0:
		v.readTypeDesc(t, depth)
	default:
		v.readMethodTable(t, depth)
	}
	if len(t.Name) > maxNameLength {
		v.failf("the name of the type at %v is longer than %d bytes", handle, maxNameLength)
	}
	if v.Err == nil && !t.collectible {
		v.types.Store(handle, t)
	}
	return t
}

// Ancestor returns the first of t and its base types that is wanted. It is an error if none is.
func (v *View) Ancestor(t *Type, wanted func(*Type) bool) *Type {
	const maxAncestors = 1 << 12
	for n := 0; v.Err == nil && !wanted(t); n++ {
		parent := v.Pointer(t.Addr + v.l.MethodTable.ParentMethodTable)
		if parent == 0 || n > maxAncestors {
			v.failf("the type at %v is not the one expected", t.Addr)
		}
		t = v.Type(parent)
	}
	return t
}

// class returns a MethodTable's EEClass and the MethodTable that owns it. The two
// point to each other, which little else in memory does.
func (v *View) class(table Addr) (class, canonical Addr) {
	canonical, class = table, v.Pointer(table+v.l.MethodTable.EEClassOrCanonMT)
	if class&3 != 0 {
		canonical = class &^ 3
		class = v.Pointer(canonical + v.l.MethodTable.EEClassOrCanonMT)
	}
	if table%8 != 0 || v.Pointer(class+v.l.EEClass.MethodTable) != canonical {
		v.notA("type", table)
	}
	return class, canonical
}

func (v *View) readMethodTable(t *Type, depth int) {
	l := &v.l.MethodTable
	var canonical Addr
	t.class, canonical = v.class(t.Addr)
	t.flags = v.U32(t.Addr + l.MTFlags)
	t.collectible = t.flags&uint32(l.CollectibleFlag) != 0
	if v.Err != nil {
		return
	}
	if t.flags&categoryMask == categoryArray {
		t.Element = v.typeAt(v.Pointer(t.Addr+l.PerInstInfo), depth+1)
		t.Name, t.collectible = t.Element.Name+"[]", t.collectible || t.Element.collectible
		if t.flags&vectorArray == 0 {
			// An array's header has a length and a lower bound for each dimension.
			const vectorSize, maxRank = 24, 32
			rank := min((v.U32(t.Addr+l.BaseSize)-vectorSize)/8, maxRank)
			t.Name = t.Element.Name + "[*]"
			if rank > 1 {
				t.Name = t.Element.Name + "[" + strings.Repeat(",", int(rank)-1) + "]"
			}
		}
		return
	}
	t.Module = v.module(v.definingModule(canonical))
	t.Token = metadata.TypeDef.Token(v.U32(t.Addr+l.MTFlags2) >> l.TypeDefShift)
	if v.Err != nil {
		return
	}
	t.Definition = t.Module.name(t.Token)
	t.Name = t.Definition
	if keyword := keyword(t.Definition); keyword != "" {
		t.Name = keyword
	}
	if t.flags&hasComponentSize == 0 && t.flags&genericsMask != 0 {
		// The last of the dictionaries is the type's own, and starts with its arguments.
		dictionaries := v.Pointer(t.Addr + l.PerInstInfo)
		last := dictionaries + 8*Addr(v.U16(dictionaries-4)-1)
		t.Arguments = v.typeList(v.Pointer(last), v.U16(dictionaries-2), depth)
		t.Name += argumentList(t.Arguments)
		t.collectible = t.collectible || slices.ContainsFunc(t.Arguments, func(a *Type) bool { return a.collectible })
	}
}

// definingModule returns the module whose metadata has a canonical MethodTable's type.
func (v *View) definingModule(table Addr) Addr {
	const interfaceMap, moduleOverride = 2, 0x10
	l := &v.l.MethodTable
	flags := v.U16(table + l.MTFlags2)
	if l.MultipurposeSlots == 0 || flags&moduleOverride == 0 {
		return v.Pointer(table + l.Module)
	}
	// The first two slots are in the MethodTable, and the rest after its vtable.
	before := flags & (moduleOverride - 1)
	slot := Addr(bits.OnesCount16(before))
	if before == interfaceMap {
		slot = 0
	}
	if slot < 2 {
		return v.Pointer(table + l.PerInstInfo + 8*slot)
	}
	return v.Pointer(v.afterVtable(table) + 8*(slot-2))
}

// afterVtable returns the end of a MethodTable's pointers to chunks of eight virtual methods.
func (v *View) afterVtable(table Addr) Addr {
	return table + v.l.MethodTable.SizeOf + (Addr(v.U16(table+v.l.MethodTable.NumVirtuals))+7)/8*8
}

func (v *View) typeList(at Addr, count uint16, depth int) (types []*Type) {
	length := 0
	for i := Addr(0); i < Addr(count) && v.Err == nil; i++ {
		t := v.typeAt(v.Pointer(at+8*i), depth+1)
		if _, leftOut := errors.AsType[*process.UnreadableError](v.Err); leftOut && v.Lenient {
			t, v.Err = &Type{Name: "?", collectible: true}, nil
		}
		if length += len(t.Name); length > maxNameLength {
			v.failf("the type arguments at %v are longer than %d bytes", at, maxNameLength)
		}
		types = append(types, t)
	}
	return types
}

// readTypeDesc reads a type that has no MethodTable.
func (v *View) readTypeDesc(t *Type, depth int) {
	pointee, variable, function := v.l.ParamTypeDesc.TypeArg, &v.l.TypeVarTypeDesc, &v.l.FnPtrTypeDesc
	desc := t.Addr &^ 2
	t.collectible = true // not worth finding out
	switch kind := metadata.ElementType(v.U8(desc)); kind {
	case metadata.Ptr:
		t.Name = v.typeAt(v.Pointer(desc+pointee), depth+1).Name + "*"
	case metadata.ByRef:
		t.Name = v.typeAt(v.Pointer(desc+pointee), depth+1).Name + "&"
	case metadata.ValueType:
		t.Name = "native " + v.typeAt(v.Pointer(desc+pointee), depth+1).Name
	case metadata.Var, metadata.MVar:
		m, token := v.module(v.Pointer(desc+variable.Module)), metadata.Token(v.U32(desc+variable.Token))
		if token != metadata.GenericParam.Token(token.Row()) {
			v.notA("type", desc)
		}
		if v.Err == nil {
			t.Name = "!" + m.simpleName(token)
		}
	case metadata.FnPtr:
		t.Name = "method" + argumentList(v.typeList(desc+function.RetAndArgTypes, v.U16(desc+function.NumArgs)+1, depth))
	default:
		v.notA("type", desc)
	}
}

// argumentList returns "<a,b>", or nothing for no types.
func argumentList(types []*Type) string {
	if len(types) == 0 {
		return ""
	}
	return fmt.Sprintf("<%s>", strings.Join(names(types), ","))
}

func names(types []*Type) []string {
	list := make([]string, len(types))
	for i, t := range types {
		list[i] = t.Name
	}
	return list
}

// keyword returns IL's word for a built-in type, so that type arguments read as signatures do.
func keyword(definition string) string {
	name, ok := strings.CutPrefix(definition, "System.")
	for element, builtIn := range [...]string{
		0x01: "Void", "Boolean", "Char", "SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64", "Single", "Double", "String",
		0x18: "IntPtr", "UIntPtr", 0x1c: "Object",
	} {
		if ok && name == builtIn {
			return metadata.ElementType(element).Keyword()
		}
	}
	return ""
}
