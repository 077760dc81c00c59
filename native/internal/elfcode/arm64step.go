package elfcode

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// step applies one instruction to a route's state, and adds the site that it completes, if any.
func (s *scanner) step(p *route, w *word) {
	in := w.in
	first, second := s.evaluate(p, w), int32(0)
	if base := in.Rn(); (base == arm64.SP || base == arm64.FP) && w.site == 0 {
		if access, ok := in.WordAccess(); ok {
			first, second = p.throughStack(in, access)
		}
	}
	p.clobber(in.Writes())
	p.set(in.Rd(), first)
	p.set(in.Rt2(), second)
}

// evaluate returns the value that an instruction leaves in its destination, or zero.
func (s *scanner) evaluate(p *route, w *word) int32 {
	if w.site != 0 {
		return s.valueOfSite(p, w)
	}
	if to, from, isMove := w.in.Move(); isMove && to != from {
		return p.regs[from]
	}
	if o, ok := w.in.Offset(); ok && p.regs[o.Base] != 0 {
		return s.complete(p, w, o)
	}
	if offset, ok := w.in.Displacement(); ok && s.tracker.holds(p, w.in.Rn(), valueAddress) {
		s.noteReach(p, w.in.Rn(), offset)
	}
	if s.tracker.built != nil {
		if step := s.evaluateMove(p, w); step != 0 {
			return step
		}
	}
	if s.tls.size == 0 {
		return 0
	}
	return s.evaluateThreadLocal(p, w)
}

// valueOfSite evaluates an instruction that names an address by itself, or by its relocation.
//
//	adrp x0, 0x11000   // a page
//	adr  x0, table     // an address
func (s *scanner) valueOfSite(p *route, w *word) int32 {
	found := s.siteAt(w)
	makesAddress := found.use == useAddress && (found.kind == code.Relative || found.kind == code.PageOffset)
	switch {
	case found.kind == code.Page && !w.resolved:
		return s.tracker.define(valuePage, found.to.base, p.at)
	case makesAddress && found.to.form != imported:
		s.followARM64(found, p.at)
		return s.tracker.define(valueAddress, found.to.address(), p.at)
	}
	return 0
}

// complete evaluates an add, a load or a store whose base is known.
func (s *scanner) complete(p *route, w *word, o arm64.Offset) int32 {
	switch base := s.tracker.values[p.regs[o.Base]]; base.kind {
	case valuePage:
		return s.completePage(p, w, base, o)
	case valueThreadHigh:
		s.completeThreadAdd(p, w, base, o)
	case valueAddress:
		if found := lowSite(w.in, base.address, o); o.Op != arm64.Add && s.leavesAnchor(base.address, found.to.base) {
			found.kind = code.Relative
			s.addSite(w, found)
		}
	}
	return 0
}

// lowSite returns the site of an instruction that adds the low bits to a base.
func lowSite(in arm64.Inst, base uint64, o arm64.Offset) site {
	found := site{to: at(base + uint64(o.Value)), kind: code.PageOffset, width: arm64.Len, mask: arm64.OffsetMask}
	if o.Op != arm64.Add {
		found.use, found.size, found.element = useAccess, o.Size, elementARM64(in, o.Size)
	}
	return found
}

// completePage adds the site of the second instruction of an address.
//
//	adrp x0, 0x11000
//	ldr  w1, [x0, #40]   // both refer to 0x11028
func (s *scanner) completePage(p *route, w *word, page value, o arm64.Offset) (result int32) {
	t, found := &s.tracker, lowSite(w.in, page.address, o)
	if o.Op == arm64.Add {
		s.followARM64(&found, p.at)
		result = t.define(valueAddress, found.to.base, p.at)
	}
	s.addSite(w, found)
	w.resolved = true
	if adrp := &t.words[page.origin]; !adrp.resolved {
		s.resolvePage(adrp, &found)
	}
	return result
}

// leavesAnchor reports whether an access from one variable's address reaches another, as gcc's section anchors do.
//
//	add  x0, x0, :lo12:a   // int a, b;
//	ldr  w1, [x0, #4]      // b
func (s *scanner) leavesAnchor(anchor, address uint64) bool {
	it := s.named.at(anchor)
	return it != nil && it.kind != kindFunction && address >= it.end && s.named.at(address) != nil
}

// noteReach records that the code counts back from the address in a register.
//
//	add  x0, x0, :lo12:anchor
//	ldur w1, [x0, #-8]
func (s *scanner) noteReach(p *route, r arm64.Reg, offset int64) {
	t := &s.tracker
	origin := int(t.values[p.regs[r]].origin)
	found := s.siteAt(&t.words[origin])
	if offset >= 0 || found.reach != 0 {
		return
	}
	found.reach = int16(offset)
	for i := origin - 1; i >= max(0, origin-maxLookahead); i-- { // and on its adrp
		if w := &t.words[i]; w.site != 0 && s.siteAt(w).kind == code.Page && s.siteAt(w).to == found.to {
			s.siteAt(w).reach = found.reach
			break
		}
	}
}

