package dotnet

import (
	"fmt"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

const (
	structForClass = "it is a struct in %s, and is used as a class"
	classForStruct = "it is a class in %s, and is used as a struct"
)

// checkSignatures finds the types that will not load as a signature spells them.
func (k *linker) checkSignatures() {
	r := k.from.Metadata
	var sound [4096]uint32 // offsets in the heap; many rows share a signature
	for _, c := range []metadata.Column{
		metadata.FieldSignature, metadata.MethodDefSignature, metadata.StandAloneSigSignature,
		metadata.MemberRefSignature, metadata.TypeSpecSignature, metadata.MethodSpecInstantiation,
	} {
		for row := uint32(1); row <= r.Rows(c.Table()); row++ {
			offset := r.Uint(c, row)
			known := &sound[offset%uint32(len(sound))]
			if *known != offset && (!k.needsDecoding(r.Blob(c, row), c.Table()) || k.checkSignature(c.Table().Token(row))) {
				*known = offset
			}
		}
	}
}

// hasOwnInstances reports a table whose signatures only checkSignature holds against constraints.
func hasOwnInstances(t metadata.Table) bool {
	return t == metadata.Field || t == metadata.MethodDef || t == metadata.StandAloneSig
}

// needsDecoding takes any byte that could be CLASS or VALUETYPE for one. It looks
// for a foreign type of the other kind, or beside a generic that has constraints.
func (k *linker) needsDecoding(blob []byte, table metadata.Table) bool {
	var foreign, constrained bool
	for i := 1; i < len(blob); i++ {
		kind := metadata.ElementType(blob[i-1])
		if kind != metadata.Class && kind != metadata.ValueType {
			continue
		}
		coded := uint32(blob[i])
		if coded >= 0xc0 { // four bytes, in a module with very many types
			return true
		}
		if coded >= 0x80 && i+1 < len(blob) {
			coded = coded&0x3f<<8 | uint32(blob[i+1])
		}
		t := [...]metadata.Table{metadata.TypeDef, metadata.TypeRef, metadata.TypeSpec, metadata.Module}[coded&3].Token(coded >> 2)
		if k.isForeign(t) {
			if foreign = true; k.foreign[t.Row()] != kind {
				return true
			}
		}
		if i > 1 && metadata.ElementType(blob[i-2]) == metadata.GenericInst && !constrained && hasOwnInstances(table) {
			constrained = k.isConstrainedType(t)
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
		if isNamed(e) && k.isForeign(e.Token()) && k.foreign[e.Token().Row()] != e.Type {
			k.reportKind(e)
		}
	}
	if !hasOwnInstances(t.Table()) || k.violation(site{}, t, s) == nil {
		return true
	}
	if t.Table() == metadata.StandAloneSig {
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
