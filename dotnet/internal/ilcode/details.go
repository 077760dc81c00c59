package ilcode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/binread"
)

// addFact states part of a declaration: a function's ABI, or what a datum is.
func (l *loader) addFact(name, value string) {
	facet := code.ABI
	if l.f.Arch == "" {
		facet = code.Data
	}
	l.f.AddFact(facet, name, value)
}

// sortFacts orders the facts from first on, where the order of rows means nothing.
func (l *loader) sortFacts(first int) {
	slices.SortFunc(l.f.Facts[first:], func(a, b code.Fact) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Value, b.Value))
	})
}

// A knownSignature is the text of the signature at an offset in the heap.
type knownSignature struct {
	offset uint32
	text   string
}

// signatureText describes a definition's signature, which many others share.
func (l *loader) signatureText(c metadata.Column, row uint32) string {
	offset := l.Uint(c, row)
	known := &l.signatures[offset%uint32(len(l.signatures))]
	if known.offset == offset && known.text != "" {
		return known.text
	}
	l.signature, _ = l.Signature(l.signature, c.Table().Token(row)) // all were validated
	l.text = l.printer.AppendSignature(l.text[:0], l.signature)
	text := l.texts.Add(l.text)
	if !l.printer.Failed() {
		*known = knownSignature{offset, text}
	}
	return text
}

func factName(subject, detail string) string {
	if subject == "" {
		return detail
	}
	return subject + " " + detail
}

// addDetails adds the rows of other tables that hang on t, each named after subject.
func (l *loader) addDetails(subject string, t metadata.Token) {
	first := len(l.f.Facts)
	for row := range l.Find(metadata.CustomAttributeParent, t) {
		l.addFact(factName(subject, "attribute"), l.attribute(row))
	}
	l.addAttributeOrder(subject, first)
	for row := range l.Find(metadata.ConstantParent, t) {
		l.addFact(factName(subject, "value"), constantText(l.Uint(metadata.ConstantType, row), l.Blob(metadata.ConstantValue, row)))
	}
	for row := range l.Find(metadata.FieldMarshalParent, t) {
		l.addFact(factName(subject, "marshal as"), fmt.Sprintf("%q", l.Blob(metadata.FieldMarshalNativeType, row)))
	}
	for row := range l.Find(metadata.DeclSecurityParent, t) {
		l.addFact(factName(subject, "security"),
			fmt.Sprintf("action %d %q", l.Uint(metadata.DeclSecurityAction, row), l.Blob(metadata.DeclSecurityPermissionSet, row)))
	}
	for row := range l.Find(metadata.ImplMapMember, t) {
		l.addFact(factName(subject, "P/Invoke"), fmt.Sprintf("%s in %s, flags %#x",
			l.String(metadata.ImplMapName, row), l.nameOf(l.Ref(metadata.ImplMapScope, row)), l.Uint(metadata.ImplMapFlags, row)))
	}
	if len(l.f.Facts) > first+1 {
		l.sortFacts(first)
	}
}

func (l *loader) describeOrNone(t metadata.Token) string {
	if t.IsNil() {
		return "nothing"
	}
	return l.describe(t)
}

func (l *loader) addGenericParameters(owner metadata.Token) {
	for row := range l.Find(metadata.GenericParamOwner, owner) {
		t, subject := metadata.GenericParam.Token(row), "type parameter "+strconv.Itoa(int(l.Uint(metadata.GenericParamNumber, row)))
		l.addFact(subject, factName(l.flags(&genericFlags, l.Uint(metadata.GenericParamFlags, row)), l.Name(t)))
		l.addDetails(subject, t)
		for constraint := range l.Find(metadata.GenericParamConstraintOwner, t) {
			l.addFact(subject+" constraint", l.describeOrNone(l.Ref(metadata.GenericParamConstraintType, constraint)))
			l.addDetails(subject+" constraint", metadata.GenericParamConstraint.Token(constraint))
		}
	}
}

// primitiveSize returns zero for a type that is not a number.
func primitiveSize(t metadata.ElementType) int {
	sizes := [...]int{metadata.Boolean: 1, 2, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8}
	if int(t) < len(sizes) {
		return sizes[t]
	}
	return 0
}

