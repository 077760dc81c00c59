package dwarfvars

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/dwarf"
)

// isRustReference tells the pointers that are always valid from raw ones.
func isRustReference(name string) bool {
	return strings.HasPrefix(name, "&") || strings.HasPrefix(name, "alloc::boxed::Box<")
}

// isPosition reports whether a field is a tuple's, such as __0.
func isPosition(name string) bool {
	number, ok := strings.CutPrefix(name, "__")
	return ok && number != "" && strings.Trim(number, "0123456789") == ""
}

func (w *writer) rust(o object) (string, error) {
	layout := o.Layout()
	if len(layout.Variants) > 0 {
		return w.rustEnum(o)
	}
	if _, isSlice := o.pointerNamed("data_ptr"); isSlice && isRustReference(o.Name) && len(layout.Fields) == 2 {
		return w.counted(o, "data_ptr", "length")
	}
	switch name, _, _ := strings.Cut(o.Name, "<"); name {
	case "String", "PathBuf", "OsString":
		vec, ok := o.find(func(f dwarf.Field) bool { return strings.HasPrefix(f.Type.Name, "Vec<u8") })
		if ok && isStandard(o) {
			return w.rustVec(vec)
		}
	case "Vec":
		if isStandard(o) {
			return w.rustVec(o)
		}
	case "Rc", "Arc":
		if isStandard(o) {
			return w.rustShared(o)
		}
	}
	if len(layout.Fields) > 0 && isPosition(layout.Fields[0].Name) {
		return w.fields("(", ")", o)
	}
	return "", errShape
}

func isStandard(o object) bool {
	return strings.HasPrefix(o.FullName(), "alloc::") || strings.HasPrefix(o.FullName(), "std::")
}

func (w *writer) rustVec(o object) (string, error) {
	pointer, ok := o.pointerNamed("pointer")
	if !ok || len(o.Layout().Parameters) == 0 {
		return "", errShape
	}
	addr, addrErr := w.word(pointer)
	n, err := w.wordNamed(o, "len")
	if err = cmp.Or(addrErr, err); err != nil {
		return "", err
	}
	return w.elements(at(o.Layout().Parameters[0], addr), n)
}

// rustShared shows what follows the reference counts.
func (w *writer) rustShared(o object) (string, error) {
	pointer, ok := o.pointerNamed("pointer")
	if !ok {
		return "", errShape
	}
	addr, err := w.word(pointer)
	if err != nil {
		return "", err
	}
	if value, ok := at(pointer.Elem(), addr).find(func(f dwarf.Field) bool { return f.Name == "value" || f.Name == "data" }); ok {
		return w.value(value)
	}
	return "", errShape
}

var errNoVariant = errors.New("it holds none of its variants")

func (w *writer) rustEnum(o object) (string, error) {
	layout, chosen := o.Layout(), -1
	if layout.Err != nil {
		return "", layout.Err
	}
	if layout.Tag != nil {
		tag := o.field(*layout.Tag)
		value, err := w.word(tag)
		if err != nil {
			return "", err
		}
		unused := 64 - 8*tag.Size
		chosen = slices.IndexFunc(layout.Variants, func(v dwarf.Variant) bool { return !v.Default && v.Value<<unused == value<<unused })
	}
	if chosen < 0 {
		chosen = slices.IndexFunc(layout.Variants, func(v dwarf.Variant) bool { return v.Default })
	}
	// Without a tag, the other variants are those that cannot exist, and nothing says which they are.
	if chosen < 0 || layout.Tag == nil && len(layout.Variants) > 1 {
		return "", errNoVariant
	}
	variant := layout.Variants[chosen]
	fields, opening, closing := variant.Type.Layout().Fields, " {", "}"
	if len(fields) == 0 {
		return variant.Name, nil
	}
	if isPosition(fields[0].Name) {
		opening, closing = "(", ")"
	}
	text, _ := w.fields(opening, closing, o.field(variant.Field)) // which variant it is, is worth knowing
	if masked := w.Masked(variant.Name, text); masked != text {
		text = "(" + masked + ")"
	}
	return variant.Name + text, nil
}
