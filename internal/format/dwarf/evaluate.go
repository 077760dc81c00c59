package dwarf

import (
	"cmp"
	"math"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Machine is the state that an expression is evaluated in.
type Machine interface {
	Register(number uint16) (uint64, error)
	Load(addr uint64, size int) (uint64, error)
}

// Evaluate runs an expression of call frame information (2.5), with the given values on its stack.
func Evaluate(expression []byte, machine Machine, initial ...uint64) (uint64, error) {
	e := evaluator{r: binread.New("expression", expression), machine: machine, stack: make([]operand, 0, 8)}
	for _, value := range initial {
		e.push(operand{bits: value})
	}
	for e.more() {
		if op := e.r.U8(); !e.step(op) {
			e.r.Failf("operation %#x is not supported in an unwind rule", op)
		}
	}
	result := e.pop()
	return result.bits, e.failure()
}

// An operand is an entry of the stack (2.5.1). Its bits are extended to 64, as its sign demands.
type operand struct {
	bits uint64
	operandType
}

// The zero operandType is the generic type: a word of no particular sign.
type operandType struct {
	kind Kind
	size uint8
}

func (t operandType) of(bits uint64) operand {
	if t.size == 0 {
		return operand{bits: bits}
	}
	unused := 64 - 8*t.size
	if t.kind == Signed {
		return operand{uint64(int64(bits<<unused) >> unused), t}
	}
	return operand{bits << unused >> unused, t}
}

func (t operandType) ofFloat(x float64) operand {
	if t.size == 4 {
		return operand{uint64(math.Float32bits(float32(x))), t}
	}
	return operand{math.Float64bits(x), t}
}

func (o operand) float() float64 {
	switch {
	case o.kind == Signed:
		return float64(int64(o.bits))
	case o.kind != Float:
		return float64(o.bits)
	case o.size == 4:
		return float64(math.Float32frombits(uint32(o.bits)))
	}
	return math.Float64frombits(o.bits)
}

func (o operand) convert(to operandType) operand {
	switch {
	case to.kind == Float:
		return to.ofFloat(o.float())
	case o.kind == Float && to.kind == Unsigned:
		return to.of(uint64(o.float()))
	case o.kind == Float:
		return to.of(uint64(int64(o.float())))
	}
	return to.of(o.bits)
}

// An evaluator has the operations that need nothing but a Machine.
type evaluator struct {
	r       binread.Reader
	machine Machine
	stack   []operand
	steps   int
	err     error // from the machine
}

// more reports whether there is another operation to run.
func (e *evaluator) more() bool {
	const mostSteps = 1000 // branches can loop
	if e.steps++; e.steps > mostSteps {
		e.r.Failf("it runs for more than %d steps", mostSteps)
	}
	return e.r.Len() > 0 && e.err == nil
}

func (e *evaluator) failure() error { return cmp.Or(e.err, e.r.Err()) }

func (e *evaluator) push(values ...operand) { e.stack = append(e.stack, values...) }

func (e *evaluator) pushWord(value uint64, err error) {
	e.push(operand{bits: value})
	e.err = cmp.Or(e.err, err)
}

func (e *evaluator) pick(depth int) operand {
	if depth >= len(e.stack) {
		e.r.Failf("the expression's stack is empty")
		return operand{}
	}
	return e.stack[len(e.stack)-1-depth]
}

func (e *evaluator) pop() operand {
	top := e.pick(0)
	e.stack = e.stack[:max(len(e.stack)-1, 0)]
	return top
}

func (e *evaluator) registerNumber() uint16 { return uint16(min(e.r.ULEB(), math.MaxUint16)) }

func (e *evaluator) pushRegister(number uint16) {
	value, err := e.machine.Register(number)
	e.pushWord(value+uint64(e.r.SLEB()), err)
}

// step runs an operation, and reports whether it knows it.
func (e *evaluator) step(op byte) bool {
	switch r := &e.r; {
	case op == 0x06: // deref
		e.pushWord(e.machine.Load(e.pop().bits, 8))
	case op == 0x94: // deref_size
		e.pushWord(e.machine.Load(e.pop().bits, min(int(r.U8()), 8)))
	case op >= 0x08 && op <= 0x0f && op&1 == 0: // const1u to const8u
		e.pushWord(r.Uint(1<<((op-0x08)/2)), nil)
	case op >= 0x08 && op <= 0x0f: // const1s to const8s
		e.pushWord(uint64(r.Int(1<<((op-0x08)/2))), nil)
	case op == 0x10: // constu
		e.pushWord(r.ULEB(), nil)
	case op == 0x11: // consts
		e.pushWord(uint64(r.SLEB()), nil)
	case op == 0x12: // dup
		e.push(e.pick(0))
	case op == 0x13: // drop
		e.pop()
	case op == 0x14: // over
		e.push(e.pick(1))
	case op == 0x15: // pick
		e.push(e.pick(int(r.U8())))
	case op == 0x16: // swap
		e.push(e.pop(), e.pop())
	case op == 0x17: // rot
		first, second, third := e.pop(), e.pop(), e.pop()
		e.push(first, third, second)
	case op == opAbs || op == opNeg || op == opNot:
		e.push(unaryOperation(op, e.pop()))
	case op == 0x23: // plus_uconst
		top := e.pop()
		e.push(top.of(top.bits + r.ULEB()))
	case op == 0x28 || op == 0x2f: // bra, skip
		if distance := uint64(r.Int(2)); op == 0x2f || e.pop().bits != 0 {
			r.Seek(r.Offset() + distance)
		}
	case op >= opAnd && op <= opNe:
		right, left := e.pop(), e.pop()
		e.push(e.binaryOperation(op, left, right))
	case op >= 0x30 && op <= 0x4f: // lit0 to lit31
		e.pushWord(uint64(op-0x30), nil)
	case op >= 0x70 && op <= 0x8f: // breg0 to breg31
		e.pushRegister(uint16(op - 0x70))
	case op == 0x92: // bregx
		e.pushRegister(e.registerNumber())
	case op == 0x96: // nop
	default:
		return false
	}
	return true
}

// The arithmetic and comparisons (7.7.1).
const (
	opAbs = 0x19 + iota
	opAnd
	opDiv
	opMinus
	opMod
	opMul
	opNeg
	opNot
	opOr
	opPlus
	_
	opShl
	opShr
	opShra
	opXor
	_
	opEq
	opGe
	opGt
	opLe
	opLt
	opNe
)

func unaryOperation(op byte, o operand) operand {
	switch {
	case op == opNot:
		return o.of(^o.bits)
	case o.kind == Float && op == opAbs:
		return o.ofFloat(math.Abs(o.float()))
	case o.kind == Float:
		return o.ofFloat(-o.float())
	case op == opAbs && (o.kind == Unsigned || int64(o.bits) >= 0):
		return o
	}
	return o.of(-o.bits)
}

// binaryOperation treats the generic type as signed, but for a remainder.
func (e *evaluator) binaryOperation(op byte, left, right operand) operand {
	a, b := left.bits, right.bits
	switch {
	case left.kind == Float:
		return e.floatOperation(op, left, right.float())
	case (op == opDiv || op == opMod) && b == 0:
		e.r.Failf("division by zero")
		return operand{}
	case op >= opEq && left.kind == Unsigned:
		return compare(op, a, b)
	case op >= opEq:
		return compare(op, int64(a), int64(b))
	case op == opDiv && left.kind != Unsigned:
		return left.of(uint64(int64(a) / int64(b)))
	case op == opMod && left.kind == Signed:
		return left.of(uint64(int64(a) % int64(b)))
	}
	switch op {
	case opAnd:
		a &= b
	case opDiv:
		a /= b
	case opMinus:
		a -= b
	case opMod:
		a %= b
	case opMul:
		a *= b
	case opOr:
		a |= b
	case opPlus:
		a += b
	case opShl:
		a <<= b
	case opShr:
		a = operandType{Unsigned, left.size}.of(a).bits >> b
	case opShra:
		a = uint64(int64(operandType{Signed, left.size}.of(a).bits) >> b)
	case opXor:
		a ^= b
	}
	return left.of(a)
}

func (e *evaluator) floatOperation(op byte, left operand, b float64) operand {
	switch a := left.float(); {
	case op >= opEq:
		return compare(op, a, b)
	case op == opDiv:
		return left.ofFloat(a / b)
	case op == opMinus:
		return left.ofFloat(a - b)
	case op == opMul:
		return left.ofFloat(a * b)
	case op == opPlus:
		return left.ofFloat(a + b)
	}
	e.r.Failf("operation %#x is not for floating point", op)
	return operand{}
}

func compare[T cmp.Ordered](op byte, a, b T) operand {
	if holds := [...]bool{a == b, a >= b, a > b, a <= b, a < b, a != b}; holds[op-opEq] {
		return operand{bits: 1}
	}
	return operand{}
}
