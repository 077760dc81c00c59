package report

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/typedb"
)

// JVMTypes writes types as C-like layouts, and then the constants.
func JVMTypes(w *bufio.Writer, db *typedb.Selection, style Style) {
	for _, t := range db.Types {
		jvmType(w, t, style)
	}
	constant := func(kind, name, value string) {
		fmt.Fprintf(w, "const %s %s = %s;\n", kind, Safe(name), value)
	}
	for _, name := range slices.Sorted(maps.Keys(db.IntConstants)) {
		constant("int", name, strconv.Itoa(int(db.IntConstants[name])))
	}
	for _, name := range slices.Sorted(maps.Keys(db.LongConstants)) {
		constant("uint64_t", name, fmt.Sprintf("%#x", db.LongConstants[name]))
	}
	for _, name := range db.UnknownConstants {
		fmt.Fprintf(w, "const %s; %s\n", Safe(name), style.yellow("// unknown: only a running VM computes it"))
	}
}

func jvmType(w *bufio.Writer, t *typedb.Type, style Style) {
	about := "size unknown"
	if t.Size > 0 {
		about = Plural(int(t.Size), "byte")
	}
	switch {
	case t.Oop:
		about += ", oop"
	case t.Unsigned:
		about += ", unsigned integer"
	case t.Integer:
		about += ", signed integer"
	}
	if len(t.Fields) == 0 && (t.Oop || t.Integer || t.Elem != nil) {
		fmt.Fprintf(w, "typedef %s;  %s\n\n", style.bold(Safe(t.Name)), style.dim("// "+about))
		return
	}
	heading := "struct " + style.bold(Safe(t.Name))
	if t.Super != nil {
		heading += " : " + Safe(t.Super.Name)
	}
	fmt.Fprintf(w, "%s {  %s\n", heading, style.dim("// "+about))

	// The layout has the inherited fields too, but only the type's own statics.
	var fields []*typedb.Field
	for owner := t; owner != nil; owner = owner.Super {
		for _, f := range owner.Fields {
			if owner == t || !f.Static {
				fields = append(fields, f)
			}
		}
	}
	slices.SortStableFunc(fields, func(a, b *typedb.Field) int {
		if a.Static != b.Static {
			return strings.Compare(strconv.FormatBool(a.Static), strconv.FormatBool(b.Static))
		}
		return cmp.Compare(a.Offset, b.Offset)
	})
	for _, f := range fields {
		declaration, place := cmp.Or(f.TypeName, "<opaque>")+" "+f.Name+";", fmt.Sprintf("offset %d", f.Offset)
		if f.Static {
			declaration, place = "static "+declaration, fmt.Sprintf("at %#x", f.Address)
		}
		if f.Unknown {
			place = "unknown: only a running VM computes it"
		}
		if f.Owner != t {
			place += ", from " + f.Owner.Name
		}
		fmt.Fprintf(w, "    %-55s %s\n", Safe(declaration), style.dim("// "+Safe(place)))
	}
	w.WriteString("};\n\n")
}

// JVMTypesJSON is JVMTypes for a script. A type lists only its own fields.
func JVMTypesJSON(w *bufio.Writer, db *typedb.Selection, pointerSize int, warnings []string) error {
	type field struct {
		Name    string  `json:"name"`
		Type    string  `json:"type,omitempty"`
		Static  bool    `json:"static"`
		Offset  *uint64 `json:"offset,omitempty"`
		Address *Hex    `json:"address,omitempty"`
		Unknown bool    `json:"unknown,omitempty"`
	}
	type class struct {
		Name     string  `json:"name"`
		Super    string  `json:"super,omitempty"`
		Size     uint64  `json:"size,omitempty"`
		Oop      bool    `json:"oop"`
		Integer  bool    `json:"integer"`
		Unsigned bool    `json:"unsigned"`
		Fields   []field `json:"fields"`
	}
	types := make([]class, len(db.Types))
	for i, t := range db.Types {
		types[i] = class{t.Name, "", t.Size, t.Oop, t.Integer, t.Unsigned, make([]field, len(t.Fields))}
		if t.Super != nil {
			types[i].Super = t.Super.Name
		}
		for j, f := range t.Fields {
			out := field{Name: f.Name, Type: f.TypeName, Static: f.Static, Unknown: f.Unknown}
			if f.Static && !f.Unknown {
				out.Address = (*Hex)(&f.Address)
			} else if !f.Unknown {
				out.Offset = &f.Offset
			}
			types[i].Fields[j] = out
		}
	}
	longs := map[string]string{}
	for name, value := range db.LongConstants {
		longs[name] = strconv.FormatUint(value, 10)
	}
	return JSON(w, struct {
		Schema      int               `json:"schema"`
		PointerSize int               `json:"pointer_size"`
		Types       []class           `json:"types"`
		Ints        map[string]int32  `json:"int_constants"`
		Longs       map[string]string `json:"long_constants"`
		Unknown     []string          `json:"unknown_constants,omitempty"`
		Warnings    []string          `json:"warnings"`
	}{Schema, pointerSize, types, db.IntConstants, longs, db.UnknownConstants, append([]string{}, warnings...)})
}
