package elfcode

import (
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// An optimiser folds a constant into an address, as in table[i-1], and then it
// points at a neighbour. These bound how far from its object such an address is
// believed to be.
const (
	maxBias       = 2048 // with an index register
	maxTakenBias  = 64   // when the address is only taken
	maxNeighbours = 3
)

func (s *site) mayBeBiased() bool { return s.to.form == bare && s.use <= useIndexed }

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
	case s.hints&hintNumber != 0:
		return true
	case !s.mayBeBiased():
		return false
	case s.hints&hintEnd != 0:
		return true
	case literal != nil:
		return address != literal.start && s.use == useIndexed
	}
	return f.isBetweenNamed(s, r, address)
}

// isBetweenNamed reports whether an address is best read as just past one named
// item or just before the next: it is in the padding between them, or an index
// is added to it.
func (f *file) isBetweenNamed(s *site, r *region, address uint64) bool {
	if f.stripped || f.golang != nil {
		return false
	}
	i := f.named.before(address)
	next := r.end
	if i+1 < len(f.named.all) {
		next = min(next, f.named.starts[i+1])
	}
	isEnd := i >= 0 && f.named.all[i].end == address && f.named.starts[i] >= r.start
	if next-address > maxTakenBias || next == r.end && !isEnd {
		return false
	}
	if r.class != classReadOnly {
		return f.trimmed(r, span{address, next}).size() == 0
	}
	if f.trimmed(r, span{address, next}).size() == 0 {
		return !f.isInString(r, address)
	}
	_, isString := f.stringEnd(r, address)
	const element = 8
	isIndexed := s.use == useIndexed || f.arch == code.AMD64 && s.kind == code.Relative && s.hints == 0 && next-address <= element
	return isIndexed && next != r.end && !f.hasPointers(span{address, next}) && (!isString || f.isInString(r, address))
}

// regionEndingAt returns the region of data or code whose end an address is,
// perhaps after alignment.
func (f *file) regionEndingAt(address uint64) *region {
	if i := f.regionBefore(address - 1); i >= 0 && address >= f.regions[i].end && address <= alignUp(f.regions[i].end, 8) {
		return &f.regions[i]
	}
	return nil
}

// refOf replaces a site's address by what it names. block is where the site is.
func (l *loader) refOf(s site, block uint64) code.Ref {
	ref := code.Ref{Offset: s.offset, Width: uint16(s.width), Mask: s.mask, Kind: s.kind}
	number := s.to.address()
	if s.use == useCall && s.to.form == bare && len(l.stubs) == 0 { // the commonest case, in short
		if it := l.items.at(number); it != nil && it.start == number && it.kind == kindFunction && it.part == 0 && number != l.parts[0].start {
			ref.Target = code.Target{Kind: code.Defined, Index: it.symbol}
			if it.isInterposable {
				ref.Kind = code.Bound
			}
			return ref
		}
	}
	if l.isBound(&s) {
		ref.Kind = code.Bound
	}
	if s.to.form != imported {
		l.passThrough(&s, &ref)
	}
	// Constants are read recursively, and share the list.
	first := len(l.readings)
	l.read(&s, block)
	if s.hints&hintNumber != 0 && s.kind != code.Page {
		l.offer(code.Target{Kind: code.Address, Offset: l.numberOf(&s, number)})
	}
	if ref.Target = l.readings[first]; len(l.readings) > first+1 {
		ref.Or = append(ref.Or, l.readings[first+1:]...)
	}
	l.readings = l.readings[:first]
	if ref.Target.Kind == code.Constant && s.use == useAddress && s.hints&(hintNumber|hintEnd|hintOffsets|hintDispatch) == 0 {
		l.function.Constants[ref.Target.Index].AddressTaken = true
	}
	return ref
}

// numberOf returns the number in a site's field.
func (l *loader) numberOf(s *site, address uint64) int64 {
	if s.kind == code.ThreadLocal {
		return int64(address-threadBase) - l.tls.pointer
	}
	return int64(address)
}

func (l *loader) offer(t code.Target) { l.readings = append(l.readings, t) }

// passThrough moves a site from a veneer, a PLT entry or a GOT slot to where that leads.
func (l *loader) passThrough(s *site, ref *code.Ref) {
	address := s.to.address()
	for hops := 0; hops < 2 && len(l.stubs) > 0; hops++ {
		if target, ok := l.stubs[address]; ok {
			s.to, address = at(target), target
		}
	}
	r := l.regionAt(address)
	switch {
	case r == nil || s.kind == code.Page && s.hints&hintNumber != 0:
	case r.class == classStubs:
		if slot, ok := l.slotOfStub(address); ok && l.isIn(classSlots, slot) {
			s.to, _ = l.inSlot(slot)
		}
	case s.hints&hintModule != 0:
		ref.Kind = code.Indirect
	case r.class == classSlots && (l.markers[address] == "" || s.use == useAccess) && (s.use == useAccess || l.pointerAt(address) != nil):
		var kind code.RefKind
		s.to, kind = l.inSlot(address)
		s.use, s.size, s.hints = useAddress, 0, 0
		if ref.Kind == code.Relative {
			ref.Kind = code.Indirect
		}
		if kind != code.Absolute {
			ref.Kind = kind // one of the ways to reach a thread-local variable
		}
	}
}

