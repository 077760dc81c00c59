package walk

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// EnterSpecial is the method whose frame parts a virtual thread's frames from its carrier's.
const EnterSpecial = "jdk.internal.vm.Continuation.enterSpecial"

// A Carrier knows the virtual thread that a stack shows.
type Carrier interface {
	// Enter is given the reference to a continuation, as the stack's entry frame has it.
	Enter(continuation process.Addr)
	// Chunks returns the frames that this one has in the heap, if they are known.
	Chunks() (chunks []vm.Chunk, known bool)
}

// findEntryCaller returns the caller of enterSpecial. The barrier has replaced the
// return address into that method, whose frame follows the arguments on the stack.
// It is called from Continuation.run only.
func (s *Stepper) findEntryCaller(a *activation) (caller, error) {
	const mostWords = 600
	for sp := a.sp + 2*word; sp < a.sp+mostWords*word && a.stack.Err == nil; sp += word {
		if to := a.callerAt(sp); s.returnsToRun(to, a.stack.Memory) {
			return to, nil
		}
	}
	return caller{}, errors.New("cannot find where the virtual thread was entered")
}

func (s *Stepper) returnsToRun(to caller, memory process.Memory) bool {
	if !s.code.contains(to.pc) {
		return false
	}
	at, err := s.code.site(to.pc)
	if err != nil || !at.returnedTo {
		return false
	}
	trial := Stepper{code: s.code, copied: s.copied, Moved: s.Moved}
	a := activation{site: at, cpu: s.code.cpu, pc: to.pc, sp: to.sp, fp: to.fp, stack: process.Reader{Memory: memory}}
	var frames []stack.Frame
	switch at.blob.Kind {
	case vm.InterpreterBlob:
		frames = trial.interpreted(&a, stack.Frame{}, nil)
	case vm.CompiledBlob:
		frames = trial.compiled(&a, stack.Frame{}, nil)
	}
	return len(frames) > 0 && frames[0].Function == "jdk.internal.vm.Continuation.run"
}

// enter tells the carrier of the ContinuationEntry at an address. Its layout is not
// exported. Near its start it has the reference, a chunk, and flags that are 1 for a
// virtual thread (continuationEntry.hpp).
func (s *Stepper) enter(a *activation, entry process.Addr) {
	r := process.Reader{Memory: a.stack.Memory}
	for at := entry + word; at <= entry+3*word && s.Carrier != nil; at += word {
		if continuation := r.Pointer(at); continuation != 0 && r.U32(at+2*word) == 1 {
			s.Carrier.Enter(continuation)
			return
		}
	}
}

var errChunksUnknown = errors.New("they could not be read as of the stack's copy")

// heapFrames appends the frames that a barrier stands for.
func (s *Stepper) heapFrames(a *activation, thread *stack.Thread, frames []stack.Frame) ([]stack.Frame, error) {
	if s.Carrier == nil || a.fault() != nil {
		return frames, errChunksUnknown
	}
	s.enter(a, a.ahead.sp-s.code.entryFrameSize())
	chunks, known := s.Carrier.Chunks()
	if !known || len(chunks) == 0 {
		return frames, errChunksUnknown
	}
	// Around a sample, the thread may have come full circle and left the same chunks
	// twice. They are then of another depth, and do not call the frame before.
	if callee := a.from.callee.method; thread.Sample != nil && (callee == nil || !s.chunkCalls(&chunks[0], callee)) {
		return frames, errChunksUnknown
	}
	return s.WalkChunks(thread, chunks, frames)
}

func (s *Stepper) chunkCalls(chunk *vm.Chunk, callee *method) bool {
	trial := Stepper{code: s.code, copied: s.copied, Moved: s.Moved}
	_, top, _ := trial.walkChunk(nil, chunk, nil)
	return top.method != nil && s.code.invokes(top, callee)
}

// behindBarrier appends a virtual thread's frames in the heap, and then the entry
// that the barrier hides.
func (s *Stepper) behindBarrier(a *activation, frame stack.Frame, frames []stack.Frame) []stack.Frame {
	frames, err := s.heapFrames(a, frame.Thread, frames)
	frame.Function, frame.Tier, frame.Synthesized = EnterSpecial, "native", true
	if err != nil {
		frame.Note = "the virtual thread's older frames are in the heap, and are missing: " + err.Error()
	}
	return append(frames, frame)
}

// WalkChunks appends the frames of a continuation that are in the heap.
func (s *Stepper) WalkChunks(thread *stack.Thread, chunks []vm.Chunk, frames []stack.Frame) (_ []stack.Frame, err error) {
	for i := 0; i < len(chunks) && err == nil; i++ {
		frames, _, err = s.walkChunk(thread, &chunks[i], frames)
	}
	return frames, err
}

// walkChunk follows StackChunkFrameStream. A chunk can move, so the pointers
// within its interpreter frames are kept as distances in words. It also
// returns where the youngest frame is.
func (s *Stepper) walkChunk(thread *stack.Thread, chunk *vm.Chunk, frames []stack.Frame) (_ []stack.Frame, top callSite, err error) {
	a := activation{cpu: s.code.cpu, chunk: chunk, stack: process.Reader{Memory: process.Copy(chunk.Start, chunk.Data)}}
	rawSP := chunk.Start + 2*word
	for a.sp = rawSP; rawSP < chunk.Bottom-2*word; {
		a.from.fpAt = rawSP - 2*word
		a.pc, a.fp = a.returnAddress(rawSP-word), value{a.word(a.from.fpAt), true}
		if a.stack.Err != nil {
			return frames, top, a.stack.Err
		}
		if a.site, a.err = s.code.site(a.pc); s.outdated(a.site) {
			return frames, top, errCodeFreed
		} else if a.err != nil {
			return frames, top, a.err
		}
		frame := stack.Frame{Thread: thread, Runtime: Runtime, PC: stack.Return(a.pc), SP: a.sp}
		next := a.sp + a.blob.FrameSize
		nextSP := next
		switch {
		case a.blob.Kind == vm.InterpreterBlob:
			a.form = interpreted
			a.sp, a.fp.n = rawSP, rawSP-2*word+a.fp.n*word
			relative := func(slot int64) process.Addr { return a.fp.n + a.slot(slot)*word }
			frames = s.interpreted(&a, frame, frames)
			next, nextSP = a.fp.n+2*word, relative(s.code.layout.SenderSP)
			if isLast := relative(s.code.layout.Locals)+word >= chunk.Bottom; isLast {
				next = chunk.Bottom
			}
		case a.blob.NMethod != nil:
			a.form, frames = atSafepoint, s.compiled(&a, frame, frames)
		default:
			a.form, frames = wholeStub, append(frames, stubFrame(frame, a.blob.Name))
		}
		if next <= rawSP {
			a.fail(fmt.Errorf("corrupt stack chunk at %v", chunk.Start))
		}
		if err := a.fault(); err != nil {
			return frames, top, err
		}
		if s.scan != nil {
			s.scanFrame(&a, len(frames)-1, next)
		}
		top = cmp.Or(top, a.call)
		a.from = a.arrivalAt(caller{}, true)
		rawSP, a.sp = next, nextSP
	}
	return frames, top, nil
}
