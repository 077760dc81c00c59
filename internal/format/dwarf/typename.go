package dwarf

import "strconv"

// typeName words a type as C declares it, around what is already known of the declarator.
func (e entry) typeName(declarator string, depth int) string {
	name, _ := e.unit.text(e.get(atName))
	inner := func(declarator string) string {
		next, err := e.unit.follow(e.get(atType))
		if err != nil || depth == maxTypeDepth {
			return spaced("void", declarator)
		}
		return next.typeName(declarator, depth+1)
	}
	tight := declarator
	if len(tight) > 0 && (tight[0] == '*' || tight[0] == '&') {
		tight = "(" + tight + ")"
	}
	// An entry that dwz has moved is in a unit that may not state its language.
	language := e.unit.language()
	switch {
	case name != "" && language == C && keyword(e.tag) != "" && e.unit.root.get(atLanguage).present():
		return spaced(keyword(e.tag)+" "+name, declarator)
	case name != "" && language != Go && e.tag != tagBase && e.tag != tagPointer:
		name, _ = e.qualify(name)
		return spaced(name, declarator)
	case name != "":
		return spaced(name, declarator)
	}
	switch e.tag {
	case tagPointer:
		return inner("*" + declarator)
	case tagReference:
		return inner("&" + declarator)
	case tagRvalueReference:
		return inner("&&" + declarator)
	case tagConst:
		if next, err := e.unit.follow(e.get(atType)); err == nil && (next.tag == tagPointer || next.tag == tagArray) {
			return inner(declarator)
		}
		return "const " + inner(declarator)
	case tagSubroutineType:
		return inner(tight + "(…)")
	case tagArray:
		for _, count := range e.dimensions() {
			length := ""
			if count >= 0 {
				length = strconv.FormatInt(count, 10)
			}
			if language == Rust {
				return "[" + inner("") + "; " + length + "]"
			}
			tight += "[" + length + "]"
		}
		return inner(tight)
	case tagStructure, tagClass, tagUnion, tagEnum:
		return spaced(keyword(e.tag)+" {…}", declarator)
	}
	return inner(declarator)
}

func spaced(name, declarator string) string {
	if declarator == "" || declarator[0] == '[' {
		return name + declarator
	}
	return name + " " + declarator
}

func keyword(tag uint16) string {
	switch tag {
	case tagStructure:
		return "struct"
	case tagClass:
		return "class"
	case tagUnion:
		return "union"
	case tagEnum:
		return "enum"
	}
	return ""
}
