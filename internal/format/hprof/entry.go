package hprof

import (
	"errors"

	"github.com/sonde-tools/sonde/internal/advice"
)

// A Kind is the tag of an entry of the heap.
type Kind uint8

// The kinds of entry.
const (
	JNIGlobalRoot   Kind = 0x01
	JNILocalRoot    Kind = 0x02
	FrameRoot       Kind = 0x03
	NativeStackRoot Kind = 0x04
	StickyClassRoot Kind = 0x05
	ThreadBlockRoot Kind = 0x06
	MonitorRoot     Kind = 0x07
	ThreadRoot      Kind = 0x08
	UnknownRoot     Kind = 0xff

	ClassDump      Kind = 0x20
	InstanceDump   Kind = 0x21
	ObjectArray    Kind = 0x22
	PrimitiveArray Kind = 0x23
)

// IsRoot reports whether the entry names a root, and does not describe an object.
func (k Kind) IsRoot() bool { return k < ClassDump || k == UnknownRoot }

// An Entry is a root or an object.
type Entry struct {
	Kind Kind
	ID   ID
	// Thread is a serial number, and Depth that of a frame, for the roots that have them.
	Thread, Depth uint32
	// Class is that of an instance or an array of objects.
	Class   ID
	Element Type
	// Data holds the elements, or the fields: the class's own and then those of each superclass.
	Data []byte
	// Description is set for a ClassDump.
	Description *Class
}

// A Class is a ClassDump.
type Class struct {
	ID, Super, Loader, Signers, ProtectionDomain ID
	Statics, Fields                              []Field
}

// A Field is a field's declaration. A static one has its Value too.
type Field struct {
	Name  ID
	Type  Type
	Value []byte
}

// ErrShort is the result of a segment that ends within an entry.
var ErrShort = errors.New("a segment of the heap ends within an object")

// Entries calls fn for each entry of a segment. The entry is good until it returns.
func (f *File) Entries(segment []byte, fn func(*Entry)) error {
	c := &cursor{data: segment, idSize: f.IDSize}
	var e Entry
	for len(c.data) > 0 {
		e = Entry{Kind: Kind(c.uint(1)), ID: c.id()}
		valid := true
		switch e.Kind {
		case UnknownRoot, StickyClassRoot, MonitorRoot:
		case JNIGlobalRoot:
			c.id()
		case JNILocalRoot, FrameRoot, ThreadRoot:
			e.Thread, e.Depth = c.u32(), c.u32()
		case NativeStackRoot, ThreadBlockRoot:
			e.Thread = c.u32()
		case ClassDump:
			e.Description, valid = c.class(e.ID)
		case InstanceDump:
			c.u32()
			e.Class = c.id()
			e.Data = c.bytes(c.uint(4))
		case ObjectArray:
			_, length := c.u32(), c.uint(4)
			e.Class, e.Element = c.id(), Object
			e.Data = c.bytes(length * uint64(f.IDSize))
		case PrimitiveArray:
			_, length := c.u32(), c.uint(4)
			e.Element = Type(c.uint(1))
			valid = e.Element.Size(0) != 0
			e.Data = c.bytes(length * uint64(e.Element.Size(0)))
		default:
			valid = false
		}
		if c.short {
			return ErrShort
		}
		if !valid {
			return advice.Damagedf("its heap has an entry of kind %#x that cannot be read, %d bytes into a segment", e.Kind, len(segment)-len(c.data))
		}
		fn(&e)
	}
	return nil
}

func (c *cursor) class(id ID) (class *Class, valid bool) {
	c.u32()
	class = &Class{ID: id, Super: c.id(), Loader: c.id(), Signers: c.id(), ProtectionDomain: c.id()}
	c.bytes(uint64(2*c.idSize + 4)) // two reserved words, and the size of an instance in the dump
	valid = true
	list := func(nameSize int, hasValue bool) (fields []Field) {
		for n := c.uint(2); n > 0 && !c.short && valid; n-- {
			field := Field{Name: c.uint(nameSize), Type: Type(c.uint(1))}
			valid = field.Type.Size(c.idSize) != 0
			if hasValue {
				field.Value = c.bytes(uint64(field.Type.Size(c.idSize)))
			}
			fields = append(fields, field)
		}
		return fields
	}
	list(2, true) // the constant pool, which HotSpot leaves empty
	class.Statics = list(c.idSize, true)
	class.Fields = list(c.idSize, false)
	return class, valid
}
