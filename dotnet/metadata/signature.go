package metadata

import (
	"fmt"
	"iter"
)

// An ElementType is the kind of one element of a signature (II.23.1.16).
type ElementType uint8

// The element types, with the parts that follow each in a [Signature].
const (
	Void        ElementType = 0x01
	Boolean     ElementType = 0x02
	Char        ElementType = 0x03
	I1          ElementType = 0x04
	U1          ElementType = 0x05
	I2          ElementType = 0x06
	U2          ElementType = 0x07
	I4          ElementType = 0x08
	U4          ElementType = 0x09
	I8          ElementType = 0x0a
	U8          ElementType = 0x0b
	R4          ElementType = 0x0c
	R8          ElementType = 0x0d
	String      ElementType = 0x0e
	Ptr         ElementType = 0x0f // the type pointed to
	ByRef       ElementType = 0x10 // the type referred to
	ValueType   ElementType = 0x11
	Class       ElementType = 0x12
	Var         ElementType = 0x13
	Array       ElementType = 0x14 // the element type, then any ArraySize and ArrayLowerBound
	GenericInst ElementType = 0x15 // the generic type, then its arguments
	TypedByRef  ElementType = 0x16
	I           ElementType = 0x18
	U           ElementType = 0x19
	FnPtr       ElementType = 0x1b // a MethodSig
	Object      ElementType = 0x1c
	SZArray     ElementType = 0x1d // the element type
	MVar        ElementType = 0x1e
	ModReq      ElementType = 0x1f // the modified type
	ModOpt      ElementType = 0x20 // the modified type
	Sentinel    ElementType = 0x41 // the first of a call's variable arguments
	Pinned      ElementType = 0x45 // the type of the local
)

// These stand for what ECMA-335 encodes by position rather than by a type byte.
const (
	MethodSig       ElementType = 0xf0 + iota // the result, then the parameters
	FieldSig                                  // the field's type
	PropertySig                               // the property's type, then the parameters
	LocalsSig                                 // the type of each local
	InstanceSig                               // the type arguments of a MethodSpec
	ArraySize                                 // of one dimension, in Value
	ArrayLowerBound                           // of one dimension, in Value as an int32
)

var keywords = [...]string{
	Void: "void", Boolean: "bool", Char: "char", I1: "int8", U1: "uint8", I2: "int16", U2: "uint16",
	I4: "int32", U4: "uint32", I8: "int64", U8: "uint64", R4: "float32", R8: "float64", String: "string",
	TypedByRef: "typedref", I: "nint", U: "nuint", Object: "object",
}

// Keyword returns the name of a built-in type, or "" for any other element.
func (t ElementType) Keyword() string {
	if int(t) < len(keywords) {
		return keywords[t]
	}
	return ""
}

// A Convention is the first byte of a method's or property's signature: a
// calling convention in its low four bits, and flags.
type Convention uint8

// The parts of a Convention (II.23.2.3).
const (
	ConventionMask Convention = 0x0f
	VarArg         Convention = 0x05
	Generic        Convention = 0x10
	HasThis        Convention = 0x20
	ExplicitThis   Convention = 0x40

	fieldKind    Convention = 0x06
	localsKind   Convention = 0x07
	propertyKind Convention = 0x08
	instanceKind Convention = 0x0a
)

// An Element is one node of a [Signature].
type Element struct {
	Type       ElementType
	Convention Convention // of a MethodSig or PropertySig

	// Value is the token of a Class, ValueType, ModReq or ModOpt; the index of
	// a Var or MVar; the rank of an Array; the number of generic parameters of
	// a MethodSig.
	Value uint32

	// Size counts this element and all that lie within it.
	Size uint32
}

// Token returns the type that a Class, ValueType, ModReq or ModOpt names, and
// nil for any other element.
func (e Element) Token() Token {
	switch e.Type {
	case Class, ValueType, ModReq, ModOpt:
		return Token(e.Value)
	}
	return 0
}

// A Signature is a tree stored flat: its root, and then each of the root's parts
// as a Signature of its own. It is never empty.
type Signature []Element

// Parts yields the parts of the root.
func (s Signature) Parts() iter.Seq2[int, Signature] {
	return func(yield func(int, Signature) bool) {
		for i, rest := 0, s[1:]; len(rest) > 0 && yield(i, rest[:rest[0].Size]); i++ {
			rest = rest[rest[0].Size:]
		}
	}
}

// First returns the root's first part, which it must have.
func (s Signature) First() Signature { return s[1 : 1+s[1].Size] }

// MaxDepth limits how deeply a signature's elements, and types within types, may
// nest. Anything deeper is taken for a cycle.
const MaxDepth = 256

// Signature decodes the signature of a MethodDef, Field, MemberRef, Property,
// StandAloneSig, MethodSpec or TypeSpec. It reuses buf, which may be nil.
func (r *Reader) Signature(buf Signature, t Token) (Signature, error) {
	c, ok := signatureColumn(t.Table())
	if !ok || !r.Has(t) {
		return nil, fmt.Errorf("the token %v names nothing with a signature", t)
	}
	d := signatureDecoder{r: r, blob: r.Blob(c, t.Row()), out: buf[:0]}
	if c == TypeSpecSignature {
		d.typ(0)
	} else {
		d.member(0)
	}
	if !d.ok() {
		d.failf("it is cut short")
		return nil, fmt.Errorf("%v %v: %w", t.Table(), t, d.err)
	}
	return d.out, nil
}

func signatureColumn(t Table) (Column, bool) {
	switch t {
	case MethodDef:
		return MethodDefSignature, true
	case Field:
		return FieldSignature, true
	case MemberRef:
		return MemberRefSignature, true
	case Property:
		return PropertySignature, true
	case StandAloneSig:
		return StandAloneSigSignature, true
	case MethodSpec:
		return MethodSpecInstantiation, true
	case TypeSpec:
		return TypeSpecSignature, true
	}
	return 0, false
}
