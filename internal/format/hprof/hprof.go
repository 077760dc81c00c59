// Package hprof reads Java's heap dump format, version 1.0.1 and 1.0.2, in place.
// The format is described at the top of HotSpot's heapDumper.cpp. It is big-endian.
package hprof

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
)

const magic = "JAVA PROFILE 1.0."

// Is reports whether data starts as a dump does.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// An ID names a string, a frame or an object. An object's is its address.
type ID = uint64

// The tags of records.
const (
	tagString      = 0x01
	tagLoadClass   = 0x02
	tagFrame       = 0x04
	tagTrace       = 0x05
	tagHeapDump    = 0x0c
	tagHeapSegment = 0x1c
	tagHeapEnd     = 0x2c
)

// A Type is that of a field or an element.
type Type uint8

// The types.
const (
	Object  Type = 2
	Boolean Type = iota + 3
	Char
	Float
	Double
	Byte
	Short
	Int
	Long
)

var typeNames = [...]string{Object: "object", Boolean: "boolean", Char: "char", Float: "float", Double: "double", Byte: "byte", Short: "short", Int: "int", Long: "long"}

func (t Type) String() string { return typeNames[t] }

// Size returns the bytes that a value takes, or 0 for a number that is no type.
func (t Type) Size(referenceSize int) int {
	switch t {
	case Object:
		return referenceSize
	case Boolean, Byte:
		return 1
	case Char, Short:
		return 2
	case Float, Int:
		return 4
	case Double, Long:
		return 8
	}
	return 0
}

// A File is a dump's tables, and the segments that hold its objects.
type File struct {
	IDSize   int
	Segments [][]byte
	// Truncated says that the file ends early.
	Truncated bool

	strings       map[ID][]byte
	classNames    map[ID]ID
	classBySerial map[uint32]ID
	frames        map[ID]frame
	traces        map[uint32][]byte // the IDs of frames, by the thread's serial number
}

type frame struct {
	method ID
	class  uint32
}

// A cursor reads from the front of some bytes. Past their end it gives zeros, and is short.
type cursor struct {
	data   []byte
	idSize int
	short  bool
}

func (c *cursor) bytes(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.data, c.short = nil, true
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) uint(size int) uint64 { return Uint(c.bytes(uint64(size))) }

func (c *cursor) u32() uint32 { return uint32(c.uint(4)) }

func (c *cursor) id() ID { return c.uint(c.idSize) }

// Uint returns the value of up to eight bytes.
func Uint(data []byte) (value uint64) {
	switch len(data) {
	case 8:
		return binary.BigEndian.Uint64(data)
	case 4:
		return uint64(binary.BigEndian.Uint32(data))
	}
	for _, b := range data {
		value = value<<8 | uint64(b)
	}
	return value
}

// Open reads the records around the heap.
func Open(data []byte) (*File, error) {
	version, rest, _ := bytes.Cut(data[:min(len(data), 32)], []byte{0})
	if v := string(version); v != magic+"1" && v != magic+"2" || len(rest) < 12 {
		return nil, advice.Errorf("it is %.24q, not version 1.0.1 or 1.0.2 of HPROF; convert a dump of Android's with hprof-conv", version)
	}
	c := cursor{data: data[len(version)+1:]}
	f := &File{IDSize: int(c.u32()), strings: map[ID][]byte{}, classNames: map[ID]ID{}, classBySerial: map[uint32]ID{}, frames: map[ID]frame{}, traces: map[uint32][]byte{}}
	if f.IDSize != 4 && f.IDSize != 8 {
		return nil, advice.Damagedf("its identifiers have %d bytes", f.IDSize)
	}
	c.bytes(8) // the time
	ended := false
	for len(c.data) > 0 && !ended {
		tag, _, size := c.uint(1), c.u32(), uint64(c.u32())
		f.Truncated = c.short || size > uint64(len(c.data))
		r := cursor{data: c.bytes(min(size, uint64(len(c.data)))), idSize: f.IDSize}
		switch tag {
		case tagString:
			id := r.id()
			f.strings[id] = r.data
		case tagLoadClass:
			serial, class, _, name := r.u32(), r.id(), r.u32(), r.id()
			f.classBySerial[serial], f.classNames[class] = class, name
		case tagFrame:
			id, method, _, _, class := r.id(), r.id(), r.id(), r.id(), r.u32()
			f.frames[id] = frame{method, class}
		case tagTrace:
			_, thread, _ := r.u32(), r.u32(), r.u32()
			f.traces[thread] = r.data
		case tagHeapDump, tagHeapSegment:
			f.Segments = append(f.Segments, r.data)
		}
		ended = tag == tagHeapDump || tag == tagHeapEnd
	}
	if len(f.Segments) == 0 {
		return nil, advice.Damagedf("it ends before its heap begins")
	}
	f.Truncated = f.Truncated || !ended
	return f, nil
}

// String returns a name.
func (f *File) String(id ID) string { return string(f.strings[id]) }

// ClassName returns a class's name as Java's source writes it.
func (f *File) ClassName(class ID) string {
	name := f.String(f.classNames[class])
	element := strings.TrimLeft(name, "[")
	dimensions := len(name) - len(element)
	if at := strings.Index("ZCFDBSIJ", element); dimensions > 0 && len(element) == 1 && at >= 0 {
		element = (Boolean + Type(at)).String()
	} else if dimensions > 0 {
		element = strings.TrimSuffix(strings.TrimPrefix(element, "L"), ";")
	}
	return strings.ReplaceAll(element, "/", ".") + strings.Repeat("[]", dimensions)
}

// Method names the method of a thread's frame, or is empty.
func (f *File) Method(thread, depth uint32) string {
	c := cursor{data: f.traces[thread], idSize: f.IDSize}
	c.bytes(uint64(depth) * uint64(f.IDSize))
	frame, known := f.frames[c.id()]
	if !known || c.short {
		return ""
	}
	return f.ClassName(f.classBySerial[frame.class]) + "." + f.String(frame.method)
}

// IsHolder reports whether a class, or one that extends it, is among those in which Java keeps what belongs to others.
func IsHolder(class string) bool {
	return class == "java.lang.Thread" || class == "java.lang.ClassLoader" || strings.HasPrefix(class, "java.lang.ThreadLocal$ThreadLocalMap")
}

// IsWeak reports whether a field of a class does not keep its object alive.
func IsWeak(class, field string) bool {
	return class == "java.lang.ref.Reference" && (field == "referent" || field == "discovered")
}
