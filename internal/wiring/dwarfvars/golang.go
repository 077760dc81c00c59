package dwarfvars

import (
	"cmp"
	"reflect"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// goVariable undoes what Go's compiler does to a variable that was located, with err.
func (w *writer) goVariable(v *stack.Var, o object, err error) (object, error) {
	// It leaves out padding, and pieces that it never uses, so the others would seem to be elsewhere.
	if o.storage.InPieces && uint64(len(o.storage.Bytes)) != o.Size {
		err = dwarf.ErrOptimizedAway
	}
	name, escaped := strings.CutPrefix(v.Name, "&")
	if !escaped {
		return o, err
	}
	v.Name, v.Type = name, o.Elem().String()
	addr, addrErr := w.word(o)
	return at(o.Elem(), addr), cmp.Or(err, addrErr)
}

func (w *writer) golang(o object) (string, error) {
	switch {
	case o.Name == "runtime.iface" || o.Name == "runtime.eface":
		return w.goInterface(o)
	case reflect.Kind(o.GoKind) == reflect.String:
		return w.counted(o, "str", "len")
	case reflect.Kind(o.GoKind) == reflect.Slice:
		if addr, err := w.wordAt(o, 0); addr == 0 {
			return "nil", err
		}
		return w.counted(o, "array", "len")
	}
	return "", errShape
}

func (w *writer) goPointer(o object, addr uint64) string {
	text := process.Addr(addr).String()
	switch kind := reflect.Kind(o.GoKind); {
	case addr == 0:
		return "nil"
	case kind == reflect.Map || kind == reflect.Chan: // the records of both start with the length
		n, err := w.Load(addr, 8)
		return text + " (length " + inner(strconv.FormatUint(n, 10), err) + ")"
	case kind == reflect.Func:
		code, err := w.Load(addr, 8)
		return inner(w.function(code), err)
	}
	return w.pointee(o.Elem(), addr, w.depth == 1)
}

// goInterface words the dynamic type and its value, as in int(3).
func (w *writer) goInterface(o object) (string, error) {
	descriptor, err := w.wordAt(o, 0)
	if descriptor == 0 {
		return "nil", err
	}
	if o.Name == "runtime.iface" { // an itab has the interface's type, and then the value's
		if descriptor, err = w.Load(descriptor+8, 8); err != nil {
			return "", err
		}
	}
	t := w.site.GoType(descriptor - uint64(w.call.reader.goTypes(w.call.module)))
	if size, err := w.Load(descriptor, 8); err != nil || t == nil || size != t.Size {
		return "", cmp.Or(err, errIncomplete)
	}
	value := object{t, o.storage, o.offset + 64}
	addr, err := w.wordAt(value, 0)
	var text string
	switch {
	case err != nil:
	case reflect.Kind(t.GoKind) == reflect.Pointer && addr != 0 && isError(t.Elem()):
		text, err = w.value(at(t.Elem(), addr).field(t.Elem().Layout().Fields[0]))
	case reflect.Kind(t.GoKind) == reflect.Pointer && addr != 0:
		text = w.pointee(t.Elem(), addr, w.depth == 1)
	case isOnePointer(t):
		text, err = w.value(value)
	default:
		text, err = w.value(at(t, addr))
	}
	return t.String() + "(" + inner(text, err) + ")", nil
}

// isError picks the errors whose first field is their whole message.
func isError(t *dwarf.Type) bool {
	return (t.Name == "errors.errorString" || t.Name == "fmt.wrapError" || t.Name == "fmt.wrapErrors") && len(t.Layout().Fields) > 0
}

// isOnePointer reports whether an interface holds a value of the type itself, and not its address.
func isOnePointer(t *dwarf.Type) bool {
	const deepest = 16
	for range deepest {
		switch {
		case t.Size != 8:
			return false
		case t.Kind == dwarf.Array:
			t = t.Elem()
		case t.Kind == dwarf.Structure && len(t.Layout().Fields) == 1:
			t = t.Layout().Fields[0].Type
		default:
			return t.Kind == dwarf.Pointer
		}
	}
	return false
}

func (r *Reader) goTypes(m *process.Module) process.Addr {
	known, ok := r.types.Load(m)
	if !ok {
		known, _ = m.Lookup("runtime.types")
		r.types.Store(m, known)
	}
	return known.(process.Addr)
}
