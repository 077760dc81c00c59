package golang

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/golang/internal/rt"
	"github.com/sonde-tools/sonde/internal/wiring/dwarfvars"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A stepper is one walk's view of the runtime. The frame layouts are in the Go
// distribution's cmd/compile/abi-internal.md, under "Stack layout".
type stepper struct {
	*runtime
	current *site
	// g is the goroutine that the thread runs, or nil. Of a sampled thread's, only who it is and where its stack is are known.
	g *rt.G
	// reached says that the walk has been on that goroutine's stack.
	reached bool
	// callback is the frame, on the goroutine's stack, from which the walk last left for the C code that called it.
	callback *stack.Cursor
	// chain is the return addresses that are left of a sample's, once the walk goes by them.
	chain   []uint64
	byChain bool
	// call is the latest frame, if its variables are wanted.
	call *dwarfvars.Call
}

func (s *stepper) Owns(c *stack.Cursor) bool {
	if s.current == nil || s.current.pc != c.PC {
		s.current = s.site(c.PC)
	}
	return s.current != nil
}

func (s *stepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	here, calls := c.Frame(), s.current.frames
	if c.Synthesized { // it stands for the function as a whole
		calls = calls[len(calls)-1:]
	}
	for _, f := range calls {
		f.Thread, f.SP, f.FP, f.HasFP, f.FoundBy, f.Synthesized = here.Thread, here.SP, here.FP, here.HasFP, here.FoundBy, here.Synthesized
		if c.Synthesized {
			f.Line = 0
		}
		frames = append(frames, f)
	}
	if c.Thread.WantsVars {
		s.offerVars(c, frames[len(frames)-len(calls):])
	}
	return frames
}

func (s *stepper) Step(c *stack.Cursor) error {
	s.reached = s.reached || s.g != nil && s.g.Stack.Contains(c.SP())
	if s.byChain {
		return s.stepChain(c)
	}
	before := *c
	err := s.step(c)
	if errors.Is(err, stack.ErrNoRegister) {
		if caller, sure := s.links.Caller(c); sure {
			*c, err = *caller, nil
		}
	}
	if err != nil && !errors.Is(err, stack.ErrBottom) && s.enterChain(&before) {
		*c = before
		return s.stepChain(c)
	}
	if err == nil && s.current.role == plain {
		s.call.Leave(c)
	}
	return err
}

func (s *stepper) step(c *stack.Cursor) error {
	at := s.current
	// What the goroutine saved is known to be of this moment only if the thread stood still.
	hasSaved := s.g != nil && !s.reached && s.g.Stack.Contains(s.g.Saved.SP)
	switch {
	case at.role == bottom:
		return stack.ErrBottom
	case at.role == between:
		return at.errBetween()
	case at.role == moreStack && hasSaved:
		s.moveTo(c, s.g.Saved)
		return nil
	case at.role == moreStack:
		return stack.ErrBottom // of the thread's own stack
	case !at.hasSize:
		return fmt.Errorf("Go's tables give no frame size for %v", c.PC.Addr()) //nolint:staticcheck // a proper name
	case at.role == plain:
		return at.stepFrame(c, c.SP())
	case at.role == fromC:
		return s.stepFromC(c)
	case at.role == injected:
		return at.stepInjected(c)
	case at.role == systemStack && hasSaved:
		return at.stepFrame(c, s.g.Saved.SP)
	case at.role == cgoCall && !c.PC.IsExact():
		s.callback = nil
		if sp, ok := s.beforeCgoCall(c); ok {
			return at.stepFrame(c, sp)
		}
	case at.role == cgoCallback:
		s.callback = new(*c)
	}
	err := at.stepSwitched(c)
	if err == nil && !s.mayBeCaller(c.PC, at) {
		return at.errBetween()
	}
	return err
}

func (r *runtime) stepPlain(c *stack.Cursor) error {
	at := r.site(c.PC)
	if at == nil || at.role != plain || !at.hasSize {
		return fmt.Errorf("%v is not in a plain Go function", c.PC.Addr())
	}
	return at.stepFrame(c, c.SP())
}

// stepFromC goes by the frame record, unless the link register has yet to be overwritten or has been loaded again.
func (s *stepper) stepFromC(c *stack.Cursor) error {
	at := s.current
	if link, known := c.Regs.Get(arch.X30); known && c.PC.IsExact() && !s.extent(c.PC.Addr()).Contains(process.Addr(link)) {
		return c.StepFrameless(at.size)
	}
	return c.StepFrameRecord(c.SP() + at.size - 16)
}

func (at *site) errBetween() error {
	return fmt.Errorf("the thread is between two stacks, in %s", at.name)
}

