package heap

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages saves most of the page faults of a large array, and most misses of the TLB.
func preferHugePages[T any](array []T) {
	const worthIt = 2 << 20
	if len(array) == 0 {
		return
	}
	data := unsafe.Slice((*byte)(unsafe.Pointer(&array[0])), len(array)*int(unsafe.Sizeof(array[0])))
	if len(data) >= worthIt {
		_ = unix.Madvise(data[-uintptr(unsafe.Pointer(&data[0]))%uintptr(os.Getpagesize()):], unix.MADV_HUGEPAGE) // it is only advice
	}
}
