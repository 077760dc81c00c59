// Package codeinfo decodes what CoreCLR's compilers record beside x86-64 machine
// code: unwind info, GC info, and debug info (boundaries and variable locations).
//
// The JIT and the ReadyToRun compiler use the same encodings, so the readers of
// running processes and of images share this package. None of the encodings
// states its own length or version: each decoder takes the bytes from its start
// onward, and reports how many it used.
package codeinfo

import "errors"

// ErrShort means that an encoding runs past the bytes given. A caller that reads
// remote memory tries again with more.
var ErrShort = errors.New("runs past the end of the data")

// Format says which generation of the encodings a compiler wrote.
type Format struct {
	// GCInfoVersion is the runtime's GCINFO_VERSION.
	GCInfoVersion int
	// PackedBounds says that boundaries are fixed-width bit fields, not nibbles.
	PackedBounds bool
}

// ReadyToRunFormat returns the format of an image with the given major version,
// and whether that version is one this package knows.
func ReadyToRunFormat(major int) (Format, bool) {
	f := Format{GCInfoVersion: 3, PackedBounds: major >= 16}
	if major >= 11 {
		f.GCInfoVersion = 4
	}
	return f, major >= 2 && major <= 16
}
