package diff

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/wiring/listing"
)

// A layout finds whether two functions have the same bytes outside their
// references, and which references and places correspond if so.
type layout struct {
	refs [][2]*code.Ref

	// relaid is set when jumps have other lengths or padding other sizes, so
	// that places correspond by instruction and not by offset.
	relaid   bool
	placesA  places
	placesB  places
	branches [][2]code.Target
}

func (l *layout) match(a, b *code.Function) bool {
	l.refs, l.relaid = l.refs[:0], false
	if a.Arch != b.Arch || len(a.Blocks) != len(b.Blocks) {
		return false
	}
	same := true
	for i := 0; same && i < len(a.Blocks); i++ {
		same = sameBytes(wholeOf(&a.Blocks[i]), wholeOf(&b.Blocks[i]), l.addRefs)
	}
	if same {
		return true
	}
	set := code.Lookup(a.Arch)
	l.relaid = set != nil && l.matchInstructions(set, a, b)
	return l.relaid
}

func (l *layout) addRefs(a, b *code.Ref) { l.refs = append(l.refs, [2]*code.Ref{a, b}) }

// matchInstructions allows what an assembler does when code moves: a jump to
// something else becomes short or long, and alignment takes other padding.
func (l *layout) matchInstructions(set code.InstructionSet, a, b *code.Function) bool {
	const (
		leastAlignment = 8
		mostAlignment  = 64
	)
	l.refs, l.branches = l.refs[:0], l.branches[:0]
	l.placesA.reset()
	l.placesB.reset()
	shifted := false // if nothing did, the bytes were compared rightly already
	for i := range a.Blocks {
		ba, bb := &a.Blocks[i], &b.Blocks[i]
		ca, cb := listing.NewCursor(set, ba, i), listing.NewCursor(set, bb, i)
		for {
			padA, moreA := ca.NextSolid()
			padB, moreB := cb.NextSolid()
			if string(padA) != string(padB) {
				// A nop that someone asked for is a change. Padding ends on a
				// boundary, and differs only because its start has moved.
				endA, endB := ba.Address+uint64(ca.Offset), bb.Address+uint64(cb.Offset)
				moved := (endA-uint64(len(padA)))%mostAlignment != (endB-uint64(len(padB)))%mostAlignment
				aligns := (len(padA) == 0 || endA%leastAlignment == 0) && (len(padB) == 0 || endB%leastAlignment == 0)
				if !moved || !aligns {
					return false
				}
			}
			if moreA != moreB || moreA && !l.matchInstruction(&ca, &cb) {
				return false
			}
			if shifted = shifted || ca.Offset+ca.Len != cb.Offset+cb.Len; !moreA {
				break
			}
			l.placesA.add(&ca)
			l.placesB.add(&cb)
		}
	}
	return shifted && !slices.ContainsFunc(l.branches, func(pair [2]code.Target) bool {
		return l.placesA.find(&pair[0]) != l.placesB.find(&pair[1])
	})
}

func (l *layout) matchInstruction(a, b *listing.Cursor) bool {
	ta, branchA := a.Branch()
	tb, branchB := b.Branch()
	switch {
	case branchA != branchB:
		return false
	case branchA:
		l.branches = append(l.branches, [2]code.Target{ta, tb})
		return a.Jump != 0 && a.Jump == b.Jump || sameBytes(branchOf(a), branchOf(b), func(_, _ *code.Ref) {})
	case a.Jump != 0 && a.Jump == b.Jump && len(a.Refs) == 1 && len(b.Refs) == 1:
		l.addRefs(&a.Refs[0], &b.Refs[0])
		return a.Refs[0].Kind == b.Refs[0].Kind
	}
	return sameBytes(currentOf(a), currentOf(b), l.addRefs)
}

func (l *layout) samePlace(a, b *code.Target) bool {
	if l.relaid {
		return l.placesA.find(a) == l.placesB.find(b)
	}
	return a.Index == b.Index && a.Offset == b.Offset
}

