package plan

import (
	stdelf "debug/elf"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/isa"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/process/arch"
)

var arm64Traits = traits{
	jumpLen: arm64.Len, sp: uint16(arch.XSP),
	sigreturn: "\x68\x11\x80\xd2\x01\x00\x00\xd4", // mov x8, #139; svc #0
	relative:  uint32(stdelf.R_AARCH64_RELATIVE), irelative: uint32(stdelf.R_AARCH64_IRELATIVE),
}

// On arm64 a jump takes the place of any one instruction, so it does not matter what lands
// there. What matters is to write over no data, and over no landing pad of a guarded page.
type arm64Machine struct{}

// word gives udf for what is no instruction.
func (b *body) word(i int) arm64.Inst {
	if b.insts[i].invalid {
		return 0
	}
	return arm64.At(b.code(&b.insts[i]))
}

// scan keeps system calls and traps in place for the reasons that x86-64 has. A call would
// be displaced only as the first instruction of a function that has lost its way back.
func (arm64Machine) scan(in *inst, code []byte) {
	if len(code) < arm64.Len || in.Addr%arm64.Len != 0 {
		in.size, in.invalid = 1, true
		return
	}
	word := arm64.At(code)
	form, target := word.Relative(in.Addr)
	in.size, in.Flow, in.Target, in.names = arm64.Len, word.Flow(), target, form != arm64.None
	in.padding, in.nop, in.pinned = word.IsPadding(), word.IsNop(), word.IsBTI()
	in.stays = !in.padding && (in.Flow == isa.Trap || in.Flow.IsCall() || word.RaisesException() || word.IsMemoryCopy())
}

func (arm64Machine) sweep(code []byte, pc, end uint64, found func(target, from uint64)) {
	for ; pc < end && len(code) >= arm64.Len; pc, code = pc+arm64.Len, code[arm64.Len:] {
		if form, target := arm64.At(code).Relative(pc); form != arm64.None && form != arm64.ADRP {
			found(target, pc)
		}
	}
}

// inFrame also reads the code, since the rules of clang before 15 leave epilogues out.
func (arm64Machine) inFrame(b *body, i int) bool {
	for j := i - 1; j >= 0 && b.insts[j].Flow == isa.Next; j-- {
		if b.word(j).RaisesSP() {
			return false
		}
	}
	return b.hasFrame(b.insts[i].Addr)
}

func (m arm64Machine) markWaysIn(b *body, pointers []uint64) {
	labels, tables := m.markOperands(b)
	if b.word(0).IsBTI() && b.hasFrame(b.insts[0].End()) { // as the rules of _dl_runtime_resolve have it
		b.opaque = notCalled
	}
	for _, i := range b.branches {
		if in := &b.insts[i]; in.Flow == isa.Jump && isErratumVeneer(b, in) {
			in.Flow, in.pinned = isa.Next, true
		}
	}
	if m.markIndirectJumps(b, pointers, labels, tables) {
		// A table of offsets has no size, but each case follows a jump, or code that runs into it.
		for i := 1; i < len(b.insts); i++ {
			if before := &b.insts[i-1]; !before.Flow.FallsThrough() || before.data {
				b.roots = append(b.roots, i)
			}
		}
	}
}

// isErratumVeneer reports whether a jump leads to one instruction that the
// linker has moved away for Cortex-A53's errata, and from there straight back.
func isErratumVeneer(b *body, jump *inst) bool {
	code := b.file.From(jump.Target + arm64.Len)
	if jump.to >= 0 || len(code) < arm64.Len {
		return false
	}
	_, back := arm64.At(code).Relative(jump.Target + arm64.Len)
	return arm64.At(code).Flow() == isa.Jump && back == jump.End()
}

