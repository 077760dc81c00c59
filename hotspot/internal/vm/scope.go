package vm

import (
	"math/bits"
	"slices"
)

// maxInlining bounds the scopes at one PC, and the nesting of values.
const maxInlining = 1000

// A Scope is one method of those that are active at a place in compiled code
// (scopeDesc.cpp).
type Scope struct {
	// Method is an index into the nmethod's metadata.
	Method uint32
	BCI    int
	// Locals, Expressions and Monitors are offsets in the scopes data, or zero.
	Locals, Expressions, Monitors uint32
}

func (r *Reader) scopeStream(b *Blob, offset uint32) stream {
	if b.scopes == nil {
		b.scopes = r.Read(b.scopeRange)
	}
	return r.stream("scopes data", b.scopes, uint64(offset))
}

// Preload reads all the tables of an nmethod that are otherwise read on demand.
// Any Reader can then decode them without touching the target.
func (r *Reader) Preload(b *Blob) {
	r.PCDescs(b)
	r.OopMaps(b)
	r.scopeStream(b, 0)
}

// Scopes returns the scopes of a descriptor, from the innermost outward.
func (r *Reader) Scopes(b *Blob, desc PCDesc) []Scope {
	var scopes []Scope
	for offset := desc.Scope; offset != 0 && r.OK(); {
		s := r.scopeStream(b, offset)
		offset = s.uint()
		scopes = append(scopes, Scope{s.uint(), int(s.uint()) - 1, s.uint(), s.uint(), s.uint()})
		if r.Fail(s.Err()); len(scopes) > maxInlining {
			r.Failf("the scopes of the compiled method at %v form a loop", b.Addr)
		}
	}
	return scopes
}

// CheckScopes fails unless the outermost of a descriptor's scopes is the nmethod's own method.
func (r *Reader) CheckScopes(b *Blob, scopes []Scope) {
	if len(scopes) > 0 && r.Slot(b.Metadata, scopes[len(scopes)-1].Method) != b.Method {
		r.Failf("the scopes of the compiled method at %v are not in a form that sonde knows", b.Addr)
	}
}

// A ValueKind is the code of a ScopeValue (debugInfo.cpp).
type ValueKind uint8

// The kinds of value.
const (
	InPlace ValueKind = iota
	IntConstant
	OopConstant // Number is an index into the nmethod's oops
	LongConstant
	DoubleConstant // Number has its two halves, each with its bits reversed
	NewObject      // scalar-replaced: Number is its id, and Parts its class and fields
	SameObject     // Number is the id of one described elsewhere
	NewBox
	Marker
	MergedObject // Parts are a selector, a merge pointer and the candidates
)

// A Value says where a local, an operand or a lock's object is kept.
type Value struct {
	Kind ValueKind
	// Place and Type, which is a Location::Type, describe a value InPlace.
	Place  Place
	Type   uint8
	Narrow bool
	Number int64
	Parts  []Value
}

// Of Location::Type (location.hpp).
const (
	locationNormal    = 1
	locationOop       = 2
	locationIntInLong = 3
	locationLong      = 4
	locationDouble    = 6
)

// CanBe reports whether a variable of some kind can be kept in this way.
func (v Value) CanBe(kind Kind) bool {
	switch {
	case v.Kind == IntConstant, v.Kind == InPlace && (v.Type == locationNormal || v.Type == locationIntInLong):
		return kind != 'L' && kind.Slots() == 1
	case v.Kind == LongConstant, v.Kind == DoubleConstant, v.Kind == InPlace && (v.Type == locationLong || v.Type == locationDouble):
		return kind.Slots() == 2
	}
	return kind == 'L' && (v.Kind != InPlace || v.Narrow || v.Type == locationOop)
}

// DoubleBits returns the bits of a DoubleConstant.
func (v Value) DoubleBits() uint64 {
	return uint64(bits.Reverse32(uint32(v.Number>>32)))<<32 | uint64(bits.Reverse32(uint32(v.Number)))
}

// A MonitorValue is a lock that a scope holds, or is about to.
type MonitorValue struct {
	Box        Place
	Object     Value
	Eliminated bool
}

// ValueList decodes a scope's locals or expressions, or a descriptor's objects.
func (r *Reader) ValueList(b *Blob, offset uint32) []Value {
	if offset == 0 {
		return nil
	}
	s := r.scopeStream(b, offset)
	values := r.values(&s, nil, 0)
	r.Fail(s.Err())
	return values
}

// Monitors decodes a scope's locks, in the order they were taken.
func (r *Reader) Monitors(b *Blob, offset uint32) []MonitorValue {
	if offset == 0 {
		return nil
	}
	s := r.scopeStream(b, offset)
	var monitors []MonitorValue
	for n := s.count(); n > 0 && s.Err() == nil; n-- {
		monitors = append(monitors, MonitorValue{r.location(&s).Place, r.value(&s, 0), s.U8() != 0})
	}
	r.Fail(s.Err())
	return monitors
}

func (v *VM) values(s *stream, list []Value, depth int) []Value {
	n := s.count()
	for list = slices.Grow(list, min(n, 64)); n > 0 && s.Err() == nil; n-- {
		list = append(list, v.value(s, depth))
	}
	return list
}

func (v *VM) location(s *stream) Value {
	l, word := &v.code, uint64(s.uint())
	place := Place{OnStack: word&l.LocationWhere == 0, Index: uint32(word >> l.LocationShift)}
	if place.OnStack {
		place.Index *= slotSize
	}
	return Value{Place: place, Type: uint8(word & l.LocationType), Narrow: word&l.LocationType == l.LocationNarrow}
}

func (v *VM) value(s *stream, depth int) Value {
	if depth > maxInlining {
		s.Failf("values are nested without end")
		return Value{}
	}
	value := Value{Kind: ValueKind(min(s.uint(), 0xff))}
	switch value.Kind {
	case InPlace:
		return v.location(s)
	case IntConstant:
		value.Number = int64(s.int())
	case OopConstant, SameObject:
		value.Number = int64(s.uint())
	case LongConstant:
		value.Number = int64(uint32(s.int())) | int64(s.int())<<32
	case DoubleConstant:
		value.Number = int64(s.uint())<<32 | int64(s.uint())
	case NewObject, NewBox:
		if value.Number = int64(s.uint()); v.objectsHaveRootMark() {
			s.U8()
		}
		class := v.value(s, depth+1)
		if class.Kind != OopConstant {
			s.Failf("a scalar-replaced object has no class")
		}
		value.Parts = v.values(s, []Value{class}, depth+1)
	case MergedObject:
		value.Number = int64(s.uint())
		value.Parts = v.values(s, []Value{v.value(s, depth+1), v.value(s, depth+1)}, depth+1)
	case Marker:
	default:
		s.Failf("a value of the unknown kind %d", value.Kind)
	}
	return value
}

// LocationSuffix spells a Location::Type, for the end of a place's name.
func (v *VM) LocationSuffix(locationType uint8) string {
	if uint64(locationType) == v.code.LocationNarrow {
		return ":narrow"
	}
	suffixes := [...]string{1: "", 2: ":oop", 3: ":int", 4: ":long", 5: ":float", 6: ":double", 7: ":other", 8: ":address"}
	return suffixes[min(int(locationType), len(suffixes)-1)]
}
