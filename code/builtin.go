package code

import (
	"sync"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A printer remembers the shapes that it has decoded, and is for one goroutine at a time.
var (
	x86Printers   = sync.Pool{New: func() any { return new(x86.Printer) }}
	arm64Printers = sync.Pool{New: func() any { return new(arm64.Printer) }}
)

type amd64Set struct{}

func (amd64Set) Scan(code []byte, pc uint64) Instruction {
	var in x86.Inst
	in.Scan(code)
	out := Instruction{Len: int(in.Len)}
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

func (amd64Set) AppendText(dst, code []byte, pc uint64, operands []Operand) []byte {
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
	p := x86Printers.Get().(*x86.Printer)
	dst = appendEach(dst, code, func(dst []byte, at int) ([]byte, int) {
		if at > 0 {
			return p.Append(dst, code[at:], pc+uint64(at))
		}
		return p.Append(dst, code, pc, names...)
	})
	x86Printers.Put(p)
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
	for at, n := 0, 0; at < len(code); at += n {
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
