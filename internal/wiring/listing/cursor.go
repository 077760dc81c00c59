// Package listing splits the blocks of a function into lines, and writes them
// with names in place of addresses. The disassembly and the diff share it, so
// that what is compared is what is shown.
package listing

import (
	"unicode"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/code"
)

// A Cursor steps through a block: by instruction, or without an instruction
// set, by reference, string or row of bytes.
type Cursor struct {
	code.Instruction
	Block  *code.Block
	Index  int        // of Block in its function
	Offset int        // in Block
	Refs   []code.Ref // that start in this line, which is long enough to hold them

	set  code.InstructionSet
	rest []code.Ref
}

// NewCursor returns a cursor before the first line of a block.
func NewCursor(set code.InstructionSet, b *code.Block, index int) Cursor {
	return Cursor{Block: b, Index: index, set: set, rest: b.Refs}
}

// Next moves to the next line, if there is one.
func (c *Cursor) Next() bool {
	c.Offset += c.Len
	bytes := c.Block.Bytes[c.Offset:]
	switch {
	case len(bytes) == 0:
		c.Instruction, c.Refs = code.Instruction{}, nil
		return false
	case len(c.rest) > 0 && int(c.rest[0].Offset) == c.Offset && (c.set == nil || c.rest[0].Kind == code.Patched):
		c.Instruction = code.Instruction{Len: max(1, int(c.rest[0].Width))}
	case c.set != nil:
		in := c.set.Scan(bytes, c.Address()) // copied field by field, as it was written: a wider read would stall
		to := &c.Instruction
		to.Len, to.Target, to.Mask, to.Offset, to.Width, to.Jump, to.Padding = in.Len, in.Target, in.Mask, in.Offset, in.Width, in.Jump, in.Padding
	case len(c.rest) > 0:
		c.Instruction = code.Instruction{Len: dataLen(bytes[:int(c.rest[0].Offset)-c.Offset])}
	case elementSize(c.Block) > 0:
		c.Instruction = code.Instruction{Len: min(len(bytes), rowBytes)}
	default:
		c.Instruction = code.Instruction{Len: dataLen(bytes)}
	}
	c.takeRefs()
	return true
}

// takeRefs finds the references of the line.
func (c *Cursor) takeRefs() {
	if c.Refs = nil; len(c.rest) > 0 && int(c.rest[0].Offset) < c.Offset+c.Len {
		c.takeSomeRefs()
	}
}

func (c *Cursor) takeSomeRefs() {
	n := 0
	for ; n < len(c.rest) && int(c.rest[n].Offset) < c.Offset+c.Len; n++ {
		if end := int(c.rest[n].Offset) + int(c.rest[n].Width); end > c.Offset+c.Len {
			c.Instruction = code.Instruction{Len: end - c.Offset}
		}
	}
	c.Refs, c.rest = c.rest[:n], c.rest[n:]
}

// NextSolid moves to the next line that is not padding, and returns the padding
// that it passed.
func (c *Cursor) NextSolid() (padding []byte, more bool) {
	start := c.Offset + c.Len
	for more = c.Next(); more && c.Padding && len(c.Refs) == 0; {
		more = c.Next()
	}
	return c.Block.Bytes[start:c.Offset], more
}

// Address returns where the line stood.
func (c *Cursor) Address() uint64 { return c.Block.Address + uint64(c.Offset) }

// Bytes returns the line's bytes.
func (c *Cursor) Bytes() []byte { return c.Block.Bytes[c.Offset : c.Offset+c.Len] }

// Branch returns the target of a PC-relative operand that no reference covers.
// It is in the same block, or else the source has broken its promise.
func (c *Cursor) Branch() (code.Target, bool) {
	if c.Width == 0 {
		return code.Target{}, false
	}
	field := uint32(c.Offset) + uint32(c.Instruction.Offset)
	for i := range c.Refs {
		if r := &c.Refs[i]; r.Offset < field+uint32(c.Width) && field < r.Offset+max(1, uint32(r.Width)) {
			return code.Target{}, false
		}
	}
	return code.At(c.Index, int64(c.Target-c.Block.Address)), true
}

const (
	rowBytes    = 16
	minTextLen  = 4
	maxTextLine = 200
)

// dataLen returns the length of the first line of some data.
func dataLen(data []byte) int {
	if n := textLen(data); n > 0 {
		return n
	}
	return min(len(data), rowBytes)
}

// textLen returns the length of the line of text that starts data, with its
// newline or NUL, or zero if data does not start with text.
func textLen(data []byte) int {
	n := 0
	for n < min(len(data), maxTextLine) {
		r, size := utf8.DecodeRune(data[n:])
		if r == utf8.RuneError || !unicode.IsPrint(r) && r != '\t' && r != '\n' && r != '\r' {
			break
		}
		if n += size; r == '\n' {
			break
		}
	}
	if n > 0 && n < len(data) && data[n] == 0 {
		n++
	}
	// The first bytes of a double may be letters, as 0.3's are.
	isCutShort := n > 0 && n < min(len(data), 8) && data[n-1] != 0 && data[n-1] != '\n'
	if n <= minTextLen && n < len(data) || isCutShort || startsWithFraction(data) {
		return 0
	}
	return n
}
