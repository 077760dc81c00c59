package coreclr

import (
	"math"
	"strconv"
	"unicode/utf16"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A valuePrinter words managed values.
type valuePrinter struct {
	*stack.Values
	v *vm.View
}

// at words the value in memory. An object that it refers to has its content shown only if open is set.
func (p valuePrinter) at(addr process.Addr, shape *vm.Shape, open bool) string {
	switch shape.Element {
	case metadata.Class:
		return p.object(p.v.Pointer(addr), open)
	case metadata.ValueType:
		if shape.Type == nil {
			return "{…}"
		}
		return p.fields(addr, shape.Type)
	}
	return p.number(readNumber(&p.v.Reader, addr, shape), shape)
}

func readNumber(r *process.Reader, addr process.Addr, shape *vm.Shape) (word uint64) {
	for i, b := range r.Bytes(addr, int(vm.PrimitiveSize(shape.Element))) {
		word |= uint64(b) << (8 * i)
	}
	return word
}

// number words what is no reference and no struct. A register may have anything above the number's size.
func (p valuePrinter) number(word uint64, shape *vm.Shape) string {
	unused := 64 - 8*vm.PrimitiveSize(shape.Element)
	word = word << unused >> unused
	if shape.Type != nil {
		if name := shape.Type.EnumName(word); name != "" {
			return name
		}
	}
	switch shape.Element {
	case metadata.Boolean:
		return strconv.FormatBool(word != 0)
	case metadata.Char:
		if utf16.IsSurrogate(rune(word)) {
			return `'\u` + strconv.FormatUint(word, 16) + `'`
		}
		return strconv.QuoteRune(rune(word))
	case metadata.I1, metadata.I2, metadata.I4, metadata.I8, metadata.I:
		return strconv.FormatInt(int64(word<<unused)>>unused, 10)
	case metadata.U1, metadata.U2, metadata.U4, metadata.U8, metadata.U:
		return strconv.FormatUint(word, 10)
	case metadata.R4:
		return p.Float(float64(math.Float32frombits(uint32(word))), 32)
	case metadata.R8:
		return p.Float(math.Float64frombits(word), 64)
	}
	return process.Addr(word).String()
}

func (p valuePrinter) object(object process.Addr, open bool) string {
	if object == 0 {
		return "null"
	}
	t := p.v.TypeOf(object)
	if p.v.Err != nil {
		return ""
	}
	if p.v.IsCore(t, "System.String") {
		units, length := p.v.Chars(object, stack.MaxStringBytes)
		return p.Quote(vm.DecodeUTF16(units), length > stack.MaxStringBytes)
	}
	if boxed := p.v.ShapeOf(t); boxed.Element != metadata.Class && boxed.Element != metadata.ValueType {
		return p.at(object+8, &boxed, false)
	}
	first, length, size, isVector := p.v.Vector(object, t)
	switch {
	case open && isVector:
		element := p.v.ShapeOf(t.Element)
		return p.List("[", "]", length, func(i int) string { return p.at(first+process.Addr(i)*size, &element, false) })
	case open && t.Element == nil:
		return t.Name + " " + p.fields(object+8, t)
	}
	return t.Name + " " + object.String()
}

func (p valuePrinter) fields(start process.Addr, t *vm.Type) string {
	if t.Module.Metadata == nil {
		return "{…}"
	}
	fields := p.v.InstanceFields(t)
	return p.List("{", "}", len(fields), func(i int) string {
		f := &fields[i]
		return p.Field(f.Name, p.at(start+f.Offset, &f.Shape, false))
	})
}
