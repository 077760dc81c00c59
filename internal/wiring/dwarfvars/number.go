package dwarfvars

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/process/arch"
)

// integer words a boolean, a character, an enumeration or a number, of so many bits.
func (w *writer) integer(o object, size uint64) (string, error) {
	if size == 128 && o.Kind != dwarf.Enum {
		return w.wide(o)
	}
	if size == 0 || size > 64 {
		return "", fmt.Errorf("sonde cannot read an integer of %d bits", size)
	}
	value, err := w.bitField(o, size)
	unused := 64 - size
	text := strconv.FormatUint(value, 10)
	if o.Kind == dwarf.Signed || o.Kind == dwarf.Enum && o.Elem().Kind == dwarf.Signed {
		text = strconv.FormatInt(int64(value<<unused)>>unused, 10)
	}
	switch {
	case o.Kind == dwarf.Bool && value <= 1:
		text = strconv.FormatBool(value == 1)
	case o.Kind == dwarf.Enum:
		names := o.Layout().Enumerators
		// An enumerator that a bit field is too narrow for is not its value.
		if i := slices.IndexFunc(names, func(e dwarf.Enumerator) bool {
			return e.Value == value || int64(e.Value) == int64(value<<unused)>>unused
		}); i >= 0 {
			text = names[i].Name
		}
	case o.Character && value <= utf8.MaxRune && (value < utf8.RuneSelf || o.Size > 1) && strconv.IsPrint(rune(value)):
		text += " " + strconv.QuoteRune(rune(value))
	}
	return text, err
}

func (w *writer) wide(o object) (string, error) {
	data, err := w.bits(o, 128)
	if err != nil {
		return "", err
	}
	n := littleEndian(data[:16])
	if o.Kind == dwarf.Signed && n.Bit(127) == 1 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 128))
	}
	return n.String(), nil
}

func littleEndian(data []byte) *big.Int {
	data = slices.Clone(data)
	slices.Reverse(data)
	return new(big.Int).SetBytes(data)
}

// float words the number of so many bytes at the start of an object.
func (w *writer) float(o object, size uint64) (string, error) {
	if size != 4 && size != 8 && size != 16 {
		return "", fmt.Errorf("sonde cannot read a floating-point number of %d bytes", size)
	}
	if size == 16 && w.call.reader.target.Arch == arch.AMD64 && (strings.HasSuffix(o.Name, "long double") || o.Name == "complex" || o.Name == "_Float64x") {
		size = 10
	}
	data, err := w.bits(o, 8*size)
	switch {
	case err != nil:
		return "", err
	case size == 4:
		return w.Float(float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32), nil
	case size == 8:
		return w.Float(math.Float64frombits(binary.LittleEndian.Uint64(data)), 64), nil
	case size == 10:
		return longFloat(data[:8], data[8:], 63), nil
	}
	return longFloat(data[:14], data[14:], 112), nil
}

// longFloat words x87's extended format, or IEEE's quadruple one, by the number of bits in its fraction.
func longFloat(significand, top []byte, fraction int) string {
	const bias, infinite = 16383, 0x7fff
	n, exponent, sign := littleEndian(significand), int(binary.LittleEndian.Uint16(top)&infinite), ""
	if top[1]&0x80 != 0 {
		sign = "-"
	}
	switch n.SetBit(n, fraction, 0); {
	case exponent == infinite && n.Sign() != 0:
		return "NaN"
	case exponent == infinite:
		return sign + "Inf"
	case exponent > 0:
		n.SetBit(n, fraction, 1)
	}
	x := new(big.Float).SetPrec(uint(fraction + 1)).SetInt(n)
	return sign + x.SetMantExp(x, max(exponent, 1)-bias-fraction).Text('g', -1)
}

func (w *writer) complex(o object) (string, error) {
	re, err := w.float(o, o.Size/2)
	if err != nil {
		return "", err
	}
	o.offset += 4 * o.Size
	im, err := w.float(o, o.Size/2)
	if err == nil && im[0] != '-' && im[0] != '+' {
		im = "+" + im
	}
	return re + im + "i", err
}