// places numbers the instructions of a function, without its padding.
type places struct{ starts, ends []uint64 }

// A place is an offset in the instruction of some number.
type place struct {
	block, number int32
	offset        int64
}

func position(block int, offset int64) uint64 { return uint64(block)<<32 | uint64(uint32(offset)) }

func (p *places) reset() { p.starts, p.ends = p.starts[:0], p.ends[:0] }

func (p *places) add(c *listing.Cursor) {
	p.starts = append(p.starts, position(c.Index, int64(c.Offset)))
	p.ends = append(p.ends, position(c.Index, int64(c.Offset+c.Len)))
}

// find counts the start of padding as the start of what follows.
func (p *places) find(t *code.Target) place {
	if t.Offset != int64(uint32(t.Offset)) {
		return place{t.Index, none, t.Offset}
	}
	at := position(int(t.Index), t.Offset)
	i := p.endedBy(at)
	found := place{block: t.Index, number: int32(i)}
	switch {
	case i < len(p.starts) && p.starts[i] <= at:
		found.offset = int64(at - p.starts[i])
	case i > 0 && p.ends[i-1]>>32 == at>>32:
		found.offset = -int64(at - p.ends[i-1])
	default:
		found.offset = -t.Offset
	}
	return found
}

// endedBy counts the instructions that end at or before a position. It is a binary
// search without a branch, since none could be predicted.
func (p *places) endedBy(at uint64) (count int) {
	for n := len(p.ends); n > 0; n /= 2 {
		_, isLater := bits.Sub64(at, p.ends[count+n/2], 0)
		count += (n - n/2) & (int(isLater) - 1)
	}
	return count
}

// A span is part of a block, with the references in it.
type span struct {
	bytes []byte
	refs  []code.Ref
	start uint32 // what the references' offsets are at bytes[0]
}

func wholeOf(b *code.Block) span { return span{b.Bytes, b.Refs, 0} }

func currentOf(c *listing.Cursor) span { return span{c.Bytes(), c.Refs, uint32(c.Offset)} }

// branchOf covers the operand of a branch within its block as a reference would.
func branchOf(c *listing.Cursor) span {
	return span{c.Bytes(), []code.Ref{{Offset: uint32(c.Instruction.Offset), Width: uint16(c.Width), Mask: c.Mask}}, 0}
}

// sameBytes reports whether two spans are equal outside their references, which
// must correspond. It passes each pair of those to both.
func sameBytes(a, b span, both func(a, b *code.Ref)) bool {
	if len(a.bytes) != len(b.bytes) {
		return false
	}
	var done uint32
	for len(a.refs)+len(b.refs) > 0 {
		if len(a.refs) == 0 || len(b.refs) == 0 || a.refs[0].Offset-a.start != b.refs[0].Offset-b.start {
			// Only a field that may be a mere number can lack a counterpart.
			lone := &a
			if len(a.refs) == 0 || len(b.refs) > 0 && b.refs[0].Offset-b.start < a.refs[0].Offset-a.start {
				lone = &b
			}
			if !mayBeNumber(&lone.refs[0]) {
				return false
			}
			lone.refs = lone.refs[1:]
			continue
		}
		ra, rb := &a.refs[0], &b.refs[0]
		at := ra.Offset - a.start
		if ra.Width != rb.Width || ra.Kind != rb.Kind || ra.Mask != rb.Mask || string(a.bytes[done:at]) != string(b.bytes[done:at]) {
			return false
		}
		if ra.Mask != 0 && (binary.LittleEndian.Uint32(a.bytes[at:])^binary.LittleEndian.Uint32(b.bytes[at:]))&^ra.Mask != 0 {
			return false
		}
		both(ra, rb)
		done = at + uint32(ra.Width)
		a.refs, b.refs = a.refs[1:], b.refs[1:]
	}
	return string(a.bytes[done:]) == string(b.bytes[done:])
}

func mayBeNumber(r *code.Ref) bool {
	return slices.ContainsFunc(r.Or, func(t code.Target) bool { return t.Kind == code.Address })
}
