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

// findWideMoves adds the sites of clang's addresses. No compiler keeps zeros in a
// number with a movk, so the last step shows a linker's work:
//
//	movz x0, #0x1040
//	movk x0, #0x42, lsl 16
//	movk x0, #0, lsl 32
//	movk x0, #0, lsl 48
func (s *scanner) findWideMoves() {
	words := s.tracker.words
	for last := range words {
		if move, ok := words[last].in.MoveWide(); !ok || move.Op != arm64.MOVK || move.Shift != 48 || move.Bits != 0 {
			continue
		}
		steps, address, ok := stepsOf(words[:last+1])
		if !ok || !s.isNearImage(address) {
			continue
		}
		found := site{to: at(address), kind: code.Absolute, width: arm64.Len, mask: arm64.MoveWideMask}
		if size := soleAccess(words[last+1:], words[last].in.Rd()); size > 0 {
			found.use, found.size = useAccess, size
		} else {
			s.followARM64(&found, last)
		}
		for _, w := range steps {
			s.addSite(w, found)
			w.resolved = true
		}
	}
}

// stepsOf returns the four moves that fill the register of the last instruction, if they are in straight code.
func stepsOf(words []word) (steps [4]*word, value uint64, ok bool) {
	reg, step := words[len(words)-1].in.Rd(), len(steps)-1
	for i := len(words) - 1; i >= max(0, len(words)-maxLookahead); i-- {
		w := &words[i]
		if w.isData || w.in.Flow() != arm64.Next {
			break
		}
		if w.in.Writes().Has(reg) {
			move, isMove := w.in.MoveWide()
			if !isMove || !move.Is64 || int(move.Shift) != 16*step || w.site != 0 || step > 0 && move.Op != arm64.MOVK {
				break
			}
			steps[step], value = w, value|move.Value()
			if step == 0 {
				return steps, value, move.Op == arm64.MOVZ
			}
			step--
		}
		if w.isTarget {
			break
		}
	}
	return steps, 0, false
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
