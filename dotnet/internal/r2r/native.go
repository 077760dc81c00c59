package r2r

import (
	"math/bits"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A cursor reads the runtime's "native format" anywhere in one PE section.
type cursor struct {
	binread.Reader
	base uint32 // the section's RVA
}

func (m *Image) cursorAt(name string, rva uint32) cursor {
	base := rva
	if s := m.File.SectionAt(rva); s != nil {
		base = s.RVA
	}
	data, err := m.File.From(base)
	c := cursor{binread.New(name, data), base}
	if err != nil {
		c.Failf("%v", err)
	}
	c.jump(rva)
	return c
}

func (c *cursor) rva() uint32 { return c.base + uint32(c.Offset()) }

func (c *cursor) jump(rva uint32) { c.Seek(uint64(rva - c.base)) }

// integer reads a number whose length is the count of its lowest set bits, and
// returns it with its width.
func (c *cursor) integer() (value uint32, width int) {
	first := c.U8()
	extra := bits.TrailingZeros8(^first)
	switch {
	case extra == 4:
		return c.U32(), 32
	case extra > 4:
		c.Failf("%#x starts no number", first)
		return 0, 32
	}
	value = uint32(first)
	for i := range extra {
		value |= uint32(c.U8()) << (8 + 8*i)
	}
	return value >> (extra + 1), 7 * (extra + 1)
}

func (c *cursor) unsigned() uint32 {
	value, _ := c.integer()
	return value
}

func (c *cursor) signed() int32 {
	value, width := c.integer()
	return int32(value<<(32-width)) >> (32 - width)
}

// An array is sparse: an index of blocks, each a binary tree of 16 elements.
type array struct {
	base      uint32
	length    uint32
	indexSize uint32
}

const arrayBlock = 16

func (c *cursor) array() array {
	header := c.unsigned()
	return array{base: c.rva(), length: header >> 2, indexSize: 1 << min(header&3, 2)}
}

// seek moves c to an element, and reports whether there is one.
func (a array) seek(c *cursor, index uint32) bool {
	if index >= a.length {
		return false
	}
	c.jump(a.base + index/arrayBlock*a.indexSize)
	c.jump(a.base + uint32(c.Uint(int(a.indexSize))))
	for bit := uint32(arrayBlock / 2); bit > 0; bit >>= 1 {
		at, node := c.rva(), c.unsigned()
		switch {
		case index&bit != 0 && node&2 != 0:
			c.jump(at + node>>2)
		case index&bit == 0 && node&1 != 0:
		default: // a subtree with a single element names it
			return node == index%arrayBlock<<2 && c.Err() == nil
		}
	}
	return c.Err() == nil
}

// hashtable returns the RVA of each entry of the hash table at c.
func (c *cursor) hashtable() []uint32 {
	header := c.U8()
	base, indexSize := c.rva(), 1<<(header&3)
	if header>>2 > 31 {
		c.Failf("a hash table cannot have 2^%d buckets", header>>2)
	}
	// The buckets lie end to end, so the first and last offsets bound them all.
	start := base + uint32(c.Uint(indexSize))
	c.Skip((1<<(header>>2&31) - 1) * uint64(indexSize))
	end := base + uint32(c.Uint(indexSize))
	var entries []uint32
	for c.jump(start); c.rva() < end && c.Err() == nil; {
		c.Skip(1) // a byte of the hash
		at := c.rva()
		entries = append(entries, at+uint32(c.signed()))
	}
	return entries
}
