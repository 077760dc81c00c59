package hprof

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
)

// IDSize is that of the dumps that are written.
const IDSize = 8

// LargestArray bounds the bytes of an array's elements, so that they fit in a segment.
const LargestArray = math.MaxUint32 - 64

// recordHeader is the size of a tag, a time and a length.
const recordHeader = 9

// noTrace is the serial number of the empty trace, which is thread 0's. Every object names it as where it was made.
const noTrace = 1

// TypeOf returns the type of a field's descriptor (JVMS 4.3.2), or 0.
func TypeOf(descriptor string) Type {
	if strings.HasPrefix(descriptor, "L") || strings.HasPrefix(descriptor, "[") {
		return Object
	}
	if at := strings.Index("ZCFDBSIJ", descriptor); at >= 0 && len(descriptor) == 1 {
		return Boolean + Type(at)
	}
	return 0
}

func u16(b []byte, n int) []byte    { return binary.BigEndian.AppendUint16(b, uint16(n)) }
func u32(b []byte, n uint32) []byte { return binary.BigEndian.AppendUint32(b, n) }
func u64(b []byte, n uint64) []byte { return binary.BigEndian.AppendUint64(b, n) }

func record(b []byte, tag byte, size int) []byte { return u32(u32(append(b, tag), 0), uint32(size)) }

// AppendHeader starts a file.
func AppendHeader(b []byte, at time.Time) []byte {
	return u64(u32(append(b, magic+"2\x00"...), IDSize), uint64(at.UnixMilli()))
}

// AppendEnd ends a file.
func AppendEnd(b []byte) []byte { return record(b, tagHeapEnd, 0) }

// AppendString gives a name an ID.
func AppendString(b []byte, id ID, text string) []byte {
	return append(u64(record(b, tagString, IDSize+len(text)), id), text...)
}

// AppendLoadClass names a class.
func AppendLoadClass(b []byte, serial uint32, class, name ID) []byte {
	return u64(u32(u64(u32(record(b, tagLoadClass, 8+2*IDSize), serial), class), noTrace), name)
}

// AppendFrame describes a frame. class is a serial number.
func AppendFrame(b []byte, id, method, signature, file ID, class uint32, line int) []byte {
	b = record(b, tagFrame, 4*IDSize+8)
	return u32(u32(u64(u64(u64(u64(b, id), method), signature), file), class), uint32(line))
}

// AppendTrace gives the frames of the thread of a serial number. Every file needs that of thread 0, with none.
func AppendTrace(b []byte, thread uint32, frames []ID) []byte {
	b = u32(u32(u32(record(b, tagTrace, 12+IDSize*len(frames)), noTrace+thread), thread), uint32(len(frames)))
	for _, id := range frames {
		b = u64(b, id)
	}
	return b
}

// BeginSegment starts a segment of the heap in an empty buffer.
func BeginSegment(b []byte) []byte { return record(b, tagHeapSegment, 0) }

// EndSegment sets the length of the segment that a buffer starts with. more bytes of it are to follow.
func EndSegment(b []byte, more uint32) []byte {
	binary.BigEndian.PutUint32(b[recordHeader-4:], uint32(len(b)-recordHeader)+more)
	return b
}

// AppendClass adds a class to a segment. size is that of an instance's fields in the dump.
func AppendClass(b []byte, c *Class, size int) []byte {
	b = u32(u64(append(b, byte(ClassDump)), c.ID), noTrace)
	for _, id := range [...]ID{c.Super, c.Loader, c.Signers, c.ProtectionDomain, 0, 0} {
		b = u64(b, id)
	}
	b = u16(u32(b, uint32(size)), 0)
	for _, fields := range [...][]Field{c.Statics, c.Fields} {
		b = u16(b, len(fields))
		for _, f := range fields {
			b = append(append(u64(b, f.Name), byte(f.Type)), f.Value...)
		}
	}
	return b
}

// AppendInstance starts an instance, which size bytes of fields must follow.
func AppendInstance(b []byte, id, class ID, size int) []byte {
	return u32(u64(u32(u64(append(b, byte(InstanceDump)), id), noTrace), class), uint32(size))
}

// AppendArray starts an array, which its elements must follow.
func AppendArray(b []byte, id, class ID, element Type, length uint32) []byte {
	if element == Object {
		return u64(u32(u32(u64(append(b, byte(ObjectArray)), id), noTrace), length), class)
	}
	return append(u32(u32(u64(append(b, byte(PrimitiveArray)), id), noTrace), length), byte(element))
}

// AppendRoot adds a root to a segment.
func AppendRoot(b []byte, e *Entry) []byte {
	b = u64(append(b, byte(e.Kind)), e.ID)
	switch e.Kind {
	case JNIGlobalRoot:
		return u64(b, 0)
	case JNILocalRoot, FrameRoot:
		return u32(u32(b, e.Thread), e.Depth)
	case ThreadRoot:
		return u32(u32(b, e.Thread), noTrace+e.Thread)
	case NativeStackRoot, ThreadBlockRoot:
		return u32(b, e.Thread)
	}
	return b
}
