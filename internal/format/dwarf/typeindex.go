package dwarf

// This file finds types in other units. The first question reads all of them.

// A typeIndex lists the types that are defined outside functions.
type typeIndex struct {
	structures map[string][]entry
	goTypes    map[uint64]entry
}

// indexTypes leaves out what it cannot read.
func (d *Data) indexTypes() *typeIndex {
	index := &typeIndex{map[string][]entry{}, map[uint64]entry{}}
	for u, err := range d.Units() {
		if err == nil {
			u, err = u.full()
		}
		if err != nil {
			continue
		}
		isGo := u.language() == Go
		c := u.walk(u.root.offset)
		for more := c.next(); more; {
			switch {
			case c.tag == tagSubprogram:
				more = c.nextOutside()
				continue
			case isGo:
				if offset := c.get(atGoRuntimeType).number; offset != 0 {
					index.goTypes[offset] = c.entry
				}
			case (c.tag == tagStructure || c.tag == tagClass) && !c.get(atDeclaration).present():
				name, _ := u.text(c.get(atName))
				index.structures[name] = append(index.structures[name], c.entry)
			}
			more = c.next()
		}
	}
	return index
}

// Definition returns the C++ class that an incomplete type declares, or nil.
// Compilers describe a class only in the unit that has its constructor or its vtable.
func (s *Site) Definition(declared *Type) *Type {
	if known, ok := s.data.definitions.Load(declared.entry.id()); ok {
		return known.(*Type)
	}
	var found *Type
	for _, e := range s.data.typeIndex().structures[declared.Name] {
		if t := e.asType(0); t.FullName() == declared.FullName() {
			found = t
			break
		}
	}
	s.data.definitions.Store(declared.entry.id(), found)
	return found
}

// GoType returns the type whose descriptor is at an offset from the symbol runtime.types, or nil.
func (s *Site) GoType(offset uint64) *Type {
	if e, ok := s.data.typeIndex().goTypes[offset]; ok {
		return e.asType(0)
	}
	return nil
}
