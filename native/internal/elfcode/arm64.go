package elfcode

import (
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
)

// On arm64 an address is built by an adrp and a later add, load or store, which
// may be in another basic block. A tracker walks the control flow once, and
// knows which registers and stack slots hold a page or an address.
//
// A compiler uses a page only where every path provides it, so the first path
// that reaches an instruction is as good as any.
type tracker struct {
	words  []word // the instructions of all parts
	values []value
	work   []route // real edges
	unsure []route // edges after calls, which may never return
	tables []route // the state at each indirect jump

	built map[uint64]site // the addresses that the function builds in four moves; nil if it has no such
}

type word struct {
	in       arm64.Inst
	pc       uint64
	part     int32
	site     int32 // one more than its index in the part's sites
	visited  bool
	isTarget bool
	isData   bool
	resolved bool // its site has its final target
}

// A value is what an instruction left in a register.
type value struct {
	kind    valueKind
	address uint64
	origin  int32 // the instruction
	before  int32 // of a move, the value that it added to
}

type valueKind uint8

const (
	valuePage valueKind = iota
	valueAddress
	valueThreadHigh // the high part of an offset from the thread pointer
	valueThread     // the thread pointer
	valueMoves      // the low parts of what may become an address of the large model
)

// A state holds indexes into the tracker's values, where zero is an unknown one.
type state struct {
	regs   [32]int32
	spills [16]spill
	oldest uint8
}

type spill struct {
	base   arm64.Reg
	offset int16
	value  int32
}

// A route is a path through the code that is yet to be walked.
type route struct {
	at int
	state
}

func (s *scanner) scanARM64() {
	t := &s.tracker
	t.words, t.values, t.tables = t.words[:0], append(t.values[:0], value{}), t.tables[:0]
	for part, own := range s.parts {
		b := s.bytesOf(part)
		for offset := 0; offset+arm64.Len <= len(b); offset += arm64.Len {
			t.words = append(t.words, word{in: arm64.At(b[offset:]), pc: own.start + uint64(offset), part: int32(part)})
		}
	}
	builds := s.findFieldsARM64()
	t.built = nil
	if s.mayBeLargeARM64() && !s.isGo && slices.ContainsFunc(t.words, endsAddress) {
		t.built = map[uint64]site{}
		s.trackARM64()
		s.adoptMoves()
	} else if builds {
		s.trackARM64()
	}
	for part := range s.parts {
		slices.SortStableFunc(s.sites[part], func(a, b site) int { return cmp.Compare(a.offset, b.offset) })
		if s.relaxesPairs {
			s.joinPairs(part)
		}
	}
}

// joinPairs makes one site of an adrp and the add after it, and one of the nop
// and adr that lld turns them into when their target's address allows.
func (s *scanner) joinPairs(part int) {
	b, sites := s.bytesOf(part), s.sites[part]
	joined := sites[:0]
	for _, found := range sites {
		if last := len(joined) - 1; found.offset >= arm64.Len && found.mask != 0 && found.use == useAddress {
			before, in := arm64.At(b[found.offset-arm64.Len:]), arm64.At(b[found.offset:])
			follows := last >= 0 && joined[last].offset+uint32(joined[last].width) > found.offset-arm64.Len
			isPair := found.kind == code.PageOffset && follows && joined[last].kind == code.Page && before.Rd() == in.Rd() && in.Rn() == in.Rd()
			if isPair {
				joined = joined[:last]
			}
			if form, _ := in.Relative(0); isPair || form == arm64.ADR && found.kind == code.Relative && before.IsNop() && !follows {
				found.offset, found.width, found.mask, found.kind = found.offset-arm64.Len, 2*arm64.Len, 0, code.Pair+code.RefKind(in.Rd())
			}
		}
		joined = append(joined, found)
	}
	s.sites[part] = joined
}

// indexOf returns the number of the instruction at an address of the function.
func (s *scanner) indexOf(address uint64) (int, bool) {
	first := 0
	for _, part := range s.parts {
		count := int(part.size() / arm64.Len)
		if i := (address - part.start) / arm64.Len; i < uint64(count) {
			return first + int(i), true
		}
		first += count
	}
	return 0, false
}

func (s *scanner) addSite(w *word, found site) *site {
	found.offset = uint32(w.pc - s.parts[w.part].start)
	s.sites[w.part] = append(s.sites[w.part], found)
	w.site = int32(len(s.sites[w.part]))
	return s.siteAt(w)
}

func (s *scanner) siteAt(w *word) *site { return &s.sites[w.part][w.site-1] }

