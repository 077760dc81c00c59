package diff

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/wiring/listing"
)

// A hasher writes functions in a form that does not depend on where they are,
// and hashes it. Hashes propose pairs; they never prove two functions the same.
type hasher struct {
	f        code.Function
	form     []byte
	targets  []code.Target
	edges    []int32
	places   places
	sketcher sketcher
}

// A fingerprint is what content says of a symbol.
type fingerprint struct {
	outline uint64   // of its bytes outside references
	shape   uint64   // of all of it but the identity of edges
	edges   []int32  // the symbols that it refers to, in order
	profile *profile // of a nameless function
}

func (h *hasher) fingerprint(s *code.Source, i int32, facets code.Facets) (p fingerprint, ok bool) {
	// Linkage is no part of a function's identity, and stripping loses it.
	facets &= code.Behaviour
	if !s.Symbols[i].Datum {
		facets &^= code.ABI.Set()
	}
	f := &h.f
	if s.Load(int(i), facets, f) != nil {
		return p, false
	}
	h.form, h.targets, h.edges = h.form[:0], h.targets[:0], h.edges[:0]
	h.places.reset()
	set := code.Lookup(f.Arch)
	sketched := s.Symbols[i].Anonymous && !s.Symbols[i].Datum && set != nil
	for i := range f.Blocks {
		if set == nil {
			h.addBlock(&f.Blocks[i])
			continue
		}
		c := listing.NewCursor(set, &f.Blocks[i], i) // as a loop variable it would be copied each time
		for {
			if _, more := c.NextSolid(); !more {
				break
			}
			h.places.add(&c)
			start := len(h.form)
			h.form = appendInstruction(h.form, &c)
			if sketched {
				h.sketcher.addInstruction(h.form[start:])
			}
			if t, ok := c.Branch(); ok {
				h.targets = append(h.targets, t)
			}
			h.addTargets(c.Refs)
		}
	}
	p.outline = xxh3.Hash(h.form)
	if sketched {
		h.sketcher.addUses(f, h.targets)
		p.profile = &profile{sketch: h.sketcher.finish(), symbol: i, size: s.Symbols[i].Size}
	}

	for i := 0; i < len(f.Constants) && facets.Has(code.Data); i++ {
		h.addBlock(&f.Constants[i])
	}
	for i := range f.Facts {
		if fact := &f.Facts[i]; facets.Has(fact.Facet) && fact.Name != code.Alignment {
			h.form = append(append(h.form, fact.Name...), fact.Value...)
			h.targets = append(h.targets, fact.Targets...)
		}
	}
	for i := range h.targets {
		t := &h.targets[i]
		if t.Kind == code.Local && set != nil {
			h.form = binary.AppendVarint(h.form, int64(h.places.find(t).number))
			continue
		}
		if t.Kind == code.Defined {
			h.edges = append(h.edges, t.Index)
		}
		h.form = appendTarget(h.form, t, true)
	}
	p.shape, p.edges = xxh3.Hash(h.form), slices.Clone(h.edges)
	return p, true
}

func (h *hasher) addBlock(b *code.Block) {
	h.form = appendMasked(h.form, wholeOf(b))
	h.addTargets(b.Refs)
}

func (h *hasher) addTargets(refs []code.Ref) {
	for i := range refs {
		h.targets = append(h.targets, refs[i].Target)
	}
}

// constant hashes one constant, without those that it refers to.
func (h *hasher) constant(s *side, b *code.Block, withPlaces bool) uint64 {
	if len(b.Refs) == 0 {
		return xxh3.Hash(b.Bytes)
	}
	h.form = appendMasked(h.form[:0], wholeOf(b))
	for i := range b.Refs {
		h.form = s.appendTarget(h.form, &b.Refs[i].Target, withPlaces)
	}
	return xxh3.Hash(h.form)
}

// appendInstruction appends an instruction without its targets, and in the same
// way for a jump's short and long forms.
func appendInstruction(dst []byte, c *listing.Cursor) []byte {
	if c.Jump != 0 {
		return binary.LittleEndian.AppendUint16(append(dst, 'j'), c.Jump)
	}
	if c.Width == 0 && len(c.Refs) == 0 {
		return append(dst, c.Bytes()...)
	}
	if _, ok := c.Branch(); ok {
		return appendMasked(dst, branchOf(c))
	}
	return appendMasked(dst, currentOf(c))
}

// appendMasked appends a span with zeros in its references.
func appendMasked(dst []byte, s span) []byte {
	start := len(dst)
	dst = append(dst, s.bytes...)
	for i := range s.refs {
		r := &s.refs[i]
		field := dst[start+int(r.Offset-s.start):][:r.Width]
		if r.Mask == 0 {
			clear(field)
		} else {
			binary.LittleEndian.PutUint32(field, binary.LittleEndian.Uint32(field)&^r.Mask)
		}
	}
	return dst
}

// appendTarget appends what a target is, but not which symbol or constant.
func appendTarget(dst []byte, t *code.Target, withPlaces bool) []byte {
	dst = append(dst, byte(t.Kind))
	switch {
	case t.Kind == code.Local && !withPlaces, doubtOf(t) != "":
		return dst
	case t.Kind == code.Local:
		dst = append(dst, byte(t.Index))
	}
	return append(binary.AppendVarint(dst, t.Offset), t.Name...)
}

// appendTarget adds which symbol it is, as far as the pairing can tell.
func (s *side) appendTarget(dst []byte, t *code.Target, withPlaces bool) []byte {
	dst = appendTarget(dst, t, withPlaces)
	if t.Kind == code.Defined {
		dst = binary.AppendVarint(dst, int64(s.idOf(t.Index)))
	}
	return dst
}

// mix folds a number into a hash.
func mix(hash, n uint64) uint64 {
	hash = (bits.RotateLeft64(hash, 23) ^ n) * 0x9e3779b97f4a7c15
	return hash ^ hash>>29
}
