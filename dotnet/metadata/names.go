package metadata

import (
	"errors"
	"fmt"
	"strconv"
)

// nameColumns is zero, which is no name's column, for a table without names.
var nameColumns = [tableCount]Column{
	Module: ModuleName, TypeRef: TypeRefName, TypeDef: TypeDefName, Field: FieldName, MethodDef: MethodDefName,
	Param: ParamName, MemberRef: MemberRefName, Event: EventName, Property: PropertyName, ModuleRef: ModuleRefName,
	ImplMap: ImplMapName, Assembly: AssemblyName, AssemblyRef: AssemblyRefName, File: FileName,
	ExportedType: ExportedTypeName, ManifestResource: ManifestResourceName, GenericParam: GenericParamName,
	LocalVariable: LocalVariableName, LocalConstant: LocalConstantName,
}

// Name returns the simple name of a row that has one, such as "List`1" or
// "Add", and otherwise "".
func (r *Reader) Name(t Token) string {
	if t.Table() >= tableCount || nameColumns[t.Table()] == 0 {
		return ""
	}
	return r.String(nameColumns[t.Table()], t.Row())
}

// Namespace returns the namespace of a TypeDef, TypeRef or ExportedType, as it
// is stored: a nested type has none.
func (r *Reader) Namespace(t Token) string {
	switch t.Table() {
	case TypeDef, TypeRef, ExportedType:
		return r.String(nameColumns[t.Table()]+1, t.Row())
	}
	return ""
}

// FullName returns the name of a type or member, without its signature:
// "Acme.Queue`1+Node" or "Acme.Queue`1.Take".
func (r *Reader) FullName(t Token) (string, error) {
	p := Printer{Reader: r}
	text := p.AppendName(nil, t)
	return string(text), p.Err()
}

// Describe returns all that identifies what a token names, such as
// "instance !0 Acme.Queue`1<string>.Take(int32)".
func (r *Reader) Describe(t Token) (string, error) {
	p := Printer{Reader: r}
	text := p.Append(nil, t)
	return string(text), p.Err()
}

// maxText stops a type that doubles in length with each level of TypeSpec.
const maxText = 1 << 20

// A Printer writes tokens and signatures as text, in the manner of IL assembly.
// It is for one goroutine. After an error its output means nothing.
type Printer struct {
	Reader *Reader

	// Rename, if set, may replace the full name of a TypeDef or TypeRef, or the
	// simple name of a member. It returns "" to leave a name as it is.
	Rename func(Token) string

	// TypeArguments and MethodArguments, if set, are printed for generic
	// parameters, in place of !0 and !!0.
	TypeArguments, MethodArguments []string

	// Exact keeps all that tells one signature from another: it marks value
	// types, and gives the lower bounds of arrays even where they are zero.
	Exact bool

	depth  int
	start  int // of the outermost call's text
	spares []Signature
	err    error
}

// Err returns the first error since the last call to Err.
func (p *Printer) Err() error {
	err := p.err
	p.err = nil
	return err
}

// Failed reports whether Err has an error to return.
func (p *Printer) Failed() bool { return p.err != nil }

// enter guards each level of recursion. If it returns true, leave must follow.
func (p *Printer) enter(dst []byte) bool {
	if p.depth == 0 {
		p.start = len(dst)
	}
	if p.err == nil && (p.depth > 2*MaxDepth || len(dst)-p.start > maxText) {
		p.err = errors.New("a type is nested in itself, or its signature has no end")
	}
	if p.err != nil {
		return false
	}
	p.depth++
	return true
}

func (p *Printer) leave() { p.depth-- }

func (p *Printer) has(t Token) bool {
	if p.err == nil && !p.Reader.Has(t) {
		p.err = fmt.Errorf("the token %v names no row", t)
	}
	return p.err == nil
}

// signature returns t's signature, or nil after an error. Hand it to release.
func (p *Printer) signature(t Token) Signature {
	var buf Signature
	if n := len(p.spares); n > 0 {
		buf, p.spares = p.spares[n-1], p.spares[:n-1]
	}
	s, err := p.Reader.Signature(buf, t)
	if p.err == nil {
		p.err = err
	}
	return s
}

