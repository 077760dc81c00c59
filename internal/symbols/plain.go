package symbols

// Most C++ symbols have no template, operator or function type in them. A diff
// of a large library demangles tens of thousands, and those are written here
// without the tree that the general demangler builds (BenchmarkDemangle has
// the difference). The grammar is section 5.1 of the Itanium C++ ABI.

type plainName struct {
	rest  string
	text  [512]byte
	n     int
	parts [36][2]int // the places in text that a substitution can repeat
	count int
}

func demanglePlain(name string) (string, bool) {
	if len(name) < 4 || name[:2] != "_Z" {
		return "", false
	}
	p := plainName{rest: name[2:]}
	var isConst, ok bool
	if p.take('N') {
		isConst = p.take('K')
		ok = p.nested(false)
	} else {
		p.take('L')
		_, ok = p.identifier()
	}
	switch p.rest {
	case "":
		ok = ok && !isConst
	case "v":
		ok = ok && p.write("()")
	default:
		for separator := "("; ok && p.rest != ""; separator = ", " {
			ok = p.write(separator) && p.parameter()
		}
		ok = ok && p.write(")")
	}
	if !ok || isConst && !p.write(" const") {
		return "", false
	}
	return string(p.text[:p.n]), true
}

func (p *plainName) peek() byte {
	if p.rest == "" {
		return 0
	}
	return p.rest[0]
}

func (p *plainName) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

// write fails once the text is full.
func (p *plainName) write(s string) bool {
	p.n += copy(p.text[p.n:], s)
	return p.n < len(p.text)
}

func (p *plainName) remember(start int) bool {
	if p.count == len(p.parts) {
		return false
	}
	p.parts[p.count], p.count = [2]int{start, p.n}, p.count+1
	return true
}

func (p *plainName) identifier() (string, bool) {
	length := 0
	for c := p.peek(); c >= '0' && c <= '9' && length < len(p.text) && (c != '0' || length > 0); c = p.peek() {
		length, p.rest = 10*length+int(c-'0'), p.rest[1:]
	}
	if length == 0 || length > len(p.rest) {
		return "", false
	}
	id := p.rest[:length]
	p.rest = p.rest[length:]
	const rustHash, unnamed = len("h0123456789abcdef"), "_GLOBAL_"
	isSpecial := length == rustHash && id[0] == 'h' || length >= len(unnamed) && id[:len(unnamed)] == unnamed
	for i := range len(id) {
		c := id[i]
		isSpecial = isSpecial || c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z')
	}
	return id, !isSpecial && p.write(id)
}

// nested reads a qualified name up to its E. The whole counts as a part only if it is a type.
func (p *plainName) nested(isType bool) bool {
	start, last, ok := p.n, "", true
	if isType && p.take('S') {
		ok = p.substitution() && p.peek() != 'E' && p.write("::")
	}
	for ok {
		if c := p.peek(); (c == 'C' || c == 'D') && last != "" && !isType && len(p.rest) > 2 && p.rest[2] == 'E' {
			variant := p.rest[1]
			p.rest = p.rest[3:]
			return (variant == '1' || variant == '2' || variant == '0' && c == 'D') && (c == 'C' || p.write("~")) && p.write(last)
		}
		if last, ok = p.identifier(); ok && p.take('E') {
			return !isType || p.remember(start)
		}
		ok = ok && p.remember(start) && p.write("::")
	}
	return false
}

func (p *plainName) substitution() bool {
	index := 0
	switch c := p.peek(); {
	case c >= '0' && c <= '9':
		index, p.rest = int(c-'0')+1, p.rest[1:]
	case c >= 'A' && c <= 'Z':
		index, p.rest = int(c-'A')+11, p.rest[1:]
	}
	if !p.take('_') || index >= p.count {
		return false
	}
	p.n += copy(p.text[p.n:], p.text[p.parts[index][0]:p.parts[index][1]])
	return p.n < len(p.text)
}

var builtinTypes = [...]string{
	'a': "signed char", 'b': "bool", 'c': "char", 'd': "double", 'e': "long double", 'f': "float", 'h': "unsigned char",
	'i': "int", 'j': "unsigned int", 'l': "long", 'm': "unsigned long", 's': "short", 't': "unsigned short", 'v': "void",
	'w': "wchar_t", 'x': "long long", 'y': "unsigned long long", 'z': "...",
}

func (p *plainName) parameter() bool {
	qualifiers := p.rest
	for p.take('P') || p.take('R') || p.take('K') {
	}
	qualifiers = qualifiers[:len(qualifiers)-len(p.rest)]

	start := p.n
	var ok bool
	switch c := p.peek(); {
	case int(c) < len(builtinTypes) && builtinTypes[c] != "":
		ok = p.take(c) && p.write(builtinTypes[c]) && (c != 'v' || qualifiers != "")
	case p.take('S'):
		ok = p.substitution()
	case p.take('N'):
		ok = p.nested(true)
	default:
		_, ok = p.identifier()
		ok = ok && p.remember(start)
	}
	for i := len(qualifiers) - 1; ok && i >= 0; i-- {
		const constant = " const"
		suffix, last := constant, p.text[p.n-1]
		if qualifiers[i] != 'K' {
			suffix = [2]string{"*", "&"}[(qualifiers[i]-'P')/2]
		}
		// References collapse, and so do repeated qualifiers.
		repeats := suffix == constant && p.n >= len(constant) && string(p.text[p.n-len(constant):p.n]) == constant
		ok = last != '&' && !repeats && p.write(suffix) && p.remember(start)
	}
	return ok
}
