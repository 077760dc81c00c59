package r2r

import (
	"strconv"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// A Reference is a token in a signature, with what the signature says around it.
type Reference struct {
	// Module says whose metadata has the token; see [Image.ModuleName].
	Module uint32
	Token  metadata.Token

	// Owner, if not empty, is the exact type that a member belongs to, such as
	// "List`1<System.__Canon>". Arguments are those of a generic method, such as
	// "<int32, string>".
	Owner, Arguments []byte
}

// A Decoder turns the signatures of an image into text.
type Decoder struct {
	Image *Image

	// Append appends the name of a type, the description of a member or a
	// signature, or a string literal. If it is nil, signatures are only measured.
	Append func(dst []byte, r Reference) []byte
}

// An Instance is the method that an entry of the instance table has compiled.
type Instance struct {
	Reference
	Flags uint32
}

// Flags of a method's signature; a field's has memberRefToken and ownerType too.
const (
	UnboxingStub        = 0x01
	InstantiatingStub   = 0x02
	methodInstantiation = 0x04
	slotInsteadOfToken  = 0x08
	memberRefToken      = 0x10
	constrained         = 0x20
	ownerType           = 0x40
	updateContext       = 0x80
)

// Instance decodes a [Method.Signature].
func (d Decoder) Instance(rva uint32) (Instance, error) {
	s := d.scan(nil, rva)
	instance := s.method(0)
	return instance, s.Err()
}

// AppendFixup appends what the signature of an import slot stands for, such as
// "new Acme.Queue", and returns where the signature lies.
func (d Decoder) AppendFixup(dst []byte, rva uint32) ([]byte, pe.Range, error) {
	s := d.scan(dst, rva)
	s.fixup(0)
	return s.out, pe.Range{RVA: rva, Size: s.rva() - rva}, s.Err()
}

func (d Decoder) scan(dst []byte, rva uint32) scan {
	return scan{cursor: d.Image.cursorAt("ReadyToRun signature", rva), Decoder: d, out: dst}
}

// A scan is the decoding of one signature.
type scan struct {
	cursor
	Decoder
	out []byte

	// module is that of the signature as a whole, to which the arguments of a
	// generic type go back.
	module uint32
	depth  int
}

func (s *scan) uint() uint32 { return compressed.Uint(&s.Reader) }

func (s *scan) text(text string) {
	if s.Append != nil {
		s.out = append(s.out, text...)
	}
}

// number copies one number of the signature to the text.
func (s *scan) number(prefix string) uint32 {
	n := s.uint()
	if s.Append != nil {
		s.out = strconv.AppendUint(append(s.out, prefix...), uint64(n), 10)
	}
	return n
}

func (s *scan) reference(r Reference) {
	if s.Append != nil && s.Err() == nil {
		s.out = s.Append(s.out, r)
	}
}

// cut removes and returns the text from start on.
func (s *scan) cut(start int) []byte {
	text := append([]byte(nil), s.out[start:]...)
	s.out = s.out[:start]
	return text
}

func (s *scan) enter() bool {
	if s.depth++; s.depth > metadata.MaxDepth {
		s.Failf("it nests more than %d deep", metadata.MaxDepth)
	}
	return s.Err() == nil
}

// The element types that only compiled signatures have.
const (
	namedVariable   = 0x3b
	nativeValueType = 0x3d
	canon           = 0x3e
	inModule        = 0x3f
)

// typ reads a type, and returns the module that has its definition.
func (s *scan) typ(module uint32) uint32 {
	if !s.enter() {
		return module
	}
	switch t := metadata.ElementType(s.U8()); t {
	case inModule:
		module = s.typ(s.uint())
	case metadata.Class, metadata.ValueType:
		s.typeToken(module)
	case metadata.GenericInst:
		definer := s.typ(module)
		s.types("<", s.uint(), s.module, ">")
		module = definer
	case canon:
		s.text("System.__Canon")
	case metadata.Var:
		s.number("!")
	case metadata.MVar:
		s.number("!!")
	case namedVariable:
		s.reference(Reference{Module: module, Token: metadata.GenericParam.Token(s.uint())})
	case metadata.ModReq, metadata.ModOpt:
		s.text(prefixes[t])
		s.typeToken(module)
		s.text(") ")
		s.typ(module)
	case metadata.Ptr, metadata.ByRef, metadata.SZArray, metadata.Pinned, nativeValueType:
		s.typ(module)
		s.text(suffixes[t])
	case metadata.Array:
		s.typ(module)
		s.shape()
	case metadata.FnPtr:
		s.functionPointer(module)
	default:
		if t.Keyword() == "" {
			s.Failf("%#x is no element type", uint8(t))
		}
		s.text(t.Keyword())
	}
	s.depth--
	return module
}

var (
	prefixes = [...]string{metadata.ModReq: "modreq(", metadata.ModOpt: "modopt("}
	suffixes = [...]string{
		metadata.Ptr: "*", metadata.ByRef: "&", metadata.SZArray: "[]", metadata.Pinned: " pinned", nativeValueType: " native",
	}
)

func (s *scan) typeToken(module uint32) {
	value := s.uint()
	table := [4]metadata.Table{metadata.TypeDef, metadata.TypeRef, metadata.TypeSpec, metadata.Module}[value&3]
	s.reference(Reference{Module: module, Token: table.Token(value >> 2)})
}

func (s *scan) types(opening string, count, module uint32, closing string) {
	s.text(opening)
	for i := uint32(0); i < count && s.Err() == nil; i++ {
		if i > 0 {
			s.text(", ")
		}
		s.typ(module)
	}
	s.text(closing)
}

func (s *scan) shape() {
	if s.number("[rank ") != 0 {
		for _, prefix := range [2]string{" size ", " from "} {
			for n := s.uint(); n > 0 && s.Err() == nil; n-- {
				s.number(prefix)
			}
		}
	}
	s.text("]")
}

func (s *scan) functionPointer(module uint32) {
	if metadata.Convention(s.number("method/"))&metadata.Generic != 0 {
		s.number("``")
	}
	parameters := s.uint()
	s.text(" ")
	s.typ(module)
	s.types("(", parameters, module, ")")
}

// method reads a method's signature, and leaves no text but that of a constraint.
func (s *scan) method(module uint32) Instance {
	m := Instance{Flags: s.uint(), Reference: Reference{Module: module}}
	if m.Flags >= updateContext<<1 || m.Flags&slotInsteadOfToken != 0 {
		s.Failf("%#x are no known flags of a method", m.Flags)
	}
	if m.Flags&updateContext != 0 {
		m.Module = s.uint()
	}
	start := len(s.out)
	if m.Flags&ownerType != 0 {
		s.typ(m.Module)
		m.Owner = s.cut(start)
	}
	m.Token = s.memberToken(m.Flags, metadata.MethodDef)
	if m.Flags&methodInstantiation != 0 {
		s.types("<", s.uint(), s.module, ">")
		m.Arguments = s.cut(start)
	}
	if m.Flags&constrained != 0 {
		s.text("constrained(")
		s.typ(s.module)
		s.text(") ")
	}
	return m
}

func (s *scan) memberToken(flags uint32, definitions metadata.Table) metadata.Token {
	if flags&memberRefToken != 0 {
		return metadata.MemberRef.Token(s.uint())
	}
	return definitions.Token(s.uint())
}

func (s *scan) methodText() {
	m := s.method(s.module)
	if m.Flags&UnboxingStub != 0 {
		s.text("unboxing ")
	}
	if m.Flags&InstantiatingStub != 0 {
		s.text("instantiating ")
	}
	s.reference(m.Reference)
}

func (s *scan) field() {
	flags, start := s.uint(), len(s.out)
	if flags&^(memberRefToken|ownerType) != 0 {
		s.Failf("%#x are no known flags of a field", flags)
	}
	r := Reference{Module: s.module}
	if flags&ownerType != 0 {
		s.typ(s.module)
		r.Owner = s.cut(start)
	}
	r.Token = s.memberToken(flags, metadata.Field)
	s.reference(r)
}
