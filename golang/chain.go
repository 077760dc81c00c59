package golang

import (
	"errors"
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// This file completes a sample from the chain of frame pointers that the kernel followed at that moment.
//
// Go allocates and collects on a second stack, and a sample holds only one. Its
// compiler always keeps frame pointers, also across that switch, so the chain is
// believed for as long as it stays in Go code, and nowhere else.

var errChainEnds = errors.New("its callers are on a stack that the sample does not hold")

// enterChain reports whether the chain has the frame at the cursor, in one place, and its caller too.
func (s *stepper) enterChain(c *stack.Cursor) bool {
	if c.Thread.Sample == nil || s.current.role == between || s.current.role == injected {
		return false
	}
	chain := c.Thread.Sample.Chain
	at := slices.Index(chain, uint64(c.PC.Addr()))
	if at < 0 || slices.Contains(chain[at+1:], chain[at]) || s.current.size == 0 && c.PC.IsExact() {
		return false
	}
	s.chain = chain[at+1:]
	s.byChain = len(s.chain) > 0 && s.site(stack.Return(c.Unsigned(s.chain[0]))) != nil
	return s.byChain
}

func (s *stepper) stepChain(c *stack.Cursor) error {
	at := s.current
	switch {
	case at.role == bottom || at.role == moreStack:
		return stack.ErrBottom
	case at.role == injected || len(s.chain) == 0: // the code that was interrupted may have no frame yet
		return errChainEnds
	}
	pc := stack.Return(c.Unsigned(s.chain[0]))
	if s.site(pc) == nil {
		return errChainEnds
	}
	fp, hasFP := c.FP()
	sp := c.SP() + at.size
	if c.Arch == arch.AMD64 {
		sp += 8
	}
	if hasFP && c.Arch == arch.AMD64 {
		sp = fp + 16
	} else if hasFP {
		sp = fp + 8 + at.size
	}
	c.FoundBy = stack.FoundByFramePointer
	// Before Go 1.21 a function that switches stacks has no frame on x86-64, so the chain passes over its caller.
	if at.size == 0 && at.role != plain {
		caller, ok := s.callee(pc)
		if !ok {
			return errChainEnds
		}
		c.PC, c.Synthesized = stack.Exact(caller), true
		c.Regs.Set(c.Arch.SP, uint64(fp))
		return nil
	}
	c.PC, c.Regs, s.chain = pc, process.Regs{}, s.chain[1:]
	c.Regs.Set(c.Arch.SP, uint64(sp))
	return nil
}

// callee returns the function that an x86-64 return address follows a direct call of.
func (r *runtime) callee(pc stack.PC) (process.Addr, bool) {
	const callLength = 5
	m, call := r.site(pc).module, pc.Addr()-callLength
	file, _ := m.File()
	var in x86.Inst
	code := file.From(m.FileAddr(call))
	if r.target.Arch != arch.AMD64 || !in.Scan(code) || in.Len != callLength || in.Flow != x86.Call {
		return 0, false
	}
	target, _ := in.Target(code, uint64(call))
	return process.Addr(target), r.resumePC(process.Addr(target)).IsExact()
}
