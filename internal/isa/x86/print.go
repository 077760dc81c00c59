package x86

import (
	"encoding/binary"
	"strconv"
	"sync"
)

// A Name stands for the displacement, immediate or branch offset that starts
// at Offset in an instruction.
type Name struct {
	Offset int
	Text   string
}

// A Printer writes instructions in AT&T syntax, as GNU objdump does. The zero
// value is ready. It is not safe for concurrent use, and is worth keeping. A
// large library has millions of instructions but only some thousands of shapes,
// and each shape is decoded once.
type Printer struct {
	recent [1 << recentBits]struct {
		shape
		*template
	}
}

const recentBits = 14

// A shape is an instruction's bytes up to its displacement and immediate, which
// they alone determine the size of.
type shape [2]uint64

// maxTemplates bounds the templates when Printers are fed data rather than code.
const maxTemplates = 1 << 16

// A template is the text of a shape. The fields go in at immAt and dispAt, in
// that order, since AT&T syntax puts an immediate first.
type template struct {
	text          string // empty if the shape cannot be printed
	immAt, dispAt int    // zero if the field is not printed
	immMask       uint64 // the operand's size, to which the immediate is extended
	dispScale     int64  // EVEX's compressed displacement
	absolute      bool   // the displacement is the whole address
}

// Append appends the text of the instruction at the start of code, whose
// address is pc, and returns its length, which is at least 1. An instruction
// that cannot be printed, or a byte that starts none, is shown as ".byte".
// code must not be empty.
func (p *Printer) Append(dst, code []byte, pc uint64, names ...Name) ([]byte, int) {
	var in Inst
	t := &unprintable
	if in.Scan(code) {
		t = p.template(&in, code)
	}
	if t.text == "" {
		return appendBytes(dst, code, &in, names), int(in.Len)
	}

	done := 0
	if t.immAt != 0 {
		dst, done = append(dst, t.text[:t.immAt]...), t.immAt
		if name := nameAt(names, in.ImmOff); name != "" {
			dst = append(dst, name...)
		} else if in.Relative {
			target, _ := in.Target(code, pc)
			dst = appendHex(dst, target)
		} else {
			dst = appendHex(dst, uint64(in.Imm(code))&t.immMask)
		}
	}
	if t.dispAt == 0 {
		return append(dst, t.text[done:]...), int(in.Len)
	}
	dst = append(dst, t.text[done:t.dispAt]...)
	name := nameAt(names, in.DispOff)
	switch disp := in.Disp(code) * t.dispScale; {
	case name != "":
		dst = append(dst, name...)
	case t.absolute && in.Prefixes&AddressSize != 0:
		dst = appendHex(dst, uint64(uint32(disp)))
	case disp < 0 && !t.absolute:
		dst = appendHex(append(dst, '-'), uint64(-disp))
	default:
		dst = appendHex(dst, uint64(disp))
	}
	dst = append(dst, t.text[t.dispAt:]...)
	if in.RIPRelative && name == "" {
		target, _ := in.Target(code, pc)
		dst = appendHex(append(dst, "  # "...), target)
	}
	return dst, int(in.Len)
}

var unprintable template

func (p *Printer) template(in *Inst, code []byte) *template {
	var key [16]byte
	copy(key[:], code[:in.ImmOff-in.DispLen])
	if in.immediateIsOpaque() {
		copy(key[in.ImmOff:], code[in.ImmOff:in.Len])
	}
	s := shape{binary.LittleEndian.Uint64(key[:]), binary.LittleEndian.Uint64(key[8:])}
	r := &p.recent[(s[0]^s[1]*31)*0x9e3779b97f4a7c15>>(64-recentBits)]
	if r.shape != s || r.template == nil {
		r.shape, r.template = s, sharedTemplate(s, in, code)
	}
	return r.template
}

// shared holds the templates of all Printers.
var shared struct {
	sync.Mutex
	templates map[shape]*template
}

func sharedTemplate(s shape, in *Inst, code []byte) *template {
	shared.Lock()
	t := shared.templates[s]
	shared.Unlock()
	if t != nil {
		return t
	}
	t = newTemplate(*in, code[:in.Len])
	shared.Lock()
	defer shared.Unlock()
	if shared.templates == nil || len(shared.templates) == maxTemplates {
		shared.templates = make(map[shape]*template)
	}
	shared.templates[s] = t
	return t
}

// immediateIsOpaque reports whether the immediate is not one plain number, so
// that each value needs a template of its own: enter's pair, a comparison's
// predicate, pclmulqdq's halves, or a fourth register.
func (in *Inst) immediateIsOpaque() bool {
	switch op := in.Opcode; in.Map {
	case Map1Byte:
		return op == 0xc8
	case Map0F:
		return op == 0xc2
	case Map0F3A:
		return op == 0x44 || op&^0x21 == 0x1e || in.Encoding == VEX && op >= 0x4a && op <= 0x4c
	}
	return false
}

func nameAt(names []Name, offset uint8) string {
	for _, n := range names {
		if n.Offset == int(offset) {
			return n.Text
		}
	}
	return ""
}

func appendHex(dst []byte, v uint64) []byte {
	return strconv.AppendUint(append(dst, "0x"...), v, 16)
}

// appendBytes keeps the names, so that code that only moved reads the same.
func appendBytes(dst, code []byte, in *Inst, names []Name) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, ".byte  "...)
	for i := uint8(0); i < in.Len; {
		if i > 0 {
			dst = append(dst, ',')
		}
		name := nameAt(names, i)
		switch {
		case name != "" && i == in.DispOff && in.DispLen > 0:
			dst, i = append(dst, name...), i+in.DispLen
		case name != "" && i == in.ImmOff && in.ImmLen > 0:
			dst, i = append(dst, name...), i+in.ImmLen
		default:
			dst, i = append(dst, '0', 'x', digits[code[i]>>4], digits[code[i]&15]), i+1
		}
	}
	return dst
}
