package ilcode

import (
	"encoding/binary"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// names turns one module's tokens into text that does not depend on their numbers.
type names struct {
	*metadata.Reader

	generated      map[metadata.Token]string // the simple names that stand in for numbered ones
	generatedTypes func() map[string]metadata.Token
	typeDefs       []string
	typeRefs       []string                                          // each after its scope, as "[System.Runtime]System.Object"
	described      [metadata.MethodSpec + 1][]atomic.Pointer[string] // by table and row
}

type bodyReader func(*metadata.Reader, metadata.Token) (metadata.Body, error)

// newNames needs metadata that has been validated.
func newNames(r *metadata.Reader, body bodyReader) *names {
	n := &names{Reader: r, generated: relabel(r, body)}
	n.generatedTypes = sync.OnceValue(n.indexGeneratedTypes)
	n.typeDefs, n.typeRefs = make([]string, r.Rows(metadata.TypeDef)+1), make([]string, r.Rows(metadata.TypeRef)+1)
	for _, table := range []metadata.Table{metadata.TypeDef, metadata.TypeRef} {
		for row := range r.Rows(table) {
			n.typeName(table.Token(row + 1))
		}
	}
	for _, table := range []metadata.Table{
		metadata.Field, metadata.MethodDef, metadata.MemberRef, metadata.StandAloneSig, metadata.TypeSpec, metadata.MethodSpec,
	} {
		n.described[table] = make([]atomic.Pointer[string], r.Rows(table)+1)
	}
	return n
}

// typeName returns the full name of a TypeDef or TypeRef. Only newNames finds one
// that is not yet known.
func (n *names) typeName(t metadata.Token) string {
	known := n.typeDefs
	if t.Table() == metadata.TypeRef {
		known = n.typeRefs
	}
	if known[t.Row()] != "" {
		return known[t.Row()]
	}
	var prefix string
	if outer := n.Parent(t); !outer.IsNil() {
		prefix = n.typeName(outer) + "+"
	} else if t.Table() == metadata.TypeRef {
		prefix = n.scopeName(n.Ref(metadata.TypeRefScope, t.Row()))
	}
	if namespace := n.Namespace(t); namespace != "" {
		prefix += namespace + "."
	}
	name := strings.Clone(prefix + n.simpleName(t))
	if name == "" {
		name = `""`
	}
	known[t.Row()] = name
	return name
}

func (n *names) scopeName(scope metadata.Token) string {
	switch {
	case scope.IsNil():
		return "[.exported]"
	case scope.Table() == metadata.Module:
		return ""
	case scope.Table() == metadata.AssemblyRef:
		return "[" + n.Name(scope) + "]"
	}
	return "[.module " + n.Name(scope) + "]"
}

func (n *names) simpleName(t metadata.Token) string {
	if name, ok := n.generated[t]; ok {
		return name
	}
	return n.Name(t)
}

// scopedName is a [metadata.Printer.Rename].
func (n *names) scopedName(t metadata.Token) string {
	if t.Table() == metadata.TypeDef || t.Table() == metadata.TypeRef {
		return n.typeName(t)
	}
	return n.generated[t]
}

// plainName leaves out the assembly, so that a method pairs with itself when a
// parameter's type has moved.
func (n *names) plainName(t metadata.Token) string {
	name := n.scopedName(t)
	if t.Table() == metadata.TypeRef && strings.HasPrefix(name, "[") {
		_, name, _ = strings.Cut(name, "]")
	}
	return name
}

// describe returns all that identifies what a token names. A fault goes to the
// loader's printer.
func (l *loader) describe(t metadata.Token) string {
	if !l.Has(t) || int(t.Table()) >= len(l.described) || l.described[t.Table()] == nil {
		if l.Has(t) && (t.Table() == metadata.TypeDef || t.Table() == metadata.TypeRef) {
			return l.typeName(t)
		}
		return t.Table().String() + " " + string(l.printer.Append(nil, t))
	}
	cell := &l.described[t.Table()][t.Row()]
	if known := cell.Load(); known != nil {
		return *known
	}
	l.scratch = l.printer.Append(l.scratch[:0], t)
	text := l.texts.New(l.scratch)
	if !l.printer.Failed() {
		cell.Store(text)
	}
	return *text
}

// appendMethodName appends "Type.Method(parameters)". An instance gives its exact
// type and its arguments.
func (l *loader) appendMethodName(dst []byte, p *metadata.Printer, method metadata.Token, owner, arguments []byte) []byte {
	dst = l.appendMemberName(dst, p, method, owner)
	s, err := p.Reader.Signature(l.signature, method)
	if l.signature = s; err != nil || s[0].Type != metadata.MethodSig {
		return dst
	}
	if dst = append(dst, arguments...); len(arguments) == 0 && s[0].Convention&metadata.Generic != 0 {
		dst = strconv.AppendUint(append(dst, "``"...), uint64(s[0].Value), 10)
	}
	dst = p.AppendParameters(dst, s)
	// Only conversions are overloaded by their result.
	if name := p.Reader.Name(method); strings.HasSuffix(name, "plicit") && strings.Contains(name, "op_") {
		dst = p.AppendSignature(append(dst, " to "...), s.First())
	}
	return dst
}

func (l *loader) appendMemberName(dst []byte, p *metadata.Printer, member metadata.Token, owner []byte) []byte {
	if len(owner) == 0 || !p.Reader.Has(member) {
		return p.AppendName(dst, member)
	}
	name := p.Reader.Name(member)
	if p.Rename != nil && p.Rename(member) != "" {
		name = p.Rename(member)
	}
	return append(append(append(dst, owner...), '.'), name...)
}

// appendUTF16 converts a literal to UTF-8 without loss: a lone surrogate takes
// the three bytes that its number would.
func appendUTF16(dst, text []byte) []byte {
	for ; len(text) >= 2; text = text[2:] {
		r := rune(binary.LittleEndian.Uint16(text))
		if utf16.IsSurrogate(r) && len(text) >= 4 {
			if pair := utf16.DecodeRune(r, rune(binary.LittleEndian.Uint16(text[2:]))); pair != utf8.RuneError {
				r, text = pair, text[2:]
			}
		}
		if utf16.IsSurrogate(r) {
			dst = append(dst, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}
