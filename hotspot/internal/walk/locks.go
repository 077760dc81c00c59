package walk

import (
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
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

// monitorBlock returns the bounds of an interpreter frame's locks.
func (s *Stepper) monitorBlock(a *activation) (top, bottom process.Addr) {
	return a.pointerIn(s.code.layout.MonitorTop), a.fp.n + process.Addr(s.code.layout.MonitorTop)
}

// pointerIn reads a slot that points below the frame pointer. A chunk, and a later release, counts words from there.
func (a *activation) pointerIn(slot int64) process.Addr {
	pointer := a.slot(slot)
	if int64(pointer) < 0 {
		return a.fp.n + pointer*word
	}
	return pointer
}

// interpreterLocks notes the frame's monitor block, the latest lock first.
func (s *Stepper) interpreterLocks(a *activation, index int) {
	const most = 1 << 16
	size, offset := s.code.vm.FrameMonitor()
	top, bottom := s.monitorBlock(a)
	for at := top + offset; top >= a.sp && at < bottom && bottom-top < most*size; at += size {
		if ref := a.word(at); ref != 0 {
			s.addLock(a, FrameLock{Frame: index, Ref: ref, At: at})
		}
	}
}

// compiledLock notes where a compiled frame keeps an object that it has locked.
func (s *Stepper) compiledLock(a *activation, index int, object vm.Value) {
	lock := FrameLock{Frame: index, Narrow: object.Narrow}
	switch object.Kind {
	case vm.OopConstant:
		s.Locks = append(s.Locks, FrameLock{Frame: index, At: a.blob.Oops.Start + process.Addr(object.Number-1)*word})
		return
	case vm.InPlace:
		if lock.At = s.addressOf(a, object.Place); a.cpu.isFP(object.Place) {
			lock.Ref = a.fp.n
		} else if lock.At != 0 {
			lock.Ref = a.word(lock.At)
		}
	}
	s.addLock(a, lock)
}