func (p *Printer) release(s Signature) { p.spares = append(p.spares, s) }

// AppendName appends what [Reader.FullName] returns.
func (p *Printer) AppendName(dst []byte, t Token) []byte {
	if !p.has(t) || !p.enter(dst) {
		return dst
	}
	defer p.leave()
	switch t.Table() {
	case TypeDef, TypeRef, ExportedType:
		return p.appendTypeName(dst, t)
	case TypeSpec, StandAloneSig:
		return p.appendSignatureOf(dst, t)
	case MethodSpec:
		return p.appendSignatureOf(p.AppendName(dst, p.Reader.Parent(t)), t)
	}
	parent := p.Reader.Parent(t)
	if t.Table() == MemberRef && parent.Table() == MethodDef { // a call with variable arguments
		return p.AppendName(dst, parent)
	}
	if !parent.IsNil() {
		dst = append(p.AppendName(dst, parent), '.')
	}
	if name := p.renamed(t); name != "" {
		return append(dst, name...)
	}
	return append(dst, p.Reader.Name(t)...)
}

func (p *Printer) renamed(t Token) string {
	if p.Rename == nil {
		return ""
	}
	return p.Rename(t)
}

func (p *Printer) appendTypeName(dst []byte, t Token) []byte {
	if name := p.renamed(t); name != "" {
		return append(dst, name...)
	}
	if outer := p.Reader.Parent(t); !outer.IsNil() {
		dst = append(p.AppendName(dst, outer), '+')
	}
	if namespace := p.Reader.Namespace(t); namespace != "" {
		dst = append(append(dst, namespace...), '.')
	}
	return append(dst, p.Reader.Name(t)...)
}

func (p *Printer) appendSignatureOf(dst []byte, t Token) []byte {
	if s := p.signature(t); s != nil {
		dst = p.AppendSignature(dst, s)
		p.release(s)
	}
	return dst
}

// Append appends what [Reader.Describe] returns.
func (p *Printer) Append(dst []byte, t Token) []byte {
	member := t
	switch t.Table() {
	case MethodDef, MemberRef, Field, Property:
	case MethodSpec:
		if p.has(t) {
			member = p.Reader.Parent(t)
		}
	default:
		return p.AppendName(dst, t)
	}
	s := p.signature(member)
	if s == nil || len(s) == 1 {
		return p.AppendName(dst, t)
	}
	dst = append(p.AppendSignature(appendConvention(dst, s[0]), s.First()), ' ')
	dst = p.AppendName(dst, t)
	if s[0].Type != FieldSig {
		if t == member || p.Exact && s[0].Value != p.countArguments(t) {
			dst = appendArity(dst, s[0])
		}
		dst = p.AppendParameters(dst, s)
	}
	p.release(s)
	return dst
}

func (p *Printer) countArguments(methodSpec Token) (count uint32) {
	if s := p.signature(methodSpec); s != nil {
		for range s.Parts() {
			count++
		}
		p.release(s)
	}
	return count
}

func appendArity(dst []byte, method Element) []byte {
	if method.Convention&Generic == 0 {
		return dst
	}
	return strconv.AppendUint(append(dst, "``"...), uint64(method.Value), 10)
}

var conventionNames = [ConventionMask + 1]string{
	1: "cdecl ", 2: "stdcall ", 3: "thiscall ", 4: "fastcall ", VarArg: "vararg ", 9: "unmanaged ", 11: "native vararg ",
}

func appendConvention(dst []byte, root Element) []byte {
	known := ConventionMask
	switch root.Type {
	case MethodSig:
		known |= HasThis | ExplicitThis | Generic
	case PropertySig:
		known |= HasThis | ExplicitThis
	}
	if root.Convention&^known != 0 {
		return fmt.Appendf(dst, "convention %#x ", uint8(root.Convention))
	}
	if root.Convention&HasThis != 0 {
		dst = append(dst, "instance "...)
	}
	if root.Convention&ExplicitThis != 0 {
		dst = append(dst, "explicit "...)
	}
	return append(dst, conventionNames[root.Convention&ConventionMask]...)
}

