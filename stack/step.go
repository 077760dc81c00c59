package stack

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/advice"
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
