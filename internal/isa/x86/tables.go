package x86

// A form tells what follows an opcode, and what the opcode does to the flow.
type form uint16

const (
	immMask    form = 15     // the immediate's width in bytes
	immShrinks form = 1 << 4 // to two bytes, under the operand-size prefix
	modRM      form = 1 << 5
	relative   form = 1 << 6
	prefix     form = 1 << 7
	special    form = 1 << 8 // settled by scanSpecial
	invalid    form = 1 << 9
	escape     form = 1 << 10
	flowShift       = 12
)

// Two-letter names keep the tables in the shape of the opcode maps in the Intel
// manual (volume 2, appendix A).
const (
	no form = 0                 // the opcode alone
	ib form = 1                 // a byte immediate
	iz      = 4 | immShrinks    // a word or doubleword immediate
	en form = 3                 // enter's two immediates
	rm      = modRM             // ModRM
	rb      = modRM | ib        // ModRM and a byte
	rz      = modRM | iz        // ModRM and a word or doubleword
	pf      = prefix            // a legacy or REX prefix
	xx      = special | invalid // no instruction in 64-bit mode
	es      = special | escape  // leads to another map
	sp      = special
	sm      = special | rm
	sb      = special | rb
	sz      = special | rz
	sv      = special | iz // mov to a register, whose immediate may have eight bytes

	j1 = 1 | relative | form(CondJump)<<flowShift
	j4 = 4 | relative | form(CondJump)<<flowShift
	g1 = 1 | relative | form(Jump)<<flowShift
	g4 = 4 | relative | form(Jump)<<flowShift
	ca = 4 | relative | form(Call)<<flowShift
	re = form(Return) << flowShift
	r2 = 2 | re
	tr = form(Trap) << flowShift
	tm = modRM | tr
	ic = modRM | form(IndirectCall)<<flowShift
	ij = modRM | form(IndirectJump)<<flowShift
)

var oneByte = [256]form{
	rm, rm, rm, rm, ib, iz, xx, xx, rm, rm, rm, rm, ib, iz, xx, es, // 00
	rm, rm, rm, rm, ib, iz, xx, xx, rm, rm, rm, rm, ib, iz, xx, xx, // 10
	rm, rm, rm, rm, ib, iz, pf, xx, rm, rm, rm, rm, ib, iz, pf, xx, // 20
	rm, rm, rm, rm, ib, iz, pf, xx, rm, rm, rm, rm, ib, iz, pf, xx, // 30
	pf, pf, pf, pf, pf, pf, pf, pf, pf, pf, pf, pf, pf, pf, pf, pf, // 40
	no, no, no, no, no, no, no, no, no, no, no, no, no, no, no, no, // 50
	xx, xx, es, rm, pf, pf, pf, pf, iz, rz, ib, rb, no, no, no, no, // 60
	j1, j1, j1, j1, j1, j1, j1, j1, j1, j1, j1, j1, j1, j1, j1, j1, // 70
	rb, rz, xx, rb, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, sm, // 80
	no, no, no, no, no, no, no, no, no, no, xx, no, no, no, no, no, // 90
	sp, sp, sp, sp, no, no, no, no, ib, iz, no, no, no, no, no, no, // A0
	ib, ib, ib, ib, ib, ib, ib, ib, sv, sv, sv, sv, sv, sv, sv, sv, // B0
	rb, rb, r2, re, es, es, rb, sz, en, no, r2, re, tr, ib, xx, re, // C0
	rm, rm, rm, rm, xx, es, xx, no, rm, rm, rm, rm, rm, rm, rm, rm, // D0
	j1, j1, j1, j1, ib, ib, ib, ib, ca, g4, xx, g1, no, no, no, no, // E0
	pf, tr, pf, pf, tr, no, sb, sz, no, no, no, no, no, no, rm, sm, // F0
}

var twoByte = [256]form{
	rm, rm, rm, rm, xx, no, no, no, no, no, xx, tr, xx, rm, no, rb, // 00
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, // 10
	sp, sp, sp, sp, xx, xx, xx, xx, rm, rm, rm, rm, rm, rm, rm, rm, // 20
	no, no, no, no, no, no, xx, no, es, xx, es, xx, xx, xx, xx, xx, // 30
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, // 40
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, // 50
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, // 60
	rb, rb, rb, rb, rm, rm, rm, no, sm, rm, xx, xx, rm, rm, rm, rm, // 70
	j4, j4, j4, j4, j4, j4, j4, j4, j4, j4, j4, j4, j4, j4, j4, j4, // 80
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, // 90
	no, no, no, rm, rb, rm, rm, rm, no, no, no, rm, rb, rm, rm, rm, // A0
	rm, rm, rm, rm, rm, rm, rm, rm, rm, tm, rb, rm, rm, rm, rm, rm, // B0
	rm, rm, rb, rm, rb, rb, rb, rm, no, no, no, no, no, no, no, no, // C0
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, // D0
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, // E0
	rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, rm, tm, // F0
}

// group5 is opcode FF by its /digit.
var group5 = [8]form{rm, rm, ic, ic, ij, ij, rm, xx}

var legacyPrefix = [256]Prefix{
	0x26: NullSegment, 0x2e: NullSegment, 0x36: NullSegment, 0x3e: NullSegment,
	0x64: FS, 0x65: GS, 0x66: OperandSize, 0x67: AddressSize,
	0xf0: Lock, 0xf2: RepNE, 0xf3: Rep,
}
