// Package zeinfo parses the YAML of a .ze_info section.
//
// The driver reads only a subset of YAML: block mappings and sequences, scalars,
// and flow sequences of scalars. So does this package, which therefore refuses
// what the driver would, gives the place of each value for editing, and is many
// times faster than go.yaml.in/yaml (see BenchmarkParse). That matters, since
// .ze_info is a third of a zebin.
package zeinfo

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// A Node is a mapping entry or a sequence item. It has a Value or children.
type Node struct {
	Key   string // empty for a sequence item
	Value string // as written, with any quotes or brackets
	Line  int
	At    int // the offset of Value in the text

	first, next *Node
}

// Children yields the entries or items of n, which may be nil.
func (n *Node) Children() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if n == nil {
			return
		}
		for c := n.first; c != nil && yield(c); c = c.next {
		}
	}
}

// IsSequence reports whether n has children, and they are items.
func (n *Node) IsSequence() bool { return n.first != nil && n.first.Key == "" }

// Get returns the entry with that key, or nil. n may be nil.
func (n *Node) Get(key string) *Node {
	for c := range n.Children() {
		if c.Key == key {
			return c
		}
	}
	return nil
}

// Text returns the value without its quotes, and "" for a nil node.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	v := n.Value
	switch {
	case strings.HasPrefix(v, "'"):
		return strings.ReplaceAll(v[1:len(v)-1], "''", "'")
	case strings.HasPrefix(v, `"`):
		if text, err := strconv.Unquote(v); err == nil {
			return text
		}
		return v[1 : len(v)-1]
	case strings.HasPrefix(v, "["):
		return "[" + strings.Join(strings.Fields(strings.ReplaceAll(v[1:len(v)-1], ",", ", ")), " ") + "]"
	default:
		return v
	}
}

// Int returns the value as a number, and zero for a nil node.
func (n *Node) Int() (int, error) {
	if n == nil {
		return 0, nil
	}
	v, err := strconv.ParseInt(n.Text(), 0, 64)
	if err != nil {
		return 0, &Error{n.Line, fmt.Sprintf("%s is %q, not a number", n.Key, n.Value)}
	}
	return int(v), nil
}

// An Error is a line that cannot be read.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

const maxDepth = 32

// A level is a mapping or sequence that may get more children.
type level struct {
	parent, last *Node
	indent       int
	sequence     bool
}

type parser struct {
	text     string
	at, line int
	levels   []level
	spare    []Node
}

// Parse returns the root of a document.
func Parse(text string) (*Node, error) {
	text = strings.TrimRight(text, "\x00")
	root := new(Node)
	p := parser{text: text, levels: append(make([]level, 0, 8), level{parent: root})}
	for p.at < len(text) {
		p.line++
		if message := p.parseLine(); message != "" {
			return nil, &Error{p.line, message}
		}
	}
	return root, nil
}

// parseLine reads the line at p.at, and returns what is wrong with it.
func (p *parser) parseLine() string {
	start, end := p.at, p.endOfLine(p.at)
	p.at = end + 1
	at := p.skipSpaces(start, end)
	for end > at && (p.text[end-1] == ' ' || p.text[end-1] == '\r' || p.text[end-1] == '\t') {
		end--
	}
	switch rest := p.text[at:end]; {
	case rest == "" || rest[0] == '#' || rest == "---" || rest == "...":
		return ""
	case rest[0] == '\t':
		return "a tab in the indentation; use spaces"
	}

	if len(p.levels) > maxDepth {
		return "it nests deeper than the limit of 32"
	}
	var n *Node
	if p.text[at] == '-' && (at+1 == end || p.text[at+1] == ' ') {
		if n = p.add(at-start, true); n == nil {
			return "this item is not aligned with those before it"
		}
		at = p.skipSpaces(at+1, end)
	}
	if colon := keyEnd(p.text[at:end]); colon > 0 {
		if n = p.add(at-start, false); n == nil {
			return "this key is not aligned with those before it"
		}
		n.Key = p.text[at : at+colon]
		at = p.skipSpaces(at+colon+1, end)
	}
	if n == nil {
		return fmt.Sprintf(`expected "key: value" or "- item", found %q`, p.text[at:min(end, at+60)])
	}
	return p.parseValue(n, at, end)
}

// keyEnd returns the index of the colon that ends the key of s, or -1.
func keyEnd(s string) int {
	if s == "" || s[0] == '\'' || s[0] == '"' || s[0] == '[' || s[0] == '{' || s[0] == '#' {
		return -1
	}
	colon := strings.IndexByte(s, ':')
	if colon >= 0 && colon+1 < len(s) && s[colon+1] != ' ' {
		return strings.Index(s, ": ")
	}
	return colon
}

func (p *parser) parseValue(n *Node, at, end int) string {
	n.At = at
	if at == end || p.text[at] == '#' {
		return ""
	}
	stop := at + 1
	switch first := p.text[at]; first {
	case '\'', '"':
		for ; ; stop++ {
			if stop >= end {
				return "the quote is not closed"
			}
			c := p.text[stop]
			if first == '"' && c == '\\' || first == '\'' && strings.HasPrefix(p.text[stop:end], "''") {
				stop++
			} else if c == first {
				break
			}
		}
		stop++
	case '[': // LLVM wraps a long one
		length := strings.IndexAny(p.text[stop:], "]:")
		if length < 0 || p.text[stop+length] != ']' {
			return "the bracket is not closed"
		}
		stop += length + 1
		p.line += strings.Count(p.text[at:stop], "\n")
		end = p.endOfLine(stop)
		p.at = end + 1
	case '{', '|', '>', '&', '*', '!':
		if p.text[at:end] != "{}" {
			return fmt.Sprintf("a value that starts with %q is YAML that the driver does not read", first)
		}
		return ""
	default:
		value, _, _ := strings.Cut(p.text[at:end], " #")
		stop = at + len(strings.TrimRight(value, " "))
	}
	n.Value = p.text[at:stop]
	if stop < end {
		if rest := strings.TrimSpace(p.text[stop:end]); rest != "" && rest[0] != '#' {
			return "there is text after the value"
		}
	}
	return ""
}

// add returns a new node in the mapping or sequence at that indent, or nil if
// there can be none.
func (p *parser) add(indent int, item bool) *Node {
	top := &p.levels[len(p.levels)-1]
	opens := top.last != nil && top.last.Value == "" && top.last.first == nil
	// A sequence may stand at the indent of its own key.
	if opens && (indent > top.indent || indent == top.indent && item && !top.sequence) {
		p.levels = append(p.levels, level{parent: top.last, indent: indent, sequence: item})
	}
	for top = &p.levels[len(p.levels)-1]; top.indent != indent || top.sequence != item; top = &p.levels[len(p.levels)-1] {
		if len(p.levels) == 1 || top.indent < indent {
			return nil
		}
		p.levels = p.levels[:len(p.levels)-1]
	}
	if len(p.spare) == 0 {
		p.spare = make([]Node, min(512, 4+(len(p.text)-p.at)/24))
	}
	n := &p.spare[0]
	p.spare, n.Line = p.spare[1:], p.line
	if top.last == nil {
		top.parent.first = n
	} else {
		top.last.next = n
	}
	top.last = n
	return n
}

func (p *parser) endOfLine(at int) int {
	if n := strings.IndexByte(p.text[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(p.text)
}

func (p *parser) skipSpaces(at, end int) int {
	for at < end && p.text[at] == ' ' {
		at++
	}
	return at
}
