package walk

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/v8/internal/vm"
)

// A stepper is one walk's view of V8.
type stepper struct {
	target *process.Target
	heap   *vm.Heap
	sites  map[stack.PC]*site // nil for what is not V8's

	here frame // that of the last call of Owns
	// callee is the frame that was stepped from last.
	callee frame
}

// A site is the code at a PC: a builtin, something on the heap, or else WebAssembly.
type site struct {
	process.Range
	builtin string
	code    *vm.Code
	calls   []vm.Call // of optimised code
}

// A frame is a site, and how it stands on the stack.
type frame struct {
	*site
	// frameless is set if the frame pointer is the caller's: the code has not made a frame yet, has left it, or needs none.
	frameless *caller
	// regs are known only where the thread was interrupted.
	regs process.Regs
}

// A caller is where frameless code returns to.
type caller struct {
	pc, sp  process.Addr
	foundBy string
	err     error
}

func (s *stepper) Owns(c *stack.Cursor) bool {
	at, known := s.sites[c.PC]
	if !known {
		at = s.findSite(c)
		s.sites[c.PC] = at
	}
	if at == nil {
		return false
	}
	s.here = frame{site: at}
	if c.PC.IsExact() {
		s.here.regs = c.Regs
	}
	if c.PC.IsExact() || c.Arch == arch.AMD64 && at.builtin != "" && s.callee.isWriteBarrier() {
		s.here.frameless = s.framelessCaller(c, at)
	}
	return true
}

// isWriteBarrier reports whether this is one of the few builtins that others call without making a frame.
func (s *site) isWriteBarrier() bool {
	return s != nil && (strings.HasPrefix(s.builtin, "Builtins_RecordWrite") || strings.HasPrefix(s.builtin, "Builtins_EphemeronKeyBarrier"))
}

func (s *stepper) findSite(c *stack.Cursor) *site {
	addr := c.PC.Lookup()
	if builtin, found := s.heap.BuiltinAt(addr); found {
		return &site{Range: builtin.Range, builtin: builtin.Name}
	}
	mapping := s.target.MappingAt(addr)
	if mapping != nil && mapping.Module != nil {
		return nil
	}
	if marker, known := slot(c, s.heap.Slots.Marker); known && marker == s.heap.Markers.Wasm && mapping.MayHoldCode() {
		return &site{Range: mapping.Range}
	}
	code := s.heap.CodeAt(addr)
	if code == nil {
		return nil
	}
	if code.Kind == vm.Trampoline {
		return &site{Range: code.Range, builtin: interpreterEntry}
	}
	found := &site{Range: code.Range, code: code}
	if code.Kind > vm.Baseline {
		found.calls = s.heap.Calls(code, addr)
	}
	return found
}

// slot reads a word of the frame that the frame pointer is for, unless it has not been pushed yet.
func slot(c *stack.Cursor, offset int) (vm.Value, bool) {
	fp, known := c.FP()
	addr := fp + process.Addr(offset)
	if !known || addr < c.SP() {
		return 0, false
	}
	r := process.Reader{Memory: c.Stack}
	value := r.U64(addr)
	return vm.Value(value), r.Err == nil
}

func (s *stepper) Step(c *stack.Cursor) error {
	s.callee = s.here
	if s.here.isDeoptimizing() {
		return errors.New("V8 is rewriting the next frames, to leave optimised code")
	}
	if to := s.here.frameless; to != nil {
		c.PC, c.FoundBy = stack.Return(to.pc), to.foundBy
		c.Regs.Keep(1 << c.Arch.FP)
		c.Regs.Set(c.Arch.SP, uint64(to.sp))
		return to.err
	}
	fp, known := c.FP()
	if !known {
		err := fmt.Errorf("%w: the frame pointer, which V8's frames hang on", stack.ErrNoRegister)
		if c.Thread.NoStop != "" {
			err = advice.Errorf("%w; the thread was not stopped: %s", err, c.Thread.NoStop)
		}
		return err
	}
	if fp < c.SP() || fp%8 != 0 {
		return fmt.Errorf("the frame pointer (%v) leads to no caller", fp)
	}
	r := process.Reader{Memory: c.Stack}
	callerFP, returnAddress, sp := r.U64(fp), r.Pointer(fp+8), fp+16
	if c.Arch == arch.ARM64 && s.here.isEntry() {
		sp += entrySavesARM64
	}
	c.PC = stack.Return(returnAddress &^ s.target.PointerMask)
	c.Regs.Keep(0)
	c.Regs.Set(c.Arch.FP, callerFP)
	c.Regs.Set(c.Arch.SP, uint64(sp))
	return r.Err
}

func (s *site) isDeoptimizing() bool {
	return strings.HasPrefix(s.builtin, "Builtins_DeoptimizationEntry")
}

// isEntry reports whether this is a builtin by which C++ calls JavaScript.
func (s *site) isEntry() bool {
	return s.builtin == "Builtins_JSEntry" || s.builtin == "Builtins_JSConstructEntry" || s.builtin == "Builtins_JSRunMicrotasksEntry"
}
