package dotnet

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A Definition is what a reference leads to.
type Definition struct {
	Module *Module
	Token  metadata.Token // a TypeDef, MethodDef or Field

	// Inherited says that the member was found in a base of the type named.
	Inherited bool

	// ModifiersIgnored says that a method matches only without the required
	// modifiers of its parameters (in, out). The runtime would not bind to it.
	ModifiersIgnored bool

	// RuntimeProvided says that no file has the definition, as for an array type
	// and its Get, Set and Address. Module and Token are then zero.
	RuntimeProvided bool

	in *links
}

// A MissingError says that an assembly was found, but not the type, method or
// field in it.
type MissingError struct {
	Table     metadata.Table // TypeDef, MethodDef or Field
	Reference string
	In        string // the file that should have it

	// Similar describes the members that have the name, but another signature.
	Similar []string

	// Cycle lists the assemblies that forward the type in a circle, if that is why.
	Cycle []string

	assembly AssemblyName // of In
}

func (e *MissingError) Error() string {
	if len(e.Cycle) > 0 {
		return fmt.Sprintf("the type %s is forwarded in a cycle: %s", e.Reference, strings.Join(e.Cycle, " -> "))
	}
	kind := map[metadata.Table]string{metadata.TypeDef: "type", metadata.MethodDef: "method", metadata.Field: "field"}[e.Table]
	return fmt.Sprintf("%s has no %s %s", e.In, kind, e.Reference)
}

// ResolveToken follows a token of m to the definition of a type, method or field:
// through forwarders, nesting, base types and generic instances. It fails with a
// [*ResolveError] or a [*MissingError], or another error if a file is corrupt.
func (r *Resolver) ResolveToken(m *Module, t metadata.Token) (Definition, error) {
	if !m.Metadata.Has(t) {
		return Definition{}, fmt.Errorf("%s has no row for the token %v", m.name(), t)
	}
	w := walk{resolver: r}
	found, err := w.token(r.linksOf(m), t)
	found.in = nil // so that definitions compare equal, whichever resolver found them
	return found, err
}

// links remembers what one module's type references mean to one resolver.
type links struct {
	*Module
	assemblies []atomic.Pointer[assemblyLink] // by AssemblyRef row
	typeRefs   []atomic.Pointer[typeLink]     // by TypeRef row
}

type assemblyLink struct {
	in  *links
	err error
}

// A typeLink is a TypeDef, or why there is none.
type typeLink struct {
	in    *links
	token metadata.Token
	err   error
}

func newLinks(m *Module) *links {
	return &links{
		Module:     m,
		assemblies: make([]atomic.Pointer[assemblyLink], m.Metadata.Rows(metadata.AssemblyRef)+1),
		typeRefs:   make([]atomic.Pointer[typeLink], m.Metadata.Rows(metadata.TypeRef)+1),
	}
}

func (r *Resolver) linksOf(m *Module) *links {
	l, ok := r.links.Load(m)
	if !ok {
		l, _ = r.links.LoadOrStore(m, newLinks(m))
	}
	return l.(*links)
}

// A walk is one goroutine's resolving, and the buffers it reuses.
type walk struct {
	resolver *Resolver
	depth    int

	parent, wanted, candidate metadata.Signature

	recent *recent // nil to remember nothing
}

func (w *walk) token(from *links, t metadata.Token) (Definition, error) {
	switch t.Table() {
	case metadata.MethodDef, metadata.Field:
		return Definition{Module: from.Module, Token: t, in: from}, nil
	case metadata.MemberRef:
		return w.member(from, t)
	case metadata.MethodSpec:
		if generic := from.Metadata.Parent(t); !generic.IsNil() {
			return w.token(from, generic)
		}
	case metadata.TypeDef, metadata.TypeRef, metadata.TypeSpec, metadata.ExportedType:
		found := w.typ(from, t)
		if found.in == nil {
			return Definition{RuntimeProvided: found.err == nil}, found.err
		}
		return Definition{Module: found.in.Module, Token: found.token, in: found.in}, nil
	}
	return Definition{}, fmt.Errorf("%s: the token %v names no type, method or field", from.name(), t)
}

// typ returns a zero link for a type that the runtime makes.
func (w *walk) typ(from *links, t metadata.Token) typeLink {
	switch {
	case !from.Metadata.Has(t):
		return typeLink{err: fmt.Errorf("%s: the token %v names no type", from.name(), t)}
	case t.Table() == metadata.TypeDef:
		return typeLink{in: from, token: t}
	case t.Table() == metadata.TypeRef:
		if known := from.typeRefs[t.Row()].Load(); known != nil {
			return *known
		}
	}
	if w.depth >= metadata.MaxDepth {
		return typeLink{err: fmt.Errorf("%s: the type %v is nested in itself", from.name(), t)}
	}
	w.depth++
	defer func() { w.depth-- }()
	if t.Table() == metadata.TypeSpec {
		return w.typeSpec(from, t)
	}
	found := w.namedType(from, t)
	if t.Table() == metadata.TypeRef {
		from.typeRefs[t.Row()].Store(new(found))
	}
	return found
}

func (w *walk) typeSpec(from *links, t metadata.Token) typeLink {
	if generic := from.genericType(t); !generic.IsNil() {
		return w.typ(from, generic)
	}
	s, err := from.Metadata.Signature(w.parent, t)
	if err != nil {
		return typeLink{err: fmt.Errorf("%s: %w", from.name(), err)}
	}
	w.parent = s
	for s[0].Type == metadata.GenericInst || s[0].Type == metadata.ModReq || s[0].Type == metadata.ModOpt {
		s = s.First()
	}
	if named := s[0].Token(); named != 0 {
		return w.typ(from, named)
	}
	if name := builtIn(s[0].Type); name != "" {
		return w.coreType(from, name)
	}
	return typeLink{}
}

