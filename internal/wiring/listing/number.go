package listing

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

const extendedSize = 10 // of the x87's format

// elementSize returns the size of the numbers in a block whose name says that it holds some, or zero.
func elementSize(b *code.Block) (size int) {
	switch b.Name {
	case code.Float32:
		size = 4
	case code.Float64:
		size = 8
	case code.Float80:
		size = extendedSize
	case code.Bits:
		size = min(len(b.Bytes), 8)
	}
	if size == 0 || len(b.Bytes)%size != 0 || len(b.Refs) > 0 {
		return 0
	}
	return size
}

// appendNumbers appends part of a block for which elementSize is not zero.
func appendNumbers(dst []byte, b *code.Block, data []byte) []byte {
	separator := ""
	for element := range slices.Chunk(data, elementSize(b)) {
		dst, separator = append(dst, separator...), ", "
		if value := floatOf(element); b.Name != code.Bits && isOrdinary(value, len(element)) {
			dst = appendFloatValue(dst, value, len(element))
			continue
		}
		if dst = append(dst, "0x"...); len(element) == extendedSize {
			dst = fmt.Appendf(dst, "%04x_", binary.LittleEndian.Uint16(element[8:]))
		}
		dst = strconv.AppendUint(dst, bitsOf(element), 16)
	}
	return dst
}

func bitsOf(element []byte) uint64 {
	var word [8]byte
	copy(word[:], element)
	return binary.LittleEndian.Uint64(word[:])
}

// floatOf returns the value of 4, 8 or 10 bytes, the last rounded. Any others are NaN.
func floatOf(element []byte) float64 {
	switch len(element) {
	case 4:
		return float64(math.Float32frombits(uint32(bitsOf(element))))
	case 8:
		return math.Float64frombits(bitsOf(element))
	case extendedSize:
		const sign, bias = 0x8000, 16383 + 63
		top := binary.LittleEndian.Uint16(element[8:])
		value := math.Ldexp(float64(bitsOf(element)), int(top&^sign)-bias)
		if math.IsInf(value, 0) || value == 0 && bitsOf(element) != 0 {
			break
		}
		if top&sign != 0 {
			value = -value
		}
		return value
	}
	return math.NaN()
}

// isOrdinary is false of a NaN or a subnormal number, which is most likely a mask or some integers.
func isOrdinary(value float64, size int) bool {
	least := 0x1p-1022
	if size == 4 {
		least = 0x1p-126
	}
	return value == 0 || math.Abs(value) >= least
}

func appendFloatValue(dst []byte, value float64, size int) []byte {
	return strconv.AppendFloat(dst, value, 'g', -1, 8*min(size, 8))
}

// isLikelyFloat reports whether some bytes are a number of the size that people write.
func isLikelyFloat(element []byte) bool {
	const least, most = 1e-9, 1e15
	size := math.Abs(floatOf(element))
	return len(element) <= 8 && least < size && size < most
}

// appendLikelyFloats adds the value of a row of unknown type, if it is most likely a float, or one or two doubles.
func appendLikelyFloats(dst, data []byte) []byte {
	switch {
	case isLikelyFloat(data):
		return fmt.Appendf(dst, "  (float%d %s)", 8*len(data), appendFloatValue(nil, floatOf(data), len(data)))
	case len(data) == 16 && isLikelyFloat(data[:8]) && (isLikelyFloat(data[8:]) || bitsOf(data[8:]) == 0):
		return fmt.Appendf(dst, "  (float64 %v, %v)", floatOf(data[:8]), floatOf(data[8:]))
	}
	return dst
}

// startsWithFraction recognises the decimal fractions whose bytes are letters: 20.2 is "3333334@".
func startsWithFraction(data []byte) bool {
	size := min(len(data), 8)
	if size != 4 && size != 8 || data[1] != '3' && data[1] != 'f' || !isLikelyFloat(data[:size]) {
		return false
	}
	return data[0] == data[1] && data[size/2-1] == data[1]
}

// appendBuiltFloat adds to an arm64 move the floating-point number that it helps to build.
func appendBuiltFloat(dst []byte, c *Cursor) []byte {
	if c.Len != arm64.Len || len(c.Refs) > 0 {
		return dst
	}
	bits, size := arm64.FloatBuilt(c.Block.Bytes, c.Offset)
	if size == 0 {
		return dst
	}
	if value := floatOf(binary.LittleEndian.AppendUint64(nil, bits)[:size]); isOrdinary(value, size) {
		dst = appendFloatValue(append(dst, "  // "...), value, size)
	}
	return dst
}