// stepFrame steps from the site's frame at sp.
func (at *site) stepFrame(c *stack.Cursor, sp process.Addr) error {
	c.Regs.Set(c.Arch.SP, uint64(sp))
	switch {
	case at.size == 0:
		return c.StepFrameless(0)
	case c.Arch == arch.AMD64:
		return c.StepFrameRecord(sp + at.size - 8)
	}
	// The saved frame pointer lies below SP, where a sample has nothing.
	returnAddress, err := c.Word(sp)
	if err != nil {
		return err
	}
	c.Regs.Keep(1 << arch.X29)
	if !at.inPrologue {
		c.Regs.Keep(0)
		if fp, err := c.Word(sp - 8); err == nil {
			c.Regs.Set(arch.X29, fp)
		}
	}
	return c.ReturnTo(returnAddress, sp+at.size)
}

// stepInjected makes the caller's PC exact. On arm64 the fake call also pushed the interrupted link register.
func (at *site) stepInjected(c *stack.Cursor) error {
	if err := at.stepFrame(c, c.SP()); err != nil {
		return err
	}
	c.PC = stack.Exact(c.PC.Addr())
	if c.Arch != arch.ARM64 {
		return nil
	}
	link, err := c.Word(c.SP())
	c.Regs.Set(arch.X30, link)
	c.Regs.Set(arch.XSP, uint64(c.SP())+16)
	return err
}

// stepSwitched goes by the frame pointer, which a function that moves to another stack leaves at its frame on the first.
func (at *site) stepSwitched(c *stack.Cursor) error {
	if at.size == 0 { // before Go 1.21, some have no frame on x86-64
		return at.errBetween()
	}
	fp, err := c.Register(c.Arch.FP)
	if err != nil {
		return err
	}
	if c.Arch == arch.ARM64 {
		return at.stepFrame(c, process.Addr(fp)+8)
	}
	return c.StepFrameRecord(process.Addr(fp))
}

// beforeCgoCall returns the SP with which asmcgocall left a goroutine's stack. It keeps the goroutine
// and the depth in its frame, since a callback may move that stack and leave the frame pointer stale.
func (s *stepper) beforeCgoCall(c *stack.Cursor) (process.Addr, bool) {
	slots := [][2]process.Addr{{8, 0}, {48, 40}} // which Go 1.22 moved
	if c.Arch == arch.ARM64 {
		slots = [][2]process.Addr{{0, 8}}
	}
	if s.vm == nil || c.Thread.Sample != nil && c.Arch == arch.AMD64 && s.current.size > 0 {
		return 0, false // a sample has the frame records, and not the goroutine
	}
	for _, slot := range slots {
		addr, _ := c.Word(c.SP() + slot[0])
		depth, _ := c.Word(c.SP() + slot[1])
		const alignment = 128
		if sp := process.Addr(depth); addr == 0 && sp > c.SP() && sp-c.SP() < alignment {
			return sp, true // it was on the thread's own stack already
		}
		g := s.g
		if g == nil && c.Thread.Sample == nil && s.target.MappingAt(process.Addr(addr)) != nil {
			if read, ok := s.vm.ReadG(c.Stack, process.Addr(addr)); ok {
				g = &read
			}
		}
		if g != nil && g.Addr == process.Addr(addr) && depth < g.Stack.Size() {
			return g.Stack.End - process.Addr(depth), true
		}
	}
	return 0, false
}

// moveTo puts the cursor where a goroutine will go on.
func (r *runtime) moveTo(c *stack.Cursor, place rt.Place) {
	c.PC, c.Regs = r.resumePC(place.PC), process.Regs{}
	c.Regs.Set(c.Arch.SP, uint64(place.SP))
	if place.FP != 0 {
		c.Regs.Set(c.Arch.FP, uint64(place.FP))
	}
	if c.Arch == arch.ARM64 && place.LR != 0 {
		c.Regs.Set(arch.X30, uint64(place.LR))
	}
}

// Resume goes on with the goroutine's own frames, if C code between them could not be stepped.
func (s *stepper) Resume(c *stack.Cursor) bool {
	if callback := s.callback; callback != nil {
		s.callback = nil
		// The frame was made to look as if called from where the goroutine left for C: goexit, if C started the thread.
		if s.site(callback.PC).stepFrame(callback, callback.SP()) != nil {
			return false
		}
		if caller := s.site(callback.PC); caller == nil || caller.role == bottom {
			return false
		}
		*c = *callback
	} else if s.g != nil && !s.reached && s.g.InSyscall.SP != 0 && !s.isAtBottom(c) {
		s.moveTo(c, s.g.InSyscall)
	} else {
		return false
	}
	s.reached, c.FoundBy = true, "goroutine's record"
	return true
}

func (s *stepper) isAtBottom(c *stack.Cursor) bool {
	at := s.site(c.PC)
	return at != nil && at.role == bottom
}