// AppendParameters appends the parameter list of a MethodSig or PropertySig,
// such as "(int32, string)".
func (p *Printer) AppendParameters(dst []byte, s Signature) []byte {
	return p.appendParts(dst, s, 1, '(', ')')
}

func (p *Printer) appendParts(dst []byte, s Signature, skip int, opening, closing byte) []byte {
	dst = append(dst, opening)
	for i, part := range s.Parts() {
		if i > skip {
			dst = append(dst, ", "...)
		}
		if i >= skip {
			dst = p.AppendSignature(dst, part)
		}
	}
	return append(dst, closing)
}

// AppendSignature appends a type, or any other signature.
func (p *Printer) AppendSignature(dst []byte, s Signature) []byte {
	root := s[0]
	if keyword := root.Type.Keyword(); keyword != "" {
		return append(dst, keyword...)
	}
	if !p.enter(dst) {
		return dst
	}
	defer p.leave()
	if root.Convention != 0 {
		dst = appendConvention(dst, root)
	}
	switch root.Type {
	case ValueType, Class:
		if p.Exact && root.Type == ValueType {
			dst = append(dst, "valuetype "...)
		}
		return p.AppendName(dst, root.Token())
	case Var:
		return appendParameter(dst, "!", root.Value, p.TypeArguments)
	case MVar:
		return appendParameter(dst, "!!", root.Value, p.MethodArguments)
	case InstanceSig:
		return p.appendParts(dst, s, 0, '<', '>')
	case LocalsSig:
		return p.appendParts(dst, s, 0, '(', ')')
	case FnPtr:
		dst = append(dst, "method "...)
	case Sentinel:
		dst = append(dst, "..., "...)
	}
	return p.appendSuffix(p.AppendSignature(dst, s.First()), s)
}

// appendSuffix appends what follows the first part of s.
func (p *Printer) appendSuffix(dst []byte, s Signature) []byte {
	switch root := s[0]; root.Type {
	case Ptr:
		return append(dst, '*')
	case ByRef:
		return append(dst, '&')
	case SZArray:
		return append(dst, "[]"...)
	case Pinned:
		return append(dst, " pinned"...)
	case ModReq:
		return append(p.AppendName(append(dst, " modreq("...), root.Token()), ')')
	case ModOpt:
		return append(p.AppendName(append(dst, " modopt("...), root.Token()), ')')
	case GenericInst:
		return p.appendParts(dst, s, 1, '<', '>')
	case MethodSig, PropertySig:
		return p.AppendParameters(appendArity(dst, root), s)
	case Array:
		return p.appendShape(dst, root.Value, s[1+s[1].Size:])
	}
	return dst
}

func appendParameter(dst []byte, mark string, index uint32, arguments []string) []byte {
	if uint64(index) < uint64(len(arguments)) {
		return append(dst, arguments[index]...)
	}
	return strconv.AppendUint(append(dst, mark...), uint64(index), 10)
}

// appendShape writes a dimension as its lower bound, three dots and its size.
func (p *Printer) appendShape(dst []byte, rank uint32, bounds []Element) []byte {
	var sizes, lower []Element
	for i, b := range bounds {
		if b.Type == ArraySize {
			sizes = bounds[:i+1]
		}
	}
	lower = bounds[len(sizes):]
	dst = append(dst, '[')
	for i := range int(rank) {
		if i > 0 {
			dst = append(dst, ',')
		}
		if i < len(lower) && (p.Exact || lower[i].Value != 0) {
			dst = append(strconv.AppendInt(dst, int64(int32(lower[i].Value)), 10), "..."...)
		} else if rank == 1 && len(sizes) == 0 {
			dst = append(dst, "..."...) // not to be taken for a vector
		}
		if i < len(sizes) {
			dst = strconv.AppendUint(dst, uint64(sizes[i].Value), 10)
		}
	}
	return append(dst, ']')
}
