package vm

import "github.com/sonde-tools/sonde/internal/binread"

// A stream reads HotSpot's compressed integers (compressedStream.hpp), in which
// line tables, scopes, oop maps and field descriptions are written.
type stream struct {
	binread.Reader
	excess uint32
}

func (v *VM) stream(what string, data []byte, offset uint64) stream {
	return stream{binread.At(what, data, offset), v.streamExcess()}
}

// uint reads an UNSIGNED5 number: up to five bytes, of which one that is 192 or
// more carries six bits and says that another follows.
func (s *stream) uint() uint32 {
	var sum uint32
	for i := range 5 {
		b := uint32(s.U8())
		if b < s.excess {
			s.Failf("a zero byte in a compressed integer")
			return 0
		}
		sum += (b - s.excess) << (6 * i)
		if b < 192 {
			break
		}
	}
	return sum
}

func (s *stream) int() int32 {
	v := s.uint()
	return int32(v>>1) ^ -int32(v&1)
}

// count reads the length of a list whose items take at least a byte each.
func (s *stream) count() int { return s.Count(uint64(s.uint()), 1) }
