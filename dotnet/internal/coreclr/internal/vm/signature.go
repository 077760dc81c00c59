package vm

import (
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/binread"
)

// An internalSignature reads a signature that the runtime built. It follows
// ECMA-335 II.23.2, except that a type may be given by its handle, which package
// metadata cannot know.
type internalSignature struct {
	v      *View
	in     binread.Reader
	module *Module // what tokens refer to, if that is known
}

func (v *View) internalSignature(at Addr) *internalSignature {
	const enough = 2048
	data := v.Bytes(at, int(4096-at%4096))
	if len(data) < enough { // it may go on in the next page, if there is one
		data = append(data, v.Fork().Bytes(at+Addr(len(data)), enough)...)
	}
	return &internalSignature{v: v, in: binread.New("signature", data)}
}

func (s *internalSignature) done() {
	if s.v.Err == nil {
		s.v.Err = s.in.Err()
	}
}

func (s *internalSignature) number() uint32 { return compressed.Uint(&s.in) }

// list reads count types.
func (s *internalSignature) list(count uint32, separator string, depth int) string {
	types := make([]string, s.in.Count(uint64(count), 1))
	for i := range types {
		types[i] = s.typeName(depth + 1)
	}
	return strings.Join(types, separator)
}

func (s *internalSignature) typeName(depth int) string {
	const handle, modifierHandle = 0x21, 0x22 // ELEMENT_TYPE_INTERNAL and ELEMENT_TYPE_CMOD_INTERNAL
	if depth > maxTypeDepth {
		s.in.Failf("types are nested too deeply")
	}
	element := metadata.ElementType(s.in.U8())
	if s.in.Err() != nil || s.v.Err != nil {
		return ""
	}
	switch element {
	case handle:
		return s.v.Type(Addr(s.in.U64())).Name
	case modifierHandle:
		s.in.Skip(1 + 8)
		return s.typeName(depth + 1)
	case metadata.ModReq, metadata.ModOpt:
		s.number()
		return s.typeName(depth + 1)
	case metadata.Class, metadata.ValueType:
		coded := s.number()
		if s.module == nil || coded&3 == 3 {
			s.in.Failf("a token of an unknown module")
			return ""
		}
		return s.module.name([...]metadata.Table{metadata.TypeDef, metadata.TypeRef, metadata.TypeSpec}[coded&3].Token(coded >> 2))
	case metadata.Ptr:
		return s.typeName(depth+1) + "*"
	case metadata.ByRef:
		return s.typeName(depth+1) + "&"
	case metadata.SZArray:
		return s.typeName(depth+1) + "[]"
	case metadata.Array:
		name := fmt.Sprintf("%s[rank %d]", s.typeName(depth+1), s.number())
		for range 2 { // sizes, and lower bounds
			for range s.in.Count(uint64(s.number()), 1) {
				s.number()
			}
		}
		return name
	case metadata.Var:
		return fmt.Sprint("!", s.number())
	case metadata.MVar:
		return fmt.Sprint("!!", s.number())
	case metadata.GenericInst:
		// The handle is of the open type, whose name has its parameters.
		open := s.typeName(depth + 1)
		if i := strings.LastIndex(open, "<!"); i >= 0 {
			open = open[:i]
		}
		return open + "<" + s.list(s.number(), ",", depth) + ">"
	case metadata.FnPtr:
		parameters, result := s.method(depth + 1)
		return "method " + result + parameters
	}
	if element.Keyword() == "" {
		s.in.Failf("unknown element type %#x", uint8(element))
	}
	return element.Keyword()
}

func (s *internalSignature) method(depth int) (parameters, result string) {
	const generic = 0x10
	if s.in.U8()&generic != 0 {
		s.number()
	}
	count := s.number()
	result = s.typeName(depth + 1)
	return "(" + s.list(count, ", ", depth) + ")", result
}

// storedSignature reads the signature of a method that the runtime made, or gives nothing.
func (v *View) storedSignature(m *Method) (parameters, result string) {
	s := v.Fork().internalSignature(m.signature)
	if m.Kind == ILStub {
		s.module = m.Type.Module
	}
	parameters, result = s.method(0)
	if s.done(); s.v.Err != nil {
		return "", ""
	}
	return parameters, result
}

// Lookup names the signature that shared code passes to a helper to fill a slot of
// its generic dictionary (CEEInfo::ComputeRuntimeLookupForSharedGenericToken).
func (v *View) Lookup(at Addr, ofType bool) string {
	const typeSlot, constrainedSlot, fieldSlot, declaringSlot = 1, 4, 6, 7 // DictionaryEntryKind
	const hasArguments, bySlot = 0x04, 0x08
	s := v.internalSignature(at)
	defer s.done()
	kind := s.number()
	if kind < typeSlot || kind > declaringSlot {
		s.in.Failf("unknown kind of lookup %d", kind)
		return ""
	}
	name := "generic lookup of " + [...]string{"type", "method", "entry", "constrained entry", "dispatch cell", "field", "declaring type"}[kind-1]
	if ofType {
		name += fmt.Sprint(" in dictionary ", s.number())
	}
	switch kind {
	case typeSlot:
		return name + ": " + s.typeName(0)
	case declaringSlot:
		return name + ": " + s.typeName(0) + " of " + s.typeName(0)
	case constrainedSlot:
		name += " on " + s.typeName(0)
	}
	name += ": " + s.typeName(0)
	if kind == fieldSlot {
		return fmt.Sprint(name, " field ", s.number())
	}
	flags := s.number()
	if flags&bySlot != 0 {
		name += fmt.Sprint(" slot ", s.number())
	} else {
		s.in.Skip(1)
		if owner := v.Type(Addr(s.in.U64())); v.Err == nil && owner.Module != nil {
			m := &Method{Type: &Type{Module: owner.Module}, Token: metadata.MethodDef.Token(s.number())}
			parameters, _ := v.Signature(m)
			name += "." + owner.Module.simpleName(m.Token) + parameters
		}
	}
	if flags&hasArguments != 0 {
		name += "<" + s.list(s.number(), ",", 0) + ">"
	}
	return fmt.Sprintf("%s flags %#x", name, flags)
}
