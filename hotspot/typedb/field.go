package typedb

import (
	"encoding/binary"
	"fmt"
)

// A Kind says how a field's bytes are to be read.
type Kind uint8

// The kinds of field.
const (
	Opaque  Kind = iota // an embedded structure, or a field exported without a type
	Integer             // a C integer, bool or enum
	Address             // a C pointer
	Oop                 // a reference to a Java object, full or compressed
)

func (k Kind) String() string {
	return [...]string{"opaque", "integer", "address", "oop"}[k]
}

// A Field is a member of a C++ type.
type Field struct {
	Name  string
	Owner *Type
	// TypeName is the type as the VM spells it, and Type is that type without
	// its qualifiers. Both are empty for a field exported without a type.
	TypeName string
	Type     *Type
	Static   bool
	Offset   uint64 // of an instance field
	// Address locates a static field. From a file it is the link-time address.
	Address uint64
	// Unknown is set when only a running VM knows the offset or address.
	Unknown bool
}

func (f *Field) String() string { return f.Owner.Name + "::" + f.Name }

// Kind classifies the field by its type.
func (f *Field) Kind() Kind {
	switch t := f.Type; {
	case t == nil:
		return Opaque
	case t.Oop:
		return Oop
	case t.Elem != nil || t.Name == "address":
		return Address
	case t.Integer:
		return Integer
	}
	return Opaque
}

// In returns where the field lies in the object at base. A static field
// ignores base.
func (f *Field) In(base uint64) uint64 {
	if f.Static {
		return f.Address
	}
	return base + f.Offset
}

// Int reads an integer field of the object at base, extending its sign if its
// type has one.
func (f *Field) Int(mem Memory, base uint64) (int64, error) {
	v, err := f.read(mem, base, Integer)
	if err != nil || f.Type.Unsigned {
		return int64(v), err
	}
	shift := 64 - 8*f.Type.Size
	return int64(v<<shift) >> shift, nil
}

// Pointer reads an address field of the object at base.
func (f *Field) Pointer(mem Memory, base uint64) (uint64, error) {
	return f.read(mem, base, Address)
}

// Oop reads an oop field of the object at base, as it is stored: a compressed
// or coloured pointer is not decoded.
func (f *Field) Oop(mem Memory, base uint64) (uint64, error) {
	return f.read(mem, base, Oop)
}

func (f *Field) read(mem Memory, base uint64, want Kind) (uint64, error) {
	var buf [8]byte
	switch {
	case f.Kind() != want:
		return 0, fmt.Errorf("%v is %v, not %v", f, f.Kind(), want)
	case f.Unknown:
		return 0, fmt.Errorf("the place of %v is known only to a running VM", f)
	case f.Type.Size == 0 || f.Type.Size > uint64(len(buf)):
		return 0, fmt.Errorf("%v has the size %d", f, f.Type.Size)
	}
	if err := mem.Read(f.In(base), buf[:f.Type.Size]); err != nil {
		return 0, fmt.Errorf("reading %v: %w", f, err)
	}
	return binary.LittleEndian.Uint64(buf[:]), nil
}
