package walk

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// crossBarrier passes from the frames that a virtual thread has on its carrier's
// stack, through its older ones in the heap, to the carrier's own.
func (s *Stepper) crossBarrier(a *activation, frame stack.Frame, frames []stack.Frame) ([]stack.Frame, error) {
	err := errors.New("they were not copied with the stack")
	if s.HasChunks {
		frames, err = s.WalkChunks(frame.Thread, s.Chunks, frames)
	}
	frame.Function, frame.Tier, frame.Synthesized = "jdk.internal.vm.Continuation.enterSpecial", "native", true
	if err != nil {
		frame.Note = "the virtual thread's older frames are in the heap, and are missing: " + err.Error()
	}
	frames = append(frames, frame)

	// The barrier has replaced the return address into enterSpecial, whose frame
	// follows the arguments on the stack. It is called from Continuation.run only.
	const mostWords = 600
	for sp := a.sp + 2*word; sp < a.sp+mostWords*word && a.stack.Err == nil; sp += word {
		if s.leaveAt(a, sp); s.returnsToRun(a.stack.Memory) {
			return frames, nil
		}
	}
	return frames, errors.New("cannot find where the virtual thread was entered")
}

func (s *Stepper) returnsToRun(memory process.Memory) bool {
	if !s.code.contains(s.next.pc) {
		return false
	}
	at, err := s.code.site(s.next.pc)
	if err != nil || !at.returnedTo {
		return false
	}
	probe := Stepper{code: s.code, Copied: s.Copied, Moved: s.Moved}
	a := activation{site: at, pc: s.next.pc, sp: s.next.sp, fp: s.next.fp, stack: process.Reader{Memory: memory}}
	var frames []stack.Frame
	switch at.blob.Kind {
	case vm.InterpreterBlob:
		frames, _ = probe.interpreted(&a, stack.Frame{}, nil, 0)
	case vm.CompiledBlob:
		frames, _ = probe.compiled(&a, stack.Frame{}, nil)
	}
	return len(frames) > 0 && frames[0].Function == "jdk.internal.vm.Continuation.run"
}

// WalkChunks appends the frames of a continuation that are in the heap.
func (s *Stepper) WalkChunks(thread *stack.Thread, chunks []vm.Chunk, frames []stack.Frame) (_ []stack.Frame, err error) {
	for i := 0; i < len(chunks) && err == nil; i++ {
		frames, err = s.walkChunk(thread, &chunks[i], frames)
	}
	return frames, err
}

// walkChunk follows StackChunkFrameStream. A chunk can move, so the pointers
// within its interpreter frames are kept as distances in words.
func (s *Stepper) walkChunk(thread *stack.Thread, chunk *vm.Chunk, frames []stack.Frame) (_ []stack.Frame, err error) {
	a := activation{chunk: chunk, stack: process.Reader{Memory: process.Copy(chunk.Start, chunk.Data)}}
	rawSP := chunk.Start + 2*word
	for a.sp = rawSP; rawSP < chunk.Bottom-2*word; {
		a.pc, a.fp = a.word(rawSP-word), value{a.word(rawSP - 2*word), true}
		if a.stack.Err != nil {
			return frames, a.stack.Err
		}
		if a.site, err = s.code.site(a.pc); err != nil {
			return frames, err
		}
		frame := stack.Frame{Thread: thread, Runtime: Runtime, PC: stack.Return(a.pc), SP: a.sp}
		next := a.sp + a.blob.FrameSize
		nextSP := next
		switch {
		case a.blob.Kind == vm.InterpreterBlob:
			a.sp, a.fp.n = rawSP, rawSP-2*word+a.fp.n*word
			relative := func(slot int64) process.Addr { return a.fp.n + a.word(a.fp.n+process.Addr(slot))*word }
			frames, err = s.interpreted(&a, frame, frames, 0)
			if next, nextSP = a.fp.n+2*word, relative(s.code.layout.SenderSP); relative(s.code.layout.Locals)+word >= chunk.Bottom {
				next = chunk.Bottom
			}
		case a.blob.NMethod != nil:
			frames, err = s.compiled(&a, frame, frames)
		default:
			frames = append(frames, stubFrame(frame, a.blob.Name))
		}
		if err == nil && next <= rawSP {
			err = fmt.Errorf("corrupt stack chunk at %v", chunk.Start)
		}
		if err != nil {
			return frames, err
		}
		s.callee, rawSP, a.sp = a, next, nextSP
	}
	return frames, nil
}
