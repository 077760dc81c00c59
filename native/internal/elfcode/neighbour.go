package elfcode

import "github.com/sonde-tools/sonde/code"

// An address need not be inside what it means. An optimiser folds a constant into
// it, as in table[i-1], and a loop stops at the end of its array. Either points at
// a neighbour. These are the rules that say when that is likely.

// These bound how far from its object such an address is believed to be.
const (
	maxBias       = 2048 // with an index register
	maxTakenBias  = 64   // when the address is only taken
	maxNeighbours = 3
	maxElement    = 8 // the size of what a compiler indexes without a multiplication
)

// mayBeBiased is false of an address that has a symbol, or at which memory is read or code runs.
func (s *site) mayBeBiased() bool { return s.to.form == bare && s.use <= useIndexed }

// bias returns how far before its object the site may point.
func (s *site) bias() uint64 {
	if s.use == useIndexed {
		return min(maxBias, 256*max(1, uint64(s.size)))
	}
	return maxTakenBias
}

// isWeak reports whether a site at nameless data, or at a literal, may well
// mean something else. It then cuts no piece and answers for none, so that no
// content escapes comparison when it is read the other way.
func (f *file) isWeak(s *site, r *region, address uint64, literal *item) bool {
	switch {
	case s.hints&hintNumber != 0: // mov $4202496,%eax
		return true
	case !s.mayBeBiased(), s.hints&hintStart != 0:
		return false
	case s.hints&hintEnd != 0: // p != table + 64
		return true
	case literal != nil: // CSWTCH.2[i-1], which points into CSWTCH.1
		return address != literal.start && s.use == useIndexed
	}
	return f.isBetweenNamed(s, r, address)
}

// isBetweenNamed reports whether an address that no name covers is best read as
// just past one named item, or just before the next.
func (f *file) isBetweenNamed(s *site, r *region, address uint64) bool {
	if f.stripped || f.golang != nil {
		return false // where most data has no name
	}
	rest, ok := f.restOfGap(r, address)
	switch {
	case !ok:
		return false
	case f.trimmed(r, rest).size() == 0: // padding, unless it is the "" at the end of a string
		return r.class != classReadOnly || !f.isInString(r, address)
	case r.class != classReadOnly || rest.end == r.end:
		return false
	}
	return f.indexesNext(s, rest) && !f.hasOwnPointers(rest) && !f.startsString(r, address)
}

// restOfGap returns the bytes from an address to the next named item, if they are
// few. Where the section ends first, the address must be the end of a named item.
func (f *file) restOfGap(r *region, address uint64) (rest span, ok bool) {
	i := f.named.before(address)
	rest = span{address, r.end}
	if i+1 < len(f.named.all) {
		rest.end = min(rest.end, f.named.starts[i+1])
	}
	endsNamed := i >= 0 && f.named.all[i].end == address && f.named.starts[i] >= r.start
	return rest, rest.size() <= maxTakenBias && (rest.end != r.end || endsNamed)
}

// indexesNext reports whether a site looks like table[i-1], given the bytes from its address to the table:
//
//	mov table-4(,%rdi,4),%eax
//	lea table-4(%rip),%rax   // and nothing suggests that it is passed on or compared
func (f *file) indexesNext(s *site, before span) bool {
	isPlainBase := f.arch == code.AMD64 && s.kind == code.Relative && s.hints == 0
	return s.use == useIndexed || isPlainBase && before.size() <= maxElement
}

// hasOwnPointers reports whether some bytes are a table of pointers. The last entry
// of a jump table is not: that is only where table[i-1] points if it follows one.
func (f *file) hasOwnPointers(s span) bool {
	pointers := f.pointersIn(s)
	if len(pointers) == 0 || f.isObject() || !f.readsAs(code.Version2) {
		return len(pointers) > 0
	}
	return pointers[0].kind != code.Relative || !f.isIn(classCode, pointers[0].to.address())
}

// startsString reports whether a C string starts at an address, and is not the tail of another.
func (f *file) startsString(r *region, address uint64) bool {
	_, isString := f.stringEnd(r, address)
	return isString && !f.isInString(r, address)
}

// readNeighbours offers the items that an address may be just past or just before. it holds the address, or is nil.
func (l *loader) readNeighbours(s *site, r *region, it *item, address uint64, weak bool) {
	isEnd := s.hints&hintEnd != 0
	if isEnd || weak {
		l.readAsEnd(r, address, isEnd)
	}
	if !isEnd && (weak || mayCountFromNext(s, it, address)) {
		l.readAsBefore(s, address)
	}
}

// readAsEnd offers the items that end at an address. If the code is known to use it
// as an end, those that end a little earlier count too: a loop over one field of an
// array of structures stops that far past it, and a nameless one has lost its last zeros.
func (l *loader) readAsEnd(r *region, address uint64, isKnownEnd bool) {
	last := l.items.before(address - 1)
	for i := last; i >= 0 && i > last-maxNeighbours && l.items.starts[i] >= r.start; i-- {
		before := &l.items.all[i]
		isNear := before.nameCount == 0 || address-before.end <= maxTakenBias
		if before.end == address || isKnownEnd && isNear {
			l.offer(l.targetIn(before, address))
		}
	}
}

// mayCountFromNext reports whether an address may belong to a later item than the one that holds it.
func mayCountFromNext(s *site, holder *item, address uint64) bool {
	switch {
	case holder == nil:
		return true
	case holder.nameCount == 0: // it was cut out for this address
		return false
	case holder.start == address: // count(,%rdi,8), where count is no array
		return s.use == useIndexed && holder.size() <= maxElement
	}
	return true
}

// readAsBefore offers the named data that start soon after an address.
func (l *loader) readAsBefore(s *site, address uint64) {
	following := l.named.starts[l.named.before(address)+1:]
	for _, start := range following[:min(len(following), maxNeighbours)] {
		if start-address > s.bias() {
			break
		}
		if after := l.items.at(start); after.kind != kindFunction && after.size() > 0 {
			l.offer(l.targetIn(after, address))
		}
	}
}

// readOutsideSections offers the items of the section that an address is just past, or else just before.
func (l *loader) readOutsideSections(s *site, address uint64) {
	i := l.regionBefore(address)
	if i >= 0 && l.regions[i].holdsData() && address-l.regions[i].end <= maxTakenBias {
		l.readNeighbours(s, &l.regions[i], nil, address, true)
	} else if i+1 < len(l.regions) && l.regions[i+1].holdsData() {
		l.readNeighbours(s, &l.regions[i+1], nil, address, true)
	}
}
