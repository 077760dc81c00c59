package dotnet

import (
	"fmt"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

const (
	structForClass = "it is a struct in %s, and is used as a class"
	classForStruct = "it is a class in %s, and is used as a struct"
)

// checkSignatures finds the types that will not load as the signatures in one
// column spell them. For a table that IL refers to, it raises doubts instead.
func (k *linker) checkSignatures(c metadata.Column) {
	r := k.from.Metadata
	var sound [1024]uint32 // offsets in the heap; many rows share a signature
	for row := uint32(1); row <= r.Rows(c.Table()); row++ {
		offset := r.Uint(c, row)
		known := &sound[offset%uint32(len(sound))]
		if *known == offset {
			continue
		}
		if stored, _ := r.BlobAt(offset); !k.needsDecoding(blob{stored, k.from}, c.Table()) || k.checkSignature(c.Table().Token(row)) {
			*known = offset
		}
	}
}

// isInstance reports a table whose rows are used as wholes, with all the types in them.
func isInstance(t metadata.Table) bool { return t == metadata.TypeSpec || t == metadata.MethodSpec }

// needsDecoding takes any byte that could be CLASS or VALUETYPE for one. It looks
// for a type in doubt, and for a foreign type that is of the other kind or may
// have to meet a constraint.
func (k *linker) needsDecoding(b blob, table metadata.Table) bool {
	var foreign, constrained bool
	for i, c := range b.bytes {
		kind := metadata.ElementType(c)
		if kind != metadata.Class && kind != metadata.ValueType {
			continue
		}
		t, next := b.token(i + 1)
		switch {
		case next == 0 && i+4 < len(b.bytes): // four bytes, in a module with very many types
			return true
		case t.Table() == metadata.TypeRef && isInstance(table) && k.doubtsOf(t) != 0:
			return true
		case k.isForeign(t):
			if foreign = true; k.foreign[t.Row()] != kind {
				return true
			}
		case constrained && t.Table() == metadata.TypeDef: // which may owe an interface to a foreign base
			foreign = true
		}
		if i > 0 && metadata.ElementType(b.bytes[i-1]) == metadata.GenericInst && !constrained && table != metadata.MemberRef {
			constrained = k.hasConstraints(t)
		}
	}
	return foreign && constrained
}

// checkSignature reports whether the signature is sound wherever it stands.
func (k *linker) checkSignature(t metadata.Token) bool {
	s, err := k.from.Metadata.Signature(k.spare, t)
	if err != nil {
		return true // whatever needs it reports that
	}
	k.spare = s
	for _, e := range s {
		if !isNamed(e) {
			continue
		}
		if k.isForeign(e.Token()) && k.foreign[e.Token().Row()] != e.Type {
			k.reportKind(e)
		}
		if isInstance(t.Table()) {
			k.raise(t, k.doubtsOf(e.Token()))
		}
	}
	// The parameters in a MemberRef's signature are another type's.
	if t.Table() == metadata.MemberRef || k.violation(site{}, t, s) == nil {
		return k.doubtsOf(t) == 0
	}
	if t.Table() != metadata.Field && t.Table() != metadata.MethodDef {
		k.raise(t, doubtAlways)
	} else if v := k.violation(k.siteOf(t), t, s); v != nil {
		k.reportViolation(k.siteOf(t), v)
	}
	return false
}

// reportKind holds every use of the type for wrong: the compiler took it for the other kind throughout.
func (k *linker) reportKind(e metadata.Element) {
	if _, known := k.uses.failed[e.Token()]; known {
		return
	}
	d, note := k.typ(k.from, e.Token()).definition(), structForClass
	if e.Type == metadata.ValueType {
		note = classForStruct
	}
	k.uses.fail(e.Token(), Problem{Kind: KindMismatch, Reference: d.String(), Notes: []string{fmt.Sprintf(note, d.in.Path)}})
}
