package x86

import (
	"iter"

	"github.com/sonde-tools/sonde/process/arch"
)

// A Frame is the shape of a stack frame at one instruction. Distances run down
// from the CFA: the caller's stack pointer, just above the return address.
type Frame struct {
	// Depth is the distance to rsp, or 0 if that depends on data (alloca, alignment).
	Depth int32
	// FP is the distance to where rbp points, or 0 if rbp is not a frame pointer here.
	FP int32
	// Saved is the distance to each register that was saved, or 0.
	Saved [16]int32
	// Outermost says that rbp was cleared without being saved, as the ABI asks of a thread's first frame.
	Outermost bool

	reached bool // by an analysis of the flow
}

// Entry returns the frame of a function that has just been called.
func Entry() Frame { return Frame{Depth: 8} }

// Known reports whether either register leads to the CFA.
func (f *Frame) Known() bool { return f.Depth != 0 || f.FP != 0 }

// CalleeSaved yields the caller's registers that the frame holds, with their distances.
func (f *Frame) CalleeSaved() iter.Seq2[arch.Reg, int32] {
	return func(yield func(arch.Reg, int32) bool) {
		for _, r := range [...]Reg{RBX, RBP, R12, R13, R14, R15} {
			if f.Saved[r] != 0 && !yield(r.DWARF(), f.Saved[r]) {
				return
			}
		}
	}
}

// Apply moves past one instruction.
func (f *Frame) Apply(e Effect) {
	switch e.Op {
	case Push:
		f.Depth = lower(f.Depth, 8)
		if int(e.From) < len(f.Saved) && f.Saved[e.From] == 0 { // the first push of a register is its save
			f.Saved[e.From] = f.Depth
		}
	case PushMemory:
		f.Depth = lower(f.Depth, 8)
	case Pop:
		if int(e.To) < len(f.Saved) && (f.Saved[e.To] == f.Depth || f.Depth == 0) {
			f.Saved[e.To] = 0
		}
		f.Depth = lower(f.Depth, -8)
		f.set(e.To, 0)
	case Leave:
		f.Depth = f.FP
		f.Apply(Effect{Op: Pop, To: RBP})
	case Add:
		f.set(e.To, lower(f.get(e.From), -e.N))
	case Clear:
		f.set(e.To, 0)
		if e.To == RBP {
			f.Outermost = f.Saved[RBP] == 0 && f.Depth == 8
		}
	case And, Load, Overwrite:
		f.set(e.To, 0)
	}
}

// lower adds to a distance. One that is unknown, or becomes absurd, is 0.
func lower(distance int32, by int64) int32 {
	const largest = 1 << 28
	if next := int64(distance) + by; distance != 0 && next >= 8 && next <= largest {
		return int32(next)
	}
	return 0
}

func (f *Frame) get(r Reg) int32 {
	switch r {
	case RSP:
		return f.Depth
	case RBP:
		return f.FP
	}
	return 0
}

func (f *Frame) set(r Reg, distance int32) {
	switch r {
	case RSP:
		f.Depth = distance
	case RBP:
		f.FP = distance
	}
}

// join keeps what is true on both of two paths to an instruction.
func (f Frame) join(other Frame) Frame {
	agree := func(a *int32, b int32) {
		if *a != b {
			*a = 0
		}
	}
	agree(&f.Depth, other.Depth)
	agree(&f.FP, other.FP)
	for i := range f.Saved {
		agree(&f.Saved[i], other.Saved[i])
	}
	f.Outermost = f.Outermost && other.Outermost
	return f
}

// FrameAfter returns the frame after code has run straight through from a function's entry.
// It is not ok if the code returns, or is no whole instructions.
func FrameAfter(code []byte) (f Frame, ok bool) {
	f, ok = Entry(), true
	var in Inst
	for ; len(code) > 0; code = code[in.Len:] {
		ok = in.Scan(code) && in.Flow != Return && ok
		f.Apply(in.Effect(code))
	}
	return f, ok
}
