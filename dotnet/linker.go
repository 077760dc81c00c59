package dotnet

import (
	"fmt"
	"path/filepath"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A linker applies the rules that the runtime has for references that do resolve:
// of access, of inheritance, and of what each instruction may name.
//
// Most rules depend on where and how a token is used, and reading every use is
// slow. So the tables are read first, for the doubts that each token raises, and
// only the uses of doubtful tokens are then looked into.
type linker struct {
	*walk
	from *links
	uses *useFinder

	core       *links // the module that defines System.Object, if it is to be trusted
	noPlatform bool   // the framework is absent, and stand-ins for its assemblies mean nothing
	settled    map[*links]bool
	standings  map[*links]standing

	doubts      [metadata.MethodSpec + 1][]doubt // by table and row
	doubtful    doubt                            // all of them together
	hasDoubts   [metadata.MethodSpec + 1]bool
	foreign     []foreignKind                   // by TypeRef row
	anyIsOpen   bool                            // some TypeRef leads to an assembly that is not settled
	members     []definition                    // by MemberRef row, for those in doubt and the generic methods with constraints
	constrained [metadata.MethodDef + 1][]uint8 // by table and row
	open        []bool                          // by TypeDef row: it rests on a type that is not settled
	chain       []instance                      // reused for each declaration
	lastHeir    heir
	overrides   map[definition]map[definition]bool
	spare       metadata.Signature
}

// A doubt is a set of ways in which using a token may fail.
type doubt uint8

const (
	doubtAlways      doubt = 1 << iota // for access, or generic constraints
	doubtCall                          // an abstract method has no body to call
	doubtCallvirt                      // a struct's method needs an address
	doubtNewobj                        // an abstract class has no instances
	doubtStaticField                   // an instance field needs an object
)

// A foreignKind is zero for a type that is missing, settled or the module's own.
// It is otherwise the element type with which a signature must name the type.
type foreignKind = metadata.ElementType

// A site is where a token is used.
type site struct {
	typ    metadata.Token // the TypeDef that the use is in
	user   metadata.Token // that type, or a method or field of it
	offset uint32         // in the IL of a method
	inBody bool
}

// siteOf returns the declaration of a type, method or field.
func (k *linker) siteOf(t metadata.Token) site {
	if t.Table() == metadata.TypeDef {
		return site{typ: t, user: t}
	}
	return site{typ: k.from.Metadata.Parent(t), user: t}
}

func newLinker(w *walk, from *links, uses *useFinder, noPlatform bool) *linker {
	k := &linker{walk: w, from: from, uses: uses, noPlatform: noPlatform}
	r := from.Metadata
	if r.Rows(metadata.TypeRef) == 0 {
		return k
	}
	k.settled, k.standings = map[*links]bool{}, map[*links]standing{}
	for _, t := range []metadata.Table{metadata.TypeRef, metadata.MemberRef} {
		k.doubts[t] = make([]doubt, r.Rows(t)+1)
	}
	k.foreign = make([]foreignKind, r.Rows(metadata.TypeRef)+1)
	k.core = w.coreType(from, "Object").in
	// What was built for the .NET Framework has no promise from modern .NET.
	if row := coreLibrary(r); k.core != nil && row != 0 && r.String(metadata.AssemblyRefName, row) == "mscorlib" && k.core.Assembly.Name != "mscorlib" {
		k.core = nil
	}
	return k
}

// isOther reports a module of another assembly. One with no manifest is taken for part of any.
func (k *linker) isOther(m *links) bool {
	return m.Assembly.Name != "" && k.from.Assembly.Name != "" && !m.same(k.from)
}

// isSettled reports a module that cannot have changed in the ways looked for
// here: it was compiled with this one, or is the runtime's own library, whose
// rules of compatibility forbid them.
func (k *linker) isSettled(m *links) bool {
	if m == k.from || m == k.core {
		return true
	}
	settled, known := k.settled[m]
	if !known {
		ofRuntime := k.core != nil && m.Assembly.Version == k.core.Assembly.Version && filepath.Dir(m.Path) == filepath.Dir(k.core.Path)
		settled = !k.isOther(m) || isPlatform(m.Assembly) && (ofRuntime || k.noPlatform)
		k.settled[m] = settled
	}
	return settled
}

func (k *linker) doubtsOf(t metadata.Token) doubt {
	if int(t.Table()) < len(k.doubts) && int(t.Row()) < len(k.doubts[t.Table()]) {
		return k.doubts[t.Table()][t.Row()]
	}
	return 0
}

func (k *linker) raise(t metadata.Token, d doubt) {
	if d == 0 {
		return
	}
	if k.doubts[t.Table()] == nil {
		k.doubts[t.Table()] = make([]doubt, k.from.Metadata.Rows(t.Table())+1)
	}
	k.doubts[t.Table()][t.Row()] |= d
	k.doubtful, k.hasDoubts[t.Table()] = k.doubtful|d, true
}

func (k *linker) isForeign(t metadata.Token) bool {
	return t.Table() == metadata.TypeRef && int(t.Row()) < len(k.foreign) && k.foreign[t.Row()] != 0
}

// resolved notes what a TypeRef or MemberRef leads to.
func (k *linker) resolved(t metadata.Token, found Definition) {
	if found.in == nil || k.settled == nil || k.noPlatform && isPlatform(found.in.Assembly) {
		return
	}
	d := definition{found.in, found.Token}
	if t.Table() == metadata.TypeRef {
		k.resolvedType(t, d)
		return
	}
	var doubts doubt
	if d.in != k.from && !k.mayUse(0, d) {
		doubts = doubtAlways
	}
	if !k.isSettled(d.in) {
		doubts |= k.memberDoubts(t, d)
	}
	if doubts != 0 || k.anyIsOpen && isGenericMethod(d) && isConstrained(d) {
		if k.members == nil {
			k.members = make([]definition, k.from.Metadata.Rows(metadata.MemberRef)+1)
		}
		k.members[t.Row()] = d
		k.raise(t, doubts)
	}
}

func isGenericMethod(d definition) bool {
	if d.token.Table() != metadata.MethodDef {
		return false
	}
	signature := d.in.Metadata.Blob(metadata.MethodDefSignature, d.token.Row())
	return len(signature) > 0 && metadata.Convention(signature[0])&metadata.Generic != 0
}

func (k *linker) resolvedType(t metadata.Token, d definition) {
	if !k.barrier(0, d).token.IsNil() {
		k.raise(t, doubtAlways)
	}
	if k.isSettled(d.in) {
		return
	}
	k.anyIsOpen, k.foreign[t.Row()] = true, metadata.Class
	if d.isValueType() {
		k.foreign[t.Row()] = metadata.ValueType
	}
}

func (k *linker) memberDoubts(t metadata.Token, d definition) doubt {
	switch flags := d.flags(); {
	case flags&memberStatic != 0:
		return 0
	case d.token.Table() == metadata.Field:
		return doubtStaticField
	case flags&methodAbstract != 0:
		return doubtCall
	}
	owner := k.parentType(k.from, k.from.Metadata.Parent(t)).definition()
	switch {
	case owner.in == nil || !owner.is(typeAbstract) && !owner.is(typeSealed):
	case owner.is(typeAbstract) && d.in.Metadata.Name(d.token) == ".ctor":
		return doubtNewobj
	case owner.is(typeSealed) && owner.in == d.in && owner.isValueType():
		return doubtCallvirt
	}
	return 0
}

// run follows the calls of resolved.
func (k *linker) run() {
	if !k.anyIsOpen && k.doubtful == 0 {
		return
	}
	r := k.from.Metadata
	k.findOpenTypes()
	k.checkSignatures(metadata.TypeSpecSignature)
	if k.hasDoubts[metadata.TypeRef] || k.hasDoubts[metadata.TypeSpec] {
		for row := range r.Rows(metadata.MemberRef) {
			k.raise(metadata.MemberRef.Token(row+1), k.doubtsOf(r.Ref(metadata.MemberRefClass, row+1)))
		}
	}
	k.checkSignatures(metadata.MethodSpecInstantiation)
	for row := range r.Rows(metadata.MethodSpec) {
		k.checkMethodSpec(metadata.MethodSpec.Token(row + 1))
	}
	if k.anyIsOpen {
		for _, c := range []metadata.Column{
			metadata.FieldSignature, metadata.MethodDefSignature, metadata.StandAloneSigSignature, metadata.MemberRefSignature,
		} {
			k.checkSignatures(c)
		}
	}
	k.checkConstraintAccess()
	for row := range r.Rows(metadata.InterfaceImpl) {
		if class := r.Ref(metadata.InterfaceImplClass, row+1); !class.IsNil() {
			k.checkSupertype(k.siteOf(class), r.Ref(metadata.InterfaceImplInterface, row+1), true)
		}
	}
	for row := range r.Rows(metadata.TypeDef) {
		k.checkDeclaration(metadata.TypeDef.Token(row + 1))
	}
	if k.doubtful != 0 {
		k.checkBodies()
	}
}

// checkMethodSpec passes on the doubts about a generic method, and adds those about its constraints.
func (k *linker) checkMethodSpec(t metadata.Token) {
	r := k.from.Metadata
	method := r.Parent(t)
	k.raise(t, k.doubtsOf(method))
	generic := k.genericMethod(method)
	if generic.in == nil || !k.anyIsOpen {
		return
	}
	if s, err := r.Signature(k.spare, t); err == nil {
		if k.spare = s; k.mayViolate(generic, s, 0) && k.violation(site{}, t, s) != nil {
			k.raise(t, doubtAlways)
		}
	}
}

// genericMethod returns the definition of a method if it may have constraints.
func (k *linker) genericMethod(t metadata.Token) definition {
	switch {
	case t.Table() == metadata.MemberRef && k.members != nil && k.members[t.Row()].in != nil:
		return k.members[t.Row()]
	case t.Table() == metadata.MethodDef && k.hasConstraints(t):
		return definition{k.from, t}
	}
	return definition{}
}

func (k *linker) report(at site, kind ProblemKind, reference, note string, args ...any) {
	problem := k.uses.add(Problem{Kind: kind, Reference: reference, Notes: []string{fmt.Sprintf(note, args...)}})
	k.uses.record([]int{problem}, at.user, at.offset, at.inBody)
}
