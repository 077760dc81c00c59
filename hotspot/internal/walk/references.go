package walk

import (
	"cmp"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A Certainty says how well it is known that a word is a reference.
type Certainty uint8

const (
	// Typed is a word that an oop map names, or a local that the bytecodes have stored a reference in.
	Typed Certainty = iota
	// Untyped is an operand of the interpreter, which records no types, or a local that cannot be told.
	Untyped
	// Guessed is any word of a frame that is not at a safepoint, or of a stack that cannot be walked.
	Guessed
)

// A Reference is a word of a stack that may keep an object alive.
type Reference struct {
	Word      process.Addr
	Narrow    bool
	Certainty Certainty
	// Frame is an index into the frames, or -1. Variable is the name that it has there, if that is known.
	Frame    int
	Variable string
}

// A Scan is the references of one stack, in a VM that stands still.
type Scan struct {
	Frames     []stack.Frame
	References []Reference
	// Classes are those whose methods run.
	Classes []process.Addr

	// done is where the slots of the latest interpreter frame end. Its parameters are its caller's operands.
	done process.Addr
}

// ScanThread goes from a thread's anchor, or from its registers if it is given as running.
// A nil Code knows no frame, and takes every word.
func (c *Code) ScanThread(memory process.Memory, bounds process.Range, anchor vm.Anchor, running *process.Thread) *Scan {
	scan, at := new(Scan), stack.Cursor{Thread: new(stack.Thread), Stack: memory}
	rest := anchor.SP // where the part that is not yet scanned starts
	if running != nil {
		at.PC, at.Regs = stack.Exact(running.PC), *running.Regs
		for reg := range arch.Reg(arch.NumRegs) {
			word, _ := running.Regs.Get(reg)
			scan.guess(process.Addr(word), -1)
			// It is the lowest that points into the stack, unless a signal handler has another.
			if bounds.Contains(process.Addr(word)) && (rest == 0 || process.Addr(word) < rest) {
				rest = process.Addr(word)
			}
		}
		rest = cmp.Or(rest, bounds.Start)
	}
	if c != nil {
		at.Arch = c.cpu.Arch
		rest = c.stillStepper(scan).scanFrames(&at, anchor, running != nil, rest, bounds)
	}
	if bounds.Contains(rest) {
		scan.guessAll(memory, rest, bounds.End, -1)
	}
	return scan
}

func (c *Code) stillStepper(scan *Scan) *Stepper {
	s := c.NewStepper(time.Now())
	s.Moved, s.scan = func() bool { return false }, scan
	return s
}

// scanFrames returns where it could go no further, or zero at the end of the Java frames.
func (s *Stepper) scanFrames(at *stack.Cursor, anchor vm.Anchor, running bool, rest process.Addr, bounds process.Range) process.Addr {
	s.Anchor = anchor
	if running && !s.Owns(at) {
		return rest // in a leaf call, or a signal handler
	}
	for range stack.MaxFrames {
		if !s.Owns(at) {
			if rest = s.Anchor.SP; !s.Resume(at) {
				return rest
			}
		}
		s.scan.Frames = s.Describe(at, s.scan.Frames)
		a := &s.current
		if s.Step(at) != nil || !bounds.Contains(at.SP()) {
			return a.sp
		}
		s.scanFrame(a, len(s.scan.Frames)-1, at.SP())
		rest = at.SP()
	}
	return rest
}

// ScanChunk finds the references in a virtual thread's frames in the heap.
func (c *Code) ScanChunk(chunk vm.Chunk) *Scan {
	scan := new(Scan)
	if c != nil {
		if _, _, err := c.stillStepper(scan).walkChunk(nil, &chunk, nil); err == nil {
			return scan
		}
	}
	scan.guessAll(process.Copy(chunk.Start, chunk.Data), chunk.Start, chunk.Start+process.Addr(len(chunk.Data)), -1)
	return scan
}

// scanFrame is for a frame that has been described, and ends at end.
func (s *Stepper) scanFrame(a *activation, frame int, end process.Addr) {
	if m := cmp.Or(a.outermost, a.root); m != nil {
		s.scan.Classes = append(s.scan.Classes, m.Class.Addr)
	}
	switch a.form {
	case interpreted:
		s.scanInterpreted(a, frame)
	case atSafepoint:
		if !s.scanCompiled(a, frame) && a.blob.Kind == vm.CompiledBlob {
			s.scan.guess(a.fp.n, frame)
			s.scan.guessAll(a.stack.Memory, a.sp, end, frame)
		}
	case anywhere, halfBuilt, frameless:
		s.scan.guessAll(a.stack.Memory, a.sp, end, frame)
	}
}

func (s *Stepper) scanInterpreted(a *activation, frame int) {
	const mostSlots = 1 << 18
	scan, l := s.scan, &s.code.layout
	locals := a.slot(l.Locals)
	if locals < mostSlots { // in words from the frame pointer
		locals = a.fp.n + locals*word
	}
	at := s.code.localsAt(a.call)
	for slot := 0; slot < mostSlots && locals-process.Addr(slot)*word >= a.fp.n+2*word; slot++ {
		ref := Reference{Word: a.word(locals - process.Addr(slot)*word), Frame: frame, Variable: at.names[slot]}
		if !at.typed || slot >= vm.TrackedSlots {
			ref.Certainty, ref.Variable = Untyped, ""
		} else if !at.references.Has(slot) {
			continue
		}
		scan.References = append(scan.References, ref)
	}
	size, offset := s.code.vm.FrameMonitor()
	locks, end := s.monitorBlock(a)
	top := s.topOperand(a)
	if a.call.method != nil && a.call.method.Native() && !a.exact {
		top = max(top, locks) // what lies below is room for the C function's arguments
	}
	for at := max(top, scan.done); at < end && end-at < mostSlots*word; at += word {
		// A lock's other word may never be written. But a running frame may be moving operands out of a new lock's way.
		if at < locks || (at-locks)%max(size, 1) == offset || a.exact {
			scan.References = append(scan.References, Reference{Word: a.word(at), Certainty: Untyped, Frame: frame})
		}
	}
	scan.done = locals + word
}

// topOperand returns where an interpreter frame's operands end. Between there and SP lies what earlier calls have left.
func (s *Stepper) topOperand(a *activation) process.Addr {
	top := cmp.Or(a.pointerIn(s.code.layout.LastSP), a.operands) // the slot is set during a Java call
	if top < a.sp || top > a.fp.n {
		return a.sp
	}
	return top
}

// scanCompiled reports whether the frame has an oop map.
func (s *Stepper) scanCompiled(a *activation, frame int) bool {
	pc := a.pc
	if a.deoptimizes(pc) {
		pc = a.word(a.sp + a.blob.OriginalPC)
	}
	slots, ok := s.code.oopsAt(a.blob, pc)
	for _, v := range slots {
		ref := Reference{Narrow: v.Kind == vm.NarrowOop, Frame: max(frame-v.inlined, 0), Variable: v.variable}
		switch callee := a.from.callee; {
		case v.Place.OnStack:
			ref.Word = a.word(a.sp + process.Addr(v.Place.Index))
		case a.cpu.isFP(v.Place):
			ref.Word = a.fp.n
		case callee.blob != nil:
			if offset, saved := s.code.savedRegister(callee.blob, callee.pc, v.Place.Index); saved {
				ref.Word = a.word(callee.sp + offset)
			}
		}
		s.scan.References = append(s.scan.References, ref)
	}
	return ok
}

// guess takes a word for a reference, and each of its halves for a compressed one.
func (scan *Scan) guess(value process.Addr, frame int) {
	if value != 0 {
		scan.References = append(scan.References, Reference{Word: value, Certainty: Guessed, Frame: frame},
			Reference{Word: value, Narrow: true, Certainty: Guessed, Frame: frame}, Reference{Word: value >> 32, Narrow: true, Certainty: Guessed, Frame: frame})
	}
}

func (scan *Scan) guessAll(memory process.Memory, start, end process.Addr, frame int) {
	const mostBytes = 64 << 20
	for at := start &^ (word - 1); at < min(end, start+mostBytes); at += word {
		r := process.Reader{Memory: memory} // a guard page is passed over
		scan.guess(r.Pointer(at), frame)
	}
}
