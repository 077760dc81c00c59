package walk

import (
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// A FrameLock is a reference to an object that a frame has locked, or is locking.
type FrameLock struct {
	Frame int // its index in the thread's frames
	// Ref is the reference as the frame had it, and At the stack word it was in,
	// or zero. Ref is zero too if it cannot be told.
	Ref, At process.Addr
	Narrow  bool
}

func (s *Stepper) addLock(a *activation, lock FrameLock) {
	if a.chunk != nil {
		lock.At, lock.Narrow = 0, lock.Narrow || a.chunk.HeapRefs && s.code.vm.Heap.CompressedOops
	}
	s.Locks = append(s.Locks, lock)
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
			s.addLock(a, FrameLock{Frame: index, Ref: ref, At: at})
		}
	}
}

// compiledLock notes where a compiled frame keeps an object that it has locked.
func (s *Stepper) compiledLock(a *activation, index int, object vm.Value) {
	lock, callee := FrameLock{Frame: index, Narrow: object.Narrow}, a.from.callee
	switch place := object.Place; {
	case object.Kind == vm.OopConstant:
		s.Locks = append(s.Locks, FrameLock{Frame: index, At: a.blob.Oops.Start + process.Addr(object.Number-1)*word})
		return
	case object.Kind != vm.InPlace:
	case place.OnStack:
		lock.At = a.sp + process.Addr(place.Index)
		lock.Ref = a.word(lock.At)
	case place.Index == 2*uint32(x86.RBP): // the only register that survives a Java call
		lock.Ref, lock.At = a.fp.n, a.from.fpAt
	case callee.blob != nil:
		if offset, ok := s.code.savedRegister(callee.blob, callee.pc, place.Index); ok {
			lock.At = callee.sp + offset
			lock.Ref = a.word(lock.At)
		}
	}
	s.addLock(a, lock)
}
