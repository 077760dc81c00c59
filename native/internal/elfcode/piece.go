package elfcode

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/code"
)

// A nameless constant larger than these is a datum of its own, so that loading a
// function costs in step with the function.
const (
	maxConstant            = 64 << 10
	maxConstantWithPointer = 1 << 10
)

// A cutter cuts the data between named items into pieces, at the marks.
type cutter struct {
	*file
	marks             []mark   // those not yet passed
	ends, sectionEnds []uint64 // see findings; the first are sorted
	pieces            []item
	loose             []uint32 // the words of variables that nothing can reach
}

// cutData completes the file's items, so that every byte of data that is not
// zero belongs to one.
func (f *file) cutData(all *findings) {
	for _, m := range all.marks {
		if it := f.named.at(m.address); it != nil && it.kind == kindLiteral && m.reach != reachNone {
			it.kind = kindConstant
		}
	}
	slices.Sort(all.ends)
	c := cutter{file: f, marks: all.marks, ends: all.ends, sectionEnds: all.sectionEnds, pieces: make([]item, 0, len(all.marks))}
	for i := range f.regions {
		if r := &f.regions[i]; r.holdsData() {
			f.named.gaps(r, func(gap span) { c.cut(r, gap) })
		}
	}
	f.items = f.named.with(c.pieces)
	if len(c.pieces) == 0 {
		f.items.all = slices.Clone(f.items.all)
	}

	var data []int
	for i := range f.items.all {
		switch it := &f.items.all[i]; {
		case f.golang.ignores(f, it):
			it.kind = kindIgnored
		case it.kind == kindLiteral, it.kind == kindConstant && !f.isSelfContained(it):
			data = append(data, i)
		}
	}
	for _, i := range data {
		f.items.all[i].kind = kindDatum
	}
	if len(c.loose) > 0 {
		slices.Sort(c.loose)
		words, _ := binary.Append(nil, binary.LittleEndian, c.loose) // which fails only for other types
		f.extras = append(f.extras, code.Function{Name: "(unreferenced data)", Blocks: []code.Block{{Bytes: words}}})
	}
}

// isSelfContained reports whether a constant is small enough to be part of its
// users, and leads to no nameless constant that leads further.
func (f *file) isSelfContained(it *item) bool {
	pointers := f.pointersIn(it.span)
	if len(pointers) == 0 {
		return it.size() <= maxConstant || f.golang.isOwnString(it)
	}
	isJumpTable := false
	for i := range pointers {
		if to := pointers[i].to; to.form != imported {
			switch target := f.items.at(to.address()); {
			case target == nil:
			case target.kind == kindFunction:
				isJumpTable = isJumpTable || target.part > 0 || to.address() != target.start
			case target.kind == kindConstant && f.hasPointers(target.span):
				return false
			}
		}
	}
	return isJumpTable || it.size() <= maxConstantWithPointer
}

func (c *cutter) cut(r *region, gap span) {
	for len(c.marks) > 0 && c.marks[0].address < gap.start {
		c.marks = c.marks[1:]
	}
	covered, reachable := gap.start, false
	for start := gap.start; start < gap.end; {
		m := mark{address: start}
		if len(c.marks) > 0 && c.marks[0].address == start {
			m, c.marks = c.marks[0], c.marks[1:]
		}
		c.marks = c.marks[c.loadsInsideArray(r, m, gap.end):]
		piece := span{start, gap.end}
		if len(c.marks) > 0 {
			piece.end = min(piece.end, c.marks[0].address)
		}
		if m.reach != reachString && (m.reach <= reachSize || r.class != classReadOnly) {
			covered = max(covered, start+uint64(m.size))
		}
		if r.class == classReadOnly {
			covered = c.cutConstant(r, piece, m, covered)
		} else {
			reachable = reachable || m.reach == reachAny
			c.cutVariable(r, piece, m, covered, reachable)
		}
		start = piece.end
	}
}

