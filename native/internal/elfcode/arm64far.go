package elfcode

import (
	stdelf "debug/elf"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// The large model of arm64 is only for executables with a fixed address, so no
// relocation is left. clang builds an address in four steps, and gcc loads it
// from a pool after the function.

func (f *file) mayBeLargeARM64() bool {
	return f.arch == code.ARM64 && f.Type == stdelf.ET_EXEC && f.readsAs(code.Version2)
}

// endsAddress recognises the last step of one of clang's addresses. No compiler
// keeps zeros in a number with a movk, so that shows a linker's work:
//
//	movz x0, #0x1040
//	movk x0, #0x42, lsl 16
//	movk x0, #0, lsl 32
//	movk x0, #0, lsl 48
func endsAddress(w word) bool {
	move, ok := w.in.MoveWide()
	return ok && move.Op == arm64.MOVK && move.Shift == 48 && move.Bits == 0 && !w.isData
}

// evaluateMove follows those steps, which may be in several basic blocks, and
// gives each a site once the last is reached.
func (s *scanner) evaluateMove(p *route, w *word) int32 {
	t := &s.tracker
	move, ok := w.in.MoveWide()
	switch {
	case !ok || !move.Is64:
		return 0
	case move.Op == arm64.MOVZ && move.Shift == 0:
		return t.define(valueMoves, move.Value(), p.at)
	case move.Op != arm64.MOVK || !t.holds(p, w.in.Rd(), valueMoves):
		return 0
	}
	before := p.regs[w.in.Rd()]
	if earlier, _ := t.words[t.values[before].origin].in.MoveWide(); move.Shift != earlier.Shift+16 {
		return 0
	}
	address := move.Into(t.values[before].address)
	step := t.define(valueMoves, address, p.at)
	t.values[step].before = before
	if !endsAddress(*w) || !s.isNearImage(address) {
		return step
	}
	found := site{to: at(address), kind: code.Absolute, width: arm64.Len, mask: arm64.MoveWideMask}
	if size := soleAccess(t.words[p.at+1:], w.in.Rd()); size > 0 {
		found.use, found.size = useAccess, size
	} else {
		s.followARM64(&found, p.at)
	}
	t.built[address] = found
	s.addMoves(step, found)
	return 0
}

// addMoves gives a site to a step, and to those before it.
func (s *scanner) addMoves(step int32, found site) {
	for t := &s.tracker; step != 0; step = t.values[step].before {
		if w := &t.words[t.values[step].origin]; w.site == 0 {
			s.addSite(w, found)
			w.resolved = true
		}
	}
}

// adoptMoves completes the steps that lead into last ones which another path had
// reached first. They come to an address that the function is known to build.
func (s *scanner) adoptMoves() {
	for step, v := range s.tracker.values {
		if found, ok := s.tracker.built[v.address]; ok && v.kind == valueMoves && v.before != 0 {
			s.addMoves(int32(step), found)
		}
	}
}

// readPools makes a constant of each address in gcc's pools: one aligned word among
// the code, in no function, that the code refers to.
func (f *file) readPools(all *findings, unclaimed []item) {
	loaded := map[uint64]bool{}
	for _, s := range all.inGaps {
		if !s.use.isFlow() && s.to.base%8 == 0 {
			loaded[s.to.base] = true
		}
	}
	var pointers []pointer
	for i := range unclaimed {
		it := &unclaimed[i]
		whole := span{it.start, it.start + 8}
		isLast := i+1 == len(unclaimed) || unclaimed[i+1].start >= whole.end
		if it.kind != kindDatum || !loaded[it.start] || it.end > whole.end || !isLast || f.named.at(whole.end-1) != nil {
			continue
		}
		address := f.word(it.start)
		if h, ok := f.judgeNumber(address); ok && address != 0 {
			it.span, it.kind = whole, kindConstant // its upper half was taken for padding
			pointers = append(pointers, pointer{place: it.start, to: at(address), kind: code.Absolute, width: 8, hints: h})
			f.note(all, &site{to: at(address), hints: h | hintPassed}, 0)
		}
	}
	f.addPointers(pointers)
}
