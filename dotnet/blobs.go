package dotnet

import "github.com/sonde-tools/sonde/dotnet/metadata"

// A blob is a signature as it is stored. Decoding signatures would be most of
// what a check costs, and the usual ones can be compared without.
type blob struct {
	bytes []byte
	in    *links
}

// token reads the type that bytes[at:] starts with (II.23.2.8). It is nil unless it has one byte or two.
func (b blob) token(at int) (t metadata.Token, next int) {
	var coded uint32
	switch rest := b.bytes[at:]; {
	case len(rest) > 0 && rest[0] < 0x80:
		coded, next = uint32(rest[0]), at+1
	case len(rest) > 1 && rest[0] < 0xc0:
		coded, next = uint32(rest[0]&0x3f)<<8|uint32(rest[1]), at+2
	}
	if coded&3 == 3 {
		return 0, at
	}
	return [...]metadata.Table{metadata.TypeDef, metadata.TypeRef, metadata.TypeSpec}[coded&3].Token(coded >> 2), next
}

// genericType returns the type that a TypeSpec is an instance of, as nearly all are.
// It is nil for one that needs decoding.
func (l *links) genericType(spec metadata.Token) metadata.Token {
	b := blob{l.Metadata.Blob(metadata.TypeSpecSignature, spec.Row()), l}
	if len(b.bytes) > 2 && b.bytes[0] == byte(metadata.GenericInst) && isNamed(metadata.Element{Type: metadata.ElementType(b.bytes[1])}) {
		if generic, _ := b.token(2); l.Metadata.Has(generic) {
			return generic
		}
	}
	return 0
}

// compareBlobs is sameMember for the signatures that need no decoding; sure is
// false for the others. substitutes says that one side has type arguments.
func (w *walk) compareBlobs(a, b blob, substitutes bool) (same, sure bool) {
	const fieldKind, long = 0x06, 0x80
	if len(a.bytes) < 2 || len(b.bytes) < 2 {
		return false, false
	}
	numbers := 1 // the bytes to come that are counts or indexes, and not element types
	switch convention := metadata.Convention(a.bytes[0]); {
	case convention&metadata.ConventionMask == metadata.VarArg:
		return false, false
	case a.bytes[0] != b.bytes[0]:
		return false, true
	case convention == fieldKind:
		numbers = 0
	case convention&metadata.Generic != 0:
		numbers = 2
	}
	i, j := 1, 1
	for i < len(a.bytes) && j < len(b.bytes) {
		x, y := metadata.ElementType(a.bytes[i]), metadata.ElementType(b.bytes[j])
		i, j = i+1, j+1
		switch {
		case x >= long || y >= long, numbers == 0 && substitutes && (x == metadata.Var || y == metadata.Var):
			return false, false
		case x != y:
			return false, true
		case numbers > 0:
			numbers--
			continue
		}
		switch x {
		case metadata.Var, metadata.MVar:
			numbers = 1
		case metadata.GenericInst:
			if i == len(a.bytes) || j == len(b.bytes) || a.bytes[i] != b.bytes[j] {
				return false, false
			}
			i, j, numbers = i+1, j+1, 1 // CLASS or VALUETYPE, the type, and the count of its arguments
			fallthrough
		case metadata.Class, metadata.ValueType, metadata.ModReq, metadata.ModOpt:
			var s, t metadata.Token
			s, i = a.token(i)
			t, j = b.token(j)
			if !a.in.Metadata.Has(s) || !b.in.Metadata.Has(t) {
				return false, false
			}
			if same, sure = w.compareNamedTypes(a.in, s, b.in, t); !same {
				return false, sure
			}
		case metadata.Ptr, metadata.ByRef, metadata.SZArray:
		default:
			if x.Keyword() == "" {
				return false, false
			}
		}
	}
	return true, i == len(a.bytes) && j == len(b.bytes) && numbers == 0
}

// compareNamedTypes is sure where both types are found.
func (w *walk) compareNamedTypes(inA *links, a metadata.Token, inB *links, b metadata.Token) (same, sure bool) {
	if inA == inB && a == b {
		return true, true
	}
	x, y := w.find(inA, a), w.find(inB, b)
	sure = x.in != nil && y.in != nil && a.Table() != metadata.TypeSpec && b.Table() != metadata.TypeSpec
	return sure && x.same(y), sure
}

// find is typ for a caller that needs no reason, and is quick for a type that is known.
func (w *walk) find(from *links, t metadata.Token) definition {
	if t.Table() == metadata.TypeRef && int(t.Row()) < len(from.typeRefs) {
		if known := from.typeRefs[t.Row()].Load(); known != nil {
			return definition{known.in, known.token}
		}
	}
	return w.typ(from, t).definition()
}
