package native

import (
	"errors"
	"fmt"
	"sync"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// cfiRule steps by a row of call frame information.
func cfiRule(at *site, fde *cfi.FDE, row *cfi.Row) rule {
	returnAddress := row.Rule(fde.CIE.ReturnAddress)
	if returnAddress.Kind == cfi.Undefined {
		return fail(stack.ErrBottom)
	}
	frame := sync.OnceValue(func() x86.Frame { return at.module.frameAt(fde.Start, fde.End, false, at) })
	return func(s *stepper, c *stack.Cursor) error {
		cfa, err := s.findCFA(c, row)
		if _, hasFP := c.FP(); errors.Is(err, stack.ErrNoRegister) && !hasFP && c.Arch == arch.AMD64 {
			if s.recoverFP(c, frame(), at.module.Bias+process.Addr(fde.Start)) {
				s.call.Learn(c)
				cfa, err = s.findCFA(c, row)
			}
		}
		if err != nil {
			return err
		}
		pc, err := recoverColumn(c, &returnAddress, cfa)
		if err != nil {
			return err
		}
		caller := c.Regs
		caller.Keep(c.Arch.CalleeSaved)
		caller.Set(c.Arch.SP, cfa)
		for i := range row.Rules {
			rule := &row.Rules[i]
			// A caller's link register is dead, but not that of an interrupted frame.
			if rule.Column >= uint16(len(c.Arch.PRStatus.Regs)) || rule.Column == returnAddress.Column && !fde.CIE.Signal {
				continue
			}
			if value, err := recoverColumn(c, rule, cfa); err == nil {
				caller.Set(arch.Reg(rule.Column), value)
			} else if arch.Reg(rule.Column) != c.Arch.SP {
				caller.Keep(^(1 << rule.Column))
			}
		}
		if c.Regs = caller; fde.CIE.Signal {
			c.PC = stack.Exact(process.Addr(pc))
			return nil
		}
		return c.ReturnTo(pc, c.SP())
	}
}

// findCFA returns the canonical frame address: the caller's SP before its call.
func (s *stepper) findCFA(c *stack.Cursor, row *cfi.Row) (uint64, error) {
	if c.SP() == s.roughSP {
		// The frame pointer points at its own saved value, whose place the row gives.
		fp, _ := c.FP()
		saved := row.Rule(uint16(c.Arch.FP))
		if saved.Kind != cfi.AtOffset {
			return 0, fmt.Errorf("the frame at %v has no frame pointer, and its callee has no unwind rule", c.PC.Addr())
		}
		c.FoundBy = stack.FoundByFramePointer
		return uint64(fp) - uint64(saved.Offset), nil
	}
	switch row.CFA.Kind {
	case cfi.InRegister:
		base, err := frameOf{c}.Register(row.CFA.From)
		return base + uint64(row.CFA.Offset), err
	case cfi.IsExpression:
		return dwarf.Evaluate(row.CFA.Expression, frameOf{c})
	}
	return 0, fmt.Errorf("the unwind rule for %v defines no frame address", c.PC.Addr())
}

// recoverColumn returns the value that a register had in the caller.
func recoverColumn(c *stack.Cursor, rule *cfi.Rule, cfa uint64) (uint64, error) {
	switch rule.Kind {
	case cfi.AtOffset:
		slot := process.Addr(cfa + uint64(rule.Offset))
		value, err := c.Word(slot)
		if err != nil && slot < c.SP() && c.PC.IsExact() {
			// An epilogue has popped it. gcc leaves the rule as it was, and a perf sample has nothing below SP.
			return frameOf{c}.Register(rule.Column)
		}
		return value, err
	case cfi.IsOffset:
		return cfa + uint64(rule.Offset), nil
	case cfi.InRegister:
		return frameOf{c}.Register(rule.From)
	case cfi.IsExpression, cfi.AtExpression:
		result, err := dwarf.Evaluate(rule.Expression, frameOf{c}, cfa)
		if err != nil || rule.Kind == cfi.IsExpression {
			return result, err
		}
		return c.Word(process.Addr(result))
	case cfi.Undefined:
		return 0, errUndefined
	}
	return frameOf{c}.Register(rule.Column)
}

var errUndefined = errors.New("the register was not saved")

// frameOf lets DWARF expressions read a cursor.
type frameOf struct{ c *stack.Cursor }

func (f frameOf) Register(column uint16) (uint64, error) {
	switch count := uint16(len(f.c.Arch.PRStatus.Regs)); {
	case column == count: // the PC follows the general registers on both architectures
		return uint64(f.c.PC.Addr()), nil
	case column > count:
		return 0, fmt.Errorf("the unwind rule for %v needs register %d, which is not a general register", f.c.PC.Addr(), column)
	}
	return f.c.Register(arch.Reg(column))
}

func (f frameOf) Load(addr uint64, size int) (uint64, error) {
	r := process.Reader{Memory: f.c.Stack}
	value := binread.New("", r.Bytes(process.Addr(addr), size))
	return value.Uint(size), r.Err
}
