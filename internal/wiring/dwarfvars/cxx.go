package dwarfvars

import (
	"cmp"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/dwarf"
)

// This file knows libstdc++.

// isStdString goes by the name alone: its layout is part of the ABI, and clang only declares it.
func isStdString(t *dwarf.Type) bool {
	return strings.HasPrefix(t.Name, "basic_string<char,") && strings.HasPrefix(t.FullName(), "std::__cxx11::basic_string<")
}

// sized returns a type that has the size of an incomplete one, or nil.
func (w *writer) sized(t *dwarf.Type) *dwarf.Type {
	if !isStdString(t) {
		return w.site.Definition(t)
	}
	whole := *t
	whole.Size = 32
	return &whole
}

func (w *writer) cxx(o object) (string, error) {
	if isStdString(o.Type) {
		addr, addrErr := w.wordAt(o, 0)
		n, err := w.wordAt(o, 1)
		if err = cmp.Or(addrErr, err); err != nil {
			return "", err
		}
		return w.text(addr, n)
	}
	template, arguments, _ := strings.Cut(o.Name, "<")
	var read func(object) (string, error)
	switch template {
	case "basic_string_view":
		if strings.HasPrefix(arguments, "char,") {
			read = func(o object) (string, error) { return w.counted(o, "_M_str", "_M_len") }
		}
	case "vector":
		read = w.stdVector
	case "unique_ptr":
		read = func(o object) (string, error) { return w.smartPointer(o, "_M_head_impl") }
	case "shared_ptr":
		read = func(o object) (string, error) { return w.smartPointer(o, "_M_ptr") }
	}
	if read == nil || !strings.HasPrefix(o.FullName(), "std::") {
		return "", errShape
	}
	if o.Incomplete {
		o.Type = cmp.Or(w.site.Definition(o.Type), o.Type)
	}
	return read(o)
}

// counted words a structure that is a pointer to elements and their number.
func (w *writer) counted(o object, pointer, length string) (string, error) {
	data, ok := o.pointerNamed(pointer)
	if !ok {
		return "", errShape
	}
	addr, addrErr := w.word(data)
	n, err := w.wordNamed(o, length)
	if err = cmp.Or(addrErr, err); err != nil {
		return "", err
	}
	return w.elements(at(data.Elem(), addr), n)
}

func (w *writer) stdVector(o object) (string, error) {
	data, ok := o.pointerNamed("_M_start") // which vector<bool> lacks
	if !ok {
		return "", errShape
	}
	start, startErr := w.word(data)
	end, err := w.wordNamed(o, "_M_finish")
	elem := data.Elem()
	if elem.Incomplete {
		elem = w.sized(elem)
	}
	if elem == nil || elem.Size == 0 {
		return "", errIncomplete
	}
	if err = cmp.Or(startErr, err); err != nil {
		return "", err
	}
	return w.elements(at(elem, start), uint64(int64(end-start)/int64(elem.Size)))
}

func (w *writer) smartPointer(o object, field string) (string, error) {
	pointer, ok := o.pointerNamed(field)
	if !ok {
		return "", errShape
	}
	addr, err := w.word(pointer)
	return w.pointee(pointer.Elem(), addr, w.depth <= 2), err
}
