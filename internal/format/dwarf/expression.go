package dwarf

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/internal/binread"
)

// Describe returns the location as text that does not depend on the layout of
// the file, so that two builds can be compared. name names an address, and
// references to other entries are given by those entries' names. What follows
// an unknown operation is given in hexadecimal.
func (l Location) Describe(name func(address uint64) string) string {
	if l.unit == nil {
		return l.constant
	}
	return l.unit.describe(l.expression, name, 0)
}

func (u *Unit) describe(expression []byte, name func(uint64) string, depth int) string {
	var steps []string
	for r := binread.New("expression", expression); r.Len() > 0; {
		start := r.Offset()
		step, operands := operation(r.U8())
		for _, kind := range operands {
			step += " " + u.describeOperand(&r, kind, name, depth)
		}
		if step == "" || r.Err() != nil {
			steps = append(steps, fmt.Sprintf("[% x]", expression[start:]))
			break
		}
		steps = append(steps, step)
	}
	return strings.Join(steps, ", ")
}

func (u *Unit) describeOperand(r *binread.Reader, kind rune, name func(uint64) string, depth int) string {
	const maxDepth = 4
	switch kind {
	case '1', '2', '4', '8':
		return fmt.Sprint(r.Uint(int(kind - '0')))
	case 'b':
		return fmt.Sprint(int8(r.U8()))
	case 'h':
		return fmt.Sprint(int16(r.U16()))
	case 'w':
		return fmt.Sprint(int32(r.U32()))
	case 'q':
		return fmt.Sprint(int64(r.U64()))
	case 'u':
		return fmt.Sprint(r.ULEB())
	case 's':
		return fmt.Sprint(r.SLEB())
	case 'a':
		return name(r.Uint(u.addressSize))
	case 'A', 'C':
		address, err := u.indexedAddress(r.ULEB())
		if err != nil {
			r.Failf("%v", err)
		}
		if kind == 'C' {
			return fmt.Sprint(address)
		}
		return name(address)
	case 'd':
		return fmt.Sprintf("[% x]", r.Bytes(r.ULEB()))
	case 'D':
		return fmt.Sprintf("[% x]", r.Bytes(uint64(r.U8())))
	case 'e':
		if depth < maxDepth {
			return "(" + u.describe(r.Bytes(r.ULEB()), name, depth+1) + ")"
		}
		return u.describeOperand(r, 'd', name, depth)
	case 't':
		return u.describeReference(u.read(r, formRefUdata))
	case 'r':
		return u.describeReference(u.read(r, formRef2))
	case 'R':
		return u.describeReference(u.read(r, formRef4))
	}
	return u.describeReference(u.read(r, formRefAddr))
}

func (u *Unit) describeReference(reference value) string {
	target, err := u.follow(reference)
	if reference.number != 0 && err == nil {
		if names, _, err := target.plainNames(); err == nil {
			return "<" + cmp.Or(names.Name, "unnamed") + ">"
		}
	}
	return fmt.Sprintf("<%#x>", reference.number)
}

// operation returns the name of an operation (7.7.1), empty if it is unknown,
// and a letter for each operand, as describeOperand reads them. An operation
// that has several encodings has one name.
func operation(code byte) (name, operands string) {
	const lit0, reg0, breg0, regx = 0x30, 0x50, 0x70, 0x90
	switch {
	case code >= lit0 && code < reg0:
		return fmt.Sprint("const ", code-lit0), ""
	case code >= reg0 && code < breg0:
		return fmt.Sprint("reg ", code-reg0), ""
	case code >= breg0 && code < regx:
		return fmt.Sprint("breg ", code-breg0), "s"
	}
	name, operands, _ = strings.Cut(operations[code], " ")
	return name, operands
}

var operations = [256]string{
	0x03: "addr a", 0x06: "deref",
	0x08: "const 1", "const b", "const 2", "const h", "const 4", "const w", "const 8", "const q", "const u", "const s",
	0x12: "dup", "drop", "over", "pick 1", "swap", "rot", "xderef",
	0x19: "abs", "and", "div", "minus", "mod", "mul", "neg", "not", "or", "plus", "plus_uconst u", "shl", "shr", "shra", "xor",
	0x28: "bra h", "eq", "ge", "gt", "le", "lt", "ne", "skip h",
	0x90: "reg u", "fbreg s", "breg us", "piece u", "deref_size 1", "xderef_size 1", "nop", "push_object_address",
	0x98: "call r", "call R", "call G", "form_tls_address", "call_frame_cfa", "bit_piece uu", "implicit_value d", "stack_value",
	0xa0: "implicit_pointer Gs", "addr A", "const C", "entry_value e", "const_type tD", "regval_type ut", "deref_type 1t",
	0xa7: "xderef_type 1t", "convert t", "reinterpret t",
	// GNU's extensions, most of which DWARF 5 adopted.
	0xe0: "form_tls_address", 0xf0: "uninit",
	0xf2: "implicit_pointer Gs", "entry_value e", "const_type tD", "regval_type ut", "deref_type 1t", "convert t",
	0xf9: "reinterpret t", "parameter_ref R", "addr A", "const C", "variable_value G",
}
