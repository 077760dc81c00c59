package elfcode

import (
	"bytes"
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// mostPadding is the most that is believed to lie before a function or a table among the code.
const mostPadding = 64

// paddingLen returns how much of the start of some code is what linkers and
// assemblers put between functions.
func (f *file) paddingLen(b []byte) (n int) {
	if f.arch == code.ARM64 {
		for n+arm64.Len <= len(b) && arm64.At(b[n:]).IsPadding() {
			n += arm64.Len
		}
		return n
	}
	var in x86.Inst
	jump, over := none, 0 // gold jumps over a long run of nops
	for n < len(b) {
		switch in.Scan(b[n:]); {
		case b[n] == 0:
			n++
		case in.IsPadding():
			n += int(in.Len)
		case in.Flow == x86.Jump && n >= over && in.Imm(b[n:]) > 0:
			jump, over = n, n+int(in.Len)+int(in.Imm(b[n:]))
			n += int(in.Len)
		default:
			b = b[:n]
		}
	}
	if n < over {
		return jump
	}
	return n
}

// solidLen returns the length of some code without the padding at its end.
func (f *file) solidLen(b []byte) uint64 {
	set := code.Lookup(f.arch)
	for n := 0; ; {
		padding := f.paddingLen(b[n:])
		if n+padding == len(b) {
			return uint64(n)
		}
		if padding == 0 || b[n] == 0 && f.arch == code.AMD64 { // a zero may start an instruction
			padding = set.Scan(b[n:], 0).Len
			for n+padding+1 < len(b) && b[n+padding] == 0 && b[n+padding+1] == 0 && f.arch == code.AMD64 {
				padding += 2
			}
		}
		n += padding
	}
}

// withoutPadding trims a table or a string among x86-64 code. solidLen reads it as
// instructions, so it may end in the first bytes of the nop that follows it.
func (f *file) withoutPadding(data span) span {
	const longestInstruction = 15
	if f.arch != code.AMD64 || !f.readsAs(code.Version2) {
		return data
	}
	b := f.from(data.start)
	size := int(data.size())
	paddingEnd := size + f.paddingLen(b[size:])
	for n := max(1, size-2*longestInstruction); n < size; n++ {
		if reached := n + f.paddingLen(b[n:]); reached >= paddingEnd && (data.start+uint64(reached))%8 == 0 {
			return span{data.start, data.start + uint64(n)}
		}
	}
	return data
}

// isLabelledTable reports whether an item of no size is a table that assembly keeps among
// its code, under a label of no type: it has no unwind rules, and does not read as code.
func (f *file) isLabelledTable(it *item) bool {
	n := &f.names[it.firstName]
	return f.arch == code.AMD64 && f.readsAs(code.Version2) && n.kind() == stdelf.STT_NOTYPE && !f.isPublic(n) &&
		len(f.unwind.overlapping(it.span)) == 0 && f.hasInvalidInstruction(it.span)
}

func (f *file) hasInvalidInstruction(s span) bool {
	var in x86.Inst
	for b := f.from(s.start)[:s.size()]; len(b) > 0; b = b[in.Len:] {
		if !in.Scan(b) {
			return true
		}
	}
	return false
}

// looksLikeCode tells unnamed code from the tables that assembly keeps beside it.
func (f *file) looksLikeCode(s span) bool {
	b, ends := f.from(s.start)[:s.size()], false
	if f.arch == code.ARM64 {
		for ; len(b) >= arm64.Len && !ends; b = b[arm64.Len:] {
			flow := arm64.At(b).Flow()
			ends = flow == arm64.Return || flow == arm64.IndirectJump || f.isLocalJump(s.end-uint64(len(b)))
		}
		return ends
	}
	var in x86.Inst
	for ; len(b) > 0; b = b[in.Len:] {
		pc := s.end - uint64(len(b))
		if !in.Scan(b) {
			return false
		}
		if target, ok := in.Target(b, pc); ok && !f.isObject() && f.regionAt(target) == nil && f.regionEndingAt(target) == nil && target != 0 {
			return false
		}
		ends = !in.Flow.FallsThrough() || in.Flow == x86.Call || in.Flow == x86.IndirectCall
	}
	return ends
}

func (f *file) isLocalJump(pc uint64) bool {
	form, target := arm64.At(f.from(pc)).Relative(pc)
	return form == arm64.Branch && f.regionAt(target) != nil
}

// unclaimedCode returns the code that no symbol or unwind entry covers, without
// padding and veneers.
func (f *file) unclaimedCode() (spans []span) {
	f.stubs = map[uint64]uint64{}
	for i := range f.regions {
		r := &f.regions[i]
		if r.class != classCode {
			continue
		}
		original := r.data
		f.named.gaps(r, func(gap span) {
			gap.start += uint64(f.paddingLen(r.bytes(gap)))
			if f.arch == code.ARM64 && !f.isObject() {
				gap.start = f.readVeneers(r, gap, original)
			}
			if gap.end = gap.start + f.solidLen(r.bytes(gap)); gap.size() > 0 {
				spans = append(spans, gap)
			}
		})
	}
	return spans
}

// readVeneers reads the stubs that an arm64 linker put at the start of a gap,
// and returns where they end. A branch that is out of reach goes through one,
// and so does a load or store that would meet Cortex-A53 erratum 843419. That
// instruction is put back, since whether it moves depends on its address alone.
func (f *file) readVeneers(r *region, gap span, original []byte) uint64 {
	for {
		gap.start += uint64(f.paddingLen(r.bytes(gap)))
		var in [6]arm64.Inst
		b := r.bytes(gap)
		for i := 0; i < len(in) && (i+1)*arm64.Len <= len(b); i++ {
			in[i] = arm64.At(b[i*arm64.Len:])
		}
		form, target := in[0].Relative(gap.start)
		secondForm, back := in[1].Relative(gap.start + arm64.Len)
		low, hasLow := in[1].Offset()
		var size uint64
		switch {
		case form == arm64.ADRP && in[0].Rd() == 16 && hasLow && low.Op == arm64.Add && in[2] == arm64.BranchX16:
			f.stubs[gap.start], size = target+uint64(low.Value), 12
		case in[0] == arm64.LoadX16 && in[1] == arm64.BranchX16 && len(b) >= 16:
			f.stubs[gap.start], size = binary.LittleEndian.Uint64(b[8:]), 16
		case in[0] == arm64.LoadFarX16 && in[3] == arm64.BranchX16 && len(b) >= 24: // with adr x17, . and an add between
			f.stubs[gap.start], size = gap.start+4+binary.LittleEndian.Uint64(b[16:]), 24
		case form == arm64.Branch && in[0].Flow() == arm64.Jump && (in[1].IsNop() && target > gap.start && target <= gap.end || !f.stripped):
			f.stubs[gap.start], size = target, 4 // over GNU ld's group of stubs, or lld's short thunk
		case form == arm64.None && secondForm == arm64.Branch && r.has(back-arm64.Len) && r.has(back-1):
			moved := r.bytes(span{back - arm64.Len, back})
			if form, to := arm64.At(moved).Relative(back - arm64.Len); form == arm64.Branch && to == gap.start {
				if &r.data[0] == &original[0] {
					r.data = bytes.Clone(original)
				}
				copy(r.bytes(span{back - arm64.Len, back}), b)
			} else if _, isAccess := in[0].Offset(); !isAccess || arm64.At(moved) != in[0] {
				return gap.start
			}
			size = 8
		default:
			return gap.start
		}
		gap.start += size
	}
}

// slotOfStub returns the slot that a PLT entry jumps through.
func (f *file) slotOfStub(address uint64) (uint64, bool) {
	const mostInstructions = 3
	b, page := f.from(address), uint64(0)
	for n := 0; n < mostInstructions && len(b) >= arm64.Len; n++ {
		size := arm64.Len
		if f.arch == code.AMD64 {
			var in x86.Inst
			if in.Scan(b); in.Flow != x86.Next {
				slot, _ := in.Target(b, address)
				return slot, in.Flow == x86.IndirectJump && in.RIPRelative
			}
			if size = int(in.Len); !in.IsEndBranch() && in.Opcode != 0xbb { // mold puts a number in r11
				break
			}
		} else if form, target := arm64.At(b).Relative(address); form == arm64.ADRP || form == arm64.ADR {
			page = target
		} else if o, ok := arm64.At(b).Offset(); ok {
			return page + uint64(o.Value), o.Op == arm64.Load && page != 0
		} else if arm64.At(b) != arm64.CallLanding {
			break
		}
		b, address = b[size:], address+uint64(size)
	}
	return 0, false
}

// maxCutRounds bounds how often unclaimed code is cut and scanned again.
const maxCutRounds = 8

// cutUnclaimed cuts code that has neither a symbol nor an unwind entry at each
// place that something refers to, until no new such place turns up.
func (f *file) cutUnclaimed(spans []span, references []site) (items []item, err error) {
	for _, s := range spans {
		items = append(items, item{span: s, kind: kindDatum})
	}
	scanned := map[span]bool{}
	for range maxCutRounds {
		slices.SortFunc(references, func(a, b site) int { return cmp.Compare(a.to.base, b.to.base) })
		var cut, fresh []item
		for _, it := range items {
			for ; len(references) > 0 && references[0].to.base < it.end; references = references[1:] {
				address := references[0].to.base
				if address < it.start && it.start-address <= mostPadding && !references[0].use.isFlow() && f.startsSameGap(address, &it, cut) {
					it.start = address // a table that starts with what looked like padding
				}
				if address > it.start && (f.arch == code.AMD64 || address%4 == 0) {
					head := span{it.start, it.start + f.solidLen(f.from(it.start)[:address-it.start])}
					cut, it = append(cut, item{span: head, kind: it.kind}), item{span: span{address, it.end}, kind: kindDatum}
				}
				if address == it.start && references[0].use.isFlow() {
					it.kind = kindFunction
				}
			}
			cut = append(cut, it)
		}
		for i := range cut {
			it := &cut[i]
			if it.kind == kindDatum && f.looksLikeCode(it.span) {
				it.kind = kindFunction
			}
			if it.kind == kindFunction && !scanned[it.span] {
				scanned[it.span], fresh = true, append(fresh, *it)
			}
		}
		if items = cut; len(fresh) == 0 {
			break
		}
		var found findings
		if err := f.surveyCode(&found, fresh, true); err != nil {
			return nil, err
		}
		references = found.inGaps
	}
	for i := range items {
		if it := &items[i]; it.kind == kindDatum {
			it.span = f.withoutPadding(it.span)
		}
	}
	return items, nil
}

// startsSameGap reports whether nothing lies between an address and an item that is being cut.
func (f *file) startsSameGap(address uint64, it *item, before []item) bool {
	return f.regionAt(address) == f.regionAt(it.start) && f.named.before(address) == f.named.before(it.start) &&
		(len(before) == 0 || before[len(before)-1].end <= address && before[len(before)-1].start < address)
}
