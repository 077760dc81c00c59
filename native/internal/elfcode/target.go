package elfcode

import (
	"fmt"

	"github.com/sonde-tools/sonde/code"
)

// This file replaces an address by what it names. A linked file does not say that,
// so a site may have several readings: the rules here offer them, the likeliest
// first, and two references are equal if they share one. So each reading that a rule
// adds makes a relink quieter, and a real change easier to miss; TestLinkOrder and
// TestExecution watch the two sides.
//
// stub.go first follows the address through the linker's tables, neighbour.go has the
// rules for one that points beside its object, and constant.go adds nameless content.

// refOf replaces a site's address by what it names. block is where the site is.
func (l *loader) refOf(s site, block uint64) code.Ref {
	ref := code.Ref{Offset: s.offset, Width: uint16(s.width), Mask: s.mask, Kind: s.kind}
	number := s.to.address()
	if s.to.form != imported {
		l.passVeneers(&s)
		if callee := l.plainCallee(&s); callee != nil { // the commonest case, in short
			if callee.isInterposable {
				ref.Kind = code.Bound
			}
			ref.Target = code.Target{Kind: code.Defined, Index: callee.symbol}
			return ref
		}
		if l.isBound(&s) {
			ref.Kind = code.Bound
		} else {
			ref.Kind = l.passTables(&s)
		}
	}
	// Constants are read recursively, and share the list.
	first := len(l.readings)
	l.read(&s, block)
	if s.hints&hintNumber != 0 && s.kind != code.Page {
		l.offer(code.Target{Kind: code.Address, Offset: l.numberOf(&s, number)})
	}
	ref.Target, ref.Or = l.readings[first], append(ref.Or, l.readings[first+1:]...)
	l.readings = l.readings[:first]
	if ref.Target.Kind == code.Constant {
		l.describeConstant(&s, ref.Target)
	}
	return ref
}

// plainCallee returns the function at whose start a call goes, unless that is the caller.
func (l *loader) plainCallee(s *site) *item {
	if s.use != useCall || s.to.form != bare || s.to.base == l.parts[0].start {
		return nil
	}
	if it := l.items.at(s.to.base); it != nil && it.start == s.to.base && it.kind == kindFunction && it.part == 0 {
		return it
	}
	return nil
}

// numberOf returns the number in a site's field.
func (l *loader) numberOf(s *site, address uint64) int64 {
	if s.kind == code.ThreadLocal {
		return int64(address-threadBase) - l.tls.pointer
	}
	if l.isFar(s) {
		return int64(address - l.got)
	}
	return int64(address)
}

func (l *loader) offer(t code.Target) { l.readings = append(l.readings, t) }

// read offers the readings of a site. There is at least one.
func (l *loader) read(s *site, block uint64) {
	if t, ok := l.soleReading(s); ok {
		l.offer(t)
		return
	}
	first, address := len(l.readings), s.to.address()
	r, it := l.regionAt(address), l.items.at(address)
	switch {
	case r == nil:
	case r.holdsData():
		l.readData(s, r, it, address)
	case it != nil:
		l.offer(l.targetIn(it, address))
	}
	if end, ok := l.emptyCase(s, it); ok {
		l.readings = append(l.readings[:first], end)
		if it != nil {
			l.offer(l.targetIn(it, address))
		}
	}
	// A constant is compared only through its references, so nothing may stand in for it.
	if isUnread := len(l.readings) == first; isUnread || s.mayBeBiased() && l.readings[first].Kind != code.Constant {
		l.readBounds(s, r, address)
	}
	if len(l.readings) == first {
		l.offer(l.lastResort(r, address))
	}
	if l.mayBeNoInstruction(s, r, it) {
		l.offer(code.Target{Kind: code.Named, Name: "(here)", Offset: int64(address - block - uint64(s.offset))})
	}
}

// soleReading returns the target of a site that can mean only one thing.
func (l *loader) soleReading(s *site) (code.Target, bool) {
	address := s.to.address()
	switch {
	case s.to.form == imported:
		return code.Target{Kind: code.Named, Name: l.imports[s.to.base], Offset: int64(s.to.addend)}, true
	case s.hints&hintModule != 0:
		return code.Name("(thread-local block)"), true
	case s.hints&hintGOT != 0:
		return code.Name("_GLOBAL_OFFSET_TABLE_"), true
	case s.isUnfinishedPage() && address%pageSize == 0:
		return unnamed(address, "cannot tell what in the page at %#x is meant"), true
	}
	if place, ok := l.locate(address); ok {
		return place, true
	}
	if it := l.anchorOf(s); it != nil {
		return l.targetIn(it, address), true
	}
	return code.Target{}, false
}

// isUnfinishedPage reports whether a site is an adrp whose low bits were not found.
func (s *site) isUnfinishedPage() bool { return s.kind == code.Page && s.hints&hintNumber != 0 }

// anchorOf returns the item that a relocation names, as in table+8. A load from a
// label, as in .LC0+8, has none: it reads a constant of its own.
func (l *loader) anchorOf(s *site) *item {
	if s.to.form != anchored || s.use == useAccess && l.named.at(s.to.base) == nil {
		return nil
	}
	return l.items.at(s.to.base)
}

// emptyCase returns the end of the function, if a site is the label of a case that
// cannot happen. Compilers put that there, where the next function may start:
//
//	default: __builtin_unreachable();
func (l *loader) emptyCase(s *site, next *item) (code.Target, bool) {
	end, ok := l.locateEnd(s.to.address())
	return end, ok && (next == nil || s.use == useBranch || l.inJumpTable)
}

