package elfcode

import (
	"sort"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// trackARM64 joins each adrp with the instructions that complete it.
func (s *scanner) trackARM64() {
	t := &s.tracker
	s.readCallSites()
	t.work, t.unsure = append(t.work[:0], route{}), t.unsure[:0]
	for next := 0; ; {
		var p route
		switch {
		case len(t.work) > 0:
			p, t.work = t.work[len(t.work)-1], t.work[:len(t.work)-1]
		case len(t.unsure) > 0:
			p, t.unsure = t.unsure[len(t.unsure)-1], t.unsure[:len(t.unsure)-1]
		default:
			// What nothing branches to is a case of a jump table.
			if next = t.nextUnvisited(next); next >= 2*len(t.words) {
				s.adoptPages()
				return
			}
			p = route{next % len(t.words), t.stateOfJumpBefore(next % len(t.words))}
		}
		s.walk(&p)
	}
}

// nextUnvisited goes over the instructions twice, first passing branch targets by.
func (t *tracker) nextUnvisited(from int) int {
	n := len(t.words)
	for ; from < 2*n; from++ {
		i := from % n
		isHead := !t.words[i].isTarget && !t.words[i].in.IsNop() && (i == 0 || t.words[i-1].visited || !t.words[i-1].in.Flow().FallsThrough() || t.words[i-1].in.IsNop())
		if !t.words[i].visited && (isHead || from >= n) {
			break
		}
	}
	return from
}

func (t *tracker) stateOfJumpBefore(at int) (found state) {
	const mostRecent = 64
	nearest := none
	for i := max(0, len(t.tables)-mostRecent); i < len(t.tables); i++ {
		if jump := t.tables[i].at; nearest == none || jump < at && (jump > nearest || nearest > at) {
			nearest, found = jump, t.tables[i].state
		}
	}
	return found
}

// walk follows one path until it ends, or joins one that was walked before.
func (s *scanner) walk(p *route) {
	t := &s.tracker
	branch := func(list *[]route, address uint64) {
		if i, ok := s.indexOf(address); ok && !t.words[i].visited {
			*list = append(*list, route{i, p.state})
		}
	}
	for ; p.at < len(t.words) && !t.words[p.at].visited; p.at++ {
		w := &t.words[p.at]
		w.visited = true
		s.step(p, w)
		switch flow := w.in.Flow(); flow {
		case arm64.Next:
		case arm64.Call, arm64.IndirectCall:
			p.clobber(clobberedByCall)
			if s.isGo { // which saves no register across a call
				p.regs = [32]int32{}
			}
			if pad := s.landingPad(w.pc); pad != 0 {
				branch(&t.work, pad)
			}
			if next := p.at + 1; next < len(t.words) && t.words[next].isTarget {
				branch(&t.unsure, t.words[next].pc)
				return
			}
		case arm64.Jump, arm64.CondJump:
			if _, target := w.in.Relative(w.pc); w.site == 0 {
				branch(&t.work, target)
			} else if to := s.siteAt(w).to; to.form != imported {
				branch(&t.work, to.address())
			}
			if flow == arm64.Jump {
				return
			}
		case arm64.IndirectJump:
			if rn := w.in.Rn(); rn != 16 && rn != 17 || s.isGo { // those two are for tail calls
				t.tables = append(t.tables, *p)
			}
			return
		default:
			return
		}
	}
}

// clobberedByCall leaves out the registers that a callee may change but returns
// nothing in: code reads those only if the compiler knew the callee to spare them.
const clobberedByCall arm64.RegSet = 1<<0 | 1<<1 | 1<<16 | 1<<17 | 1<<arm64.LR

func (st *state) clobber(set arm64.RegSet) {
	for r := 0; set != 0; r, set = r+1, set>>1 {
		if set&1 != 0 {
			st.regs[r] = 0
		}
	}
}

func (t *tracker) define(kind valueKind, address uint64, origin int) int32 {
	t.values = append(t.values, value{kind, address, int32(origin)})
	return int32(len(t.values) - 1)
}

// step applies one instruction to the state.
func (s *scanner) step(p *route, w *word) {
	t, in := &s.tracker, w.in
	var result, second int32
	o, isOffset := in.Offset()
	switch to, from, isMove := in.Move(); {
	case w.site != 0:
		switch found := s.siteAt(w); {
		case found.kind == code.Page && !w.resolved:
			result = t.define(valuePage, found.to.base, p.at)
		case found.use == useAddress && found.to.form != imported && (found.kind == code.Relative || found.kind == code.PageOffset):
			s.followARM64(found, p.at)
			result = t.define(valueAddress, found.to.address(), p.at)
		}
	case isMove && to != from:
		result = p.regs[from]
	case isOffset && p.regs[o.Base] != 0:
		result = s.complete(p, w, o)
	case isThreadPointerRead(in):
		result = t.define(valueThread, 0, p.at)
	case s.tls.size > 0 && isHighAdd(in) && (in&arm64.OffsetMask == 0 || t.holds(p, in.Rn(), valueThread)):
		// No compiler adds a shifted zero, so that is a linker's work wherever the base came from.
		result = t.define(valueThreadHigh, uint64(in&arm64.OffsetMask)<<2, p.at)
	case s.tls.size > 0 && isHighMove(in):
		result = t.define(valueThreadHigh, uint64(in&moveMask)<<11, p.at)
	case isLowMove(in) && t.holds(p, in.Rd(), valueThreadHigh):
		s.completeThread(t.values[p.regs[in.Rd()]], w, uint64(in&moveMask)>>5, site{mask: moveMask})
	case in&0x3b200c00 == 0x38000000 && t.holds(p, in.Rn(), valueAddress): // ldur and stur
		s.noteReach(p, in.Rn(), int64(int32(in)<<11>>23))
	case in&0x3a000000 == 0x28000000 && t.holds(p, in.Rn(), valueAddress): // ldp and stp, roughly
		s.noteReach(p, in.Rn(), int64(int32(in)<<10>>25)*4<<(in>>31))
	case in&0xffc00000 == 0xd1000000 && t.holds(p, in.Rn(), valueAddress): // sub
		s.noteReach(p, in.Rn(), -int64(in&arm64.OffsetMask>>10))
	}
	if rn := in.Rn(); (rn == arm64.SP || rn == arm64.FP) && w.site == 0 {
		result, second = p.throughStack(in, result)
	}
	p.clobber(in.Writes())
	if result != 0 && in.Rd() != arm64.SP {
		p.regs[in.Rd()] = result
	}
	if second != 0 && in.Rt2() != arm64.SP {
		p.regs[in.Rt2()] = second
	}
}

func (t *tracker) holds(p *route, r arm64.Reg, kind valueKind) bool {
	return p.regs[r] != 0 && t.values[p.regs[r]].kind == kind
}

// throughStack follows a value that is spilled and loaded again.
func (st *state) throughStack(in arm64.Inst, result int32) (first, second int32) {
	var offset int32
	isLoad, isPair := in&(1<<22) != 0, in&0xff800000 == 0xa9000000
	switch {
	case in&0xff800000 == 0xf9000000: // ldr and str
		offset = int32(in&arm64.OffsetMask>>10) * 8
	case in&0xffa00c00 == 0xf8000000: // ldur and stur
		offset = int32(in) << 11 >> 23
	case isPair:
		offset = int32(in) << 10 >> 25 * 8
	default:
		return result, 0
	}
	slot := uint32(offset)<<5 | uint32(in.Rn())
	if first = st.transfer(slot, in.Rd(), isLoad); isPair {
		second = st.transfer(slot+8<<5, in.Rt2(), isLoad)
	}
	return first, second
}

func (st *state) transfer(slot uint32, r arm64.Reg, isLoad bool) int32 {
	for i := range st.spills {
		if sp := &st.spills[i]; sp.slot == slot {
			if isLoad {
				return sp.value
			}
			sp.value = st.regs[r]
			return 0
		}
	}
	if !isLoad && st.regs[r] != 0 {
		st.spills[st.oldest] = spill{slot, st.regs[r]}
		st.oldest = (st.oldest + 1) % uint8(len(st.spills))
	}
	return 0
}

// complete handles an add, load or store whose base is known.
func (s *scanner) complete(p *route, w *word, o arm64.Offset) (result int32) {
	t := &s.tracker
	base := t.values[p.regs[o.Base]]
	address := base.address + uint64(o.Value)
	found := site{to: at(address), kind: code.PageOffset, width: arm64.Len, mask: arm64.OffsetMask}
	if o.Op != arm64.Add {
		found.use, found.size = useAccess, o.Size
	}
	switch base.kind {
	case valuePage:
		if o.Op == arm64.Add {
			s.followARM64(&found, p.at)
			result = t.define(valueAddress, address, p.at)
		}
		s.addSite(w, found)
		w.resolved = true
		if page := &t.words[base.origin]; !page.resolved {
			s.resolvePage(page, &found)
		}
	case valueThreadHigh:
		if isHighAdd(t.words[base.origin].in) {
			if size := soleAccess(t.words[p.at+1:], w.in.Rd()); o.Op == arm64.Add && size > 0 {
				found.use, found.size = useAccess, size
			}
			s.completeThread(base, w, uint64(o.Value), found)
		}
	case valueAddress:
		// From a section anchor, gcc reaches other variables than the one there.
		if it := s.named.at(base.address); it != nil && it.kind != kindFunction && address >= it.end && o.Op != arm64.Add && s.named.at(address) != nil {
			found.kind = code.Relative
			s.addSite(w, found)
		}
	}
	return result
}

// resolvePage gives an adrp the target of an instruction that completes it.
func (s *scanner) resolvePage(page *word, by *site) {
	found := s.siteAt(page)
	found.to, found.use, found.size, found.hints, found.reach, found.length = by.to, by.use, by.size, by.hints, by.reach, by.length
	page.resolved = true
}

func (s *scanner) completeThread(high value, w *word, low uint64, found site) {
	address, ok := s.threadAddress(int64(high.address + low))
	if !ok {
		return
	}
	found.to, found.kind, found.width = at(address), code.ThreadLocal, arm64.Len
	first := &s.tracker.words[high.origin]
	if isHighMove(first.in) && high.address != 0 {
		found.hints |= hintNumber
	}
	s.addSite(w, found)
	if found.mask = arm64.OffsetMask; isHighMove(first.in) {
		found.mask = moveMask
	}
	if first.site == 0 {
		s.addSite(first, found)
	}
}

// noteReach records that the code counts back from the address in a register.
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

// adoptPages resolves each adrp whose path joined another's before its page was
// used. The instruction that completes the other completes it too.
func (s *scanner) adoptPages() {
	t := &s.tracker
	for i := range t.words {
		page := &t.words[i]
		if page.site == 0 || page.resolved || s.siteAt(page).kind != code.Page {
			continue
		}
		if by := s.findCompletion(i); by != nil {
			s.resolvePage(page, by)
		} else {
			s.siteAt(page).hints |= hintNumber
		}
	}
}

func (s *scanner) findCompletion(page int) *site {
	t := &s.tracker
	type holder struct {
		at   int
		regs arm64.RegSet
	}
	address := s.siteAt(&t.words[page]).to.base
	work, seen := []holder{{page + 1, 1 << t.words[page].in.Rd()}}, map[holder]bool{}
	for budget := 10 * maxLookahead; len(work) > 0; work = work[1:] {
		for h := work[0]; h.at < len(t.words) && h.regs != 0 && !seen[h] && budget > 0; h.at, budget = h.at+1, budget-1 {
			seen[h] = true
			w := &t.words[h.at]
			if o, ok := w.in.Offset(); ok && h.regs.Has(o.Base) {
				if w.site == 0 { // the other path's page was lost
					found := site{to: at(address + uint64(o.Value)), kind: code.PageOffset, width: arm64.Len, mask: arm64.OffsetMask}
					if o.Op != arm64.Add {
						found.use, found.size = useAccess, o.Size
					}
					return s.addSite(w, found)
				}
				if found := s.siteAt(w); found.kind == code.PageOffset && found.to.base&^0xfff == address {
					return found
				}
			}
			to, from, isMove := w.in.Move()
			isMove = isMove && h.regs.Has(from)
			if h.regs &^= w.in.Writes(); isMove {
				h.regs |= 1 << to
			}
			flow := w.in.Flow()
			if flow == arm64.Call || flow == arm64.IndirectCall {
				h.regs &^= clobberedByCall
			} else if _, target := w.in.Relative(w.pc); flow == arm64.Jump || flow == arm64.CondJump {
				if i, ok := s.indexOf(target); ok {
					work = append(work, holder{i, h.regs})
				}
			}
			if !flow.FallsThrough() {
				break
			}
		}
	}
	return nil
}

// readCallSites gathers the function's landing pads, which are edges of its control flow.
func (s *scanner) readCallSites() {
	s.calls = s.calls[:0]
	for _, part := range s.parts {
		for _, e := range s.unwind.overlapping(part) {
			s.calls, _ = s.appendCallSites(s.calls, &e) // a fault is reported when the table is compared
		}
	}
	for _, call := range s.calls {
		if i, ok := s.indexOf(call.Pad); ok {
			s.tracker.words[i].isTarget = true
		}
	}
}

func (s *scanner) landingPad(pc uint64) uint64 {
	i := sort.Search(len(s.calls), func(i int) bool { return s.calls[i].End > pc })
	if i < len(s.calls) && s.calls[i].Start <= pc {
		return s.calls[i].Pad
	}
	return 0
}