// inSlot returns what the loader, or else the linker, puts in a GOT slot.
func (f *file) inSlot(slot uint64) (location, code.RefKind) {
	if p := f.pointerAt(slot); p != nil {
		// A module's slot and the offset in the next name one variable.
		if next := f.pointerAt(slot + 8); f.roleOf(uint32(p.kind-code.Relocation)) == roleModule && next != nil && next.to != p.to {
			return next.to, next.kind
		}
		return p.to, p.kind
	}
	value := f.word(slot)
	if address, ok := f.threadAddress(int64(value)); ok && value != 0 && f.regionAt(value) == nil {
		return location{base: address, form: anchored}, code.ThreadLocal
	}
	return at(value), code.Absolute
}

// read offers the readings of a site, the most likely first. There is at least one.
func (l *loader) read(s *site, block uint64) {
	address := s.to.address()
	switch {
	case s.to.form == imported:
		l.offer(code.Target{Kind: code.Named, Name: l.imports[s.to.base], Offset: int64(s.to.addend)})
		return
	case s.hints&hintModule != 0:
		l.offer(code.Name("(thread-local block)"))
		return
	case s.kind == code.Page && s.hints&hintNumber != 0 && address&0xfff == 0:
		l.offer(unnamed(address, "cannot tell what in the page at %#x is meant"))
		return
	}
	if place, ok := l.locate(address); ok {
		l.offer(place)
		return
	}
	if s.to.form == anchored && (s.use != useAccess || l.named.at(s.to.base) != nil) {
		if it := l.items.at(s.to.base); it != nil {
			l.offer(l.targetIn(it, address))
			return
		}
	}

	first := len(l.readings)
	r, it := l.regionAt(address), l.items.at(address)
	switch {
	case r == nil:
	case r.holdsData():
		l.readData(s, r, it, address)
	case it != nil:
		l.offer(l.targetIn(it, address))
	}
	// The label of a case that cannot happen is at the function's end, where the next one may start.
	if end, ok := l.locateEnd(address); ok && (it == nil || s.use == useBranch || l.inJumpTable) {
		l.readings = append(l.readings[:first], end)
		if it != nil {
			l.offer(l.targetIn(it, address))
		}
	}
	if s.mayBeBiased() || len(l.readings) == first {
		l.readBounds(s, r, address, len(l.readings) > first && l.readings[first].Kind == code.Constant)
	}
	if len(l.readings) == first {
		l.readLastResort(s, r, address)
	}
	// Data among the instructions can read as a branch to nowhere, and then it does not move.
	if s.kind == code.Relative && l.arch == code.AMD64 && !l.isObject() && (r == nil || s.use.isFlow() && r.class != classStubs && (it == nil || it.start != address)) {
		l.offer(code.Target{Kind: code.Named, Name: "(here)", Offset: int64(address - block - uint64(s.offset))})
	}
}

func unnamed(address uint64, format string) code.Target {
	return code.Target{Kind: code.Address, Offset: int64(address), Name: fmt.Sprintf(format, address)}
}

// readData offers the readings of an address among variables and constants.
func (l *loader) readData(s *site, r *region, it *item, address uint64) {
	isNamed := it != nil && it.nameCount > 0
	weak := (!isNamed || it.kind == kindConstant) && l.isWeak(s, r, address, l.named.at(address))
	if s.reach != 0 && s.mayBeBiased() && (weak || it == nil || it.kind != kindConstant) {
		if reached := l.items.at(address + uint64(s.reach)); reached != nil && reached != it && reached.kind == kindDatum {
			l.offer(l.targetIn(reached, address))
		}
	}
	switch {
	case !isNamed && r.class == classReadOnly && !weak && l.hasExactSize(s, r, address):
		l.offer(l.constant(span{address, address + uint64(s.size)}))
		return
	case !isNamed && weak && s.hints&hintNumber != 0 && r.class == classReadOnly && l.isInString(r, address):
		if it != nil && it.start == address && it.kind == kindConstant {
			s.hints &^= hintNumber // nothing else may answer for its content
			l.offer(l.constant(it.span))
			return
		}
		end, _ := l.stringEnd(r, address)
		l.offer(l.constant(span{address, end}))
		return
	case it != nil && (!weak || isNamed || s.hints&hintNumber != 0 || it.start == address && it.size() > 0):
		l.offer(l.targetIn(it, address))
		if !weak && it.kind == kindConstant {
			return // it is compared only through its references, so nothing may stand in for it
		}
	}
	if s.mayBeBiased() {
		l.readNeighbours(s, r, it, address, weak)
	}
}

