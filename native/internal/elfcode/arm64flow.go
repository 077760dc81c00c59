package elfcode

import (
	"sort"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// This file decides in which order a function's instructions are visited, and with
// what in the registers. arm64step.go says what one instruction does to them, and
// arm64page.go completes the pages that no path did.

// trackARM64 joins each adrp with the instructions that complete it.
func (s *scanner) trackARM64() {
	t := &s.tracker
	s.readCallSites()
	t.work, t.unsure = append(t.work[:0], route{}), t.unsure[:0]
	s.walkPending()

	// What no path reached is a case of a jump table. Each is entered at its head,
	// and what is left after that wherever it starts.
	for _, atHeadsOnly := range [...]bool{true, false} {
		for i := range t.words {
			if !t.words[i].visited && (!atHeadsOnly || t.isHeadOfCase(i)) {
				t.work = append(t.work, route{i, t.stateOfJumpBefore(i)})
				s.walkPending()
			}
		}
	}
	s.adoptPages()
}

// walkPending walks the routes that are known, the unsure ones only when no other is left.
func (s *scanner) walkPending() {
	t := &s.tracker
	for len(t.work)+len(t.unsure) > 0 {
		list := &t.work
		if len(t.work) == 0 {
			list = &t.unsure
		}
		p := (*list)[len(*list)-1]
		*list = (*list)[:len(*list)-1]
		s.walk(&p)
	}
}

// isHeadOfCase reports whether only a jump table can lead to an instruction: no
// branch goes there, and no instruction that is yet to be walked runs into it.
//
//	br   x1
//	nop
//	ldr  x0, [x19, #24]   // a head
func (t *tracker) isHeadOfCase(i int) bool {
	if w := &t.words[i]; w.isTarget || w.in.IsNop() {
		return false
	}
	if i == 0 {
		return true
	}
	before := &t.words[i-1]
	return before.visited || before.in.IsNop() || !before.in.Flow().FallsThrough()
}

// stateOfJumpBefore returns the state at the indirect jump that a case most likely
// belongs to: the nearest before it, or else any.
func (t *tracker) stateOfJumpBefore(at int) state {
	const mostRecent = 64
	recent := t.tables[max(0, len(t.tables)-mostRecent):]
	if len(recent) == 0 {
		return state{}
	}
	best := &recent[0]
	for i := range recent {
		if jump := &recent[i]; jump.at < at && (best.at > at || jump.at > best.at) {
			best = jump
		}
	}
	return best.state
}

// walk follows one path until it ends, or joins one that was walked before.
func (s *scanner) walk(p *route) {
	t := &s.tracker
	for ; p.at < len(t.words) && !t.words[p.at].visited; p.at++ {
		w := &t.words[p.at]
		w.visited = true
		s.step(p, w)
		switch w.in.Flow() {
		case arm64.Next:
		case arm64.Call, arm64.IndirectCall:
			s.passCall(p, w)
			if t.mayNotReturn(p.at) {
				s.addRoute(&t.unsure, t.words[p.at+1].pc, p)
				return
			}
		case arm64.CondJump:
			s.addBranch(p, w)
		case arm64.Jump:
			s.addBranch(p, w)
			return
		case arm64.IndirectJump:
			if !s.isTailCall(w.in) {
				t.tables = append(t.tables, *p)
			}
			return
		default:
			return
		}
	}
}

// addRoute notes that an address of the function is reached in a route's present state.
func (s *scanner) addRoute(list *[]route, address uint64, from *route) {
	if i, ok := s.indexOf(address); ok && !s.tracker.words[i].visited {
		*list = append(*list, route{i, from.state})
	}
}

// addBranch adds the route of a direct branch. One that has a site may lead to a cold part.
func (s *scanner) addBranch(p *route, w *word) {
	if w.site == 0 {
		_, target := w.in.Relative(w.pc)
		s.addRoute(&s.tracker.work, target, p)
	} else if to := s.siteAt(w).to; to.form != imported {
		s.addRoute(&s.tracker.work, to.address(), p)
	}
}

// clobberedByCall leaves out the registers that a callee may change but returns
// nothing in: code reads those only if the compiler knew the callee to spare them.
const clobberedByCall arm64.RegSet = 1<<0 | 1<<1 | 1<<16 | 1<<17 | 1<<arm64.LR

// passCall forgets what a call overwrites, and adds the route of an exception.
func (s *scanner) passCall(p *route, w *word) {
	p.clobber(clobberedByCall)
	if s.isGo { // which saves no register across a call
		p.regs = [32]int32{}
	}
	if pad := s.landingPad(w.pc); pad != 0 {
		s.addRoute(&s.tracker.work, pad, p)
	}
}

// mayNotReturn reports whether what follows a call may have nothing to do with it.
//
//	    bl   abort
//	L3: add  x0, x20, :lo12:name   // x20 is set only on the paths that branch here
func (t *tracker) mayNotReturn(call int) bool {
	return call+1 < len(t.words) && t.words[call+1].isTarget
}

// isTailCall tells "br x16" from the jump of a switch. Go uses any register for those.
func (s *scanner) isTailCall(jump arm64.Inst) bool {
	return !s.isGo && (jump.Rn() == 16 || jump.Rn() == 17)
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
