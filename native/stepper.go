package native

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// The values of Frame.FoundBy.
const (
	foundByFramePointer = "frame pointer"
	foundByAnalysis     = "code analysis"
	foundByScan         = "stack scan"
)

// A stepper is one walk's view of the runtime.
type stepper struct {
	*Runtime
	current *site
	// roughSP is an SP that is only a lower bound: arm64's frame record does not give the caller's.
	roughSP process.Addr
}

func (s *stepper) Owns(c *stack.Cursor) bool {
	if s.current == nil || s.current.pc != c.PC {
		s.current = s.site(c.PC)
	}
	return s.current.isCode || c.PC.IsExact()
}

func (s *stepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	frame := c.Frame()
	frame.Runtime, frame.Kind, frame.Module = "native", s.current.kind, s.current.loaded
	if !s.current.isCode {
		frame.Note = "this address holds no code"
	}
	names := s.names(s.current)
	if c.Synthesized { // it stands for the function as a whole
		names = names[len(names)-1:]
	}
	for i, name := range names {
		frame.Function, frame.File, frame.Line, frame.Inlined = name.Function, name.File, name.Line, i < len(names)-1
		frames = append(frames, frame)
	}
	return frames
}

func (s *stepper) Step(c *stack.Cursor) error {
	err := s.current.rule(s, c)
	if _, hasLink := c.Regs.Get(arch.X30); errors.Is(err, stack.ErrNoRegister) && c.Arch == arch.ARM64 && !hasLink && c.Thread.NoStop != "" && s.recoverLink(c) {
		err = s.current.rule(s, c)
		c.FoundBy = foundByAnalysis
	}
	return err
}

// word reads from the stack.
func word(c *stack.Cursor, addr process.Addr) (uint64, error) {
	if view, err := c.Stack.View(addr); err != nil {
		return 0, err
	} else if len(view) >= 8 {
		return binary.LittleEndian.Uint64(view), nil
	}
	r := process.Reader{Memory: c.Stack}
	value := r.U64(addr)
	return value, r.Err
}

// register returns a register that the step cannot do without.
func register(c *stack.Cursor, reg arch.Reg) (uint64, error) {
	if value, known := c.Regs.Get(reg); known {
		return value, nil
	}
	err := fmt.Errorf("%w (number %d), and the frame at %v hangs on it", stack.ErrNoRegister, reg, c.PC.Addr())
	if c.Thread.NoStop != "" {
		err = advice.Errorf("%w; the thread was not stopped: %s", err, c.Thread.NoStop)
	}
	return 0, err
}

// returnTo moves the cursor to a caller, whose other registers are already set.
func (s *stepper) returnTo(c *stack.Cursor, returnAddress uint64, sp process.Addr) error {
	if returnAddress == 0 {
		return errors.New("the return address is 0: the bottom of a coroutine, or an overwritten stack")
	}
	c.PC = stack.Return(s.unsigned(returnAddress))
	c.Regs.Set(c.Arch.SP, uint64(sp))
	return nil
}

// unsigned removes an arm64 signature. Without the kernel's mask, it is all that lies above 48 bits.
func (r *Runtime) unsigned(pointer uint64) process.Addr {
	mask := r.target.PointerMask
	if r.target.Arch == arch.ARM64 {
		mask |= 0xffff << 48
	}
	return process.Addr(pointer) &^ mask
}

// stepFrameless steps from code that has pushed this many bytes since it was called, and saved nothing.
func (s *stepper) stepFrameless(c *stack.Cursor, pushed process.Addr) (err error) {
	var returnAddress uint64
	sp := c.SP() + pushed
	if c.Arch == arch.ARM64 {
		returnAddress, err = register(c, arch.X30)
	} else {
		returnAddress, err = word(c, sp)
		sp += 8
	}
	if err != nil {
		return err
	}
	c.Regs.Keep(c.Arch.CalleeSaved)
	return s.returnTo(c, returnAddress, sp)
}

// stepBadCall steps from a call through a null or wild pointer, which has done nothing but record its return address.
func stepBadCall(s *stepper, c *stack.Cursor) error {
	arrived := c.PC.Addr()
	err := s.stepFrameless(c, 0)
	if errors.Is(err, stack.ErrNoRegister) || err == nil && s.isReturnAddress(c.PC.Addr()) {
		return err
	}
	return advice.Errorf("%v is not in code, and no call led there; the stack may be overwritten", arrived)
}

// sigcontextOffset is where the registers are in a signal frame. SP is at the ucontext on x86-64, and at a siginfo before it on arm64.
func sigcontextOffset(a *arch.Arch) process.Addr {
	if a == arch.ARM64 {
		return 128 + 176 + 8
	}
	return 40
}

// stepSignal reads the interrupted registers from the kernel's struct rt_sigframe.
func stepSignal(_ *stepper, c *stack.Cursor) error {
	r := process.Reader{Memory: c.Stack}
	words := r.Bytes(c.SP()+sigcontextOffset(c.Arch), 8*c.Arch.Sigcontext.Words)
	if r.Err == nil {
		c.PC = stack.Exact(c.Regs.Load(c.Arch.Sigcontext, words))
	}
	return r.Err
}

// stepFrameRecord follows the frame pointer to the pair of saved frame pointer and return address.
func (s *stepper) stepFrameRecord(c *stack.Cursor, fp process.Addr) error {
	r := process.Reader{Memory: c.Stack}
	callerFP, returnAddress := r.U64(fp), r.U64(fp+8)
	if r.Err != nil {
		return r.Err
	}
	c.Regs.Keep(0)
	c.Regs.Set(c.Arch.FP, callerFP)
	return s.returnTo(c, returnAddress, fp+16)
}

// byFramePointer is the last resort. Why says what made it necessary.
func byFramePointer(why error, at frameless) rule {
	return func(s *stepper, c *stack.Cursor) error {
		if at.ok {
			if caller := *c; s.stepFrameless(&caller, at.pushed) == nil && s.isReturnAddress(caller.PC.Addr()) {
				*c = caller
				c.FoundBy = foundByAnalysis
				return nil
			}
		}
		value, err := register(c, c.Arch.FP)
		if err != nil {
			return fmt.Errorf("%w; %w", why, err)
		}
		fp := process.Addr(value)
		inStack := fp%8 == 0 && fp >= c.SP() && s.target.MappingAt(fp) == s.target.MappingAt(c.SP())
		// Interpreters push return addresses that follow no call, so any in code will do.
		if !inStack || s.stepFrameRecord(c, fp) != nil || !s.site(c.PC).isCode {
			return fmt.Errorf("%w, and the frame pointer (%v) leads to no caller", why, fp)
		}
		if c.FoundBy = foundByFramePointer; c.Arch == arch.ARM64 {
			s.roughSP = c.SP()
		}
		return nil
	}
}
