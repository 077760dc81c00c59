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
		return z.load(ref<<(bits.TrailingZeros64(uint64(colour&zRemappedMask))+1) | colour)
	}
	return z.inCode(ref)
}

const zColourMask = 0xfff0

// The members of a StackWatermark, which is not exported (stackWatermark.hpp). Its state
// is the colour that frames are being given, and below that a bit that says that all have it.
const (
	watermarkState  = 1 * Word
	watermarkLimit  = 2 * Word
	watermarkThread = 4 * Word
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
	if state&1 == 0 && sp >= r.Pointer(mark+watermarkLimit) {
		return 0
	}
	return state >> 1
}

func (z *zgc) isWatermark(mark, thread process.Addr) (is bool) {
	r := z.r
	return mark != 0 && r.Try(func() {
		colour := r.Uint(mark+watermarkState, 4) >> 1
		is = r.Pointer(mark+watermarkThread) == thread && colour&^zColourMask == 0 && bits.OnesCount64(colour&zRemappedMask) == 1
	}) == nil && is
}
