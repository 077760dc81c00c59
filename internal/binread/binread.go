// Package binread is the bounds-checked little-endian reader under every parser.
//
// A Reader's error is sticky: after the first fault every read gives zero and
// the reader is at its end, so a parser reads a whole structure and checks Err once.
package binread

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/sonde-tools/sonde/internal/advice"
)

// An Error says where parsing stopped and what was expected there.
type Error struct {
	Name   string // the file or section
	Offset uint64
	Reason error
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: at offset %#x: %v", e.Name, e.Offset, e.Reason)
}

func (e *Error) Unwrap() error { return e.Reason }

// A Reader is a cursor over bytes. It is a value: copy it to remember a position.
type Reader struct {
	data []byte
	pos  int
	base uint64 // of data within the named whole, for errors
	name string
	err  error
}

// New returns a reader at the start of data. Errors carry name.
func New(name string, data []byte) Reader { return Reader{data: data, name: name} }

// At returns a reader at an offset in data.
func At(name string, data []byte, offset uint64) Reader {
	r := New(name, data)
	r.Seek(offset)
	return r
}

// Err returns the first fault.
func (r *Reader) Err() error { return r.err }

// Failf records a fault at the current offset, unless there is one already.
func (r *Reader) Failf(format string, args ...any) {
	if r.err == nil {
		r.err = &Error{r.name, r.base + uint64(r.pos), fmt.Errorf(format, args...)}
	}
	r.pos = len(r.data)
}

//go:noinline
func (r *Reader) short(n uint64) {
	if r.err == nil {
		r.Failf("expected %d more bytes, found %d (%w)", n, r.Len(), advice.ErrDamaged)
	}
}

// Offset returns the position, counted from the start of this reader's bytes.
func (r *Reader) Offset() uint64 { return uint64(r.pos) }

// Len returns the number of bytes left.
func (r *Reader) Len() int { return len(r.data) - r.pos }

// Rest returns the bytes left, without consuming them.
func (r *Reader) Rest() []byte { return r.data[r.pos:] }

// Seek moves to an offset.
func (r *Reader) Seek(offset uint64) {
	if r.err != nil || offset > uint64(len(r.data)) {
		r.Failf("offset %#x is past the end, %#x (%w)", offset, len(r.data), advice.ErrDamaged)
		return
	}
	r.pos = int(offset)
}

// Skip passes over n bytes.
func (r *Reader) Skip(n uint64) {
	if n > uint64(r.Len()) {
		r.short(n)
		return
	}
	r.pos += int(n)
}

// Align moves to the next multiple of n, a power of two, or to the end if that comes first.
func (r *Reader) Align(n int) { r.pos = min((r.pos+n-1)&-n, len(r.data)) }

// Bytes returns the next n bytes, without copying them.
func (r *Reader) Bytes(n uint64) []byte {
	if n > uint64(r.Len()) {
		r.short(n)
		return nil
	}
	start := r.pos
	r.pos += int(n)
	return r.data[start:r.pos:r.pos]
}

// Sub consumes n bytes and returns a reader over them, which inherits any fault.
func (r *Reader) Sub(n uint64) Reader {
	base := r.base + uint64(r.pos)
	data := r.Bytes(n)
	return Reader{data: data, base: base, name: r.name, err: r.err}
}

// Count returns n if n items of at least size bytes each can still follow, and
// otherwise fails and returns 0. Every allocation by a length from the input goes through it.
func (r *Reader) Count(n uint64, size int) int {
	if n > uint64(r.Len()/max(size, 1)) {
		r.Failf("%d entries of %d bytes do not fit in the %d bytes left (%w)", n, size, r.Len(), advice.ErrDamaged)
		return 0
	}
	return int(n)
}

// U8 reads a byte.
func (r *Reader) U8() uint8 {
	if r.pos >= len(r.data) {
		r.short(1)
		return 0
	}
	r.pos++
	return r.data[r.pos-1]
}

// U16 reads two bytes.
func (r *Reader) U16() uint16 {
	if b := r.data[r.pos:]; len(b) >= 2 {
		r.pos += 2
		return binary.LittleEndian.Uint16(b)
	}
	r.short(2)
	return 0
}

// U32 reads four bytes.
func (r *Reader) U32() uint32 {
	if b := r.data[r.pos:]; len(b) >= 4 {
		r.pos += 4
		return binary.LittleEndian.Uint32(b)
	}
	r.short(4)
	return 0
}

// U64 reads eight bytes.
func (r *Reader) U64() uint64 {
	if b := r.data[r.pos:]; len(b) >= 8 {
		r.pos += 8
		return binary.LittleEndian.Uint64(b)
	}
	r.short(8)
	return 0
}

// Uint reads an unsigned integer of up to eight bytes.
func (r *Reader) Uint(size int) uint64 {
	switch size {
	case 8:
		return r.U64()
	case 4:
		return uint64(r.U32())
	}
	if size < 0 || size > 8 {
		r.Failf("an integer cannot be %d bytes wide", size)
		return 0
	}
	var word [8]byte
	copy(word[:], r.Bytes(uint64(size)))
	return binary.LittleEndian.Uint64(word[:])
}

// Int reads a signed integer of up to eight bytes.
func (r *Reader) Int(size int) int64 {
	unused := uint(64 - 8*size)
	return int64(r.Uint(size)<<unused) >> unused
}

// ULEB reads an unsigned LEB128 number. Bits past the 64th are dropped.
func (r *Reader) ULEB() uint64 {
	if r.pos < len(r.data) && r.data[r.pos] < 0x80 {
		r.pos++
		return uint64(r.data[r.pos-1])
	}
	v, _ := r.leb()
	return v
}

// SLEB reads a signed LEB128 number.
func (r *Reader) SLEB() int64 {
	v, bits := r.leb()
	if bits >= 64 {
		return int64(v)
	}
	return int64(v<<(64-bits)) >> (64 - bits)
}

func (r *Reader) leb() (v uint64, bits uint) {
	for i, b := range r.data[r.pos:] {
		v |= uint64(b&0x7f) << bits
		bits += 7
		if b < 0x80 {
			r.pos += i + 1
			return v, bits
		}
	}
	r.Failf("expected the end of a LEB128 number (%w)", advice.ErrDamaged)
	return 0, 64
}

// CBytes reads up to a NUL, which it consumes and leaves out. It does not copy.
func (r *Reader) CBytes() []byte {
	n := bytes.IndexByte(r.data[r.pos:], 0)
	if n < 0 {
		r.Failf("expected the NUL that ends a string (%w)", advice.ErrDamaged)
		return nil
	}
	return r.Bytes(uint64(n + 1))[:n:n]
}

// CString reads a NUL-terminated string, as a copy.
func (r *Reader) CString() string { return string(r.CBytes()) }

// StringAt returns the bytes of a string table from offset up to a NUL or the
// table's end. An offset outside the table gives nil.
func StringAt(table []byte, offset uint64) []byte {
	if offset >= uint64(len(table)) {
		return nil
	}
	s := table[offset:]
	if n := bytes.IndexByte(s, 0); n >= 0 {
		return s[:n:n]
	}
	return s
}

// Slice returns size bytes of data at offset, or false if they are not all there.
func Slice(data []byte, offset, size uint64) ([]byte, bool) {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil, false
	}
	return data[offset : offset+size : offset+size], true
}

// View returns b as a string without copying it. The string dies with b's
// mapping, so clone it before it leaves the package that owns the file.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
