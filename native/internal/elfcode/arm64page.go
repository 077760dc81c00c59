package elfcode

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// resolvePage gives an adrp the target of an instruction that completes it.
func (s *scanner) resolvePage(page *word, by *site) {
	found := s.siteAt(page)
	found.to, found.use, found.size, found.hints, found.reach, found.length = by.to, by.use, by.size, by.hints, by.reach, by.length
	found.element, page.resolved = by.element, true
}

// adoptPages resolves each adrp whose path joined another's before its page was
// used. The instruction that completes the other completes it too.
//
//	    adrp x0, 0x11000
//	L1: ldr  w1, [x0, #40]
//	    ...
//	    adrp x0, 0x11000   // the walk ends at L1, which it has seen
//	    b    L1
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

// A holder is an instruction, and what holds some page when it runs.
type holder struct {
	at    int
	regs  arm64.RegSet
	spill spill // the last place on the stack that it was stored in, if value is not zero
}

// findCompletion follows the page of an adrp along every path, up to the first instruction that adds to it.
func (s *scanner) findCompletion(adrp int) *site {
	t := &s.tracker
	page := s.siteAt(&t.words[adrp]).to.base
	work, seen := []holder{{at: adrp + 1, regs: 1 << t.words[adrp].in.Rd()}}, map[holder]bool{}
	isOpen := func(h holder) bool { return h.at < len(t.words) && (h.regs != 0 || h.spill.value != 0) && !seen[h] }
	for budget := 10 * maxLookahead; len(work) > 0; work = work[1:] {
		for h := work[0]; isOpen(h) && budget > 0; h.at, budget = h.at+1, budget-1 {
			seen[h] = true
			w := &t.words[h.at]
			if found := s.completionAt(w, page, h.regs); found != nil {
				return found
			}
			h.step(w.in, s.readsAs(code.Version2))
			flow := w.in.Flow()
			if flow == arm64.Jump || flow == arm64.CondJump {
				_, target := w.in.Relative(w.pc)
				if i, ok := s.indexOf(target); ok {
					work = append(work, holder{i, h.regs, h.spill})
				}
			}
			if !flow.FallsThrough() {
				break
			}
		}
	}
	return nil
}

// completionAt returns the site of an instruction if it adds to a page that is in one of some registers.
func (s *scanner) completionAt(w *word, page uint64, regs arm64.RegSet) *site {
	o, ok := w.in.Offset()
	if !ok || !regs.Has(o.Base) {
		return nil
	}
	if w.site == 0 { // the other path's page was lost
		return s.addSite(w, lowSite(w.in, page, o))
	}
	if found := s.siteAt(w); found.kind == code.PageOffset && found.to.base-page < pageSize {
		return found
	}
	return nil
}

// step applies one instruction to what holds the page.
func (h *holder) step(in arm64.Inst, followsSpills bool) {
	before := h.regs
	h.regs &^= in.Writes()
	if to, from, isMove := in.Move(); isMove && before.Has(from) {
		h.regs |= 1 << to
	}
	if in.Flow().IsCall() {
		h.regs &^= clobberedByCall
	}
	a, ok := in.WordAccess()
	if !ok || !followsSpills || in.Rn() != arm64.SP && in.Rn() != arm64.FP {
		return
	}
	transfer := func(r arm64.Reg, offset int16) {
		switch place := (spill{in.Rn(), offset, 1}); {
		case a.IsLoad && h.spill == place:
			h.regs |= 1 << r
		case !a.IsLoad && before.Has(r):
			h.spill = place
		case !a.IsLoad && h.spill == place:
			h.spill = spill{}
		}
	}
	transfer(in.Rd(), a.Offset)
	if a.IsPair {
		transfer(in.Rt2(), a.Offset+8)
	}
}
