package host

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
)

// A value is the text of a JSON value that has been checked, or "" for one that is absent.
//
// The host's dialect is that of no Go library: it has comments but no trailing
// commas, keys are matched exactly, the first of two equal keys counts, and
// whatever follows the outermost value is not read.
type value string

// readJSON returns the object that a file starts with.
func (h *Host) readJSON(path string) (value, error) {
	data, err := h.Files.Read(path)
	if err != nil {
		return "", err
	}
	const most = 32 << 20 // a large application's deps.json has 2 MB
	if len(data) > most {
		return "", fmt.Errorf("%s is over the limit of 32 MiB", path)
	}
	s := scanner{text: strings.TrimPrefix(string(data), "\ufeff")}
	root := s.value(0)
	switch {
	case s.depthExceeded:
		return "", fmt.Errorf("%s is nested over the limit of %d levels", path, mostLevels)
	case s.expected != "" && bytes.IndexByte(data, 0) >= 0:
		return "", refuse(path, "it is not UTF-8 text; save it as UTF-8")
	case s.expected != "":
		return "", refuse(path, "line %d should have %s", strings.Count(s.text[:s.faultAt], "\n")+1, s.expected)
	case !root.isObject():
		return "", refuse(path, "it is not a JSON object")
	}
	return root, nil
}

func (v value) isObject() bool { return strings.HasPrefix(string(v), "{") }
func (v value) isArray() bool  { return strings.HasPrefix(string(v), "[") }
func (v value) isString() bool { return strings.HasPrefix(string(v), `"`) }

// text returns a string's content, and "" for any other value.
func (v value) text() string {
	if !v.isString() {
		return ""
	}
	text := string(v[1 : len(v)-1])
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal([]byte(v), &text) // it has been checked
	}
	return text
}

// members yields those of an object, or an array's elements with no key.
func (v value) members() iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if v.isObject() || v.isArray() {
			s := scanner{text: string(v)}
			s.list(0, func(key, member value) bool { return yield(key.text(), member) })
		}
	}
}

func (v value) get(key string) value {
	for name, member := range v.members() {
		if name == key {
			return member
		}
	}
	return ""
}

const mostLevels = 1000

type scanner struct {
	text string
	at   int

	expected      string // at faultAt; empty if all is well
	faultAt       int
	depthExceeded bool
}

func (s *scanner) fail(expected string) {
	if s.expected == "" {
		s.expected, s.faultAt = expected, min(s.at, len(s.text))
	}
	s.at = len(s.text)
}

// peek passes over white space and comments. It returns zero at the end.
func (s *scanner) peek() byte {
	for s.at < len(s.text) {
		switch c := s.text[s.at]; c {
		case ' ', '\t', '\r', '\n':
			s.at++
		case '/':
			s.comment()
		default:
			return c
		}
	}
	return 0
}

func (s *scanner) comment() {
	rest := s.text[s.at:]
	if strings.HasPrefix(rest, "//") {
		line, _, _ := strings.Cut(rest, "\n")
		s.at += len(line)
	} else if inside, _, closed := strings.Cut(rest[min(2, len(rest)):], "*/"); closed && strings.HasPrefix(rest, "/*") {
		s.at += len("/**/") + len(inside)
	} else {
		s.fail("a whole comment")
	}
}

func (s *scanner) value(depth int) value {
	first := s.peek()
	start := s.at
	switch first {
	case '{', '[':
		s.list(depth, nil)
	case '"':
		s.string()
	default:
		for s.at < len(s.text) && !strings.ContainsRune(" \t\r\n,/]}", rune(s.text[s.at])) {
			s.at++
		}
		if word := s.text[start:s.at]; word != "true" && word != "false" && !json.Valid([]byte(word)) {
			s.fail("a value")
		}
	}
	return value(s.text[start:s.at])
}

func (s *scanner) string() {
	start, escaped := s.at, false
	for at := start + 1; at < len(s.text) && s.text[at] >= ' '; at++ {
		switch s.text[at] {
		case '\\':
			at, escaped = at+1, true
		case '"':
			if s.at = at + 1; escaped && !json.Valid([]byte(s.text[start:s.at])) {
				s.fail(`\\ for each backslash`)
			}
			return
		}
	}
	s.fail("the end of a string")
}

// list reads an object or an array, and gives each member to visit unless that is nil.
func (s *scanner) list(depth int, visit func(key, member value) bool) {
	if depth > mostLevels {
		s.depthExceeded = true
		s.fail("less nesting")
		return
	}
	isObject, end := s.text[s.at] == '{', s.text[s.at]+2 // in ASCII, both pairs of brackets are two apart
	s.at++
	for more := s.peek() != end; more && s.expected == ""; {
		var key value
		if isObject {
			key = s.key(depth)
		}
		if member := s.value(depth + 1); visit != nil && !visit(key, member) {
			return
		}
		if more = s.peek() == ','; more {
			comma := s.at
			if s.at++; s.peek() == end {
				s.at = comma
				s.fail("no comma after the last member")
			}
		}
	}
	if s.peek() != end {
		s.fail("a comma or " + string(end))
		return
	}
	s.at++
}

func (s *scanner) key(depth int) value {
	if s.peek() != '"' {
		s.fail("a name in double quotes")
	}
	key := s.value(depth)
	if s.peek() != ':' {
		s.fail("a colon")
		return ""
	}
	s.at++
	return key
}
