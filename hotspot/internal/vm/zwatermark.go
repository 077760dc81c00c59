package vm

import (
	"math/bits"

	"github.com/sonde-tools/sonde/process"
)

// InFrame is Wide for a reference in the frame at sp of a JavaThread, as that frame is now.
// The thread is zero for a frame in the heap, or in a copy that the thread has left behind.
//
// With generations, ZGC leaves such a reference uncoloured, and stale until the frame is next
// used. The thread's watermark has the colour. Without that, it fails if the object may have moved.
func (r *Reader) InFrame(ref, thread, sp process.Addr) Object {
	if r.Heap.CompressedOops && ref == r.Heap.OopBase {
		return 0 // compiled code has expanded a null
	}
	if ref == 0 || r.Heap.Collector != "ZGC" {
		return r.Wide(ref)
	}
	z := r.zgc()
	if coloured := !z.LoadGood.OK || ref > 2*z.mask+1 || ref <= zColourMask; coloured {
		return z.load(ref)
	}
	if colour := z.frameColour(thread, sp); colour != 0 {
		return z.loadAs(ref, colour)
	}
	return z.inCode(ref)
}

const zColourMask = 0xfff0

// The members of a StackWatermark, which is not exported (stackWatermark.hpp). Its state
// is the colour that frames are being given, and below that a bit that says that all have it.
const (
	watermarkState    = 1 * Word
	watermarkThread   = 4 * Word
	watermarkIterator = 5 * Word // which starts with the thread, and the SP of the last frame that it has done
)

// frameColour returns zero if it cannot be told.
func (z *zgc) frameColour(thread, sp process.Addr) process.Addr {
	r := z.r
	if thread == 0 {
		return 0
	}
	var size process.Addr
	if z.watermarkAt == 0 && r.bind("sizeof JavaThread", &size) {
		for at := process.Addr(Word); at < size && z.watermarkAt == 0; at += Word {
			if z.isWatermark(r.Pointer(thread+at), thread) {
				z.watermarkAt = at
			}
		}
	}
	mark := r.Pointer(thread + z.watermarkAt)
	if !z.isWatermark(mark, thread) {
		return 0
	}
	state := process.Addr(r.Uint(mark+watermarkState, 4))
	if state&1 != 0 {
		return state >> 1
	}
	switch iterator := r.Pointer(mark + watermarkIterator); {
	case iterator == 0 || r.Pointer(iterator) != thread:
		return 0
	case sp <= r.Pointer(iterator+Word):
		return state >> 1
	}
	return z.earlierColour(mark, sp)
}

// earlierColour follows ZStackWatermark::prev_frame_color. After members of unknown size come three pairs of a
// colour and the highest SP that has it, and the index of the newest pair. The first is for all frames, with no SP.
func (z *zgc) earlierColour(mark, sp process.Addr) process.Addr {
	const pairs, pairSize, farthest = 3, 2 * Word, 64 * Word
	r := z.r
	for first := mark + watermarkIterator + Word; first < mark+farthest; first += Word {
		newest := process.Addr(r.Uint(first+pairs*pairSize, 4))
		if !z.isColour(r.Word(first)) || r.Word(first+Word) != 0 || newest >= pairs {
			continue
		}
		pair := first + newest*pairSize
		for pair > first && sp > r.Pointer(pair+Word) {
			pair -= pairSize
		}
		if !z.isColour(r.Word(pair)) {
			return 0
		}
		return r.Pointer(pair)
	}
	return 0
}

// isColour reports whether a word has one bit each of remapped, marked young, marked old and remembered.
func (z *zgc) isColour(word uint64) bool {
	word ^= uint64(z.flip)
	return word&^zColourMask == 0 && bits.OnesCount64(word) == 4 && bits.OnesCount64(word&zRemappedMask) == 1 && bits.OnesCount64(word&zRememberedMask) == 1
}

func (z *zgc) isWatermark(mark, thread process.Addr) (is bool) {
	r := z.r
	return mark != 0 && r.Try(func() {
		is = r.Pointer(mark+watermarkThread) == thread && z.isColour(r.Uint(mark+watermarkState, 4)>>1)
	}) == nil && is
}
