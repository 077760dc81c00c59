package vm

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A Class is what the collector knows of a type's objects.
type Class struct {
	// Type is nil for the objects that fill free space.
	Type *Type
	// An object's size is Base, and Stride for each element, rounded up to whole words.
	Base, Stride Addr
	// References are offsets from the object's address, in order. If there is a Stride, they are the first element's.
	References []Addr
	// Allocator is the LoaderAllocator of a type that can be unloaded, which its objects keep alive.
	Allocator Addr
}

// Class reads a MethodTable, and the GCDesc before it (gc/gcdesc.h).
func (v *View) Class(table Addr) (c Class) {
	const hasReferences = 0x01000000
	l := &v.l.MethodTable
	if table == v.Pointer(v.l.Global.FreeObjectMethodTable) {
		return Class{Base: SmallestObject, Stride: 1}
	}
	c.Type, c.Base = v.Type(table), Addr(v.U32(table+l.BaseSize))
	flags := c.Type.flags
	if flags&hasComponentSize != 0 {
		c.Stride = Addr(uint16(flags))
	}
	if table%8 != 0 || c.Base+7 < SmallestObject {
		v.notA("type of an object", table)
	}
	if flags&uint32(l.CollectibleFlag) != 0 {
		const loaderModule = 8 // in the auxiliary data, from .NET 9
		module := v.Pointer(table + l.Module)
		if v.l.Module.DomainLocalModule == absent {
			module = v.Pointer(v.Pointer(table+l.AuxiliaryData) + loaderModule)
		}
		c.Allocator = v.Pointer(module + v.l.Module.LoaderAllocator)
	}
	if flags&hasReferences != 0 && v.Err == nil {
		c.References = v.references(table, c)
	}
	return c
}

func (v *View) references(table Addr, c Class) (offsets []Addr) {
	const mostReferences = 1 << 24
	// The last word of a size is the next object's header.
	first, end := Addr(8), c.Base-8
	if c.Stride != 0 {
		first, end = end, end+c.Stride
	}
	add := func(start, size Addr) {
		if start < first || start > end || size == 0 || size > end-start || (start|size)%8 != 0 || size/8 > mostReferences {
			v.notA("map of references", table)
		}
		for at := start; at < start+size && v.Err == nil; at += 8 {
			offsets, first = append(offsets, at), at+8
		}
	}
	count := int64(v.U64(table - 8))
	// Series lie backward from the count. Each has a size, less that of the whole object, and an offset.
	for i := int64(0); i < count && v.Err == nil; i++ {
		series := table - 8 - 16*Addr(i+1)
		add(v.Pointer(series+8), v.Pointer(series)+c.Base+c.Stride)
	}
	// An array of structs has one offset, and then pairs of a number of references and the bytes to skip.
	at := v.Pointer(table - 16)
	for i := int64(0); i < -count && v.Err == nil; i++ {
		pair := table - 24 - 8*Addr(i)
		add(at, 8*Addr(v.U32(pair)))
		at = first + Addr(v.U32(pair+4))
	}
	return offsets
}

// Leaves lists the fields of a type in the order of their offsets, with those of each struct in its
// place, as "origin.X". A struct whose type is not known stays whole.
func (v *View) Leaves(t *Type) []Variable {
	leaves := v.appendLeaves(nil, t, Variable{}, 0)
	slices.SortStableFunc(leaves, func(a, b Variable) int { return cmp.Compare(a.Offset, b.Offset) })
	return leaves
}

func (v *View) appendLeaves(leaves []Variable, t *Type, outer Variable, depth int) []Variable {
	const deepest, most = 16, 1 << 16
	for _, f := range v.InstanceFields(t) {
		f.Name, f.Offset = outer.Name+f.Name, outer.Offset+f.Offset
		if f.Element != metadata.ValueType || f.Type == nil || depth == deepest || len(leaves) > most {
			leaves = append(leaves, f)
			continue
		}
		f.Name += "."
		leaves = v.appendLeaves(leaves, f.Type, f, depth+1)
	}
	return leaves
}

// LeafAt returns the last of some leaves that starts at an offset or before it, or nil.
func LeafAt(leaves []Variable, offset Addr) *Variable {
	i, _ := slices.BinarySearchFunc(leaves, offset+1, func(f Variable, after Addr) int { return cmp.Compare(f.Offset, after) })
	if i == 0 {
		return nil
	}
	return &leaves[i-1]
}
