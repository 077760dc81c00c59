// Package protobuf reads and writes the wire format of Protocol Buffers, a field at a time and without allocating.
package protobuf

import (
	"encoding/binary"
	"errors"
	"iter"
)

// The wire types.
const wireVarint, wire64, wireBytes, wire32 = 0, 1, 2, 5

// An Encoder appends fields, whose numbers are under 16, to a message. It leaves out a scalar that is zero.
type Encoder struct{ Data []byte }

// Number writes an unsigned number.
func (e *Encoder) Number(field byte, v uint64) {
	if v != 0 {
		e.Data = binary.AppendUvarint(append(e.Data, field<<3|wireVarint), v)
	}
}

// Signed writes a sint64.
func (e *Encoder) Signed(field byte, v int64) { e.Number(field, uint64(v<<1)^uint64(v>>63)) }

// Flag writes a bool.
func (e *Encoder) Flag(field byte, v bool) {
	if v {
		e.Number(field, 1)
	}
}

// Text writes a string.
func (e *Encoder) Text(field byte, v string) {
	if v != "" {
		e.Data = append(binary.AppendUvarint(append(e.Data, field<<3|wireBytes), uint64(len(v))), v...)
	}
}

// Begin starts a nested message or a packed list, which End finishes.
func (e *Encoder) Begin(field byte) (start int) {
	e.Data = append(e.Data, field<<3|wireBytes, 0)
	return len(e.Data)
}

// Element writes one number of a packed list.
func (e *Encoder) Element(v uint64) { e.Data = binary.AppendUvarint(e.Data, v) }

// End finishes what Begin started.
func (e *Encoder) End(start int) {
	size := len(e.Data) - start
	if size < 0x80 { // most fit the one byte that Begin left for the size
		e.Data[start-1] = byte(size)
		return
	}
	var buffer [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(buffer[:], uint64(size))
	e.Data = append(e.Data, buffer[1:n]...)
	copy(e.Data[start-1+n:], e.Data[start:start+size])
	copy(e.Data[start-1:], buffer[:n])
}

// ErrMalformed is a Decoder's only error of its own.
var ErrMalformed = errors.New("a field runs past the end of its message, or is of no known type")

// A Decoder steps through the fields of one message.
type Decoder struct {
	Rest []byte
	// Err is shared with the messages around and inside. Setting it ends them all.
	Err *error

	// The present field has a Number, or else Bytes.
	Field  uint64
	Number uint64
	Bytes  []byte
}

// Next moves to the next field, and reports whether there is one.
func (d *Decoder) Next() bool {
	if len(d.Rest) == 0 || *d.Err != nil {
		return false
	}
	key := d.varint()
	d.Field, d.Number, d.Bytes = key>>3, 0, nil
	switch key & 7 {
	case wireVarint:
		d.Number = d.varint()
	case wireBytes:
		d.Bytes = d.take(d.varint())
	case wire32:
		d.Number = d.fixed(4)
	case wire64:
		d.Number = d.fixed(8)
	default:
		*d.Err = ErrMalformed
	}
	return *d.Err == nil
}

func (d *Decoder) take(size uint64) (data []byte) {
	if size > uint64(len(d.Rest)) {
		*d.Err = ErrMalformed
		return nil
	}
	data, d.Rest = d.Rest[:size:size], d.Rest[size:]
	return data
}

func (d *Decoder) fixed(size uint64) uint64 {
	var word [8]byte
	copy(word[:], d.take(size))
	return binary.LittleEndian.Uint64(word[:])
}

func (d *Decoder) varint() uint64 {
	if len(d.Rest) > 0 && d.Rest[0] < 0x80 {
		v := d.Rest[0]
		d.Rest = d.Rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(d.Rest)
	if n <= 0 {
		*d.Err = ErrMalformed
		return 0
	}
	d.Rest = d.Rest[n:]
	return v
}

// Message reads the field as a nested message.
func (d *Decoder) Message() Decoder { return Decoder{Rest: d.Bytes, Err: d.Err} }

// Signed reads the field as a sint64.
func (d *Decoder) Signed() int64 { return int64(d.Number>>1) ^ -int64(d.Number&1) }

// Numbers yields a repeated field's one number, or its packed ones.
func (d *Decoder) Numbers() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if d.Bytes == nil {
			yield(d.Number)
		}
		for list := d.Message(); len(list.Rest) > 0; {
			if n := list.varint(); *d.Err != nil || !yield(n) {
				return
			}
		}
	}
}
