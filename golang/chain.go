package golang

import (
	"errors"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/internal/modulefile"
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

// enterChain reports whether the kernel came by the frame pointer at the cursor, and found a Go caller there.
func (s *stepper) enterChain(c *stack.Cursor) bool {
	at := s.current
	want, hasFP := c.FP()
	// The innermost frame of a plain function may be half made.
	if c.Thread.Sample == nil || !hasFP || at.role == between || at.role == injected || at.role == plain && (c.PC.IsExact() || at.size == 0) {
		return false
	}
	fp, _ := c.Thread.Regs.Get(c.Arch.FP)
	var err error
	for chain := c.Thread.Sample.Chain; len(chain) > 1 && err == nil; fp, err = c.Word(process.Addr(fp)) {
		if chain = chain[1:]; process.Addr(fp) == want {
			caller := stack.Return(c.Unsigned(chain[0]))
			s.chain, s.byChain = chain, s.site(caller) != nil && s.mayBeCaller(caller, at)
			break
		}
	}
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
	var sp process.Addr
	switch {
	case c.Arch == arch.AMD64 && hasFP:
		sp = fp + 16
	case c.Arch == arch.AMD64:
		sp = c.SP() + at.size + 8
	case hasFP:
		sp = fp + 8 + at.size
	default:
		sp = c.SP() + at.size
	}
	c.FoundBy = stack.FoundByFramePointer
	// Before Go 1.21 a function that switches stacks has no frame on x86-64, so the chain passes over its caller.
	if at.size == 0 && at.role != plain {
		caller, ok := s.callee(pc)
		if !ok {
			return errChainEnds
		}
		c.PC, c.Synthesized = caller, true
		c.Regs.Set(c.Arch.SP, uint64(fp))
		return nil
	}
	c.PC, c.Regs, s.chain = pc, process.Regs{}, s.chain[1:]
	c.Regs.Set(c.Arch.SP, uint64(sp))
	return nil
}

// mayBeCaller checks a caller that a frame pointer led to. On arm64, systemstack in
// some releases and asmcgocall in all take the frame pointer of the stack that they move to.
func (r *runtime) mayBeCaller(caller stack.PC, at *site) bool {
	if r.target.Arch != arch.ARM64 || at.role != systemStack && at.role != cgoCall {
		return true
	}
	entry, ok := r.callee(caller)
	return ok && r.site(entry).name == at.name
}

// callee returns the entry of the Go function that a return address follows a direct call of.
func (r *runtime) callee(pc stack.PC) (stack.PC, bool) {
	const x86Call = 5
	at := r.site(pc)
	if at == nil {
		return stack.PC{}, false
	}
	file, _ := modulefile.Of(at.module)
	var target uint64
	if r.target.Arch == arch.ARM64 {
		call := pc.Addr() - arm64.Len
		if code := file.From(at.module.FileAddr(call)); len(code) >= arm64.Len && arm64.At(code).Flow() == arm64.Call {
			_, target = arm64.At(code).Relative(uint64(call))
		}
	} else {
		call := pc.Addr() - x86Call
		if in, code := new(x86.Inst), file.From(at.module.FileAddr(call)); in.Scan(code) && in.Len == x86Call && in.Flow == x86.Call {
			target, _ = in.Target(code, uint64(call))
		}
	}
	entry := r.resumePC(process.Addr(target))
	return entry, entry.IsExact() && r.site(entry) != nil
}