// markOperands marks the data that the function loads from within itself. It returns the
// addresses that it takes: the labels within it, but for those of a switch, and all others.
func (arm64Machine) markOperands(b *body) (labels, others []uint64) {
	take := func(addr uint64, loaded int) {
		switch i := b.holding(addr); {
		case i < 0:
			others = append(others, addr)
		case loaded > 0:
			for ; i < len(b.insts) && b.insts[i].Addr < addr+uint64(loaded); i++ {
				b.insts[i].data, b.insts[i].pinned = true, true
			}
		case i > 0:
			if labels = append(labels, addr); b.insts[i-1].Flow.IsCall() { // which may never return
				b.opaque = "its code cannot be told from its data"
			}
			b.land(addr)
		}
	}
	var pages [32]uint64
	var hasPage arm64.RegSet
	for i := range b.insts {
		if hasPage == 0 && !b.insts[i].names {
			continue
		}
		word := b.word(i)
		if o, ok := word.Offset(); ok && hasPage.Has(o.Base) && o.Op == arm64.Add {
			take(pages[o.Base]+uint64(o.Value), 0)
		} else if ok && hasPage.Has(o.Base) {
			take(pages[o.Base]+uint64(o.Value), int(o.Size))
		}
		hasPage &^= word.Writes()
		switch form, target := word.Relative(b.insts[i].Addr); {
		case form == arm64.ADRP && word.Rd() != arm64.ZR:
			pages[word.Rd()], hasPage = target, hasPage|1<<word.Rd()
		case form == arm64.Literal:
			take(target, word.LiteralSize())
		case form == arm64.ADR && !isSwitchBase(b, i):
			take(target, 0)
		}
	}
	return labels, others
}

// switchLength bounds the instructions from a switch's adr to its br.
const switchLength = 8

// isSwitchBase reports whether an adr gives the code to which a switch adds an entry of its table.
func isSwitchBase(b *body, adr int) bool {
	for i := adr + 1; i < min(adr+switchLength, len(b.insts)); i++ {
		if b.insts[i].Flow == isa.IndirectJump {
			sum, ok := sumBefore(b, i)
			return ok && sum.Rn() == b.word(adr).Rd()
		}
	}
	return false
}

// sumBefore returns the add that computes where an indirect jump leads, if one does.
func sumBefore(b *body, jump int) (arm64.Inst, bool) {
	register := b.word(jump).Rn()
	for i := jump - 1; i >= 0 && b.insts[i].Flow == isa.Next; i-- {
		if word := b.word(i); word.Writes().Has(register) {
			return word, word.AddsRegisters()
		}
	}
	return 0, false
}

// markIndirectJumps marks the tail calls, and reports whether any other jump may stay within the function.
func (m arm64Machine) markIndirectJumps(b *body, pointers, labels, tables []uint64) (staysInside bool) {
	if !b.hasIndirectJump {
		return false
	}
	hasPointers := len(pointers) > 0
	for _, table := range tables {
		hasPointers = b.file.Type == stdelf.ET_EXEC && b.markTable(table, 8) || hasPointers
	}
	if len(labels) > 0 && !hasPointers {
		b.opaque = "it computes where it jumps to"
	}
	for i := range b.insts {
		in := &b.insts[i]
		if in.Flow != isa.IndirectJump || in.data {
			continue
		}
		_, isSwitch := sumBefore(b, i)
		switch mayStay := isSwitch || hasPointers || len(labels) > 0; {
		case !m.inFrame(b, i) && (!mayStay || b.followsEpilogue(i)):
			in.Exit = true
		case !mayStay:
			b.opaque = "it jumps through a table that cannot be found"
		default:
			staysInside = true
		}
	}
	return staysInside
}

func (arm64Machine) coverEntry(l *layout) error {
	b, entry := l.body, window{}
	// An indirect call into a guarded page faults unless it finds a landing pad, so the jump goes after
	// that. If the pad has signed the link register, the probe leaves both that and SP as they are.
	if b.word(0).IsLandingPad() {
		switch {
		case b.firsts[1] < 2:
			return errors.New("it is too short: it has nothing after its landing pad")
		case b.insts[1].landing || b.word(1).IsBTI():
			return errors.New("it is jumped into at +4, after its landing pad")
		case b.insts[0].jumper != 0:
			l.windows = []window{{kept: true}}
		}
		entry.first = 1
	}
	entry.last = endOfExclusive(b, entry.first)
	if !b.canDisplace(entry.first, entry.last) || len(l.needs(entry)) > 0 {
		return fmt.Errorf("its instruction at +%d cannot run elsewhere", entry.first*arm64.Len)
	}
	l.windows = append(l.windows, entry)
	return l.coverLoops(entry.first)
}

// endOfExclusive returns the store-exclusive of a load-exclusive, or else the instruction
// itself. The two are moved together: Arm promises that such a loop makes progress only with
// no other access to memory between them, and advises at most 128 bytes. An exit between them
// is probed only once its branch is taken, when the store is no longer to come.
func endOfExclusive(b *body, load int) int {
	const farthest = 128 / arm64.Len
	if b.word(load).Exclusive() != arm64.Load {
		return load
	}
	for i := load; i < min(load+farthest, b.firsts[1]) && b.insts[i].Flow.FallsThrough(); i++ {
		if b.word(i).Exclusive() == arm64.Store {
			return i
		}
	}
	return load
}
