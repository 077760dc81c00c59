package dwarfvars

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A writer words the values of one frame. This file has what all the languages share.
type writer struct {
	*activation
	*stack.Values
	// depth counts the values being worded, each within the one before.
	depth int
}

var (
	errTooDeep    = errors.New("nested too deeply")
	errIncomplete = errors.New("its type is not in the debug information")
	errNoLength   = errors.New("its length is not known")
)

func (w *writer) value(o object) (string, error) {
	const deepest = 8 // List bounds structures; this bounds what refers to itself without one
	if w.depth == deepest {
		return "", errTooDeep
	}
	w.depth++
	defer func() { w.depth-- }()
	switch o.Kind {
	case dwarf.Bool, dwarf.Signed, dwarf.Unsigned, dwarf.Enum:
		if o.Size == 0 && w.site.Language == dwarf.Rust {
			return "()", nil
		}
		return w.integer(o, 8*o.Size)
	case dwarf.Float:
		return w.float(o, o.Size)
	case dwarf.Complex:
		return w.complex(o)
	case dwarf.Pointer:
		return w.pointer(o)
	case dwarf.Reference:
		addr, err := w.word(o)
		if err != nil || o.Elem().Kind == dwarf.Subroutine {
			return w.function(addr), err
		}
		return w.value(at(o.Elem(), addr))
	case dwarf.Array:
		return w.array(o)
	case dwarf.Structure:
		if text, err := w.library(o); !errors.Is(err, errShape) {
			return text, err
		}
		return w.structure(o)
	}
	return "", cmp.Or(o.Err, errIncomplete)
}

// library words the structures that a language gives a meaning. For any other it returns errShape.
func (w *writer) library(o object) (string, error) {
	switch w.site.Language {
	case dwarf.CPlusPlus:
		return w.cxx(o)
	case dwarf.Rust:
		return w.rust(o)
	case dwarf.Go:
		return w.golang(o)
	}
	return "", errShape
}

// inner words a value within another, where a fault stands in its place.
func inner(text string, err error) string {
	if _, unreadable := errors.AsType[*process.UnreadableError](err); unreadable {
		return "<unreadable>"
	} else if err != nil {
		return "<" + err.Error() + ">"
	}
	return text
}

func (w *writer) structure(o object) (string, error) {
	if o.Incomplete {
		if o.Type = w.site.Definition(o.Type); o.Type == nil {
			return "", errIncomplete
		}
	}
	return w.fields("{", "}", o)
}

// fields fails if there are some, and none can be read.
func (w *writer) fields(opening, closing string, o object) (string, error) {
	layout := o.Layout()
	if layout.Err != nil {
		closing = strings.Repeat(", ", min(len(layout.Fields), 1)) + "…" + closing
	}
	return w.list(opening, closing, len(layout.Fields), func(i int) (text string, err error) {
		f := layout.Fields[i]
		if f.Bits > 0 {
			text, err = w.integer(o.field(f), f.Bits)
		} else {
			text, err = w.value(o.field(f))
		}
		if w.site.Language == dwarf.Rust && isPosition(f.Name) {
			return inner(text, err), err
		}
		return w.Field(f.Name, inner(text, err)), err
	})
}

// list is List, which fails if all its elements do.
func (w *writer) list(opening, closing string, n int, element func(i int) (string, error)) (string, error) {
	var failure error
	readable := false
	text := w.List(opening, closing, n, func(i int) string {
		text, err := element(i)
		failure, readable = cmp.Or(failure, err), readable || err == nil
		return text
	})
	if readable {
		return text, nil
	}
	return text, failure
}

func (w *writer) array(o object) (string, error) {
	first := object{o.Elem(), o.storage, o.offset}
	switch {
	case o.Count < 0:
		return "", errNoLength
	case !first.isByte():
		return w.elements(first, uint64(o.Count))
	}
	data, err := w.bits(first, 8*min(uint64(o.Count), stack.MaxStringBytes))
	text := bytes.TrimRight(data, "\x00")
	if first.Name == "char" { // what follows its end is left over from before
		text, _, _ = bytes.Cut(data, []byte{0})
	}
	return w.Quote(string(text), o.Count > int64(len(data)) && (first.Name != "char" || len(text) == len(data))), err
}

func (o object) isByte() bool {
	return o.Size == 1 && (o.Character || o.Kind == dwarf.Unsigned)
}

// checkLength refuses what no address space could hold, as in a variable that is not set.
func checkLength(n, size uint64) error {
	if n > 1<<47/max(size, 1) {
		return fmt.Errorf("%d is not a believable length", int64(n))
	}
	return nil
}

// elements words the n objects that start with first. Bytes are shown as a string.
func (w *writer) elements(first object, n uint64) (string, error) {
	if err := checkLength(n, first.Size); err != nil {
		return "", err
	}
	if first.isByte() && first.storage.Bytes == nil {
		return w.text(first.storage.Addr+first.offset/8, n)
	}
	if first.Incomplete && n > 0 {
		if first.Type = w.sized(first.Type); first.Type == nil {
			return "", errIncomplete
		}
	}
	return w.list("[", "]", int(n), func(i int) (string, error) {
		text, err := w.value(first.index(i))
		return inner(text, err), err
	})
}

// text words the n bytes at an address.
func (w *writer) text(addr, n uint64) (string, error) {
	if err := checkLength(n, 1); err != nil {
		return "", err
	}
	data, err := w.Bytes(addr, int(min(n, stack.MaxStringBytes)))
	return w.Quote(string(data), n > stack.MaxStringBytes), err
}

func (w *writer) cString(addr uint64) (string, error) {
	var text []byte
	for len(text) < stack.MaxStringBytes {
		view, err := w.Memory.View(process.Addr(addr + uint64(len(text))))
		if err != nil && len(text) == 0 {
			return "", err
		} else if err != nil {
			break
		}
		head, _, ended := bytes.Cut(view[:min(len(view), stack.MaxStringBytes-len(text))], []byte{0})
		if text = append(text, head...); ended {
			return w.Quote(string(text), false), nil
		}
	}
	return w.Quote(string(text), true), nil
}

func (w *writer) pointer(o object) (string, error) {
	addr, err := w.word(o)
	if err != nil {
		return "", err
	}
	switch to, language := o.Elem(), w.site.Language; {
	case language == dwarf.Go:
		return w.goPointer(o, addr), nil
	case addr == 0:
		return "0x0", nil
	case to.Kind == dwarf.Subroutine:
		return w.function(addr), nil
	case language == dwarf.Rust && isRustReference(o.Name):
		return w.value(at(to, addr))
	case to.Character && to.Size == 1:
		text, err := w.cString(addr)
		if err != nil {
			text = process.Addr(addr).String() + " " + inner("", err)
		}
		return text, nil
	default:
		return w.pointee(to, addr, w.depth == 1), nil
	}
}

// pointee words an address, and if it is to be followed, what is there.
func (w *writer) pointee(to *dwarf.Type, addr uint64, follow bool) string {
	text := process.Addr(addr).String()
	// To look for a class in every unit costs too much for each pointer.
	unknown := to.Kind == dwarf.Opaque || to.Incomplete && !isStdString(to)
	if !follow || addr == 0 || unknown || to.Kind == dwarf.Pointer || to.Kind == dwarf.Subroutine {
		return text
	}
	return text + " → " + inner(w.value(at(to, addr)))
}

// function words the address of code.
func (w *writer) function(addr uint64) string {
	text, r := process.Addr(addr).String(), w.call.reader
	if name := r.functionAt(process.Addr(addr)); name != "" {
		text += " (" + name + ")"
	}
	return text
}
