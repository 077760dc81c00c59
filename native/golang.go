package native

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// goRule steps by Go's own tables. The frame layouts are in the Go
// distribution's cmd/compile/abi-internal.md, under "Stack layout".
func goRule(a *arch.Arch, fn pclntab.Func, at *site) rule {
	name := fn.Name()
	delta, ok := fn.SPDelta(at.fileAddr())
	size := process.Addr(delta)
	switch name {
	case "runtime.mcall", "runtime.morestack":
		// These leave a goroutine for good, and start afresh on the thread's own stack.
		if !at.pc.IsExact() {
			return fail(stack.ErrBottom)
		}
		fallthrough
	case "gogo", "runtime.clone":
		if at.fileAddr() != fn.Entry {
			return fail(fmt.Errorf("the thread is between two stacks, in %s", name))
		}
	case "runtime.sigtramp": // a top frame to the runtime, but a signal frame follows it
	default:
		if fn.TopFrame() {
			return fail(stack.ErrBottom)
		}
	}
	if !ok || delta < 0 {
		return fail(fmt.Errorf("Go's tables give no frame size for %v", at.pc.Addr())) //nolint:staticcheck // a proper name
	}
	// A function that moves to another stack (systemstack, asmcgocall, cgocallback)
	// leaves the frame pointer at its frame on the first, once its prologue has set it.
	prologue := uint64(4)
	if a == arch.ARM64 {
		prologue = 12
	}
	switched := fn.WritesSP() && size > 0 && at.fileAddr()-fn.Entry >= prologue
	// The runtime fakes a call of these two from wherever a signal arrived.
	injected := name == "runtime.asyncPreempt" || name == "runtime.sigpanic"

	return func(s *stepper, c *stack.Cursor) (err error) {
		sp := c.SP()
		switch {
		case size == 0:
			err = s.stepFrameless(c, 0)
		case switched:
			var fp uint64
			if fp, err = register(c, a.FP); err == nil {
				err = s.stepFrameRecord(c, process.Addr(fp))
				sp = process.Addr(fp) + 8
			}
		case a == arch.ARM64:
			inPrologue, fp := c.PC.IsExact() && at.fileAddr()-fn.Entry < prologue, c.Regs
			if err = s.stepFrameRecord(c, sp-8); inPrologue {
				fp.Keep(1 << a.FP)
				c.Regs = fp
			}
		default:
			err = s.stepFrameRecord(c, sp+size-8)
		}
		if err != nil {
			return err
		}
		if a == arch.ARM64 {
			c.Regs.Set(a.SP, uint64(sp+size))
		}
		if injected {
			return resumeInterrupted(c)
		}
		return nil
	}
}

// resumeInterrupted makes the PC exact. On arm64 the fake call also pushed the interrupted link register.
func resumeInterrupted(c *stack.Cursor) error {
	c.PC = stack.Exact(c.PC.Addr())
	if c.Arch != arch.ARM64 {
		return nil
	}
	link, err := word(c, c.SP())
	c.Regs.Set(arch.X30, link)
	c.Regs.Set(arch.XSP, uint64(c.SP())+16)
	return err
}
