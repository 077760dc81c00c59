package native

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/wiring/dwarfvars"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// foundByScan is a value of Frame.FoundBy.
const foundByScan = "stack scan"

// A stepper is one walk's view of the runtime.
type stepper struct {
	*Runtime
	current *site
	// roughSP is an SP that is only a lower bound: arm64's frame record does not give the caller's.
	roughSP process.Addr
	// call is the latest frame, if its variables are wanted.
	call *dwarfvars.Call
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
	if c.Thread.WantsVars {
		s.offerVars(c, frames[len(frames)-len(names):])
	}
	return frames
}

func (s *stepper) offerVars(c *stack.Cursor, frames []stack.Frame) {
	callee := s.call
	if s.call = nil; s.current.module != nil && s.current.kind == stack.Normal && !c.Synthesized && c.SP() != s.roughSP {
		s.call = s.vars.Enter(c, s.current.loaded, frames, callee)
	}
}

func (s *stepper) Step(c *stack.Cursor) error {
	err := s.current.rule(s, c)
	if errors.Is(err, stack.ErrNoRegister) {
		// A stop shows the link register itself, so it settles any doubt where it is harmless.
		if caller, sure := s.links.Caller(c); caller != nil && (sure && !caller.Synthesized || c.Thread.NoStop != "") {
			*c, err = *caller, nil
		}
	}
	if err == nil && c.SP() != s.roughSP {
		s.call.Leave(c)
	}
	return err
}

// stepBadCall steps from a call through a null or wild pointer, which has done nothing but record its return address.
func stepBadCall(s *stepper, c *stack.Cursor) error {
	arrived := c.PC.Addr()
	err := c.StepFrameless(0)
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

// byFramePointer is the last resort. Why says what made it necessary.
func byFramePointer(why error, at frameless) rule {
	return func(s *stepper, c *stack.Cursor) error {
		if at.ok {
			if caller := *c; caller.StepFrameless(at.pushed) == nil && s.isReturnAddress(caller.PC.Addr()) {
				*c = caller
				c.FoundBy = stack.FoundByAnalysis
				return nil
			}
		}
		value, err := c.Register(c.Arch.FP)
		if err != nil {
			return fmt.Errorf("%w; %w", why, err)
		}
		fp := process.Addr(value)
		inStack := fp%8 == 0 && fp >= c.SP() && s.target.MappingAt(fp) == s.target.MappingAt(c.SP())
		// Interpreters push return addresses that follow no call, so any in code will do.
		if !inStack || c.StepFrameRecord(fp) != nil || !s.site(c.PC).isCode {
			return fmt.Errorf("%w, and the frame pointer (%v) leads to no caller", why, fp)
		}
		if c.FoundBy = stack.FoundByFramePointer; c.Arch == arch.ARM64 {
			s.roughSP = c.SP()
		}
		return nil
	}
}
