package walk

import (
	"strings"

	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/v8/internal/vm"
)

// javaScript is the Runtime of JavaScript's frames.
const javaScript = "js"

const interpreterEntry = "Builtins_InterpreterEntryTrampoline"

func (s *stepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	here := &s.here
	switch {
	case here.builtin != "":
		return s.describeBuiltin(c, frames)
	case here.code == nil:
		return append(frames, machinery(c, "[WebAssembly]"))
	case here.code.Kind == vm.RegExp:
		return append(frames, machinery(c, "[regular expression]"))
	case here.code.Kind == vm.Stub:
		return append(frames, machinery(c, "[stub]"))
	case here.code.Kind == vm.Baseline:
		return append(frames, s.describeBaseline(c))
	}
	for i, call := range here.calls {
		frame := s.called(c, call, here.code.Kind.String())
		frame.Inlined = i < len(here.calls)-1
		if call.AtStart && i == 0 {
			frame.Note = "V8 has no record of this place: the line is the function's first, and inlined calls may be missing"
		}
		frames = append(frames, frame)
	}
	return frames
}

// machinery describes code that is no function of the program's. What matters is where it was called.
func machinery(c *stack.Cursor, name string) stack.Frame {
	frame := c.Frame()
	frame.Runtime, frame.Function, frame.Plumbing = "native", name, true
	return frame
}

func (s *stepper) called(c *stack.Cursor, call vm.Call, tier string) stack.Frame {
	frame := c.Frame()
	frame.Runtime, frame.Tier = javaScript, tier
	if call.Function == nil {
		frame.Note = "its function could not be read; the collector may have moved it"
		return frame
	}
	frame.Function, frame.File, frame.Line = call.Name, call.Script, call.Line
	if closure, pushed := slot(c, s.heap.Slots.Function); pushed && s.here.frameless == nil {
		frame.Function = s.heap.NameOf(call.Function, closure)
	}
	if call.AtStart && call.Line != 0 {
		frame.Note = "the line is the function's first"
	}
	return frame
}

// describeBuiltin names a builtin, and the function whose frame it works in if it has none of its own.
func (s *stepper) describeBuiltin(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	name := s.here.builtin
	builtin := machinery(c, name)
	builtin.Module = s.target.ModuleAt(c.PC.Lookup())
	if name := s.calledInCPP(c); name != "" {
		function := machinery(c, name)
		function.Synthesized = true
		return append(frames, builtin, function)
	}
	// Any other builtin's frame may have some earlier frame's bytecode left in it.
	runsFunctions := strings.HasPrefix(name, "Builtins_Interpreter") || strings.HasPrefix(name, "Builtins_Baseline")
	call := s.interpreted(c, runsFunctions)
	switch {
	case name == interpreterEntry && (call.Function != nil || !c.PC.IsExact() && !s.isStubFrame(c)):
		return append(frames, s.called(c, call, "interpreted"))
	case call.Function == nil || s.here.isDeoptimizing():
		return append(frames, builtin)
	case strings.HasPrefix(name, "Builtins_Baseline"):
		return append(frames, builtin, s.called(c, call, vm.Baseline.String()))
	}
	return append(frames, builtin, s.called(c, call, "interpreted"))
}

// calledInCPP names the builtin that the program called, if that has jumped to CEntry and so left no frame of its own.
func (s *stepper) calledInCPP(c *stack.Cursor) string {
	if marker, _ := slot(c, s.heap.Slots.Marker); marker != s.heap.Markers.BuiltinExit || s.here.frameless != nil {
		return ""
	}
	target, _ := slot(c, s.heap.Slots.Target)
	return s.heap.BuiltinOf(target)
}

// isStubFrame reports whether a frame has the number of its type where a function's has its context.
func (s *stepper) isStubFrame(c *stack.Cursor) bool {
	marker, known := slot(c, s.heap.Slots.Marker)
	return known && !marker.IsObject()
}

// bytecode returns that of the frame, or nil if it is no unoptimised function's.
func (s *stepper) bytecode(c *stack.Cursor, recall bool) *vm.Bytecode {
	slots := &s.heap.Slots
	array, pushed := slot(c, slots.Bytecode)
	if !pushed || s.here.frameless != nil || s.isStubFrame(c) {
		return nil
	}
	closure, _ := slot(c, slots.Function)
	vector, _ := slot(c, slots.Vector)
	return s.heap.Bytecode(array, closure, vector, recall)
}

func (s *stepper) interpreted(c *stack.Cursor, recall bool) vm.Call {
	b := s.bytecode(c, recall)
	if b == nil {
		return vm.Call{}
	}
	offset := vm.NoOffset
	saved, _ := slot(c, s.heap.Slots.Offset)
	if counted, ok := saved.Smi(); ok {
		offset = s.heap.Offset(b, counted)
	}
	if live := s.offsetInRegister(c, b); live != vm.NoOffset {
		offset = live
	}
	return s.heap.At(b, offset)
}

// offsetInRegister is for a thread caught in a bytecode's handler, which saves the offset in the frame only before a call.
func (s *stepper) offsetInRegister(c *stack.Cursor, b *vm.Bytecode) int {
	numbers := s.heap.Registers
	if s.callee.frameless == nil || !strings.HasSuffix(s.callee.builtin, "Handler") || uint(numbers.Bytecode|numbers.Offset) >= arch.NumRegs {
		return vm.NoOffset
	}
	array, _ := s.callee.regs.Get(arch.Reg(numbers.Bytecode))
	counted, _ := s.callee.regs.Get(arch.Reg(numbers.Offset))
	if inFrame, _ := slot(c, s.heap.Slots.Bytecode); vm.Value(array) != inFrame {
		return vm.NoOffset
	}
	return s.heap.Offset(b, int(counted))
}

func (s *stepper) describeBaseline(c *stack.Cursor) stack.Frame {
	code := s.here.code
	if _, pushed := slot(c, s.heap.Slots.Bytecode); s.here.frameless != nil || !pushed && s.callee.frameless != nil || !pushed && c.PC.IsExact() {
		return machinery(c, "[function entry]")
	}
	var call vm.Call
	if b := s.bytecode(c, true); b != nil {
		call = s.heap.At(b, s.heap.BaselineOffset(b, code, int(c.PC.Lookup()-code.Start)))
	}
	return s.called(c, call, code.Kind.String())
}
