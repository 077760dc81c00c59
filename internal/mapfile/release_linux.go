package mapfile

import "golang.org/x/sys/unix"

// Release stops counting the pages read so far as this process's memory. They
// stay in the page cache, and come back when they are touched.
func (f *File) Release() {
	const worthwhile = 4 << 20
	if len(f.Data) >= worthwhile {
		_ = unix.Madvise(f.Data, unix.MADV_DONTNEED) // it is only advice
	}
}
