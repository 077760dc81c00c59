package codeinfo

import (
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

var errOverlong = errors.New("a number is longer than 32 bits")

// bitReader reads fields of any width, lowest bit first. After an error every
// read gives zero.
type bitReader struct {
	data []byte
	pos  int // in bits
	end  int // the furthest position reached
	err  error
}

func (r *bitReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// bits reads a field of up to 32 bits.
func (r *bitReader) bits(n int) uint32 {
	if at := r.pos >> 3; at+8 <= len(r.data) && uint(n) <= 32 && r.err == nil {
		v := binary.LittleEndian.Uint64(r.data[at:]) >> (r.pos & 7) & (1<<uint(n) - 1)
		r.pos += n
		r.end = max(r.end, r.pos)
		return uint32(v)
	}
	return r.lastBits(n)
}

// lastBits is bits near the end of the data, or after an error.
func (r *bitReader) lastBits(n int) uint32 {
	if n > 32 {
		r.fail(errOverlong)
	}
	if r.pos+n > 8*len(r.data) {
		r.fail(ErrShort)
	}
	if r.err != nil {
		return 0
	}
	var word [8]byte
	copy(word[:], r.data[r.pos/8:])
	v := binary.LittleEndian.Uint64(word[:]) >> (r.pos % 8) & (1<<n - 1)
	r.pos += n
	r.end = max(r.end, r.pos)
	return uint32(v)
}

func (r *bitReader) flag() bool { return r.bits(1) != 0 }

func (r *bitReader) align() { r.pos = (r.pos + 7) &^ 7 }

// count checks that n items of at least width bits each can follow, so that a
// corrupt count allocates no more than the data is long.
func (r *bitReader) count(n uint32, width int) int {
	if uint64(n)*uint64(max(width, 1)) > uint64(max(8*len(r.data)-r.pos, 0)) {
		r.fail(ErrShort)
	}
	if r.err != nil {
		return 0
	}
	return int(n)
}

// chunks reads GC info's variable-length number: groups of base bits, lowest
// first, each followed by a bit that says whether another follows.
func (r *bitReader) chunks(base int) (v uint64, width int) {
	for width < 32 {
		chunk := r.bits(base + 1)
		v |= uint64(chunk&(1<<base-1)) << width
		width += base
		if chunk>>base == 0 {
			return v, width
		}
	}
	r.fail(errOverlong)
	return 0, base
}

func (r *bitReader) unsigned(base int) uint32 {
	v, _ := r.chunks(base)
	return uint32(v)
}

func (r *bitReader) signed(base int) int32 {
	v, width := r.chunks(base)
	return int32(int64(v<<(64-width)) >> (64 - width))
}

// nibbles reads debug info's variable-length number: groups of three bits,
// highest first, each with a bit that says whether another follows.
func (r *bitReader) nibbles() uint32 {
	var v uint32
	for range 11 {
		nibble := r.bits(4)
		v = v<<3 | nibble&7
		if nibble < 8 {
			return v
		}
	}
	r.fail(errOverlong)
	return 0
}

// signedNibbles reads a number whose lowest bit is its sign.
func (r *bitReader) signedNibbles() int32 {
	v := r.nibbles()
	if v&1 != 0 {
		return -int32(v >> 1)
	}
	return int32(v >> 1)
}

func registerName(n uint32) string {
	if n <= uint32(x86.R15) {
		return x86.Reg(n).Name()
	}
	return "reg" + strconv.FormatUint(uint64(n), 10)
}
