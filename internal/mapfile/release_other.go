//go:build !linux

package mapfile

// Release does nothing on this system.
func (f *File) Release() {}
