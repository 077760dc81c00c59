package elfcode

import "github.com/sonde-tools/sonde/code"

// passVeneers moves a site from an arm64 linker's veneer to where that leads.
func (f *file) passVeneers(s *site) {
	const mostHops = 2
	for hops := 0; hops < mostHops && len(f.stubs) > 0; hops++ {
		if target, ok := f.stubs[s.to.address()]; ok {
			s.to = at(target)
		}
	}
}

// passTables moves a site from a PLT entry or a GOT slot to where that leads, and
// returns the way in which the site leads there.
func (f *file) passTables(s *site) code.RefKind {
	address := s.to.address()
	switch r := f.regionAt(address); {
	case r == nil || s.isUnfinishedPage() || s.hints&hintGOT != 0:
	case r.class == classStubs: // call puts@plt
		if slot, ok := f.slotOfStub(address); ok && f.isIn(classSlots, slot) {
			s.to, _ = f.inSlot(slot)
		}
	case s.hints&hintModule != 0:
		return code.Indirect
	case r.class == classSlots && f.meansSlot(s, address): // mov stdout@GOTPCREL(%rip),%rax
		return f.passSlot(s, address)
	}
	return s.kind
}

// meansSlot tells an address that is in the GOT for what a slot holds from one
// that only happens to be there, as _GLOBAL_OFFSET_TABLE_ or the end of an array is.
func (f *file) meansSlot(s *site, address uint64) bool {
	return s.use == useAccess || f.markers[address] == "" && f.pointerAt(address) != nil
}

func (f *file) passSlot(s *site, slot uint64) code.RefKind {
	to, filledAs := f.inSlot(slot)
	s.to, s.use, s.size, s.hints = to, useAddress, 0, 0
	switch {
	case filledAs != code.Absolute: // one of the ways to reach a thread-local variable
		return filledAs
	case s.kind == code.Relative:
		return code.Indirect
	}
	return s.kind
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
