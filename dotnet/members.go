package dotnet

import (
	"fmt"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A query is a MemberRef on its way through a type and its bases.
type query struct {
	from      *links
	token     metadata.Token
	name      string
	table     metadata.Table     // MethodDef or Field
	signature metadata.Signature // nil until it is needed
	blob      []byte             // the signature, encoded
}

// matches compares the reference with a member of a type that has some arguments.
func (w *walk) matches(q *query, candidate definition, arguments *instantiation, lenient bool) (bool, error) {
	column := metadata.MethodDefSignature
	if q.table == metadata.Field {
		column = metadata.FieldSignature
	}
	if !lenient {
		theirs := blob{candidate.in.Metadata.Blob(column, candidate.token.Row()), candidate.in}
		if same, sure := w.compareBlobs(blob{q.blob, q.from}, theirs, arguments != nil); sure {
			return same, nil
		}
	}
	if err := w.decode(q); err != nil {
		return false, err
	}
	s, err := candidate.in.Metadata.Signature(w.candidate, candidate.token)
	if err != nil {
		return false, fmt.Errorf("%s: %w", candidate.in.name(), err)
	}
	w.candidate = s
	return w.sameMember(view{Signature: q.signature, in: q.from}, view{Signature: s, in: candidate.in, arguments: arguments}, lenient), nil
}

func (w *walk) decode(q *query) (err error) {
	if q.signature != nil {
		return nil
	}
	if q.signature, err = q.from.Metadata.Signature(w.wanted, q.token); err != nil {
		return fmt.Errorf("%s: %w", q.from.name(), err)
	}
	w.wanted = q.signature
	return nil
}

func (w *walk) member(from *links, t metadata.Token) (Definition, error) {
	r := from.Metadata
	parent := r.Ref(metadata.MemberRefClass, t.Row())
	if parent.Table() == metadata.MethodDef { // a call with variable arguments
		return Definition{Module: from.Module, Token: parent, in: from}, nil
	}
	owner := w.owner(from, parent, t)
	if owner.in == nil {
		return Definition{RuntimeProvided: owner.err == nil}, owner.err
	}
	if parent.Table() != metadata.TypeSpec || w.recent == nil {
		return w.lookUp(from, t, owner)
	}
	// The instances of a generic type repeat each reference to its members.
	key := memberKey{owner.in, owner.token, r.Uint(metadata.MemberRefName, t.Row()), r.Uint(metadata.MemberRefSignature, t.Row())}
	known := &w.recent.members[(uint32(key.owner)*31+key.name*17+key.signature)%recentSize]
	if known.from == from && known.key == key {
		return known.Definition, nil
	}
	found, err := w.lookUp(from, t, owner)
	if err == nil {
		known.from, known.key, known.Definition = from, key, found
	}
	return found, err
}

// A memberKey is a MemberRef of one module, by its owner and the heap offsets of
// its name and signature.
type memberKey struct {
	in              *links
	owner           metadata.Token
	name, signature uint32
}

const recentSize = 2048

// recent remembers some of a walk's answers. A new one takes the place of an old
// one, which is cheaper than a map for each module.
type recent struct {
	members [recentSize]struct {
		from *links
		key  memberKey
		Definition
	}
	topLevel    [recentSize]knownType
	derivations [recentSize]derivation
	typeSpecs   [recentSize]struct {
		from, in    *links
		spec, token metadata.Token
	}
}

// ownMember is the short way to a member of one of the module's own generic types.
// A compiler stores each name and signature once, so their offsets are equal. It
// returns nil if that finds nothing among a type's first few members.
func ownMember(r *metadata.Reader, ref, typ metadata.Token) metadata.Token {
	const mostTried = 48
	name, signature := r.Uint(metadata.MemberRefName, ref.Row()), r.Uint(metadata.MemberRefSignature, ref.Row())
	for _, c := range [...]struct{ list, name, signature metadata.Column }{
		{metadata.TypeDefFields, metadata.FieldName, metadata.FieldSignature},
		{metadata.TypeDefMethods, metadata.MethodDefName, metadata.MethodDefSignature},
	} {
		tried := 0
		for row := range r.List(c.list, typ.Row()) {
			if r.Uint(c.name, row) == name && r.Uint(c.signature, row) == signature {
				return c.name.Table().Token(row)
			}
			if tried++; tried == mostTried {
				break
			}
		}
	}
	return 0
}

func (w *walk) lookUp(from *links, t metadata.Token, owner typeLink) (Definition, error) {
	r := from.Metadata
	if owner.in == from {
		if own := ownMember(r, t, owner.token); !own.IsNil() {
			return Definition{Module: from.Module, Token: own, in: from}, nil
		}
	}
	q := &query{from: from, token: t, name: r.Name(t), table: metadata.MethodDef, blob: r.Blob(metadata.MemberRefSignature, t.Row())}
	const fieldKind = 0x06
	if len(q.blob) > 0 && metadata.Convention(q.blob[0])&metadata.ConventionMask == fieldKind {
		q.table = metadata.Field
	}
	for _, lenient := range []bool{false, true} {
		if found, err := w.search(q, owner, lenient); found.Module != nil || err != nil {
			return found, err
		}
	}
	err := w.decode(q)
	if err != nil {
		return Definition{}, err
	}
	missing := &MissingError{Table: q.table, In: owner.in.name(), assembly: owner.in.Assembly}
	if missing.Reference, err = r.Describe(t); err != nil {
		return Definition{}, fmt.Errorf("%s: %w", from.name(), err)
	}
	for _, entry := range owner.in.named(owner.token, q.name) {
		if text, err := owner.in.Metadata.Describe(metadata.Token(entry)); err == nil {
			missing.Similar = append(missing.Similar, text)
		}
	}
	return Definition{}, missing
}

// owner returns the type in which the search for a member starts.
func (w *walk) owner(from *links, parent, ref metadata.Token) typeLink {
	if parent.Table() == metadata.ModuleRef {
		module := w.scope(from, parent)
		if module.err != nil {
			return typeLink{err: module.err}
		}
		return w.typ(module.in, metadata.TypeDef.Token(1)) // <Module> holds the globals
	}
	found := w.parentType(from, parent)
	if found == (typeLink{}) && (w.parent[0].Type == metadata.Array || w.parent[0].Type == metadata.SZArray) {
		if member := from.Metadata.Name(ref); member != "Get" && member != "Set" && member != "Address" && member != ".ctor" {
			return w.coreType(from, "Array")
		}
	}
	return found
}

// parentType is typ for a token that several members in turn are likely to name.
func (w *walk) parentType(from *links, t metadata.Token) typeLink {
	if t.Table() != metadata.TypeSpec || w.recent == nil {
		return w.typ(from, t)
	}
	known := &w.recent.typeSpecs[t.Row()%recentSize]
	if known.from == from && known.spec == t {
		return typeLink{in: known.in, token: known.token}
	}
	found := w.typ(from, t)
	if found.in != nil {
		known.from, known.spec, known.in, known.token = from, t, found.in, found.token
	}
	return found
}

// search looks in a type and then in its bases. It returns zero if none has the member.
func (w *walk) search(q *query, typ typeLink, lenient bool) (Definition, error) {
	var arguments *instantiation
	for depth := range metadata.MaxDepth {
		r := typ.in.Metadata
		for _, entry := range typ.in.named(typ.token, q.name) {
			t := metadata.Token(entry)
			if t.Table() != q.table {
				continue
			}
			same, err := w.matches(q, definition{typ.in, t}, arguments, lenient)
			if err != nil {
				return Definition{}, err
			}
			if same && r.Name(t) == q.name {
				return Definition{Module: typ.in.Module, Token: t, Inherited: depth > 0, ModifiersIgnored: lenient, in: typ.in}, nil
			}
		}
		base := r.Ref(metadata.TypeDefExtends, typ.token.Row())
		if base.IsNil() || q.name == ".ctor" { // constructors are not inherited
			return Definition{}, nil
		}
		arguments = instantiate(typ.in, base, arguments)
		if typ = w.typ(typ.in, base); typ.in == nil {
			return Definition{}, typ.err
		}
	}
	return Definition{}, fmt.Errorf("%s: the type %q derives from itself", typ.in.name(), typ.in.Metadata.Name(typ.token))
}

// A view is part of a signature, with all that gives it meaning.
type view struct {
	metadata.Signature
	in *links

	// These stand for the parameters of its type and of its method; nil leaves them as they are.
	arguments, methodArguments *instantiation
}

// An instantiation is the arguments of a generic type or method.
type instantiation []view

func (i *instantiation) list() []view {
	if i == nil {
		return nil
	}
	return *i
}

// instantiate returns the arguments in a token, such as those that a type gives its base.
func instantiate(in *links, t metadata.Token, outer *instantiation) *instantiation {
	if t.Table() == metadata.TypeSpec {
		if s, err := in.Metadata.Signature(nil, t); err == nil && s[0].Type == metadata.GenericInst {
			return view{Signature: s, in: in, arguments: outer}.parts(1)
		}
	}
	return nil
}

// parts returns those of the root, from the first given.
func (v view) parts(first int) *instantiation {
	parts := make(instantiation, 0, 2)
	for i, part := range v.Parts() {
		if i >= first {
			parts = append(parts, view{part, v.in, v.arguments, v.methodArguments})
		}
	}
	return &parts
}

// substituted returns the argument that a generic parameter stands for, if it has one.
func (v view) substituted() view {
	for {
		switch e := v.Signature[0]; {
		case e.Type == metadata.Var && int(e.Value) < len(v.arguments.list()):
			v = (*v.arguments)[e.Value]
		case e.Type == metadata.MVar && int(e.Value) < len(v.methodArguments.list()):
			v = (*v.methodArguments)[e.Value]
		default:
			return v
		}
	}
}

// next splits off the element at the front, with its parts.
func (v *view) next() view {
	first := *v
	first.Signature, v.Signature = v.Signature[:v.Signature[0].Size], v.Signature[v.Signature[0].Size:]
	return first
}

// sameMember compares a reference's signature with a definition's.
func (w *walk) sameMember(wanted, candidate view, lenient bool) bool {
	a, b := wanted.Signature[0], candidate.Signature[0]
	if a.Type != b.Type || a.Convention != b.Convention || a.Value != b.Value {
		return false
	}
	wanted.Signature, candidate.Signature = wanted.Signature[1:], candidate.Signature[1:]
	for isParameter := false; ; isParameter = true {
		// What follows a sentinel belongs to the call, not to the method.
		ended := len(wanted.Signature) == 0 || wanted.Signature[0].Type == metadata.Sentinel
		if ended || len(candidate.Signature) == 0 {
			return ended && len(candidate.Signature) == 0
		}
		if !w.sameType(wanted.next(), candidate.next(), lenient && isParameter) {
			return false
		}
	}
}

// sameType compares as the runtime does: modifiers count, and a named type is
// the definition that it resolves to.
func (w *walk) sameType(a, b view, lenient bool) bool {
	a, b = a.substituted(), b.substituted()
	for lenient && a.Signature[0].Type == metadata.ModReq {
		a.Signature = a.First()
		a = a.substituted()
	}
	for lenient && b.Signature[0].Type == metadata.ModReq {
		b.Signature = b.First()
		b = b.substituted()
	}
	x, y := a.Signature[0], b.Signature[0]
	switch {
	case x.Type != y.Type || x.Convention != y.Convention:
		return false
	case x.Token() != 0:
		if !w.sameNamedType(a.in, x.Token(), b.in, y.Token()) {
			return false
		}
	case x.Value != y.Value:
		return false
	}
	a.Signature, b.Signature = a.Signature[1:], b.Signature[1:]
	for len(a.Signature) > 0 && len(b.Signature) > 0 {
		if !w.sameType(a.next(), b.next(), lenient) {
			return false
		}
	}
	return len(a.Signature) == len(b.Signature)
}

func (w *walk) sameNamedType(inA *links, a metadata.Token, inB *links, b metadata.Token) bool {
	if same, sure := w.compareNamedTypes(inA, a, inB, b); sure {
		return same
	}
	// A type that is missing is a problem of its own; here its name has to do.
	nameA, errA := inA.Metadata.FullName(a)
	nameB, errB := inB.Metadata.FullName(b)
	return nameA == nameB && errA == nil && errB == nil
}

func (m *Module) mvid() metadata.GUID { return m.Metadata.GUID(metadata.ModuleMVID, 1) }