// builtIn returns the class in namespace System that an element type stands for.
func builtIn(t metadata.ElementType) string {
	names := [...]string{
		metadata.Void: "Void", "Boolean", "Char", "SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64",
		"Single", "Double", "String", metadata.TypedByRef: "TypedReference", metadata.I: "IntPtr", "UIntPtr", metadata.Object: "Object",
	}
	if int(t) < len(names) {
		return names[t]
	}
	return ""
}

// coreLibrary returns the AssemblyRef through which a module sees System.Object,
// or zero.
func coreLibrary(r *metadata.Reader) uint32 {
	for _, core := range []string{"System.Runtime", "System.Private.CoreLib", "netstandard", "mscorlib"} {
		for row := uint32(1); row <= r.Rows(metadata.AssemblyRef); row++ {
			if r.String(metadata.AssemblyRefName, row) == core {
				return row
			}
		}
	}
	return 0
}

func (w *walk) coreType(from *links, name string) typeLink {
	core := assemblyLink{in: from}
	if row := coreLibrary(from.Metadata); row != 0 {
		core = w.assembly(from, row)
	}
	if core.err != nil {
		return typeLink{err: core.err}
	}
	return w.topLevel(core.in, typeKey{namespace: "System", name: name})
}

func (w *walk) assembly(from *links, row uint32) assemblyLink {
	if known := from.assemblies[row].Load(); known != nil {
		return *known
	}
	m, err := w.resolver.Resolve(referencedName(from.Metadata, row))
	found := assemblyLink{err: err}
	if err == nil {
		found.in = w.resolver.linksOf(m)
	}
	from.assemblies[row].Store(&found)
	return found
}

// scope returns the module that a resolution scope or an implementation names.
func (w *walk) scope(from *links, scope metadata.Token) assemblyLink {
	switch {
	case scope.IsNil() || scope.Table() == metadata.Module:
		return assemblyLink{in: from}
	case scope.Table() == metadata.AssemblyRef:
		return w.assembly(from, scope.Row())
	}
	m, err := from.sibling(from.Metadata.Name(scope))
	if err != nil {
		return assemblyLink{err: err}
	}
	return assemblyLink{in: w.resolver.linksOf(m)}
}

// namedType resolves a TypeRef or an ExportedType.
func (w *walk) namedType(from *links, t metadata.Token) typeLink {
	r := from.Metadata
	key := typeKey{namespace: r.Namespace(t), name: r.Name(t)}
	if outer := r.Parent(t); !outer.IsNil() {
		found := w.typ(from, outer)
		if found.err != nil {
			return found
		}
		key.outer = found.token
		if found.token = found.in.findType(key); found.token.IsNil() {
			name, _ := r.FullName(t)
			return typeLink{err: &MissingError{Table: metadata.TypeDef, Reference: name, In: found.in.name(), assembly: found.in.Assembly}}
		}
		return found
	}
	scope := metadata.TypeRefScope
	if t.Table() == metadata.ExportedType {
		scope = metadata.ExportedTypeImplementation
	}
	target := w.scope(from, r.Ref(scope, t.Row()))
	if target.err != nil {
		return typeLink{err: target.err}
	}
	if w.recent == nil {
		return w.topLevel(target.in, key)
	}
	// Every module asks for much the same types of the same facades.
	known := &w.recent.topLevel[xxh3.HashString(key.name)%recentSize]
	if known.asked != target.in || known.name != key.name || known.namespace != key.namespace {
		found := w.topLevel(target.in, key)
		if found.in == nil || target.in == from {
			return found
		}
		// The names are the definer's, whose file stays mapped.
		*known = knownType{target.in, found.in.Metadata.Namespace(found.token), found.in.Metadata.Name(found.token), found.definition()}
	}
	return typeLink{in: known.in, token: known.token}
}

// A knownType is the answer that a module gave for a name.
type knownType struct {
	asked           *links
	namespace, name string
	definition
}

// topLevel finds a type in a module, or wherever that module forwards it.
func (w *walk) topLevel(in *links, key typeKey) typeLink {
	visited := make([]*links, 0, 4)
	for !slices.Contains(visited, in) {
		visited = append(visited, in)
		t := in.findType(key)
		switch {
		case t.IsNil():
			return typeLink{err: &MissingError{Table: metadata.TypeDef, Reference: key.String(), In: in.name(), assembly: in.Assembly}}
		case t.Table() == metadata.TypeDef:
			return typeLink{in: in, token: t}
		}
		next := w.scope(in, in.Metadata.Ref(metadata.ExportedTypeImplementation, t.Row()))
		if next.err != nil {
			return typeLink{err: next.err}
		}
		in = next.in
	}
	cycle := &MissingError{Table: metadata.TypeDef, Reference: key.String(), In: in.name(), assembly: in.Assembly}
	for _, step := range append(visited, in) {
		cycle.Cycle = append(cycle.Cycle, step.Assembly.Name)
	}
	return typeLink{err: cycle}
}

type typeKey struct {
	outer           metadata.Token
	namespace, name string
}

func (k typeKey) String() string {
	return strings.Clone(strings.TrimPrefix(k.namespace+"."+k.name, "."))
}
