package size

import (
	"regexp"
	"strings"
	"sync"
)

var rustHash = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`::h[0-9a-f]{16}$|\[[0-9a-f]{8,16}\]`) })

// rowOfName returns the row of a demangled name.
func rowOfName(name string, by By) string {
	if strings.Contains(name, "::") {
		name = rustHash().ReplaceAllString(name, "")
	}
	switch by {
	case Template, Inlined:
		return withoutArguments(name)
	case Package:
		return packageOf(name)
	}
	return name
}

// withoutArguments empties the brackets of a template, and drops the parameters, so that "int max<int>(int, int)" is "max<>".
func withoutArguments(name string) string {
	var out []byte
	depth, isTemplate := 0, false
	for i := 0; i < len(name); i++ {
		switch c := name[i]; {
		case strings.HasPrefix(name[i:], "operator"): // whose symbol may be a bracket
			end := i + len("operator")
			for end < len(name) && (strings.IndexByte("<>=-[]", name[end]) >= 0 || strings.HasPrefix(name[end:], "()") || name[end-1] == '(') {
				end++
			}
			if depth == 0 {
				out = append(out, name[i:end]...)
			}
			i = end - 1
		case c == '<' && i > 0 && (depth > 0 || name[i-1] != ' ' || strings.Contains(name[:i], "operator")), c == '[' && i > 0:
			if depth++; depth == 1 {
				out, isTemplate = append(out, c), true
			}
		case depth > 0 && (c == '>' && name[i-1] != '-' || c == ']'):
			if depth--; depth == 0 {
				out = append(out, c)
			}
		case depth > 0:
		case c == '(' && i > 0 && name[i-1] != '.' && name[i-1] != ':' && name[i-1] != ' ': // not a Go receiver, nor an anonymous namespace
			text := string(out)
			if space := strings.LastIndexByte(text, ' '); isTemplate && !strings.ContainsAny(text, "({") && !strings.Contains(text, "operator") {
				return text[space+1:] // what came before is the type that it returns
			}
			return text
		default:
			out = append(out, c)
		}
	}
	return string(out)
}

// packageOf knows the names of C++ and Rust, of Go, and of the managed languages.
func packageOf(name string) string {
	for _, prefix := range []string{"vtable for ", "typeinfo for ", "typeinfo name for ", "guard variable for ", "non-virtual thunk to ", "type:", "go:itab."} {
		name = strings.TrimPrefix(name, prefix)
	}
	name = strings.TrimLeft(withoutArguments(name), "<&*")
	if outer, _, ok := strings.Cut(name, "::"); ok {
		if dot := strings.LastIndexByte(outer, '.'); dot > 0 { // .NET's Namespace.Type::Method
			return outer[:dot]
		}
		outer, _, _ = strings.Cut(outer[strings.LastIndex(outer, " as ")+1:], "<")
		return strings.TrimPrefix(strings.TrimPrefix(outer, "as "), "mut ")
	}
	slash := strings.LastIndexByte(name, '/') + 1
	if dot := strings.IndexByte(name[slash:], '.'); dot > 0 && !strings.ContainsAny(name[:slash+dot], " ([") {
		return name[:slash+dot]
	}
	return "[no namespace]"
}