// readNeighbours offers the items that an address may be just past or just before.
func (l *loader) readNeighbours(s *site, r *region, it *item, address uint64, weak bool) {
	isEnd := s.hints&hintEnd != 0
	for i, n := l.items.before(address-1), 0; (isEnd || weak) && i >= 0 && n < maxNeighbours && l.items.starts[i] >= r.start; i, n = i-1, n+1 {
		// A loop over one field of an array ends that far past the array.
		before := &l.items.all[i]
		if before.end == address || isEnd && (before.nameCount == 0 || address-before.end <= maxTakenBias) {
			l.offer(l.targetIn(before, address))
		}
	}
	isElement := s.use == useIndexed && it != nil && it.size() <= 8
	if isEnd || it != nil && it.start == address && !isElement && !weak || it != nil && it.nameCount == 0 && !weak {
		return
	}
	for i, n := l.named.before(address)+1, 0; i < len(l.named.all) && n < maxNeighbours && l.named.starts[i]-address <= s.bias(); i, n = i+1, n+1 {
		if after := l.items.at(l.named.starts[i]); after.kind != kindFunction && after.size() > 0 {
			l.offer(l.targetIn(after, address))
		}
	}
}

// readBounds offers the readings of an address at the edge of a section.
func (l *loader) readBounds(s *site, r *region, address uint64, isConstant bool) {
	if isConstant || r != nil && address != r.start && len(l.markers) == 0 {
		return
	}
	marker := l.markers[address]
	if marker != "" {
		l.offer(code.Name(marker))
	}
	ended := l.regionEndingAt(address)
	if ended != nil && (l.stripped || marker == "" && r == nil && l.items.at(address-1) == nil) {
		l.offer(code.Name("(end of " + ended.section.Name + ")"))
	}
	if r != nil || !s.mayBeBiased() {
		return
	}
	if i := l.regionBefore(address); i >= 0 && l.regions[i].holdsData() && address-l.regions[i].end <= maxTakenBias {
		l.readNeighbours(s, &l.regions[i], nil, address, true)
	} else if i+1 < len(l.regions) && l.regions[i+1].holdsData() {
		l.readNeighbours(s, &l.regions[i+1], nil, address, true)
	}
}

// readLastResort offers something for an address that names no item.
func (l *loader) readLastResort(s *site, r *region, address uint64) {
	before := l.items.before(address)
	switch {
	case r == nil || r.class == classCode:
		l.offer(unnamed(address, "nothing is known to be at %#x"))
	case r.holdsData() && before >= 0 && l.items.starts[before] >= r.start:
		l.offer(l.targetIn(&l.items.all[before], address))
	case r.class == classTable || r.holdsData() || address == r.start:
		l.offer(code.Target{Kind: code.Named, Name: r.section.Name, Offset: int64(address - r.start)})
	default:
		l.offer(unnamed(address, "cannot tell where the linker's entry at %#x leads"))
	}
}

// targetIn returns an address as an offset from an item, which need not hold it.
func (l *loader) targetIn(it *item, address uint64) (t code.Target) {
	switch it.kind {
	case kindConstant:
		t = l.constant(it.span)
	case kindIgnored:
		if t = code.Name("(layout table)"); it.nameCount > 0 {
			t.Name = l.names[it.firstName].text
		}
	default:
		// A cold part has no symbol, and is told by the high half of the offset.
		t = code.Target{Kind: code.Defined, Index: it.symbol, Offset: int64(it.part) << 32}
	}
	t.Offset += int64(address - it.start)
	return t
}

// constant adds some read-only bytes to the function, once.
func (l *loader) constant(s span) code.Target {
	if t, ok := l.constants[s]; ok {
		return t
	}
	content, pointers := l.from(s.start)[:s.size()], l.pointersIn(s)
	name, isTable := "constant", false
	if len(pointers) > 0 && pointers[0].to.form != imported {
		_, isTable = l.locate(pointers[0].to.address())
		_, startsAtEnd := l.locateEnd(pointers[0].to.address())
		isTable = isTable || startsAtEnd && l.jumpsIndirectly
	}
	switch {
	case isTable:
		name = "jump table"
	case len(pointers) > 0:
		name = "table"
	case len(content) > 0 && isText(content[:min(len(content), 8)]):
		name = "string"
	}
	t := l.function.AddConstant(name, s.start, content)
	l.constants[s] = t
	if len(pointers) > 0 {
		outer := l.inJumpTable
		l.inJumpTable = isTable
		refs := l.appendPointers(l.function.Constants[t.Index].Refs, s, pointers)
		l.function.Constants[t.Index].Refs, l.inJumpTable = refs, outer
	}
	return t
}

func (l *loader) appendPointers(refs []code.Ref, block span, pointers []pointer) []code.Ref {
	refs = slices.Grow(refs, len(pointers))
	for i := range pointers {
		if p := &pointers[i]; p.hints&hintCopy == 0 {
			s := siteOf(p, block.start)
			s.width = uint8(min(uint64(s.width), block.end-p.place))
			refs = append(refs, l.refOf(s, block.start))
		}
	}
	return refs
}
