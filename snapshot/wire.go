package snapshot

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// Messages are in the wire format of Protocol Buffers, of which two types are
// used. A field whose value is zero is left out, so a file from before a field
// existed reads as if it were zero.
const (
	wireNumber = 0
	wireBytes  = 2
)

type encoder struct{ data []byte }

func (e *encoder) number(field byte, v uint64) {
	if v != 0 {
		e.data = binary.AppendUvarint(append(e.data, field<<3|wireNumber), v)
	}
}

func (e *encoder) signed(field byte, v int64) { e.number(field, uint64(v<<1)^uint64(v>>63)) }

func (e *encoder) flag(field byte, v bool) {
	if v {
		e.number(field, 1)
	}
}

func (e *encoder) text(field byte, v string) {
	if v != "" {
		e.data = append(binary.AppendUvarint(append(e.data, field<<3|wireBytes), uint64(len(v))), v...)
	}
}

// begin starts a nested message, which end finishes.
func (e *encoder) begin(field byte) (start int) {
	e.data = append(e.data, field<<3|wireBytes, 0)
	return len(e.data)
}

func (e *encoder) end(start int) {
	size := len(e.data) - start
	if size < 0x80 { // most fit the one byte that begin left for the size
		e.data[start-1] = byte(size)
		return
	}
	var buffer [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(buffer[:], uint64(size))
	e.data = append(e.data, buffer[1:n]...)
	copy(e.data[start-1+n:], e.data[start:start+size])
	copy(e.data[start-1:], buffer[:n])
}

var errMalformed = errors.New("a field runs past the end of its message, or is of no known type")

// A decoder steps through the fields of one message.
type decoder struct {
	rest []byte
	err  *error // shared with the messages around and inside

	field  uint64
	number uint64
	bytes  []byte
}

func (d *decoder) next() bool {
	if len(d.rest) == 0 || *d.err != nil {
		return false
	}
	key := d.varint()
	d.field, d.number, d.bytes = key>>3, d.varint(), nil
	if wire := key & 7; wire == wireBytes && d.number <= uint64(len(d.rest)) {
		d.number, d.bytes, d.rest = 0, d.rest[:d.number:d.number], d.rest[d.number:]
	} else if wire != wireNumber {
		*d.err = errMalformed
	}
	return *d.err == nil
}

func (d *decoder) varint() uint64 {
	if len(d.rest) > 0 && d.rest[0] < 0x80 {
		v := d.rest[0]
		d.rest = d.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		*d.err = errMalformed
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) message() decoder { return decoder{rest: d.bytes, err: d.err} }

// text shares the decompressed bytes, which are on the heap and never change.
func (d *decoder) text() string { return binread.View(d.bytes) }

func (d *decoder) signed() int64 { return int64(d.number>>1) ^ -int64(d.number&1) }

func (d *decoder) unknown(message string) {
	*d.err = fmt.Errorf("a %s has no field %d", message, d.field)
}
