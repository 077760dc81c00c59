package elf

import (
	"debug/elf"
	"os"
)

// MapLoaded is Map for a file that a process has loaded. The loader reads no
// section headers, so a file whose sections are damaged comes without them.
func MapLoaded(name string, file *os.File) (*File, error) {
	return mapWith(name, file, func(name string, data []byte) (*File, error) {
		f, err := Parse(name, data)
		if err != nil {
			if bare, bareErr := ParseSegments(name, data); bareErr == nil && bare.hasAllSegments() {
				return bare, nil
			}
		}
		return f, err
	})
}

func (f *File) hasAllSegments() bool {
	for i := range f.Segments {
		if s := &f.Segments[i]; uint64(len(f.SegmentData(s))) < s.FileSize {
			return false
		}
	}
	return true
}

// IsDebugOnly reports whether this is a separate debug file, which has its program's headers and none of its code.
func (f *File) IsDebugOnly() bool {
	text := f.Section(".text")
	return text != nil && text.Type == elf.SHT_NOBITS
}
