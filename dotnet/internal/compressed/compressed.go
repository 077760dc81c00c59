// Package compressed reads what several of .NET's formats compress alike: the
// variable-length integers of ECMA-335 II.23.2, and deflated files.
package compressed

import "github.com/sonde-tools/sonde/internal/binread"

// Uint reads an unsigned integer of one, two or four bytes.
func Uint(in *binread.Reader) uint32 {
	first := uint32(in.U8())
	switch {
	case first < 0x80:
		return first
	case first < 0xc0:
		return first&0x3f<<8 | uint32(in.U8())
	case first < 0xe0:
		return first&0x1f<<24 | uint32(in.U8())<<16 | uint32(in.U8())<<8 | uint32(in.U8())
	}
	in.Failf("%#x starts no compressed integer", first)
	return 0
}

// Int reads a signed integer, whose sign is rotated into its lowest bit.
func Int(in *binread.Reader) int32 {
	start := in.Offset()
	value := int32(Uint(in))
	if value&1 == 0 {
		return value >> 1
	}
	switch in.Offset() - start {
	case 1:
		return value>>1 - 1<<6
	case 2:
		return value>>1 - 1<<13
	}
	return value>>1 - 1<<28
}
