package stack

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// This file has the moves that the steppers of machine code are made of.

// FoundByFramePointer and FoundByAnalysis are the values of FoundBy that several worlds use.
const (
	FoundByFramePointer = "frame pointer"
	FoundByAnalysis     = "code analysis"
)

// Word reads eight bytes of the stack.
func (c *Cursor) Word(addr process.Addr) (uint64, error) {
	if view, err := c.Stack.View(addr); err != nil {
		return 0, err
	} else if len(view) >= 8 {
		return binary.LittleEndian.Uint64(view), nil
	}
	r := process.Reader{Memory: c.Stack}
	value := r.U64(addr)
	return value, r.Err
}

// Register returns a register that a step cannot do without. Its error wraps ErrNoRegister.
func (c *Cursor) Register(reg arch.Reg) (uint64, error) {
	if value, known := c.Regs.Get(reg); known {
		return value, nil
	}
	err := fmt.Errorf("%w (number %d), and the frame at %v hangs on it", ErrNoRegister, reg, c.PC.Addr())
	if c.Thread.NoStop != "" {
		err = advice.Errorf("%w; the thread was not stopped: %s", err, c.Thread.NoStop)
	}
	return 0, err
}

// Unsigned removes an arm64 signature from a code pointer. Without the kernel's mask, it is all that lies above 48 bits.
func (c *Cursor) Unsigned(pointer uint64) process.Addr {
	mask := c.pointerMask
	if c.Arch == arch.ARM64 {
		mask |= 0xffff << 48
	}
	return process.Addr(pointer) &^ mask
}

// ReturnTo moves the cursor to a caller, whose other registers are already set.
func (c *Cursor) ReturnTo(returnAddress uint64, sp process.Addr) error {
	if returnAddress == 0 {
		return errors.New("the return address is 0: the bottom of a coroutine, or an overwritten stack")
	}
	c.PC = Return(c.Unsigned(returnAddress))
	c.Regs.Set(c.Arch.SP, uint64(sp))
	return nil
}

// StepFrameless steps from code that has pushed this many bytes since it was called, and saved nothing.
func (c *Cursor) StepFrameless(pushed process.Addr) (err error) {
	var returnAddress uint64
	sp := c.SP() + pushed
	if c.Arch == arch.ARM64 {
		returnAddress, err = c.Register(arch.X30)
	} else {
		returnAddress, err = c.Word(sp)
		sp += 8
	}
	if err != nil {
		return err
	}
	c.Regs.Keep(c.Arch.CalleeSaved)
	return c.ReturnTo(returnAddress, sp)
}

// StepFrameRecord steps by the pair of saved frame pointer and return address at fp.
func (c *Cursor) StepFrameRecord(fp process.Addr) error {
	r := process.Reader{Memory: c.Stack}
	callerFP, returnAddress := r.U64(fp), r.U64(fp+8)
	if r.Err != nil {
		return r.Err
	}
	c.Regs.Keep(0)
	c.Regs.Set(c.Arch.FP, callerFP)
	return c.ReturnTo(returnAddress, fp+16)
}

// RecoverLink works out the link register of an arm64 leaf function in a module, for a
// thread that must not be stopped. SP is still the caller's, and the caller's own
// return address lies there: first in Go, and second in gcc's frame record.
// The call before that address names the caller, and it must call the leaf in just one place.
// extent gives the function that holds an address of the module's file, or no size.
func (c *Cursor) RecoverLink(m *process.Module, extent func(addr uint64) (start, size uint64)) bool {
	const longestFunction = 512 << 10 // bounds the search of a caller
	file, err := modulefile.Of(m)
	if _, hasLink := c.Regs.Get(arch.X30); err != nil || c.Arch != arch.ARM64 || hasLink || c.Thread.NoStop == "" {
		return false
	}
	leaf, leafSize := extent(m.FileAddr(c.PC.Lookup()))
	callAt := func(addr uint64) (target uint64) {
		if text := file.From(addr); len(text) >= arm64.Len && arm64.At(text).Flow() == arm64.Call {
			_, target = arm64.At(text).Relative(addr)
		}
		return target
	}
	for _, slot := range []process.Addr{c.SP(), c.SP() + 8} {
		outer, _ := c.Word(slot)
		caller := callAt(m.FileAddr(c.Unsigned(outer)) - arm64.Len)
		start, size := extent(caller)
		if leafSize == 0 || caller == 0 || start != caller || size > longestFunction {
			continue
		}
		var returns []uint64
		for at := start; at < start+size; at += arm64.Len {
			if callAt(at) == leaf {
				returns = append(returns, at+arm64.Len)
			}
		}
		if len(returns) == 1 {
			c.Regs.Set(arch.X30, returns[0]+uint64(m.Bias))
			return true
		}
	}
	return false
}
