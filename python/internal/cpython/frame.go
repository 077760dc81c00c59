package cpython

import (
	"github.com/sonde-tools/sonde/process"
)

// A Frame is what one reading found of a call. It is cheap to read, and two are equal if the call stood still.
type Frame struct {
	Addr process.Addr
	// Marker is an address in the native frame of the evaluator that runs the call. It is 0 before 3.11.
	Marker process.Addr

	code        Object
	instr       process.Addr // an index before 3.11
	copy        uint32
	inGenerator bool
}

// IsSameFrame reports whether two readings are of one frame, which may have moved on.
func (f Frame) IsSameFrame(other Frame) bool { return f.Addr == other.Addr && f.code == other.code }

// IsSamePlace reports whether two frames are at one instruction.
func (f Frame) IsSamePlace(other Frame) bool { return f.code == other.code && f.instr == other.instr }

// mostFrames bounds one thread's Python frames.
const mostFrames = 1 << 19

// Values of a frame's owner.
const (
	ownedByGenerator = 1
	// An entry frame stands for no call. The evaluator keeps one on the native stack each time that it is entered.
	ownedByEvaluator = 3
)

// tagBits are those of a _PyStackRef that are no part of an address, from 3.14. Both are set in a small integer.
const tagBits = 3

// hasFrameObjects reports whether each call has a frame object, and an evaluator, of its own.
func (p *Python) hasFrameObjects() bool { return p.Frame.Owner == 0 }

// HasMarkers reports whether frames have a Marker.
func (p *Python) HasMarkers() bool { return !p.hasFrameObjects() }

// frameAt also reports whether it is an entry frame.
func (r *Reader) frameAt(addr process.Addr) (f Frame, isEntry bool) {
	f = Frame{Addr: addr, code: r.Pointer(addr+r.Frame.Code) &^ tagBits}
	if r.hasFrameObjects() {
		f.instr = process.Addr(r.U32(addr + r.Frame.Instr))
		return f, false
	}
	owner := r.U8(addr + r.Frame.Owner)
	f.instr, f.inGenerator = r.Pointer(addr+r.Frame.Instr), owner == ownedByGenerator
	if r.Frame.Copy != 0 {
		f.copy = r.U32(addr + r.Frame.Copy)
	}
	return f, owner >= ownedByEvaluator
}

// Frames appends a thread's frames, innermost first. After an error it has those before it.
func (r *Reader) Frames(frames []Frame, t Thread) []Frame {
	if r.Pointer(t.Addr+r.Thread.Interpreter) != t.Interpreter || r.U64(t.Addr+r.Thread.Ident) != t.Ident {
		r.failf("the thread's state at %v has been freed", t.Addr)
	}
	if r.Thread.Frame != 0 {
		return r.chain(frames, r.Pointer(t.Addr+r.Thread.Frame), 0)
	}
	cframe := r.Pointer(t.Addr + r.Thread.CFrame)
	return r.chain(frames, r.Pointer(cframe+r.CFrame.Frame), cframe)
}

// chain follows a frame's callers. In 3.11, cframe is the marker of the first.
func (r *Reader) chain(frames []Frame, at, cframe process.Addr) []Frame {
	unmarked := len(frames)
	mark := func(marker process.Addr) {
		for ; unmarked < len(frames); unmarked++ {
			frames[unmarked].Marker = marker
		}
	}
	var landmark process.Addr // moved at each power of two, which finds any cycle
	for steps := 1; at != 0; steps++ {
		if at == landmark || steps > mostFrames {
			r.failf("the chain of frames has no end")
		}
		if steps&(steps-1) == 0 {
			landmark = at
		}
		f, isEntry := r.frameAt(at)
		switch {
		case r.Err != nil:
			return frames
		case isEntry:
			mark(at)
		default:
			frames = append(frames, f)
		}
		if r.Frame.IsEntry != 0 && cframe != 0 && r.U8(at+r.Frame.IsEntry) != 0 {
			mark(cframe)
			cframe = r.Pointer(cframe + r.CFrame.Previous)
		}
		at = r.Pointer(at + r.Frame.Previous)
	}
	return frames
}

// Footprint appends the memory that Frames and Holder read for a thread that has these frames.
func (p *Python) Footprint(ranges []process.Range, t Thread, frames []Frame) []process.Range {
	ranges = append(ranges, t.Hot[0], process.Range{Start: t.GIL.Start, End: t.GIL.Start + p.GIL.Locked + 4})
	size := max(p.Frame.Instr+8, p.Frame.Owner+1, p.Frame.Copy+4)
	for i, f := range frames {
		ranges = append(ranges, process.Range{Start: f.Addr, End: f.Addr + size})
		if f.Marker != 0 && (i == 0 || f.Marker != frames[i-1].Marker) {
			ranges = append(ranges, process.Range{Start: f.Marker, End: f.Marker + size})
		}
	}
	return ranges
}
