package elfcode

import (
	stdelf "debug/elf"
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// An executable at a fixed address has no relocations, so its pointers are
// guessed from their values. These are the parts of a Go program that are known
// to hold none, however they look: the mask 0x580b11 is no address.

// addScalars notes that some bytes hold no pointer.
func (f *file) addScalars(s span) {
	if !f.options.Version.Has(code.Version2) {
		return
	}
	for word := s.start &^ 7; word < s.end; word += 8 {
		f.golang.scalarWords[word] = true
	}
}

// addMask notes the bitmap that says which words of a value are pointers.
func (f *file) addMask(address, pointerBytes uint64) {
	const longest = 2048 // abi.MaxPtrmaskBytes, until Go 1.27 lowered it
	if size := (pointerBytes/8 + 7) / 8; size <= longest && f.isIn(classReadOnly, address) {
		f.addScalars(span{address, address + size})
	}
}

// findLongStrings finds embedded files. Numbers that seem to point into one would
// cut it to pieces, so they are dropped, and so is what seems to point out of it.
func (f *file) findLongStrings() {
	g := f.golang
	if g == nil || !f.options.Version.Has(code.Version2) {
		return
	}
	const mostTried = 256 // since each takes a pass over the pointers
	var candidates []span
	for i := range f.pointers {
		if s, ok := f.longStringAt(&f.pointers[i]); ok && len(candidates) < mostTried {
			candidates = append(candidates, s)
		}
	}
	for _, s := range candidates {
		isStray := func(p pointer) bool {
			return p.to.form != imported && s.has(p.to.address()) && p.to.address() != s.start
		}
		users, strays := 0, 0
		for _, p := range f.pointers {
			if isStray(p) {
				strays++
			} else if p.to.form != imported && p.to.address() == s.start {
				users++
			}
		}
		// With many, it is rather a pointer to something small, and another pointer.
		const mostStrays = 16
		if strays > mostStrays {
			continue
		}
		g.longStrings[s.start] = users == 1
		if f.Type == stdelf.ET_EXEC {
			f.pointers = slices.DeleteFunc(f.pointers, func(p pointer) bool { return s.has(p.place) || isStray(p) })
		}
	}
}

// longStringAt returns the text of a string whose header starts with a pointer,
// if it is too long to be an ordinary constant.
func (f *file) longStringAt(p *pointer) (span, bool) {
	if p.to.form == imported || p.width != 8 {
		return span{}, false
	}
	start, length := p.to.address(), f.word(p.place+8)
	if length <= maxConstant {
		return span{}, false
	}
	r := f.regionAt(start)
	isSlice := f.word(p.place+16) == length
	if r == nil || r.class != classReadOnly || length > r.end-start || isSlice || f.named.at(start) != nil {
		return span{}, false
	}
	holdsNames := f.named.before(start+length-1) != f.named.before(start)
	return span{start, start + length}, !holdsNames
}

// isOwnString reports whether an item is a long string that only one variable has.
func (g *goProgram) isOwnString(it *item) bool { return g != nil && g.longStrings[it.start] }
