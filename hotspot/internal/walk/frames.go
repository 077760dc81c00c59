package walk

import (
	"fmt"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// name fills in a frame's method.
func (s *Stepper) name(frame *stack.Frame, m *method, line int) {
	if m.since.After(s.Copied) && (s.Moved == nil || s.Moved()) {
		frame.Note = "not named: its class may have been unloaded since the stack was copied"
		return
	}
	frame.Function, frame.Signature, frame.File, frame.Line = m.Name, m.signature, m.File, line
}

// interpreted describes a whole interpreter frame and steps from it. bcp is the
// register that may be ahead of the frame's own bytecode pointer, or zero.
func (s *Stepper) interpreted(a *activation, frame stack.Frame, frames []stack.Frame, bcp process.Addr) ([]stack.Frame, error) {
	if !a.fp.known {
		return frames, errNoFramePointer
	}
	l, fp := &s.code.layout, a.fp.n
	slot := func(offset int64) process.Addr { return a.word(fp + process.Addr(offset)) }
	if a.chunk == nil && (fp < a.sp || fp%word != 0) {
		return frames, fmt.Errorf("the interpreter frame at %v has the frame pointer %v", a.sp, fp)
	}
	address, saved := slot(l.Method), slot(l.BCP)
	if a.stack.Err != nil {
		return frames, a.stack.Err
	}
	m, err := s.code.method(address)
	if err != nil {
		return frames, err
	}
	line := 0
	switch code := (process.Range{Start: m.Code, End: m.Code + m.CodeSize}); {
	case m.Native():
	case code.Contains(bcp):
		line = m.Line(int(bcp - m.Code))
	case code.Contains(saved):
		line = m.Line(int(saved - m.Code))
	case saved < m.CodeSize: // JDK 8 keeps an index there during a collection
		line = m.Line(int(saved))
	default:
		return frames, fmt.Errorf("the interpreter frame at %v is not at a bytecode of its method", fp)
	}
	frame.Tier = "interpreted"
	s.name(&frame, m, line)
	s.interpreterLocks(a, len(frames))
	s.leaveAt(a, fp+2*word)
	s.next.sp = slot(l.SenderSP)
	return append(frames, frame), nil
}

// interpreterLocks notes the frame's monitor block, the latest lock first.
func (s *Stepper) interpreterLocks(a *activation, index int) {
	const most = 1 << 16
	size, offset := s.code.vm.FrameMonitor()
	bottom := a.fp.n + process.Addr(s.code.layout.MonitorTop)
	top := a.word(bottom)
	if int64(top) < 0 { // in words from the frame pointer
		top = a.fp.n + top*word
	}
	for at := top + offset; top >= a.sp && at < bottom && bottom-top < most*size; at += size {
		if ref := a.word(at); ref != 0 {
			s.Locks = append(s.Locks, a.lock(index, ref, at, false, s.code.vm))
		}
	}
}

func (a *activation) lock(index int, ref, at process.Addr, narrow bool, v *vm.VM) FrameLock {
	if a.chunk != nil {
		at, narrow = 0, narrow || a.chunk.HeapRefs && v.Heap.CompressedOops
	}
	return FrameLock{index, ref, at, narrow}
}

// interpreterTop is for an interpreter frame that is not at a Java call or a
// call into the VM, and so may be half built or half gone.
func (s *Stepper) interpreterTop(c *stack.Cursor, a *activation, frame stack.Frame, frames []stack.Frame) ([]stack.Frame, error) {
	shape, err := s.code.shape(a.codelet)
	if err != nil {
		return frames, err
	}
	l := &s.code.layout
	method, hasMethod := c.Regs.Get(arch.RBX)
	r13, hasR13 := c.Regs.Get(arch.R13) // the bytecode pointer, but the caller's SP on entry
	entering := true
	switch {
	case shape.frameless(a.pc):
		s.next, entering, err = s.code.outsideFrame(shape, newMachine(a.pc, &c.Regs, c.Stack))
	case shape.isEntry() && a.fp.known && a.sp > a.fp.n+process.Addr(l.MonitorTop):
		s.leaveAt(a, a.fp.n+2*word)
		if s.next.sp = process.Addr(r13); a.sp < a.fp.n {
			s.next.sp = a.word(a.fp.n + process.Addr(l.SenderSP))
		} else if !hasR13 {
			err = stack.ErrNoRegister
		}
	case a.resumesInterpreter() || !hasR13:
		return s.interpreted(a, frame, frames, 0)
	default:
		return s.interpreted(a, frame, frames, process.Addr(r13))
	}
	if entering && hasMethod {
		if m, err := s.code.method(process.Addr(method)); err == nil {
			frame.Tier = "interpreted"
			s.name(&frame, m, m.Line(0))
			return append(frames, frame), nil
		}
	}
	return append(frames, stubFrame(frame, "Interpreter: "+shape.Name)), err
}

func tierOf(b *vm.Blob) string {
	const fullOptimization = 4
	switch {
	case b.Kind == vm.NativeWrapperBlob:
		return "native"
	case b.Level == fullOptimization:
		return "c2"
	}
	return "c1"
}

// compiled describes a compiled frame that is at a safepoint.
func (s *Stepper) compiled(a *activation, frame stack.Frame, frames []stack.Frame) (_ []stack.Frame, err error) {
	b, at := a.blob, a.site
	if a.deoptimizes(a.pc) {
		original := a.word(a.sp + b.OriginalPC)
		if !b.Code.Contains(original - 1) {
			return frames, fmt.Errorf("the deoptimised frame at %v has lost its PC", a.sp)
		}
		if at, err = s.code.site(original); err != nil {
			return frames, err
		}
		frame.Note = "awaiting deoptimisation"
	}
	if len(at.scopes) == 0 {
		return s.betweenSafepoints(a, nil, frame, frames)
	}
	for i, scope := range at.scopes {
		for j := len(scope.monitors) - 1; j >= 0; j-- {
			if monitor := scope.monitors[j]; !monitor.Eliminated {
				s.compiledLock(a, len(frames)+i, monitor.Object)
			}
		}
	}
	return s.appendScopes(b, at.scopes, frame, frames), nil
}

func (s *Stepper) appendScopes(b *vm.Blob, scopes []scope, frame stack.Frame, frames []stack.Frame) []stack.Frame {
	frame.Tier = tierOf(b)
	for i, scope := range scopes {
		frames = append(frames, frame)
		f := &frames[len(frames)-1]
		if f.Inlined = i < len(scopes)-1; !f.Inlined && b.EntryBCI >= 0 && b.Kind == vm.CompiledBlob {
			if f.Note != "" {
				f.Note += "; "
			}
			f.Note += "entered by on-stack replacement"
		}
		s.name(f, scope.method, scope.line)
	}
	return frames
}

// betweenSafepoints describes a compiled frame where only its outermost method
// is certain. scopes are those of the safepoint that it is heading for, if any.
func (s *Stepper) betweenSafepoints(a *activation, scopes []scope, frame stack.Frame, frames []stack.Frame) ([]stack.Frame, error) {
	switch {
	case len(scopes) == 0:
		m, err := s.code.method(a.blob.Method)
		if err != nil {
			return frames, err
		}
		if scopes = []scope{{method: m}}; a.blob.Kind == vm.CompiledBlob {
			frame.Note = "between safepoints: the line and any inlined calls are unknown"
		}
	case !s.code.everyPC:
		frame.Note = "between safepoints: shown as at the next one"
	}
	return s.appendScopes(a.blob, scopes, frame, frames), nil
}

// compiledLock notes where a compiled frame keeps an object that it has locked.
func (s *Stepper) compiledLock(a *activation, index int, object vm.Value) {
	var ref, at process.Addr
	switch place := object.Place; {
	case object.Kind == vm.OopConstant:
		at = a.blob.Oops.Start + process.Addr(object.Number-1)*word
		s.Locks = append(s.Locks, FrameLock{Frame: index, At: at})
		return
	case object.Kind != vm.InPlace:
	case place.OnStack:
		at = a.sp + process.Addr(place.Index)
		ref = a.word(at)
	case place.Index == 2*uint32(x86.RBP): // the only register that survives a Java call
		ref, at = a.fp.n, s.fpAt
	case s.callee.site != nil:
		if offset, ok := s.code.savedRegister(s.callee.blob, s.callee.pc, place.Index); ok {
			at = s.callee.sp + offset
			ref = a.word(at)
		}
	}
	s.Locks = append(s.Locks, a.lock(index, ref, at, object.Narrow, s.code.vm))
}
