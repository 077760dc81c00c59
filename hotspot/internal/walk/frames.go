package walk

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// describe appends what an examined frame stands for, starting each from frame.
// Where it cannot tell, it fails the activation and appends nothing.
func (s *Stepper) describe(a *activation, frame stack.Frame, frames []stack.Frame) []stack.Frame {
	switch a.form {
	case atSafepoint:
		if a.entersContinuation {
			s.enter(a, a.sp)
		}
		return s.compiled(a, frame, frames)
	case anywhere:
		if name, isStub := a.stubName(); isStub {
			return append(frames, stubFrame(frame, name))
		}
		return s.betweenSafepoints(a, frame, frames)
	case interpreted:
		return s.interpreted(a, frame, frames)
	case halfBuilt, frameless:
		if a.entering != 0 {
			if m, err := s.code.method(a.entering); err == nil {
				a.outermost, frame.Scope = m, s.emptyScope(notAtSafepoint)
				return append(frames, s.interpreterFrame(frame, m, 0))
			}
		}
		return append(frames, stubFrame(frame, "Interpreter: "+a.codelet.Name))
	case returnBarrier:
		return s.behindBarrier(a, frame, frames)
	case entryFrame:
		return append(frames, stubFrame(frame, "call_stub"))
	}
	return append(frames, stubFrame(frame, a.blob.Name))
}

// stubName names a place that does not count as a call of a method.
func (a *activation) stubName() (name string, isStub bool) {
	switch b := a.blob; {
	case b.NMethod == nil:
		return b.Name, true
	case a.pc < b.VerifiedEntry:
		return "inline cache check", true
	case a.inTrampoline:
		return "trampoline", true
	case b.Kind == vm.CompiledBlob && a.pc >= b.Stubs && !a.inHandler:
		return "call to the interpreter", true
	}
	return "", false
}

func stubFrame(frame stack.Frame, name string) stack.Frame {
	frame.Function, frame.Tier = name, "stub"
	return frame
}

func named(frame stack.Frame, m *method, line int) stack.Frame {
	frame.Function, frame.Signature, frame.File, frame.Line = m.Name, m.signature, m.File, line
	return frame
}

// interpreted describes a whole interpreter frame. That its bytecode pointer lies
// in its method is the check of both, and of the frame's layout.
func (s *Stepper) interpreted(a *activation, frame stack.Frame, frames []stack.Frame) []stack.Frame {
	if !a.fp.known {
		a.fail(errNoFramePointer)
		return frames
	}
	if a.chunk == nil && (a.fp.n < a.sp || a.fp.n%word != 0) {
		a.fail(fmt.Errorf("the interpreter frame at %v has the frame pointer %v", a.sp, a.fp.n))
		return frames
	}
	address, saved := a.slot(s.code.layout.Method), a.slot(s.code.layout.BCP)
	if a.stack.Err != nil {
		return frames
	}
	m, err := s.code.method(address)
	if err != nil {
		a.fail(err)
		return frames
	}
	var bci process.Addr
	switch code := (process.Range{Start: m.Code, End: m.Code + m.CodeSize}); {
	case m.Native():
	case code.Contains(a.bcp):
		bci = a.bcp - m.Code
	case code.Contains(saved):
		bci = saved - m.Code
	case saved < m.CodeSize: // JDK 8 keeps an index there during a collection
		bci = saved
	default:
		a.fail(fmt.Errorf("the interpreter frame at %v is not at a bytecode of its method", a.fp.n))
		return frames
	}
	a.call, a.outermost = callSite{m, int(bci)}, m
	s.interpreterLocks(a, len(frames))
	frame = s.interpreterFrame(frame, m, int(bci))
	if s.Inspect != nil && frame.Function != "" {
		frame.Scope = s.interpreterScope(a, m, int(bci))
	}
	return append(frames, frame)
}

func (s *Stepper) interpreterFrame(frame stack.Frame, m *method, bci int) stack.Frame {
	frame.Tier = "interpreted"
	if !s.code.wasLoaded(m, s.copied) && s.Moved() {
		frame.Note = "not named: its class may have been unloaded since the stack was copied"
		return frame
	}
	return named(frame, m, m.Line(bci))
}

// compiled describes a compiled frame that is at a safepoint.
func (s *Stepper) compiled(a *activation, frame stack.Frame, frames []stack.Frame) []stack.Frame {
	scopes, notes := a.scopes, []string(nil)
	if a.deoptimizes(a.pc) {
		original := a.word(a.sp + a.blob.OriginalPC)
		if !a.blob.Code.Contains(original - 1) {
			a.fail(fmt.Errorf("the deoptimised frame at %v has lost its PC", a.sp))
			return frames
		}
		at, err := s.code.site(original)
		if err == nil && s.outdated(at) {
			err = errCodeFreed
		}
		if err != nil {
			a.fail(err)
			return frames
		}
		scopes, notes = at.scopes, []string{"awaiting deoptimisation"}
	}
	if len(scopes) == 0 {
		return s.betweenSafepoints(a, frame, frames)
	}
	a.call = callSite{scopes[0].method, scopes[0].bci}
	for i, scope := range scopes {
		for _, monitor := range slices.Backward(scope.monitors) {
			if !monitor.Eliminated {
				s.compiledLock(a, len(frames)+i, monitor.Object)
			}
		}
	}
	first := len(frames)
	frames = appendScopes(frames, frame, a.blob, scopes, notes...)
	for i := 0; s.Inspect != nil && i < len(scopes); i++ {
		frames[first+i].Scope = s.compiledScope(a, scopes[i])
	}
	return frames
}

// betweenSafepoints describes a compiled frame where only its outermost method is certain.
func (s *Stepper) betweenSafepoints(a *activation, frame stack.Frame, frames []stack.Frame) []stack.Frame {
	frame.Scope = s.emptyScope(notAtSafepoint)
	switch outermost := []scope{{method: a.root}}; {
	case a.blob.Kind == vm.NativeWrapperBlob:
		frame.Scope = s.emptyScope("the wrapper of a native method does not record its arguments")
		return appendScopes(frames, frame, a.blob, outermost)
	case len(a.heading) == 0:
		return appendScopes(frames, frame, a.blob, outermost, "between safepoints: the line and any inlined calls are unknown")
	case s.code.everyPC:
		return appendScopes(frames, frame, a.blob, a.heading)
	}
	return appendScopes(frames, frame, a.blob, a.heading, "between safepoints: shown as at the next one")
}

// appendScopes appends a frame for each scope, the innermost first.
func appendScopes(frames []stack.Frame, frame stack.Frame, b *vm.Blob, scopes []scope, notes ...string) []stack.Frame {
	frame.Tier, frame.Note = b.Compiler, strings.Join(notes, "; ")
	for i, scope := range scopes {
		frame.Inlined = i < len(scopes)-1
		if !frame.Inlined && b.Kind == vm.CompiledBlob && b.EntryBCI >= 0 {
			frame.Note = strings.Join(append(notes, "entered by on-stack replacement"), "; ")
		}
		frames = append(frames, named(frame, scope.method, scope.line))
	}
	return frames
}
