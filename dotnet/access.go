package dotnet

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/binread"
)

// An access says who may use a type or member. The numbers are a member's (II.23.1.10).
type access uint32

const (
	private access = iota + 1
	privateProtected
	internal
	protected
	protectedInternal
	public
)

func (a access) String() string {
	return [...]string{"private", "private", "private protected", "internal", "protected", "protected internal", "public", "public"}[a]
}

func (d definition) access() access {
	if d.token.Table() != metadata.TypeDef {
		return access(d.flags() & memberAccess)
	}
	return [...]access{internal, public, public, private, protected, internal, privateProtected, protectedInternal}[d.flags()&typeVisibility]
}

// A standing is what another assembly lets the one being checked use.
type standing uint8

const (
	stranger standing = iota + 1
	friend            // by InternalsVisibleTo
	insider           // it is the same assembly, or by IgnoresAccessChecksTo
)

func (k *linker) standingWith(other *links) standing {
	s, known := k.standings[other]
	if known {
		return s
	}
	switch {
	case !k.isOther(other) || slices.ContainsFunc(k.from.grants().ignoresChecksTo, other.Assembly.isNamedBy):
		s = insider
	case slices.ContainsFunc(other.grants().internalsVisibleTo, k.from.Assembly.isNamedBy):
		s = friend
	default:
		s = stranger
	}
	k.standings[other] = s
	return s
}

// grants are the assemblies that an assembly's attributes name.
type grants struct{ internalsVisibleTo, ignoresChecksTo []AssemblyName }

func (m *Module) grants() *grants {
	m.readGrants.Do(func() {
		r := m.Metadata
		for row := range r.Find(metadata.CustomAttributeParent, metadata.Assembly.Token(1)) {
			switch name, _ := r.FullName(r.Parent(r.Ref(metadata.CustomAttributeConstructor, row))); name {
			case "System.Runtime.CompilerServices.InternalsVisibleToAttribute":
				m.granted.internalsVisibleTo = append(m.granted.internalsVisibleTo, grantee(r, row))
			case "System.Runtime.CompilerServices.IgnoresAccessChecksToAttribute":
				m.granted.ignoresChecksTo = append(m.granted.ignoresChecksTo, grantee(r, row))
			}
		}
	})
	return &m.granted
}

// grantee reads an attribute's argument, such as "Tests, PublicKey=0024…".
func grantee(r *metadata.Reader, attribute uint32) AssemblyName {
	in := binread.At("attribute", r.Blob(metadata.CustomAttributeValue, attribute), 2) // past the prolog
	parts := strings.Split(string(in.Bytes(uint64(compressed.Uint(&in)))), ",")
	name := AssemblyName{Name: strings.Trim(parts[0], " \t\r\n\"'")}
	for _, part := range parts[1:] {
		if key, value, _ := strings.Cut(part, "="); strings.EqualFold(strings.TrimSpace(key), "PublicKey") {
			whole, _ := hex.DecodeString(strings.TrimSpace(value))
			name.PublicKeyToken = keyToken(whole)
		}
	}
	return name
}

// isNamedBy asks for the key only if the grant gives one.
func (n AssemblyName) isNamedBy(grant AssemblyName) bool {
	return strings.EqualFold(n.Name, grant.Name) && (grant.PublicKeyToken == "" || grant.PublicKeyToken == n.PublicKeyToken)
}

// barrier returns what keeps the code of a type from using d: d itself, or a type
// that encloses it. Its token is nil if nothing does. A nil user stands for code anywhere.
func (k *linker) barrier(user metadata.Token, d definition) definition {
	var outermost definition
	for depth := 0; !d.token.IsNil() && depth < metadata.MaxDepth; depth++ {
		if !k.mayUse(user, d) {
			outermost = d
		}
		if d.token.Table() == metadata.TypeDef && d.flags()&typeVisibility <= 1 { // it is not nested
			break
		}
		d = d.parent()
	}
	return outermost
}

// mayUse goes by d's own access alone.
func (k *linker) mayUse(user metadata.Token, d definition) bool {
	a := d.access()
	if a == public {
		return true
	}
	forHeirs := a == protected || a == protectedInternal
	if forHeirs && k.isSettled(d.in) {
		return true
	}
	switch k.standingWith(d.in) {
	case insider:
		return true
	case friend:
		if a == internal || a == protectedInternal {
			return true
		}
		forHeirs = forHeirs || a == privateProtected
	case stranger:
	}
	if !forHeirs || user.IsNil() {
		return false
	}
	// The uses in one type come together, and are mostly of one base's members.
	if h := (heir{user, d.parent()}); h != k.lastHeir {
		if !k.inherits(user, h.ancestor) {
			return false
		}
		k.lastHeir = h
	}
	return true
}

// An heir is a type that may use the protected members of an ancestor.
type heir struct {
	typ      metadata.Token
	ancestor definition
}

// inherits reports whether a type, or one that encloses it, derives from ancestor
// or implements it. It gives a type with a missing base the benefit of the doubt.
func (k *linker) inherits(user metadata.Token, ancestor definition) bool {
	for depth := 0; !user.IsNil() && depth < metadata.MaxDepth; depth++ {
		for t, steps := (definition{k.from, user}), 0; steps < metadata.MaxDepth; steps++ {
			if t.in == nil || t.same(ancestor) {
				return true
			}
			base := t.in.Metadata.Ref(metadata.TypeDefExtends, t.token.Row())
			if base.IsNil() {
				break
			}
			t = k.parentType(t.in, base).definition()
		}
		if !ancestor.token.IsNil() && ancestor.is(typeInterface) {
			chain, _ := k.bases(nil, instance{definition: definition{k.from, user}})
			all, complete := k.interfaces(chain)
			if !complete || slices.ContainsFunc(all, func(i instance) bool { return i.same(ancestor) }) {
				return true
			}
		}
		user = k.from.Metadata.Parent(user)
	}
	return false
}

// checkAccess reports a type or member that a site may not use.
func (k *linker) checkAccess(at site, d definition) {
	if barrier := k.barrier(at.typ, d); !barrier.token.IsNil() {
		k.report(at, Inaccessible, barrier.String(), "it is %v in %s", barrier.access(), barrier.in.Path)
	}
}

// checkTypeAccess takes in the arguments of a generic type and the element of an
// array. t may also be a MethodSpec.
func (k *linker) checkTypeAccess(at site, t metadata.Token) {
	if k.doubtsOf(t)&doubtAlways == 0 {
		return
	}
	elements := metadata.Signature{{Type: metadata.Class, Value: uint32(t)}}
	if t.Table() != metadata.TypeRef {
		elements, _ = k.from.Metadata.Signature(nil, t)
	}
	k.checkElementAccess(at, elements)
}

func (k *linker) checkElementAccess(at site, elements metadata.Signature) {
	for _, e := range elements {
		if isNamed(e) && k.doubtsOf(e.Token())&doubtAlways != 0 && e.Token().Table() == metadata.TypeRef {
			k.checkAccess(at, k.typ(k.from, e.Token()).definition())
		}
	}
}

func isNamed(e metadata.Element) bool {
	return e.Type == metadata.Class || e.Type == metadata.ValueType
}
