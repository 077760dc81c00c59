package dotnet

import (
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A nameIndex holds rows, each as a hash of its name above its token, in order.
// It is a fraction of the size of a map, and the collector need not scan it.
type nameIndex []uint64

func indexEntry(name string, outer, t metadata.Token) uint64 {
	return (xxh3.HashString(name)+uint64(outer))<<32 | uint64(t)
}

// find returns the entries that may have a name, in the order of their tokens.
func (x nameIndex) find(name string, outer metadata.Token) nameIndex {
	lowest := indexEntry(name, outer, 0)
	// Hashes are spread evenly, so one says roughly where it is, and a look-up touches
	// little memory. Overloads, which share a hash, can spoil the guess.
	const near = 8
	guess := int(lowest >> 32 * uint64(len(x)) >> 32)
	low, high := max(guess-near, 0), min(guess+near, len(x))
	for step := 2 * near; low > 0 && x[low] >= lowest; step *= 2 {
		low, high = max(low-step, 0), low
	}
	for step := 2 * near; high < len(x) && x[high] < lowest; step *= 2 {
		low, high = high, min(high+step, len(x))
	}
	first, _ := slices.BinarySearch(x[low:high], lowest)
	first += low
	end := first
	for end < len(x) && x[end]>>32 == lowest>>32 {
		end++
	}
	return x[first:end]
}

// findType returns a TypeDef, or else the ExportedType of a top-level type, or nil.
func (m *Module) findType(key typeKey) metadata.Token {
	m.indexTypes.Do(m.buildTypeIndex)
	r := m.Metadata
	for _, entry := range m.types.find(key.name, key.outer) {
		// With equal names, an equal hash leaves no room for another outer type.
		if t := metadata.Token(entry); r.Name(t) == key.name && r.Namespace(t) == key.namespace {
			return t
		}
	}
	return 0
}

func (m *Module) buildTypeIndex() {
	r := m.Metadata
	definitions := r.Rows(metadata.TypeDef)
	m.members = make([]atomic.Pointer[nameIndex], definitions+1)
	m.types = make(nameIndex, 0, definitions+r.Rows(metadata.ExportedType))
	outer := make([]metadata.Token, definitions+1)
	for row := range r.Rows(metadata.NestedClass) {
		outer[r.Ref(metadata.NestedClassNested, row+1).Row()] = r.Ref(metadata.NestedClassEnclosing, row+1)
	}
	for row := uint32(1); row <= definitions; row++ {
		m.types = append(m.types, indexEntry(r.String(metadata.TypeDefName, row), outer[row], metadata.TypeDef.Token(row)))
	}
	for row := range r.Rows(metadata.ExportedType) {
		if t := metadata.ExportedType.Token(row + 1); r.Parent(t).IsNil() {
			m.types = append(m.types, indexEntry(r.Name(t), 0, t))
		}
	}
	slices.Sort(m.types)
}

// named returns the entries of a type's members that may have the given name.
func (m *Module) named(typ metadata.Token, name string) nameIndex {
	m.indexTypes.Do(m.buildTypeIndex)
	index := m.members[typ.Row()].Load()
	if index == nil {
		index = new(indexMembers(m.Metadata, typ.Row()))
		m.members[typ.Row()].Store(index)
	}
	return index.find(name, 0)
}

func indexMembers(r *metadata.Reader, typ uint32) nameIndex {
	var buf [256]uint64
	index := buf[:0]
	for row := range r.List(metadata.TypeDefMethods, typ) {
		index = append(index, indexEntry(r.String(metadata.MethodDefName, row), 0, metadata.MethodDef.Token(row)))
	}
	for row := range r.List(metadata.TypeDefFields, typ) {
		index = append(index, indexEntry(r.String(metadata.FieldName, row), 0, metadata.Field.Token(row)))
	}
	slices.Sort(index)
	return append(nameIndex(nil), index...)
}
