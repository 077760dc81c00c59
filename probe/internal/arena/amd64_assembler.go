package arena

import (
	"encoding/binary"
	"fmt"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// An amd64Writer writes x86-64 code.
type amd64Writer struct{ *builder }

// An opcode is its bytes, the first in the highest place, and these flags.
type opcode uint32

const (
	wide   opcode = 1 << 31 // REX.W
	locked opcode = 1 << 30
)

// Each takes a register and a register-or-memory operand. The name tells which is written.
const (
	opLoad     = wide | 0x8b
	opLoad16   = opcode(0x0fb7)
	opStore    = wide | 0x89
	opLea      = wide | 0x8d
	opAdd      = wide | 0x03
	opSub      = wide | 0x2b
	opOr       = wide | 0x0b
	opCompare  = wide | 0x3b
	opTest     = wide | 0x85
	opXor32    = opcode(0x33)
	opBSR      = wide | 0x0fbd
	opMulBy    = wide | 0x69 // and four bytes
	opMulBy32  = opcode(0x69)
	opShrd     = wide | 0x0fac // and one byte
	opExchange = locked | wide | 0x0fb1
	opFetchAdd = locked | wide | 0x0fc1
)

// A unary is an opcode whose register field extends it.
type unary struct {
	opcode
	digit x86.Reg
}

var (
	opIncrement       = unary{wide | 0xff, 0}
	opLockedIncrement = unary{locked | wide | 0xff, 0}
	opMul             = unary{wide | 0xf7, 4}
	// These take one byte.
	opShiftLeft    = unary{wide | 0xc1, 4}
	opShiftRight   = unary{wide | 0xc1, 5}
	opCompareSmall = unary{wide | 0x83, 7}
	opOrSmall      = unary{wide | 0x83, 1}
	// These take four.
	opSet       = unary{wide | 0xc7, 0}
	opAnd       = unary{wide | 0x81, 4}
	opCompareTo = unary{wide | 0x81, 7}
)

// An operand is one of the first eight registers, or memory at base + index<<shift + offset.
type operand struct {
	memory      bool
	base, index x86.Reg
	shift       byte
	offset      int32
}

func reg(r x86.Reg) operand { return operand{base: r} }

func at(base x86.Reg, offset int) operand { return indexed(base, x86.RSP, 0, offset) }

func indexed(base, index x86.Reg, shift byte, offset int) operand {
	return operand{true, base, index, shift, int32(offset)}
}

func imm32(v int) []byte { return []byte{byte(v), byte(v >> 8), byte(v >> 16), byte(v >> 24)} }

func (a amd64Writer) op(op opcode, r x86.Reg, m operand, immediate ...byte) {
	code := make([]byte, 0, x86.MaxLen)
	if op&locked != 0 {
		code = append(code, 0xf0)
	}
	if op&wide != 0 {
		code = append(code, 0x48)
	}
	if op&0xff00 != 0 {
		code = append(code, byte(op>>8))
	}
	code = append(code, byte(op))
	sib := m.shift<<6 | byte(m.index)<<3 | byte(m.base)
	switch field := byte(r) << 3; {
	case !m.memory:
		code = append(code, 0xc0|field|byte(m.base))
	case m.offset == int32(int8(m.offset)):
		code = append(code, 0x44|field, sib, byte(m.offset))
	default:
		code = append(append(code, 0x84|field, sib), imm32(int(m.offset))...)
	}
	a.raw(append(code, immediate...)...)
}

func (a amd64Writer) unary(op unary, m operand, immediate ...byte) {
	a.op(op.opcode, op.digit, m, immediate...)
}

func (a amd64Writer) constant(r x86.Reg, value uint64) {
	a.raw(binary.LittleEndian.AppendUint64([]byte{0x48, 0xb8 + byte(r)}, value)...)
}

// moveSP adds to the stack pointer, and leaves the flags alone.
func (a amd64Writer) moveSP(by int) { a.op(opLea, x86.RSP, at(x86.RSP, by)) }

// The condition codes.
const (
	below        = 0x2
	equal        = 0x4
	notEqual     = 0x5
	belowOrEqual = 0x6
	notSign      = 0x9
	lessOrEqual  = 0xe
)

func (a amd64Writer) jump(to *label)            { a.branch(to, 0xe9) }
func (a amd64Writer) call(to *label)            { a.branch(to, 0xe8) }
func (a amd64Writer) jumpIf(cc byte, to *label) { a.branch(to, 0x0f, 0x80|cc) }

// branch writes an instruction whose last four bytes are the distance to a label.
func (a amd64Writer) branch(to *label, head ...byte) {
	a.raw(head...)
	a.code = append(a.code, 0, 0, 0, 0)
	a.refer(to)
}

func (a amd64Writer) link(end int, to uint64) { a.aim(a.code[end-4:], a.base+uint64(end), to) }

// aim fills a four-byte field with the distance from one address to another.
func (a amd64Writer) aim(field []byte, from, to uint64) {
	distance := int64(to - from)
	if distance != int64(int32(distance)) {
		a.err = fmt.Errorf("%#x is more than 2 GB from its trampoline", to)
	}
	binary.LittleEndian.PutUint32(field, uint32(distance))
}
