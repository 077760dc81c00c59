package main

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"strings"
)

// types are the C types and enumerators of some files, by name.
type types struct {
	entries   map[string][]entry
	constants map[string]int64
}

type entry struct {
	data   *dwarf.Data
	offset dwarf.Offset
}

func readTypes(paths []string) (*types, error) {
	t := &types{map[string][]entry{}, map[string]int64{}}
	for _, path := range paths {
		if err := t.add(path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return t, nil
}

func (t *types) add(path string) error {
	file, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := file.DWARF()
	if err != nil {
		return err
	}
	for r := data.Reader(); ; {
		e, err := r.Next()
		if e == nil {
			return err
		}
		name, _ := e.Val(dwarf.AttrName).(string)
		switch e.Tag {
		case dwarf.TagCompileUnit, dwarf.TagEnumerationType:
			continue
		case dwarf.TagEnumerator:
			t.constants[name], _ = e.Val(dwarf.AttrConstValue).(int64)
		case dwarf.TagStructType, dwarf.TagTypedef:
			t.entries[name] = append(t.entries[name], entry{data, e.Offset})
		}
		r.SkipChildren()
	}
}

// resolve evaluates a spelling, as package layout describes them.
func (t *types) resolve(spelling string) (int64, bool) {
	if name, ok := strings.CutPrefix(spelling, "enum:"); ok {
		value, ok := t.constants[name]
		return value, ok
	}
	spelling, inBits := strings.CutPrefix(spelling, "bit:")
	path := strings.Split(spelling, ".")
	for _, e := range t.entries[path[0]] {
		found, _ := e.data.Type(e.offset)
		s := structOf(found)
		if s == nil {
			continue // this unit has only a declaration
		}
		if len(path) == 1 {
			return s.ByteSize, true
		}
		bits, ok := bitOffset(s, path[1:])
		if inBits {
			return bits, ok
		}
		return bits / 8, ok
	}
	return 0, false
}

func structOf(t dwarf.Type) *dwarf.StructType {
	switch t := t.(type) {
	case *dwarf.TypedefType:
		return structOf(t.Type)
	case *dwarf.StructType:
		if !t.Incomplete {
			return t
		}
	}
	return nil
}

func bitOffset(s *dwarf.StructType, path []string) (int64, bool) {
	for _, field := range s.Field {
		at, rest := 8*field.ByteOffset+field.DataBitOffset, path
		if field.BitSize != 0 && field.ByteSize != 0 { // DWARF 2 counts from the other end
			at += 8*field.ByteSize - field.BitOffset - field.BitSize
		}
		switch field.Name {
		case path[0]:
			rest = path[1:]
		case "": // an anonymous union
		default:
			continue
		}
		if len(rest) == 0 {
			return at, true
		}
		if inner := structOf(field.Type); inner != nil {
			if more, ok := bitOffset(inner, rest); ok {
				return at + more, true
			}
		}
	}
	return 0, false
}
