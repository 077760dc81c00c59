package elfcode

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// followARM64 looks at what the code does with the address that an instruction makes.
func (s *scanner) followARM64(found *site, at int) {
	const window = 6
	all := s.tracker.words
	found.hints |= useOfRegister(all[at+1:min(len(all), at+1+maxLookahead)], all[at].in.Rd())
	for _, w := range all[max(0, at-window):min(len(all), at+window)] {
		if w.in&0x7fe00000 == 0x52800000 && w.in.Rd() <= 3 { // movz into an argument
			found.length = max(found.length, uint16(w.in>>5))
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
		case in&0xffe0fc00 == 0xeb000000 && (in.Rn() == reg || in.Rm() == reg): // cmp
			h = hintEnd
		case in&0xffe01c00 == 0xb8a01800 && in.Rn() == reg: // ldrsw Xt, [Xn, Rm, #2]
			adds := func(next arm64.Inst) bool {
				return next&0xffe0fc00 == 0x8b000000 && (next.Rn() == reg && next.Rm() == in.Rd() || next.Rm() == reg && next.Rn() == in.Rd())
			}
			if soon(i, adds) {
				return hintOffsets
			}
			return 0
		case in&0xffe01c00 == 0xf8601800 && in.Rn() == reg: // ldr Xt, [Xn, Rm, #3]
			calls := func(next arm64.Inst) bool {
				return (next.Flow() == arm64.IndirectCall || next.Flow() == arm64.IndirectJump) && next.Rn() == in.Rd()
			}
			if soon(i, calls) {
				return hintDispatch
			}
			return 0
		case isMove && from == reg, stores(in, reg), in&0xffe00c00 == 0x9a800000 && (in.Rn() == reg || in.Rm() == reg): // csel
			return hintPassed
		case computesWith(in, reg):
			return 0
		case in.Writes().Has(reg):
			return h
		}
	}
	return h
}

func isMemory(in arm64.Inst) bool { return in&0x0a000000 == 0x08000000 }

// stores reports whether an instruction writes a general register to memory.
func stores(in arm64.Inst, reg arm64.Reg) bool {
	isPair := in&0x38000000 == 0x28000000
	return isMemory(in) && in&(1<<26) == 0 && !in.Writes().Has(reg) && (in.Rd() == reg || isPair && in.Rt2() == reg)
}

// computesWith reports whether a common instruction uses a register as a base or an operand.
func computesWith(in arm64.Inst, reg arm64.Reg) bool {
	if in&0x0e000000 == 0x0a000000 { // data processing, register
		return in.Rn() == reg || in.Rm() == reg
	}
	return (isMemory(in) || in&0x1f000000 == 0x11000000) && in.Rn() == reg // or add and sub, immediate
}

// soleAccess returns the size of the access if straight code does nothing with
// an address but load and store there, and otherwise zero.
func soleAccess(words []word, reg arm64.Reg) (size uint8) {
	for _, w := range words[:min(len(words), maxLookahead)] {
		switch o, ok := w.in.Offset(); {
		case stores(w.in, reg):
			return 0
		case ok && o.Op != arm64.Add && o.Base == reg && o.Value == 0:
			size = max(size, o.Size)
		case w.in.Flow() == arm64.Return && reg != 0:
			return size
		case w.in.Flow() != arm64.Next, computesWith(w.in, reg):
			return 0
		}
		if w.in.Writes().Has(reg) {
			return size
		}
	}
	return 0
}
