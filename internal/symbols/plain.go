package symbols

import "strings"

// Most C++ symbols have no operator, expression or function type in them. A diff
// of a large library demangles tens of thousands, and those are written here
// without the tree that the general demangler builds (BenchmarkDemangle has
// the difference). The grammar is section 5.1 of the Itanium C++ ABI.

type plainName struct {
	rest  string
	text  [512]byte
	n     int
	parts [36]excerpt // those that a substitution can repeat
	count int

	// The arguments of the function's own template, which its parameters can repeat.
	arguments     [8]excerpt
	argumentCount int
	hasResult     bool
}

// An excerpt is a start and an end in the text.
type excerpt [2]uint16

func demanglePlain(name string) (string, bool) {
	if len(name) < 4 || name[:2] != "_Z" {
		return "", false
	}
	var p plainName
	encoding, _, _ := strings.Cut(name[2:], ".")
	p.rest = encoding
	var isConst, ok bool
	if p.take('N') {
		isConst = p.take('K')
		ok = p.nested(false)
	} else {
		p.take('L')
		_, ok = p.identifier()
		ok = ok && (p.peek() != 'I' || p.remember(0) && p.templateArguments(true))
	}
	nameEnd := p.n
	if ok && p.hasResult {
		ok = (p.take('v') && p.write("void") || p.parameter()) && p.write(" ") && p.rest != ""
	}
	resultEnd, clones := p.n, name[2+len(encoding):]
	switch p.rest {
	case "":
		ok = ok && !isConst && clones == ""
	case "v":
		ok = ok && p.write("()")
	default:
		for separator := "("; ok && p.rest != ""; separator = ", " {
			ok = p.write(separator) && p.parameter()
		}
		ok = ok && p.write(")")
	}
	if !ok || isConst && !p.write(" const") || !p.writeClones(clones) {
		return "", false
	}
	return string(p.text[nameEnd:resultEnd]) + string(p.text[:nameEnd]) + string(p.text[resultEnd:p.n]), true
}

// writeClones takes suffixes such as .isra.0 and .cold.
func (p *plainName) writeClones(suffixes string) bool {
	const letters, digits = "abcdefghijklmnopqrstuvwxyz_", "0123456789"
	for suffixes != "" {
		rest := strings.TrimLeft(suffixes[1:], letters)
		if suffixes[0] != '.' || len(rest) == len(suffixes)-1 {
			return false
		}
		for len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]) {
			rest = strings.TrimLeft(rest[1:], digits)
		}
		if !p.write(" [clone ") || !p.write(suffixes[:len(suffixes)-len(rest)]) || !p.write("]") {
			return false
		}
		suffixes = rest
	}
	return true
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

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
	p.parts[p.count], p.count = excerpt{uint16(start), uint16(p.n)}, p.count+1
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
		ok = p.substitution()
		if ok && p.peek() == 'I' {
			ok = p.templateArguments(false) && p.remember(start)
		}
		ok = ok && p.peek() != 'E' && p.write("::")
	}
	for ok {
		if c := p.peek(); (c == 'C' || c == 'D') && last != "" && !isType && len(p.rest) > 2 && p.rest[2] == 'E' {
			variant := p.rest[1]
			p.rest = p.rest[3:]
			return (variant == '1' || variant == '2' || variant == '0' && c == 'D') && (c == 'C' || p.write("~")) && p.write(last)
		}
		last, ok = p.identifier()
		if ok && p.peek() == 'I' {
			ok = p.remember(start) && p.templateArguments(!isType)
		}
		if ok && p.take('E') {
			return !isType || p.remember(start)
		}
		p.hasResult = p.hasResult && isType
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
	return p.take('_') && index < p.count && p.repeat(p.parts[index])
}

func (p *plainName) repeat(part excerpt) bool {
	p.n += copy(p.text[p.n:], p.text[part[0]:part[1]])
	return p.n < len(p.text)
}

// templateArguments reads from an I to its E. isOwn says that they may be the function's.
func (p *plainName) templateArguments(isOwn bool) bool {
	ok, count := p.take('I'), 0
	for separator := "<"; ok && (count == 0 || !p.take('E')); separator, count = ", ", count+1 {
		ok = p.write(separator)
		start := p.n
		if p.take('L') {
			ok = ok && p.literal()
			start = p.n // no parameter may repeat it
		} else {
			ok = ok && p.parameter()
		}
		if isOwn && count < len(p.arguments) {
			p.arguments[count] = excerpt{uint16(start), uint16(p.n)}
		}
	}
	ok = ok && (p.text[p.n-1] != '>' || p.write(" ")) && p.write(">")
	if isOwn {
		p.argumentCount, p.hasResult = min(count, len(p.arguments)), true
	}
	return ok
}

// templateParameter reads what follows a T.
func (p *plainName) templateParameter() bool {
	index := 0
	if isDigit(p.peek()) {
		index, p.rest = int(p.rest[0]-'0')+1, p.rest[1:]
	}
	return p.take('_') && p.hasResult && index < p.argumentCount && p.arguments[index][0] < p.arguments[index][1] && p.repeat(p.arguments[index])
}

// literal reads what follows an L: an integer, a bool or a value of an enum.
func (p *plainName) literal() bool {
	var suffix string
	switch c := p.peek(); {
	case p.take('b'):
		return (p.take('0') && p.write("false") || p.take('1') && p.write("true")) && p.take('E')
	case strings.IndexByte("ijlmxy", c) >= 0:
		p.take(c)
		suffix = [...]string{"", "u", "l", "ul", "ll", "ull"}[strings.IndexByte("ijlmxy", c)]
	case c != 'N' && c != 'S' && !isDigit(c):
		return false
	case !p.write("(") || !p.parameter() || !p.write(")"):
		return false
	}
	if p.take('n') && !p.write("-") {
		return false
	}
	number := p.rest
	for isDigit(p.peek()) {
		p.rest = p.rest[1:]
	}
	return len(p.rest) < len(number) && p.write(number[:len(number)-len(p.rest)]) && p.write(suffix) && p.take('E')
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
		ok = p.substitution() && (p.peek() != 'I' || p.templateArguments(false) && p.remember(start))
	case p.take('T'):
		ok = p.templateParameter() && p.remember(start)
	case p.take('N'):
		ok = p.nested(true)
	default:
		_, ok = p.identifier()
		ok = ok && p.remember(start) && (p.peek() != 'I' || p.templateArguments(false) && p.remember(start))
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
