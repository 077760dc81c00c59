package cpython

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Describe words an object: a number, a string or a built-in container by its value, and anything else by its class.
func (r *Reader) Describe(v *stack.Values, o Object) string {
	t := r.TypeOf(o)
	switch {
	case t.Name == "NoneType":
		return "None"
	case t.Name == "bool" && r.Uint(o) != 0:
		return "True"
	case t.Name == "bool":
		return "False"
	case t.Name == "float":
		return describeFloat(v, math.Float64frombits(r.U64(o+r.Object.Size)))
	case t.Is(Int):
		return r.describeInt(o)
	case t.Is(Str):
		text, length := r.text(o, stack.MaxStringBytes)
		return v.Quote(text, length > stack.MaxStringBytes)
	case t.Is(Bytes):
		return r.describeBytes(v, o, o+r.BytesData)
	case t.Name == "bytearray":
		return r.describeBytes(v, o, r.Pointer(o+r.ArrayData))
	case t.Is(List):
		return r.describeElements(v, o, "[", "]", r.U64(o+r.Object.Length))
	case t.Name == "tuple": // a named one would show its fields without the names that mark a secret
		return r.describeTuple(v, o)
	case t.Name == "set" || t.Name == "frozenset":
		if r.U64(o+r.Set.Used) == 0 {
			return t.Name + "()"
		}
		return r.describeElements(v, o, "{", "}", r.U64(o+r.Set.Used))
	case t.Is(Dict):
		return r.describeDict(v, o)
	case t.Is(Class):
		return "<class " + strconv.Quote(r.typeAt(o).Name) + ">"
	}
	return fmt.Sprintf("<%s at %v>", t.Name, o)
}

func describeFloat(v *stack.Values, x float64) string {
	text := strings.TrimPrefix(strings.ToLower(v.Float(x, 64)), "+")
	if !strings.ContainsAny(text, ".en") {
		text += ".0"
	}
	return text
}

func (r *Reader) describeInt(o Object) string {
	const mostDigits = 20 // about 180 decimal ones
	n, negative := r.digits(o)
	if n > mostDigits {
		return fmt.Sprintf("<int of about %d bits>", n*digitBits)
	}
	var value, digit big.Int
	for ; n > 0; n-- {
		value.Or(value.Lsh(&value, digitBits), digit.SetUint64(uint64(r.U32(o+r.IntDigits+4*process.Addr(n-1)))))
	}
	if negative {
		value.Neg(&value)
	}
	return value.String()
}

func (r *Reader) describeBytes(v *stack.Values, o Object, data process.Addr) string {
	length := r.U64(o + r.Object.Length)
	return "b" + v.Quote(string(r.Bytes(data, int(min(length, stack.MaxStringBytes)))), length > stack.MaxStringBytes)
}

// mostDescribed is more elements than are ever shown.
const mostDescribed = 32

func (r *Reader) firstElements(o Object) (elements []Object) {
	for e := range r.Elements(o) {
		if elements = append(elements, e); len(elements) == mostDescribed {
			break
		}
	}
	return elements
}

func (r *Reader) describeElements(v *stack.Values, o Object, opening, closing string, n uint64) string {
	elements := r.firstElements(o)
	return v.List(opening, closing, int(min(n, math.MaxInt32)), func(i int) string {
		if i >= len(elements) {
			r.failf("it changed while it was read")
			return ""
		}
		return r.Describe(v, elements[i])
	})
}

// describeTuple takes a pair that starts with a string for a name and its value, as lists of HTTP headers have them.
func (r *Reader) describeTuple(v *stack.Values, o Object) string {
	switch elements := r.firstElements(o); len(elements) {
	case 1:
		return r.describeElements(v, o, "(", ",)", 1)
	case 2:
		return v.List("(", ")", 2, func(i int) string {
			if i == 0 {
				return r.Describe(v, elements[0])
			}
			return v.Masked(r.nameIn(elements[0]), r.Describe(v, elements[1]))
		})
	}
	return r.describeElements(v, o, "(", ")", r.U64(o+r.Object.Length))
}

// nameIn returns a key as text, if it is a str or bytes.
func (r *Reader) nameIn(key Object) string {
	const longest = 100
	if r.TypeOf(key).Is(Bytes) {
		return string(r.Bytes(key+r.BytesData, int(min(r.U64(key+r.Object.Length), longest))))
	}
	name, _ := r.text(key, longest)
	return name
}

func (r *Reader) describeDict(v *stack.Values, o Object) string {
	var items [][2]Object
	for key, value := range r.Items(o) {
		if items = append(items, [2]Object{key, value}); len(items) == mostDescribed {
			break
		}
	}
	return v.List("{", "}", int(min(r.U64(o+r.Dict.Used), math.MaxInt32)), func(i int) string {
		if i >= len(items) {
			r.failf("it changed while it was read")
			return ""
		}
		key, value := items[i][0], items[i][1]
		return r.Describe(v, key) + ": " + v.Masked(r.nameIn(key), r.Describe(v, value))
	})
}