// findFieldsARM64 adds the sites that one instruction alone shows, and reports
// whether any address is built in a register.
func (s *scanner) findFieldsARM64() (builds bool) {
	words := s.tracker.words
	for part, own := range s.parts {
		relocated := s.pointersIn(own)
		for j := range relocated {
			p := &relocated[j]
			i, ok := s.indexOf(p.place)
			switch {
			case p.end() > own.end:
			case !ok || p.place != words[i].pc || words[i].site != 0 || p.kind == code.Absolute || p.width == 8:
				s.sites[part] = append(s.sites[part], siteOf(p, own.start))
				s.markData(p.place, int(p.width))
			default:
				found := s.addSite(&words[i], siteOf(p, own.start))
				describeRelocated(found, words[i].in)
				words[i].resolved, builds = true, true
			}
		}
	}
	for i := range words {
		w := &words[i]
		if w.isData {
			continue
		}
		flow := w.in.Flow()
		s.jumpsIndirectly = s.jumpsIndirectly || flow == arm64.IndirectJump
		builds = builds || s.tls.size > 0 && (w.in.ReadsThreadPointer() || isHighMove(w.in))
		form, target := w.in.Relative(w.pc)
		if form == arm64.None || w.site != 0 {
			continue
		}
		found := site{to: at(target), width: arm64.Len, mask: form.Mask(), use: useOf(w.in, form), size: literalSize(w.in, form)}
		found.element = elementARM64(w.in, found.size)
		isOwn := s.parts[w.part].has(target)
		if form == arm64.ADRP || form == arm64.ADR && !isOwn && replacesADRP(w.pc, target) {
			found.kind, found.mask, isOwn = code.Page, arm64.PageMask, false
		}
		builds = builds || form == arm64.ADRP || form == arm64.ADR
		if j, ok := s.indexOf(target); ok && found.use.isFlow() {
			words[j].isTarget = true
		}
		if !isOwn || s.uncut && flow == arm64.Call {
			s.addSite(w, found)
			w.resolved = found.kind != code.Page
		} else if form == arm64.Literal && target > w.pc {
			s.addLiteral(w, target)
		}
	}
	return builds
}

// replacesADRP reports whether an adr is what a linker made of an adrp to avoid
// Cortex-A53 erratum 843419, which needs one of the last two places in a page.
func replacesADRP(pc, target uint64) bool {
	return target%pageSize == 0 && pc%pageSize >= pageSize-2*arm64.Len
}

// pageSize is the unit of an adrp.
const pageSize = 4096

// addLiteral notes a literal pool's entry, which may be an address.
func (s *scanner) addLiteral(load *word, address uint64) {
	own, size := s.parts[load.part], load.in.LiteralSize()
	i, ok := s.indexOf(address)
	if !ok || s.tracker.words[i].isData || address+uint64(size) > own.end {
		return
	}
	s.markData(address, size)
	if size != 8 || s.Type != stdelf.ET_EXEC || s.tracker.words[i].site != 0 || s.tracker.words[i+1].site != 0 {
		return
	}
	value := binary.LittleEndian.Uint64(s.from(address))
	if h, ok := s.judgeNumber(value); ok {
		s.addSite(&s.tracker.words[i], site{to: at(value), kind: code.Absolute, width: 8, hints: h})
	}
}

func (s *scanner) markData(address uint64, size int) {
	for offset := 0; offset < size; offset += arm64.Len {
		if i, ok := s.indexOf(address + uint64(offset)); ok {
			s.tracker.words[i].isData, s.tracker.words[i].visited = true, true
		}
	}
}

func useOf(in arm64.Inst, form arm64.Form) use {
	switch flow := in.Flow(); {
	case flow == arm64.Call:
		return useCall
	case flow == arm64.Jump:
		return useJump
	case flow == arm64.CondJump:
		return useBranch
	case form == arm64.Literal:
		return useAccess
	}
	return useAddress
}

func literalSize(in arm64.Inst, form arm64.Form) uint8 {
	if form != arm64.Literal {
		return 0
	}
	return uint8(in.LiteralSize())
}

// describeRelocated completes the site of an instruction that has a relocation.
func describeRelocated(found *site, in arm64.Inst) {
	form, _ := in.Relative(0)
	found.use, found.size = useOf(in, form), literalSize(in, form)
	o, isOffset := in.Offset()
	switch {
	case form != arm64.None:
		found.width, found.mask = arm64.Len, form.Mask()
	case isOffset:
		found.width, found.mask = arm64.Len, arm64.OffsetMask
		if found.kind == code.PageOffset && o.Op != arm64.Add {
			found.use, found.size = useAccess, o.Size
		}
	}
	found.element = elementARM64(in, found.size)
}
