package rt

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// The layout of type descriptors (internal/abi/type.go), which is the same in all releases that are read.
const (
	typeSize    = 0
	typeFlags   = 20
	typeKind    = 23
	typeString  = 40 // the offset of its name
	pointerElem = 48
	structSlice = 56 // of fields: a name, a type and an offset each
	fieldSize   = 24

	flagExtraStar = 1 << 1 // the name is shared with the pointer type's
	kindMask      = 1<<5 - 1
)

// A field is one of a structure's.
type field struct{ typ, offset process.Addr }

func kindOf(in *process.Reader, typ process.Addr) uint8 { return in.U8(typ+typeKind) & kindMask }

// The values of reflect.Kind that matter here.
const (
	kindBool    = 1
	kindInt     = 2
	kindInt64   = 6
	kindUintptr = 12
	kindString  = 24
	kindStruct  = 25
)

// fieldsOf returns the fields of a structure by name, or none if the type is not one.
func fieldsOf(memory process.Memory, typ process.Addr) map[string]field {
	const mostFields = 256
	in := process.Reader{Memory: memory}
	at, count := in.Pointer(typ+structSlice), in.U64(typ+structSlice+8)
	if kindOf(&in, typ) != kindStruct || count > mostFields {
		return nil
	}
	fields := make(map[string]field, count)
	for ; count > 0 && in.Err == nil; count, at = count-1, at+fieldSize {
		fields[readName(&in, in.Pointer(at))] = field{in.Pointer(at + 8), in.Pointer(at + 16)}
	}
	return fields
}

// readName reads an abi.Name: flags, a varint length, and the text.
func readName(in *process.Reader, addr process.Addr) string {
	length, size := binary.Uvarint(in.Bytes(addr+1, 2))
	return string(in.Bytes(addr+1+process.Addr(size), int(length)))
}

// findStruct returns the first candidate that describes a structure with these fields, or 0.
func findStruct(memory process.Memory, candidates []process.Addr, names ...string) process.Addr {
	return first(candidates, func(typ process.Addr) bool {
		fields := fieldsOf(memory, typ)
		return !slices.ContainsFunc(names, func(name string) bool { return fields[name].typ == 0 })
	})
}

func typeName(memory process.Memory, base, typ process.Addr) string {
	in := process.Reader{Memory: memory}
	name := readName(&in, base+process.Addr(in.U32(typ+typeString)))
	if in.U8(typ+typeFlags)&flagExtraStar != 0 {
		name = strings.TrimPrefix(name, "*")
	}
	return name
}

// TypeName names a type as the program's source would, or is empty. That of a plugin, or one made by reflection, has no name here.
func (r *Runtime) TypeName(memory process.Memory, typ process.Addr) string {
	if module := r.target.ModuleAt(typ); r.types == 0 || module == nil || module != r.target.ModuleAt(r.types) {
		return ""
	}
	return typeName(memory, r.types, typ)
}