// appendNumber writes a value of a primitive type, keeping every bit of it.
func appendNumber(dst []byte, t metadata.ElementType, data []byte) []byte {
	var word [8]byte
	copy(word[:], data)
	bits := binary.LittleEndian.Uint64(word[:])
	switch t {
	case metadata.I1, metadata.I2, metadata.I4, metadata.I8:
		return strconv.AppendInt(dst, signed(data), 10)
	case metadata.R4, metadata.R8:
		value := math.Float64frombits(bits)
		if t == metadata.R4 {
			value = float64(math.Float32frombits(uint32(bits)))
		}
		if math.IsNaN(value) {
			return fmt.Appendf(dst, "NaN(%#x)", bits)
		}
		return strconv.AppendFloat(dst, value, 'g', -1, 8*len(data))
	}
	return strconv.AppendUint(dst, bits, 10)
}

func constantText(kind uint32, data []byte) string {
	switch t := metadata.ElementType(kind); {
	case kind > math.MaxUint8:
	case t == metadata.String && len(data)%2 == 0:
		return strconv.Quote(string(appendUTF16(nil, data)))
	case t == metadata.Class && string(data) == "\x00\x00\x00\x00":
		return "null"
	case len(data) > 0 && len(data) == primitiveSize(t):
		return string(appendNumber([]byte(t.Keyword()+" "), t, data))
	}
	return fmt.Sprintf("type %#x %q", kind, data)
}

// attribute decodes the arguments as far as this assembly alone allows: the size
// of an enum is known only to the one that defines it. The rest is kept as bytes.
func (l *loader) attribute(row uint32) string {
	constructor := l.Ref(metadata.CustomAttributeConstructor, row)
	name, blob := l.describeOrNone(constructor), l.Blob(metadata.CustomAttributeValue, row)
	name = strings.TrimPrefix(name, "instance void ")
	const prolog, noNamedArguments = "\x01\x00", "\x00\x00"
	if string(blob) == prolog+noNamedArguments {
		return name
	}
	in := binread.New("attribute", blob)
	var err error
	if l.signature, err = l.Signature(l.signature, constructor); err != nil || string(in.Bytes(2)) != prolog {
		return fmt.Sprintf("%s malformed %q", name, blob)
	}
	l.text = append(append(l.text[:0], name...), " ="...)
	for i, parameter := range l.signature.Parts() {
		if i > 0 && !l.appendArgument(&in, parameter[0]) {
			break
		}
	}
	if rest := in.Rest(); string(rest) != noNamedArguments {
		l.text = strconv.AppendQuote(append(l.text, " and "...), binread.View(rest))
	}
	return l.texts.Add(l.text)
}

// appendArgument reports false, and reads nothing, if it cannot decode one.
func (l *loader) appendArgument(in *binread.Reader, t metadata.Element) bool {
	const null = 0xff
	next := *in
	isType := t.Type == metadata.Class && t.Token().Table() != metadata.TypeSpec && l.plainName(t.Token()) == "System.Type"
	var data []byte
	switch {
	case primitiveSize(t.Type) > 0:
		data = next.Bytes(uint64(primitiveSize(t.Type)))
	case t.Type != metadata.String && !isType, next.Len() == 0 || next.Rest()[0] == null:
		return false
	default:
		data = next.Bytes(uint64(compressed.Uint(&next)))
	}
	if next.Err() != nil {
		return false
	}
	*in, l.text = next, append(l.text, ' ')
	if primitiveSize(t.Type) > 0 {
		l.text = appendNumber(l.text, t.Type, data)
	} else if own, ok := l.generatedTypes()[string(data)]; ok && isType {
		l.text = append(l.text, l.typeName(own)...) // as for the state machine of an async method
	} else {
		l.text = strconv.AppendQuote(l.text, binread.View(data))
	}
	return true
}

// indexGeneratedTypes finds relabelled types by the names that attributes give them.
func (n *names) indexGeneratedTypes() map[string]metadata.Token {
	escape := strings.NewReplacer(`\`, `\\`, ",", `\,`, "+", `\+`, "[", `\[`, "]", `\]`, "*", `\*`, "&", `\&`)
	var serialise func(t metadata.Token) string
	serialise = func(t metadata.Token) string {
		name := escape.Replace(strings.TrimPrefix(n.Namespace(t)+"."+n.Name(t), "."))
		if outer := n.Parent(t); !outer.IsNil() {
			return serialise(outer) + "+" + name
		}
		return name
	}
	types := map[string]metadata.Token{}
	for row, name := range n.typeDefs {
		if t := metadata.TypeDef.Token(uint32(row)); strings.Contains(name, labelOpens) {
			types[serialise(t)] = t
		}
	}
	return types
}