// loadsInsideArray returns how many of the next marks must not cut the stripped
// constant at a mark. They are loads with content between them that nothing else
// reaches, so the constant is most likely an array that is also read at fixed places:
//
//	sum += table[i] + table[2];
func (c *cutter) loadsInsideArray(r *region, first mark, limit uint64) (count int) {
	const mostLoads, convincing = 8, 4 // more are a pool of literals
	if !c.stripped || r.class != classReadOnly || first.reach < reachString || c.golang != nil || !c.readsAs(code.Version2) {
		return 0
	}
	var covered uint64
	for i, m := range c.marks[:min(len(c.marks), mostLoads)] {
		if m.reach != reachSize || m.address >= limit {
			break
		}
		covered = max(covered, m.address+uint64(m.size))
		rest := span{covered, limit}
		if i+1 < len(c.marks) {
			rest.end = min(limit, c.marks[i+1].address)
		}
		if rest.start < rest.end && c.trimmed(r, rest).size() > 0 {
			count = i + 1
		}
	}
	if count > 0 {
		if end, ok := c.stringEnd(r, first.address); ok && end-first.address >= convincing {
			return 0
		}
	}
	return count
}

// cutConstant returns how far the constants so far cover the region. An access
// of a known size needs no item: it is its own constant.
func (c *cutter) cutConstant(r *region, piece span, m mark, covered uint64) uint64 {
	if m.reach <= reachSize && (m.reach != reachIfLoose || piece.start < covered) {
		c.addOrphan(r, span{min(max(covered, piece.start), piece.end), piece.end})
		return covered
	}
	content := c.trimmed(r, piece)
	if content.end == piece.end && !c.counted {
		// Linkers merge strings by their tails, so the next mark may be inside this one.
		if end, ok := c.stringEnd(r, piece.start); ok && end >= piece.end {
			content.end = end
		}
	}
	rest := span{content.end, content.end}
	if m.reach == reachString {
		if end, ok := c.stringEnd(r, piece.start); ok && end < content.end && endsHere(r.bytes(content), end-piece.start, m) {
			content.end, rest.start = end, end
		}
	}
	c.pieces = append(c.pieces, item{span: content, kind: kindConstant})
	c.addOrphan(r, rest)
	return max(covered, content.end)
}

// endsHere reports whether what follows a string's terminator is something else.
// Linkers keep the strings that optimisers left unused, and those follow another
// string in each build.
func endsHere(content []byte, length uint64, m mark) bool {
	const convincing = 4
	isLength := uint64(m.size) > length+1 && m.size <= uint32(len(content))+1
	rest := content[length+1:]
	return !isLength && (length >= convincing || length > 0 && len(rest) >= convincing && isText(rest[:convincing]))
}

// cutVariable makes a nameless variable. If an address before it was taken, the
// whole piece may be part of one array, and its order counts.
func (c *cutter) cutVariable(r *region, piece span, m mark, covered uint64, reachable bool) {
	own := piece
	switch {
	case m.reach == reachNone && !reachable:
		own.end = min(max(covered, piece.start), piece.end)
	case reachable || m.reach == reachPiece:
	case m.reach == reachPointers:
		for own.end = own.start; own.end+8 <= piece.end && r.data != nil && (c.word(own.end) == 0 || c.pointerAt(own.end) != nil); {
			own.end += 8
		}
		own.end = min(max(own.end, covered), piece.end)
	default:
		own.end = min(covered, piece.end)
	}
	if m.reach != reachNone || own.size() > 0 {
		// crtbegin's flag is the first byte of .bss, where it also takes the end of .data.
		isOpen := m.reach == reachAny && (piece.start != r.start || m.size != 1)
		c.pieces = append(c.pieces, item{span: c.trimmed(r, own), kind: kindDatum, isOpen: isOpen})
	}
	rest := span{own.end, piece.end}
	if r.data == nil || c.hasPointers(rest) || c.mayBeWalked(r, piece) {
		c.addOrphan(r, rest)
		return
	}
	for address := rest.start; address < rest.end; address = address&^3 + 4 {
		var word [4]byte
		copy(word[address%4:], r.bytes(span{address, rest.end}))
		if value := binary.LittleEndian.Uint32(word[:]); value != 0 {
			c.loose = append(c.loose, value)
		}
	}
}

