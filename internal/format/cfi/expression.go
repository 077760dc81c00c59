package cfi

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Frame is the state that an expression is evaluated in.
type Frame interface {
	Register(column uint16) (uint64, error)
	Load(addr uint64, size int) (uint64, error)
}

// Evaluate runs a DWARF expression (DWARF 5, section 2.5) with the given values on its stack.
func Evaluate(expression []byte, frame Frame, initial ...uint64) (uint64, error) {
	const mostSteps = 1000 // branches can loop
	e := evaluator{r: binread.New("unwind expression", expression), frame: frame, stack: append(make([]uint64, 0, 8), initial...)}
	for steps := 0; e.r.Len() > 0 && e.err == nil; steps++ {
		if steps == mostSteps {
			return 0, fmt.Errorf("an unwind expression runs for more than %d steps", mostSteps)
		}
		e.step()
	}
	if e.err != nil {
		return 0, e.err
	}
	result := e.pop()
	return result, e.r.Err()
}

type evaluator struct {
	r     binread.Reader
	frame Frame
	stack []uint64
	err   error // from the frame
}

func (e *evaluator) push(values ...uint64) { e.stack = append(e.stack, values...) }

func (e *evaluator) pick(depth int) uint64 {
	if depth >= len(e.stack) {
		e.r.Failf("the expression's stack is empty")
		return 0
	}
	return e.stack[len(e.stack)-1-depth]
}

func (e *evaluator) pop() uint64 {
	top := e.pick(0)
	e.stack = e.stack[:max(len(e.stack)-1, 0)]
	return top
}

func (e *evaluator) pushResult(value uint64, err error) {
	e.push(value)
	e.err = err
}

func (e *evaluator) pushRegister(column uint16) {
	value, err := e.frame.Register(column)
	e.pushResult(value+uint64(e.r.SLEB()), err)
}

func (e *evaluator) step() {
	r := &e.r
	switch op := r.U8(); {
	case op == 0x06: // deref
		e.pushResult(e.frame.Load(e.pop(), 8))
	case op == 0x94: // deref_size
		e.pushResult(e.frame.Load(e.pop(), min(int(r.U8()), 8)))
	case op >= 0x08 && op <= 0x0f && op&1 == 0: // const1u to const8u
		e.push(r.Uint(1 << ((op - 0x08) / 2)))
	case op >= 0x08 && op <= 0x0f: // const1s to const8s
		e.push(uint64(r.Int(1 << ((op - 0x08) / 2))))
	case op == 0x10: // constu
		e.push(r.ULEB())
	case op == 0x11: // consts
		e.push(uint64(r.SLEB()))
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
	case op == 0x19: // abs
		value := int64(e.pop())
		e.push(uint64(max(value, -value)))
	case op == 0x1f: // neg
		e.push(-e.pop())
	case op == 0x20: // not
		e.push(^e.pop())
	case op == 0x23: // plus_uconst
		e.push(e.pop() + r.ULEB())
	case op == 0x28 || op == 0x2f: // bra, skip
		if distance := uint64(r.Int(2)); op == 0x2f || e.pop() != 0 {
			r.Seek(r.Offset() + distance)
		}
	case op >= 0x1a && op <= 0x2e:
		right, left := e.pop(), e.pop()
		if (op == 0x1b || op == 0x1d) && right == 0 {
			r.Failf("division by zero")
			return
		}
		e.push(binaryOperation(op, left, right))
	case op >= 0x30 && op <= 0x4f: // lit0 to lit31
		e.push(uint64(op - 0x30))
	case op >= 0x70 && op <= 0x8f: // breg0 to breg31
		e.pushRegister(uint16(op - 0x70))
	case op == 0x92: // bregx
		e.pushRegister(column(r))
	case op == 0x96: // nop
	default:
		r.Failf("operation %#x is not supported in an unwind rule", op)
	}
}

func binaryOperation(op byte, left, right uint64) uint64 {
	var holds bool
	switch a, b := int64(left), int64(right); op {
	case 0x1a:
		return left & right
	case 0x1b:
		return uint64(a / b)
	case 0x1c:
		return left - right
	case 0x1d:
		return left % right
	case 0x1e:
		return left * right
	case 0x21:
		return left | right
	case 0x22:
		return left + right
	case 0x24:
		return left << right
	case 0x25:
		return left >> right
	case 0x26:
		return uint64(a >> right)
	case 0x27:
		return left ^ right
	case 0x29:
		holds = a == b
	case 0x2a:
		holds = a >= b
	case 0x2b:
		holds = a > b
	case 0x2c:
		holds = a <= b
	case 0x2d:
		holds = a < b
	case 0x2e:
		holds = a != b
	}
	if holds {
		return 1
	}
	return 0
}
