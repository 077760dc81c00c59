package code

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A printer remembers the shapes that it has decoded, and is for one goroutine at a time.
var (
	x86Printers   = sync.Pool{New: func() any { return new(x86Printer) }}
	arm64Printers = sync.Pool{New: func() any { return new(arm64.Printer) }}
)

// An x86Printer also remembers the whole text of recent short instructions,
// since most of a program is a few thousand of them over and over.
type x86Printer struct {
	x86.Printer
	recent [1 << recentBits]recentText
}

const recentBits = 12

type recentText struct {
	key  uint64 // the instruction's bytes, and a bit that marks their length
	size uint8
	text [55]byte
}

// appendShort appends the text of at most seven bytes that have no named operand.
func (p *x86Printer) appendShort(dst, code []byte, pc uint64) []byte {
	word := code[:min(cap(code), 8)] // what follows is there to be read, and is masked off
	if len(word) < 8 {
		word = append(make([]byte, 0, 8), code...)[:8]
	}
	end := uint64(1) << (8 * len(code))
	key := binary.LittleEndian.Uint64(word)&(end-1) | end
	r := &p.recent[key*0x9e3779b97f4a7c15>>(64-recentBits)]
	if r.key == key {
		// A copy of a fixed size takes no call and no branch.
		dst = slices.Grow(dst, len(r.text))
		*(*[len(r.text)]byte)(dst[len(dst) : len(dst)+len(r.text)]) = r.text
		return dst[:len(dst)+int(r.size)]
	}
	start := len(dst)
	dst = appendEach(dst, code, func(dst []byte, at int) ([]byte, int) { return p.Append(dst, code[at:], pc+uint64(at)) })
	if in := (&amd64Set{}).Scan(code, pc); in.Width == 0 && in.Len == len(code) && len(dst)-start <= len(r.text) {
		r.key, r.size = key, uint8(copy(r.text[:], dst[start:]))
	}
	return dst
}

type amd64Set struct{}

// Scan names its result and has a pointer receiver, which needs no wrapper: copying
// a result just after its small fields were written stalls the processor.
func (*amd64Set) Scan(code []byte, pc uint64) (out Instruction) {
	var in x86.Inst
	in.Scan(code)
	out.Len = int(in.Len)
	switch {
	case in.Relative:
		out.Target, _ = in.Target(code, pc)
		out.Offset, out.Width = in.ImmOff, in.ImmLen
		// With a prefix, a jump is compared by its bytes.
		if cc, ok := in.Condition(); ok && in.ImmOff == 1+uint8(in.Map) {
			out.Jump = 2 + uint16(cc)
		} else if in.Flow == x86.Jump && in.ImmOff == 1 {
			out.Jump = 1
		}
	case in.RIPRelative:
		out.Target, _ = in.Target(code, pc)
		out.Offset, out.Width = in.DispOff, in.DispLen
	default:
		out.Padding = in.IsNop()
	}
	return out
}

func (*amd64Set) AppendText(dst, code []byte, pc uint64, operands []Operand) []byte {
	p := x86Printers.Get().(*x86Printer)
	defer x86Printers.Put(p)
	if len(operands) == 0 && len(code) < 8 {
		return p.appendShort(dst, code, pc)
	}
	var in x86.Inst
	if len(operands) > 0 {
		in.Scan(code)
	}
	isField := func(o Operand) bool {
		return in.DispLen > 0 && o.Offset == int(in.DispOff) || in.ImmLen > 0 && o.Offset == int(in.ImmOff)
	}
	names := make([]x86.Name, 0, 2)
	for _, o := range operands {
		if isField(o) {
			names = append(names, x86.Name{Offset: o.Offset, Text: o.Text})
		}
	}
	dst = appendEach(dst, code, func(dst []byte, at int) ([]byte, int) {
		if at > 0 {
			return p.Append(dst, code[at:], pc+uint64(at))
		}
		return p.Append(dst, code, pc, names...)
	})
	for _, o := range operands {
		if !isField(o) {
			dst = append(append(dst, "  # "...), o.Text...)
		}
	}
	return dst
}

// appendEach prints all of code, which is more than one instruction where a
// reference lies across two.
func appendEach(dst, code []byte, appendAt func(dst []byte, at int) ([]byte, int)) []byte {
	var n int
	for at := 0; at < len(code); at += n {
		if at > 0 {
			dst = append(dst, "; "...)
		}
		dst, n = appendAt(dst, at)
	}
	return dst
}

type arm64Set struct{}

func (arm64Set) Scan(code []byte, pc uint64) Instruction {
	if len(code) < arm64.Len {
		return Instruction{Len: len(code)}
	}
	in := arm64.At(code)
	form, target := in.Relative(pc)
	if form == arm64.None {
		return Instruction{Len: arm64.Len, Padding: in.IsNop()}
	}
	return Instruction{Len: arm64.Len, Target: target, Width: arm64.Len, Mask: form.Mask()}
}

func (arm64Set) AppendText(dst, code []byte, pc uint64, operands []Operand) []byte {
	p := arm64Printers.Get().(*arm64.Printer)
	dst = appendEach(dst, code, func(dst []byte, at int) ([]byte, int) {
		var name string
		if len(operands) > 0 && operands[0].Offset <= at {
			if len(code)-at >= arm64.Len && !arm64.At(code[at:]).IsNop() {
				name = operands[0].Text
			}
			if operands[0].Offset+operands[0].Width <= at+arm64.Len && name != "" {
				operands = operands[1:]
			}
		}
		return p.Append(dst, code[at:], pc+uint64(at), name)
	})
	arm64Printers.Put(p)
	for _, o := range operands {
		dst = append(append(dst, "  // "...), o.Text...)
	}
	return dst
}
