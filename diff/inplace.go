package diff

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// Snapshots of two versions may cut the nameless data of a linked file in different
// ways, and neither can be read again. But both say where their bytes stood. If all
// bytes, names and references are in the same places, the cuts are all that differs.

// settleInPlace clears the differences between two descriptions of what is one file.
func settleInPlace(p *pairing, entries []entry, outcomes []outcome, facets code.Facets) {
	isLinked := func(s *code.Source) bool { return s.Stripped || s.Image != nil }
	differs := func(e entry) bool { return e.status(p, outcomes) != Same }
	hasMoved := func(e entry) bool {
		a, b := e.symbols(p)
		return (!a.Anonymous || !b.Anonymous) && (a.Address != b.Address || a.Size != b.Size)
	}
	if p.mismatch != otherVersion || !isLinked(p.a.source) && !isLinked(p.b.source) ||
		!slices.ContainsFunc(entries, differs) || slices.ContainsFunc(entries, hasMoved) {
		return
	}
	if a, b := memoryOf(p.a.source), memoryOf(p.b.source); a == nil || b == nil || !a.isIn(b) || !b.isIn(a) {
		return
	}
	c := comparer{pairing: p, facets: facets}
	for i, e := range entries {
		switch a, b := e.symbols(p); {
		case !differs(e):
		case e.a == none || e.b == none:
			entries[i].dropped = e.dropped || a.Datum && a.Anonymous && a.Address != 0
		case a.Address != b.Address && !a.Datum, c.load(e.a, e.b) != nil:
		case isPlaced(&c.fa) && isPlaced(&c.fb) && slices.Equal(c.placedFacts(&p.a, &c.fa), c.placedFacts(&p.b, &c.fb)):
			outcomes[e.a] = outcome{done: true}
		}
	}
}

// isPlaced reports whether all that f holds, but for its facts, is in its source's memory.
func isPlaced(f *code.Function) bool {
	isNowhere := func(b code.Block) bool { return b.Address == 0 }
	return f.Unknown == "" && !slices.ContainsFunc(f.Blocks, isNowhere) && !slices.ContainsFunc(f.Constants, isNowhere)
}

// A destination is a target as an address, or as an offset from a name.
type destination struct {
	name    string
	address uint64
}

func destinationOf(s *code.Source, f *code.Function, t *code.Target) destination {
	d := destination{address: uint64(t.Offset)}
	switch t.Kind {
	case code.Local:
		d.address += f.Blocks[t.Index].Address
	case code.Constant:
		d.address += f.Constants[t.Index].Address
	case code.Defined:
		d.address += s.Symbols[t.Index].Address
	case code.Named:
		d.name = t.Name
	}
	return d
}

// placedFacts lists the words and the targets of f's facts, in the facets that count.
func (c *comparer) placedFacts(s *side, f *code.Function) (list []destination) {
	for _, fact := range f.Facts {
		if !c.facets.Has(fact.Facet) {
			continue
		}
		list = append(list, destination{fact.Name, uint64(fact.Facet)}, destination{fact.Value, uint64(len(fact.Targets))})
		for i := range fact.Targets {
			list = append(list, destinationOf(s.source, f, &fact.Targets[i]))
		}
	}
	return list
}

// A memory is what a source says of each address. Bytes that it does not hold are zeros.
type memory struct {
	pages  map[uint64]*[memoryPage]byte
	fields map[uint64]field
}

const memoryPage = 1024

// A field is a reference in a memory.
type field struct {
	to   destination
	kind code.RefKind

	// isEvident says that the bytes alone tell the target, so that it may be
	// a reference in one description and mere bytes in another.
	isEvident bool
}

// memoryOf returns nil if a symbol cannot be loaded, or if two disagree.
func memoryOf(s *code.Source) *memory {
	m := &memory{map[uint64]*[memoryPage]byte{}, map[uint64]field{}}
	var f code.Function
	for i := range s.Symbols {
		if s.Load(i, code.Behaviour, &f) != nil {
			return nil
		}
		for _, b := range slices.Concat(f.Blocks, f.Constants) {
			if b.Address != 0 && (!m.addBytes(&b) || !m.addFields(s, &f, &b)) {
				return nil
			}
		}
	}
	return m
}

func (m *memory) addBytes(b *code.Block) bool {
	for rest, address := b.Bytes, b.Address; len(rest) > 0; {
		page := m.pages[address/memoryPage]
		if page == nil {
			page = new([memoryPage]byte)
			m.pages[address/memoryPage] = page
		}
		there := page[address%memoryPage:]
		n := min(len(rest), len(there))
		for i, old := range there[:n] {
			if old != 0 && old != rest[i] {
				return false
			}
		}
		copy(there, rest)
		rest, address = rest[n:], address+uint64(n)
	}
	return true
}

func (m *memory) addFields(s *code.Source, f *code.Function, b *code.Block) bool {
	for _, r := range b.Refs {
		found := field{to: destinationOf(s, f, &r.Target), kind: r.Kind}
		switch {
		case found.to.name != "", r.Kind == code.Indirect, r.Kind >= code.Relocation:
		case r.Kind == code.Absolute && r.Mask == 0:
			found.isEvident = bytes.HasPrefix(binary.LittleEndian.AppendUint64(nil, found.to.address), b.Bytes[r.Offset:][:r.Width])
		case r.Kind == code.Page: // one description may not have found what in it is meant
			const adrpPage = 4096
			found.to.address, found.isEvident = found.to.address&^(adrpPage-1), true
		default:
			found.isEvident = true
		}
		place := b.Address + uint64(r.Offset)
		if old, ok := m.fields[place]; ok && !old.agrees(found) {
			return false
		}
		m.fields[place] = found
	}
	return true
}

func (f field) agrees(other field) bool { return f.to == other.to && f.kind == other.kind }

// isIn reports whether other has all that m has.
func (m *memory) isIn(other *memory) bool {
	for number, page := range m.pages {
		var theirs [memoryPage]byte
		if found := other.pages[number]; found != nil {
			theirs = *found
		}
		if *page != theirs {
			return false
		}
	}
	for place, own := range m.fields {
		if theirs, ok := other.fields[place]; ok && !own.agrees(theirs) || !ok && !own.isEvident {
			return false
		}
	}
	return true
}
