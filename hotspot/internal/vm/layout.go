package vm

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// A Field is where one member of a VM structure lies.
type Field struct {
	// At is an offset, or the address of a static member.
	At     process.Addr
	size   uint8
	signed bool
	handle bool // an OopHandle, which points to the reference
	// OK is false for an optional field that this VM lacks.
	OK bool
}

// A MissingError names something that sonde needs and the VM does not export.
type MissingError struct{ Name string }

func (e MissingError) Error() string { return "its type tables lack " + e.Name }

// Bind fills a struct from the type database, by the "vm" tag of each member:
//
//	Field  `vm:"Type::_field"`
//	uint64 `vm:"sizeof Type"`, or a process.Addr if it is added to addresses
//	uint64 `vm:"CONSTANT"`
//
// Names that a member has had in different releases are separated by "|", and a
// leading "?" makes it optional.
func (v *VM) Bind(layout any) error {
	var missing error
	for member, value := range reflect.ValueOf(layout).Elem().Fields() {
		names, optional := strings.CutPrefix(member.Tag.Get("vm"), "?")
		found := false
		for name := range strings.SplitSeq(names, "|") {
			if found = v.bind(name, value.Addr().Interface()); found {
				break
			}
		}
		if !found && !optional && missing == nil {
			missing = MissingError{strings.ReplaceAll(names, "|", " or ")}
		}
	}
	return missing
}

func (v *VM) bind(name string, member any) bool {
	switch member := member.(type) {
	case *Field:
		*member = v.field(name)
		return member.OK
	case *process.Addr:
		return v.bind(name, (*uint64)(member))
	case *uint64:
		if typeName, ok := strings.CutPrefix(name, "sizeof "); ok {
			if t := v.DB.Type(typeName); t != nil {
				*member = t.Size
			}
			return *member != 0
		}
		if c, ok := v.DB.IntConstants[name]; ok {
			*member = uint64(c)
			return true
		}
		c, ok := v.DB.LongConstants[name]
		*member = c
		return ok
	}
	panic(fmt.Sprintf("vm: cannot bind %s to a %T", name, member))
}

// field finds "Type::_field". Its size is that of its type, or else a word's.
func (v *VM) field(name string) Field {
	typeName, member, _ := strings.Cut(name, "::_")
	if member != "" {
		member = name[len(typeName)+len("::"):]
	} else {
		typeName, member, _ = strings.Cut(name, "::")
	}
	found := v.DB.Field(typeName, member)
	if found == nil {
		return Field{}
	}
	f := Field{At: process.Addr(found.In(0)), size: Word, handle: strings.HasSuffix(found.TypeName, "OopHandle"), OK: true}
	if t := found.Type; t != nil && t.Size > 0 && t.Size < Word {
		f.size, f.signed = uint8(t.Size), t.Integer && !t.Unsigned
	}
	return f
}

// oneOf reports a missing field unless at least one of the given exists.
func oneOf(name string, fields ...Field) error {
	for _, f := range fields {
		if f.OK {
			return nil
		}
	}
	return MissingError{name}
}
