package hprof

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"unicode/utf16"
)

// LongestString bounds the characters that Text gives.
const LongestString = 1000

// Value writes the bits of a value of one of Java's primitive types, given by name. Any other is a null reference.
func Value(kind string, bits uint64) string {
	switch kind {
	case "boolean":
		return strconv.FormatBool(bits != 0)
	case "char":
		return strconv.QuoteRune(rune(uint16(bits)))
	case "float":
		return strconv.FormatFloat(float64(math.Float32frombits(uint32(bits))), 'g', -1, 32)
	case "double":
		return strconv.FormatFloat(math.Float64frombits(bits), 'g', -1, 64)
	case "byte":
		return fmt.Sprint(int8(bits))
	case "short":
		return fmt.Sprint(int16(bits))
	case "int":
		return fmt.Sprint(int32(bits))
	case "long":
		return fmt.Sprint(int64(bits))
	}
	return "null"
}

// Text returns the start of a string's characters, which are UTF-16 in some order, or Latin-1 if that is nil.
func Text(data []byte, order binary.ByteOrder) string {
	var units []uint16
	for len(data) > 0 && len(units) < LongestString {
		if order == nil || len(data) == 1 {
			units, data = append(units, uint16(data[0])), data[1:]
		} else {
			units, data = append(units, order.Uint16(data)), data[2:]
		}
	}
	if len(data) > 0 {
		units = append(units, '…')
	}
	return string(utf16.Decode(units))
}