// mayBeNoInstruction reports whether a site may be data among x86-64 code, such as
// the "jb" that the letter r is. That reads as a branch to nowhere, and its distance does not change.
func (l *loader) mayBeNoInstruction(s *site, r *region, it *item) bool {
	if s.kind != code.Relative || l.arch != code.AMD64 || l.isObject() || l.isFar(s) {
		return false
	}
	if r == nil {
		return true
	}
	isEntry := r.class == classStubs || it != nil && it.start == s.to.address()
	return s.use.isFlow() && !isEntry
}

func unnamed(address uint64, format string) code.Target {
	return code.Target{Kind: code.Address, Offset: int64(address), Name: fmt.Sprintf(format, address)}
}

// readData offers the readings of an address among variables and constants. it holds the address, or is nil.
func (l *loader) readData(s *site, r *region, it *item, address uint64) {
	isNamed, isConstant := it != nil && it.nameCount > 0, it != nil && it.kind == kindConstant
	weak := (!isNamed || isConstant) && l.isWeak(s, r, address, l.named.at(address))
	if reached := l.reachedBackward(s); reached != nil && reached != it && (weak || !isConstant) {
		l.offer(l.targetIn(reached, address))
	}
	if !isNamed && r.class == classReadOnly {
		if content, ok := l.ownConstant(s, r, it, weak); ok {
			l.offer(l.constant(content))
			return
		}
	}
	if it != nil && (!weak || mayMeanHolder(s, it)) {
		l.offer(l.targetIn(it, address))
	}
	// A constant is compared only through its references, so nothing may stand in for it.
	if s.mayBeBiased() && (weak || !isConstant) {
		l.readNeighbours(s, r, it, address, weak)
	}
}

// reachedBackward returns the variable that the code counts back to from a site's address:
//
//	lea anchor(%rip),%rax
//	mov -8(%rax),%edx
func (l *loader) reachedBackward(s *site) *item {
	if s.reach == 0 || !s.mayBeBiased() {
		return nil
	}
	if it := l.items.at(s.to.address() + uint64(s.reach)); it != nil && it.kind == kindDatum {
		return it
	}
	return nil
}

// ownConstant returns the nameless read-only bytes that a site stands for, if the
// site says how many they are: a load does by its size, and the tail of a string by
// its terminator.
func (l *loader) ownConstant(s *site, r *region, it *item, weak bool) (span, bool) {
	address := s.to.address()
	if !weak { // addsd 0x2008(%rip),%xmm0
		return span{address, address + uint64(s.size)}, l.hasExactSize(s, r, address)
	}
	if s.hints&hintNumber == 0 || !l.isInString(r, address) {
		return span{}, false
	}
	// mov $0x402009,%edi, which is "west" in "northwest", or a mere number.
	if it != nil && it.start == address && it.kind == kindConstant {
		s.hints &^= hintNumber // nothing else may answer for its content
		return it.span, true
	}
	end, _ := l.stringEnd(r, address)
	return span{address, end}, true
}

// mayMeanHolder reports whether a weak site is also read as the item that holds its
// address. The middle of a nameless piece is not: table[i-1] says nothing of the string before the table.
func mayMeanHolder(s *site, it *item) bool {
	return it.nameCount > 0 || s.hints&hintNumber != 0 || it.start == s.to.address() && it.size() > 0
}

// readBounds offers the readings of an address at the edge of a section, such as __stop_hooks or _end.
func (l *loader) readBounds(s *site, r *region, address uint64) {
	if r != nil && address != r.start && len(l.markers) == 0 {
		return
	}
	marker := l.markers[address]
	if marker != "" {
		l.offer(code.Name(marker))
	}
	if ended := l.regionEndingAt(address); ended != nil {
		if hasNoOtherName := marker == "" && r == nil && l.items.at(address-1) == nil; l.stripped || hasNoOtherName {
			l.offer(code.Name("(end of " + ended.section.Name + ")"))
		}
	}
	if r == nil && s.mayBeBiased() {
		l.readOutsideSections(s, address)
	}
}

// regionEndingAt returns the region of data or code whose end an address is,
// perhaps after alignment.
func (f *file) regionEndingAt(address uint64) *region {
	if i := f.regionBefore(address - 1); i >= 0 && address >= f.regions[i].end && address <= alignUp(f.regions[i].end, 8) {
		return &f.regions[i]
	}
	return nil
}

// lastResort returns something for an address that names no item.
func (l *loader) lastResort(r *region, address uint64) code.Target {
	before := l.items.before(address)
	switch {
	case r == nil || r.class == classCode:
		return unnamed(address, "nothing is known to be at %#x")
	case r.holdsData() && before >= 0 && l.items.starts[before] >= r.start:
		return l.targetIn(&l.items.all[before], address)
	case r.class == classTable || r.holdsData() || address == r.start:
		return code.Target{Kind: code.Named, Name: r.section.Name, Offset: int64(address - r.start)}
	}
	return unnamed(address, "cannot tell where the linker's entry at %#x leads")
}

// targetIn returns an address as an offset from an item, which need not hold it.
func (l *loader) targetIn(it *item, address uint64) (t code.Target) {
	switch {
	case it.kind == kindConstant:
		t = l.constant(it.span)
	case it.kind == kindIgnored && it.nameCount > 0:
		t = code.Name(l.names[it.firstName].text)
	case it.kind == kindIgnored:
		t = code.Name("(layout table)")
	default:
		// A cold part has no symbol, and is told by the high half of the offset.
		t = code.Target{Kind: code.Defined, Index: it.symbol, Offset: int64(it.part) << 32}
	}
	t.Offset += int64(address - it.start)
	return t
}
