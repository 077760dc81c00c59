package elfcode

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// followARM64 looks at what the code does with the address that an instruction makes.
func (s *scanner) followARM64(found *site, at int) {
	const window, lastArgument = 6, 3
	all := s.tracker.words
	found.hints |= useOfRegister(all[at+1:min(len(all), at+1+maxLookahead)], all[at].in.Rd())
	for _, w := range all[max(0, at-window):min(len(all), at+window)] {
		if move, ok := w.in.MoveWide(); ok && move.Op == arm64.MOVZ && move.Shift == 0 && w.in.Rd() <= lastArgument {
			found.length = max(found.length, move.Bits)
		}
	}
}

func useOfRegister(words []word, reg arm64.Reg) hints {
	soon := func(i int, is func(arm64.Inst) bool) bool {
		return slices.ContainsFunc(words[i+1:min(len(words), i+8)], func(w word) bool { return is(w.in) })
	}
	h := hintPassed
	for i := range words {
		in := words[i].in
		_, from, isMove := in.Move()
		switch flow := in.Flow(); {
		case flow == arm64.Return, flow == arm64.Jump && h == hintEnd,
			(flow == arm64.Call || flow == arm64.IndirectCall || flow == arm64.Jump) && arm64.CallerSaved.Has(reg):
			return h
		case flow != arm64.Next:
		case in.Compares(reg):
			h = hintEnd
		case in.IndexesOffsets() && in.Rn() == reg:
			if soon(i, func(next arm64.Inst) bool { return next.Adds(reg, in.Rd()) }) {
				return hintOffsets
			}
			return 0
		case in.IndexesPointers() && in.Rn() == reg:
			calls := func(next arm64.Inst) bool {
				return (next.Flow() == arm64.IndirectCall || next.Flow() == arm64.IndirectJump) && next.Rn() == in.Rd()
			}
			if soon(i, calls) {
				return hintDispatch
			}
			return 0
		case isMove && from == reg, in.Stores(reg), in.Selects(reg):
			return hintPassed
		case in.ComputesWith(reg):
			return 0
		case in.Writes().Has(reg):
			return h
		}
	}
	return h
}

// soleAccess returns the size of the access if straight code does nothing with
// an address but load and store there, and otherwise zero.
func soleAccess(words []word, reg arm64.Reg) (size uint8) {
	for _, w := range words[:min(len(words), maxLookahead)] {
		switch o, ok := w.in.Offset(); {
		case w.in.Stores(reg):
			return 0
		case ok && o.Op != arm64.Add && o.Base == reg && o.Value == 0:
			size = max(size, o.Size)
		case w.in.Flow() == arm64.Return && reg != 0:
			return size
		case w.in.Flow() != arm64.Next, w.in.ComputesWith(reg):
			return 0
		}
		if w.in.Writes().Has(reg) {
			return size
		}
	}
	return 0
}