// mayBeWalked reports whether a stripped piece that no start leads to may be a table all the
// same, so that its order counts. It then borders an address that was taken for an end, which
// cuts nothing, or it comes right before one that the code may count back from, as it may from its section's end:
//
//	for (p = list_end; p != list_begin;) use(*--p);
//	use(list_end[-i]);
func (c *cutter) mayBeWalked(r *region, piece span) bool {
	if !c.stripped || c.golang != nil || !c.readsAs(code.Version2) {
		return false
	}
	isBeforeTaken := len(c.marks) > 0 && c.marks[0].address == piece.end && c.marks[0].reach == reachAny && r.has(piece.end)
	i, _ := slices.BinarySearch(c.ends, piece.start)
	return isBeforeTaken || piece.end == r.end && slices.Contains(c.sectionEnds, r.end) || i < len(c.ends) && c.ends[i] <= piece.end && r.has(c.ends[i])
}

// addOrphan makes a datum of what nothing is known to refer to, unless it is all zeros.
func (c *cutter) addOrphan(r *region, s span) {
	if s = c.trimmed(r, s); s.size() == 0 {
		return
	}
	start := s.end - uint64(len(bytes.TrimLeft(r.bytes(s), "\x00")))
	if pointers := c.pointersIn(s); len(pointers) > 0 {
		start = min(start, pointers[0].place)
	}
	if last := len(c.pieces) - 1; last >= 0 && c.pieces[last].start == start {
		c.pieces = c.pieces[:last] // which is empty
	}
	c.pieces = append(c.pieces, item{span: span{start, s.end}, kind: kindDatum})
}

// trimmed returns a span without the zeros at its end, which may be padding.
func (f *file) trimmed(r *region, s span) span {
	if r.data == nil {
		return span{s.start, s.start}
	}
	b := r.bytes(s)
	for len(b) > 0 && b[len(b)-1] == 0 {
		b = b[:len(b)-1]
	}
	end := s.start + uint64(len(b))
	if pointers := f.pointersIn(span{max(s.start, end-min(end, 7)), s.end}); len(pointers) > 0 {
		last := &pointers[len(pointers)-1]
		end = min(s.end, max(end, last.end(), last.place+1))
	}
	return span{s.start, end}
}

func (f *file) hasPointers(s span) bool {
	rest := f.pointersFrom(s.start)
	return len(rest) > 0 && rest[0].place < s.end
}

// isText reports whether some bytes could be the start of a string.
func isText(b []byte) bool {
	for i := 0; i < len(b); i++ {
		if c := b[i]; c < ' ' && (c < '\a' || c > '\r') && c != 0x1b {
			return false
		} else if c >= utf8.RuneSelf {
			r, size := utf8.DecodeRune(b[i:])
			if r == utf8.RuneError && size == 1 {
				return !utf8.FullRune(b[i:])
			}
			i += size - 1
		}
	}
	return true
}

// stringEnd returns where the C string at an address ends, if there is one.
func (f *file) stringEnd(r *region, address uint64) (uint64, bool) {
	b := r.from(address)
	n := bytes.IndexByte(b[:min(len(b), maxConstant)], 0)
	end := address + uint64(max(0, n))
	return end, n >= 0 && isText(b[:n]) && !f.hasPointers(span{address, end + 1})
}

// isInString reports whether an address is past the start of a C string.
func (f *file) isInString(r *region, address uint64) bool {
	if f.counted || address == r.start || !isText(r.from(address - 1)[:1]) {
		return false
	}
	_, ok := f.stringEnd(r, address-1)
	return ok && f.named.at(address-1) == nil
}
