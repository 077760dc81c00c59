package vm

// This file holds what differs between releases and is not in the VM's tables.
// port.go has what differs by architecture too. assumed.go says how each is checked against the target.

// InterpreterFrame gives the slots of an interpreter frame, in bytes from its
// frame pointer (frame_x86.hpp, frame_aarch64.hpp).
type InterpreterFrame struct {
	SenderSP, LastSP, Method, Locals, BCP int64
	// MonitorTop is the last fixed slot. The frame's monitors lie just below it.
	MonitorTop int64
}

// InterpreterFrame returns the layout of this VM's interpreter frames.
func (v *VM) InterpreterFrame() InterpreterFrame {
	f := InterpreterFrame{SenderSP: -1 * Word, LastSP: -2 * Word, Method: -3 * Word, Locals: -6 * Word}
	if v.Release >= 9 {
		f.Locals -= v.port().mirrorSlots * Word
	}
	f.BCP = f.Locals - Word
	f.MonitorTop = f.BCP - Word
	return f
}

// sweepsCode reports whether a sweeper frees compiled code, and not the collector.
func (v *VM) sweepsCode() bool { return v.Release < 20 }

// hasSweeperThread reports whether that sweeper has a thread of its own. In 8 the compilers' threads take turns.
func (v *VM) hasSweeperThread() bool { return v.Release >= 9 && v.sweepsCode() }

// codeCyclesSymbol names NMethodSweeper::_traversals or CodeCache::_gc_epoch, and gives its first value.
func (v *VM) codeCyclesSymbol() (name string, initial uint64) {
	if v.sweepsCode() {
		return "_ZN14NMethodSweeper11_traversalsE", 0
	}
	return "_ZN9CodeCache9_gc_epochE", 2
}

// streamExcess is what a compressed stream adds to each byte: from 20 on it
// never holds a zero (unsigned5.hpp).
func (v *VM) streamExcess() uint32 {
	if v.Release >= 20 {
		return 1
	}
	return 0
}

// objectsHaveRootMark reports whether a scalar-replaced object's description
// starts with is_root (debugInfo.cpp).
func (v *VM) objectsHaveRootMark() bool { return v.Release >= 22 }

// relocationKindBits is the width of a relocation's type (relocInfo.hpp).
func (v *VM) relocationKindBits() uint {
	if v.Release >= 19 {
		return 5
	}
	return 4
}

// Bits of JVMFlag::_flags (jvmFlag.hpp).
const (
	flagOriginMask    = 15
	flagDiagnostic    = 1 << 6
	flagExperimental  = 1 << 7
	flagOnCommandLine = 1 << 17 // in 8, the commercial kind
)

// flagDevelop selects the flags that are constants in a product build.
func (v *VM) flagDevelop() uint64 {
	if v.Release >= 23 {
		return 1 << 8
	}
	return 1<<8 | 1<<9
}

// flagTypes names JVMFlag::FlagType, which replaced a string in 16.
var flagTypes = [...]string{"bool", "int", "uint", "intx", "uintx", "uint64_t", "size_t", "double", "ccstr", "ccstrlist"}

// ChunkHasBitmap is FLAG_HAS_BITMAP in stackChunkOop.hpp. Such a chunk's frames
// hold their references as the heap does, compressed if those are.
const ChunkHasBitmap = 1 << 4