// evaluateThreadLocal follows the two ways in which an executable reaches a thread-local variable:
//
//	mrs  x0, tpidr_el0            movz x1, #high, lsl 16
//	add  x0, x0, #high, lsl 12    movk x1, #low
//	add  x0, x0, #low
func (s *scanner) evaluateThreadLocal(p *route, w *word) int32 {
	t, in := &s.tracker, w.in
	if in.ReadsThreadPointer() {
		return t.define(valueThread, 0, p.at)
	}
	// No compiler adds a shifted zero, so that is a linker's work wherever the base came from.
	if high, ok := in.AddHigh(); ok && (high == 0 || t.holds(p, in.Rn(), valueThread)) {
		return t.define(valueThreadHigh, high, p.at)
	}
	switch move, ok := in.MoveWide(); {
	case isHighMove(in):
		return t.define(valueThreadHigh, move.Value(), p.at)
	case ok && move.Is64 && move.Op == arm64.MOVK && move.Shift == 0 && t.holds(p, in.Rd(), valueThreadHigh):
		s.completeThread(t.values[p.regs[in.Rd()]], w, move.Value(), site{mask: arm64.MoveWideMask})
	}
	return 0
}

// isHighMove recognises "movz Xd, #imm, lsl 16".
func isHighMove(in arm64.Inst) bool {
	move, ok := in.MoveWide()
	return ok && move.Is64 && move.Op == arm64.MOVZ && move.Shift == 16
}

// completeThreadAdd adds the sites of the first form, whose last add may be a load or a store instead.
func (s *scanner) completeThreadAdd(p *route, w *word, high value, o arm64.Offset) {
	t := &s.tracker
	if _, ok := t.words[high.origin].in.AddHigh(); !ok {
		return
	}
	found := lowSite(w.in, high.address, o)
	if size := soleAccess(t.words[p.at+1:], w.in.Rd()); o.Op == arm64.Add && size > 0 {
		found.use, found.size = useAccess, size
	}
	s.completeThread(high, w, uint64(o.Value), found)
}

// completeThread adds a site to both instructions of an offset from the thread pointer.
func (s *scanner) completeThread(high value, w *word, low uint64, found site) {
	address, ok := s.threadAddress(int64(high.address + low))
	if !ok {
		return
	}
	found.to, found.kind, found.width = at(address), code.ThreadLocal, arm64.Len
	first, firstMask := &s.tracker.words[high.origin], uint32(arm64.OffsetMask)
	if isHighMove(first.in) {
		firstMask = arm64.MoveWideMask
		if high.address != 0 {
			found.hints |= hintNumber // any 32-bit number is built so
		}
	}
	s.addSite(w, found)
	if first.site == 0 {
		found.mask = firstMask
		s.addSite(first, found)
	}
}

func (t *tracker) define(kind valueKind, address uint64, origin int) int32 {
	t.values = append(t.values, value{kind: kind, address: address, origin: int32(origin)})
	return int32(len(t.values) - 1)
}

func (t *tracker) holds(p *route, r arm64.Reg, kind valueKind) bool {
	return p.regs[r] != 0 && t.values[p.regs[r]].kind == kind
}

func (st *state) set(r arm64.Reg, value int32) {
	if value != 0 && r != arm64.SP {
		st.regs[r] = value
	}
}

func (st *state) clobber(set arm64.RegSet) {
	for r := 0; set != 0; r, set = r+1, set>>1 {
		if set&1 != 0 {
			st.regs[r] = 0
		}
	}
}

// throughStack follows a value that is spilled and loaded again. It returns what a load gives its registers.
//
//	adrp x0, 0x11000
//	str  x0, [sp, #8]
//	ldr  x1, [sp, #8]   // the page
func (st *state) throughStack(in arm64.Inst, a arm64.WordAccess) (first, second int32) {
	first = st.transfer(in.Rn(), a.Offset, in.Rd(), a.IsLoad)
	if a.IsPair {
		second = st.transfer(in.Rn(), a.Offset+8, in.Rt2(), a.IsLoad)
	}
	return first, second
}

func (st *state) transfer(base arm64.Reg, offset int16, r arm64.Reg, isLoad bool) int32 {
	for i := range st.spills {
		if sp := &st.spills[i]; sp.base == base && sp.offset == offset {
			if isLoad {
				return sp.value
			}
			sp.value = st.regs[r]
			return 0
		}
	}
	if !isLoad && st.regs[r] != 0 {
		st.spills[st.oldest] = spill{base, offset, st.regs[r]}
		st.oldest = (st.oldest + 1) % uint8(len(st.spills))
	}
	return 0
}
