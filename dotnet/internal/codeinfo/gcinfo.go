package codeinfo

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// GCInfo says which registers and stack slots hold object references where. The
// encoding is that of the runtime's vm/gcinfodecoder.cpp; the bases of its
// variable-length numbers are those of AMD64GcInfoEncoding.
type GCInfo struct {
	GCHeader
	// Raw is the whole encoding. It holds no addresses, so equal bytes mean equal info.
	Raw []byte

	safePoints []safePoint
	ranges     []codeRange // where the collector may interrupt at any instruction
	slots      []gcSlot
	tracked    int // the first slots have lifetimes; the rest are always live
	changes    []liveChange

	// These serve only while decoding, and are kept for their storage.
	sets        []int
	table       []int
	live, final []bool
	flips       []uint32
}

// GCHeader is the start of GC info, which also describes the frame.
type GCHeader struct {
	// CodeLength covers the method and its funclets.
	CodeLength uint32
	// Context says what a method shared between instantiations keeps at
	// ContextPlace, from PrologSize on.
	Context      ContextKind
	ContextPlace Place
	PrologSize   uint32

	slim                                     bool
	flags, returnKind                        uint32
	epilogSize, frameRegister                uint32
	preservedArea, outgoingArea              uint32
	cookieSlot, pspSlot, reversePInvokeFrame int32
}

// ContextKind is the source of a shared method's generic arguments.
type ContextKind uint8

// The kinds of generic context, in the order of the header's field.
const (
	NoContext ContextKind = iota
	MethodTableContext
	MethodDescContext
	ThisContext
)

// GcInfoHeaderFlags.
const (
	isVarArg           = 0x001
	hasCookie          = 0x004
	hasPSPSym          = 0x008
	hasFrameRegister   = 0x040
	reportsOnlyLeaf    = 0x080
	hasEditAndContinue = 0x100
	hasReversePInvoke  = 0x200
)

type codeRange struct{ start, end uint32 }

type safePoint struct {
	offset uint32
	live   []int
}

type gcSlot struct {
	register bool
	base     uint32 // the register, or GcStackSlotBase
	offset   int32
	flags    uint32 // 1 interior, 2 pinned
}

// liveChange is a slot's birth or death at an offset that counts only
// interruptible code.
type liveChange struct {
	offset uint32
	slot   int32
	live   bool
}

// ParseGCHeader decodes only the header of the GC info at the start of data.
func ParseGCHeader(data []byte, f Format) (GCHeader, error) {
	r := bitReader{data: data}
	h := gcHeader(&r, f)
	if r.err != nil {
		return GCHeader{}, fmt.Errorf("GC info: %w", r.err)
	}
	return h, nil
}

func gcHeader(r *bitReader, f Format) GCHeader {
	h := GCHeader{slim: !r.flag(), frameRegister: uint32(x86.RBP)}
	returnKindBits := 4
	if h.slim {
		h.flags, returnKindBits = r.bits(1)*hasFrameRegister, 2
	} else {
		h.flags = r.bits(10)
	}
	if f.GCInfoVersion < 4 {
		h.returnKind = r.bits(returnKindBits)
	} else {
		h.flags &^= hasPSPSym
	}
	h.CodeLength = r.unsigned(8)
	if h.slim {
		return h
	}
	h.Context = ContextKind(h.flags >> 4 & 3)
	if h.flags&hasCookie != 0 || h.Context != NoContext {
		h.PrologSize = r.unsigned(5) + 1
	}
	if h.flags&hasCookie != 0 {
		h.epilogSize, h.cookieSlot = r.unsigned(3), r.signed(6)*8
	}
	if h.flags&hasPSPSym != 0 {
		h.pspSlot = r.signed(6) * 8
	}
	if h.Context != NoContext {
		h.ContextPlace = Place{Kind: FromCaller, Offset: r.signed(6) * 8}
	}
	if h.flags&hasFrameRegister != 0 {
		h.frameRegister = r.unsigned(3) ^ uint32(x86.RBP)
	}
	// Since there is no PSPSym, the context's place counts from the method's own frame.
	switch offset := h.ContextPlace.Offset; {
	case h.Context == NoContext || f.GCInfoVersion < 4:
	case h.flags&hasFrameRegister != 0:
		h.ContextPlace = generalPlace(FromRegister, h.frameRegister, offset)
	default:
		h.ContextPlace = Place{FromRegister, x86.RSP, offset}
	}
	if h.flags&hasEditAndContinue != 0 {
		h.preservedArea = r.unsigned(4)
	}
	if h.flags&hasReversePInvoke != 0 {
		h.reversePInvokeFrame = r.signed(6) * 8
	}
	h.outgoingArea = r.unsigned(3) * 8
	return h
}

// ParseGCInfo decodes the GC info at the start of data.
func ParseGCInfo(data []byte, f Format) (*GCInfo, error) {
	g := new(GCInfo)
	if err := g.parse(data, f); err != nil {
		return nil, err
	}
	return g, nil
}

// zeroed returns n zero values, in the storage of s if they fit.
func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// parse overwrites g, and reuses its storage.
func (g *GCInfo) parse(data []byte, f Format) error {
	r := &bitReader{data: data}
	g.GCHeader, g.changes = gcHeader(r, f), g.changes[:0]
	points, ranges := r.unsigned(2), uint32(0)
	if !g.slim {
		ranges = r.unsigned(1)
	}
	width := bits.Len32(max(g.CodeLength, 1) - 1)
	g.safePoints = zeroed(g.safePoints, r.count(points, width))
	for i := range g.safePoints {
		g.safePoints[i].offset = r.bits(width)
		if f.GCInfoVersion < 4 { // stored as the call's last byte
			g.safePoints[i].offset++
		}
	}
	g.ranges = zeroed(g.ranges, r.count(ranges, 14))
	var end, interruptible uint32
	for i := range g.ranges {
		start := end + r.unsigned(6)
		end = start + r.unsigned(6) + 1
		g.ranges[i] = codeRange{start, end}
		interruptible += end - start
	}
	g.readSlots(r)
	if g.tracked > 0 {
		sets := liveSets{r: r, slots: g.tracked, budget: maxLiveEntries, all: slices.Grow(g.sets[:0], 2*len(g.safePoints)+g.tracked)}
		g.readSafePointSets(&sets)
		g.readChanges(&sets, interruptible)
		g.sets = sets.all
	}
	if r.err != nil {
		return fmt.Errorf("GC info: %w", r.err)
	}
	g.Raw = data[:(r.end+7)/8]
	return nil
}

func (g *GCInfo) readSlots(r *bitReader) {
	var registers, stack, untracked int
	if r.flag() {
		registers = r.count(r.unsigned(2), 3)
	}
	if r.flag() {
		stack, untracked = r.count(r.unsigned(2), 7), r.count(r.unsigned(1), 7)
	}
	g.tracked = registers + stack
	g.slots = slices.Grow(g.slots[:0], g.tracked+untracked)
	// A slot is a difference from the one before, unless that one has flags.
	s := gcSlot{register: true}
	for i := range registers {
		if i == 0 || s.flags != 0 {
			s.base, s.flags = r.unsigned(3), r.bits(2)
		} else {
			s.base += r.unsigned(2) + 1
		}
		g.slots = append(g.slots, s)
	}
	s.register = false
	for _, n := range [...]int{stack, untracked} {
		for i := range n {
			s.base = r.bits(2)
			if i == 0 || s.flags != 0 {
				s.offset, s.flags = r.signed(6)*8, r.bits(2)
			} else {
				s.offset += int32(r.unsigned(4)) * 8
			}
			g.slots = append(g.slots, s)
		}
	}
}

// maxLiveEntries bounds what run-length coding can expand to in one method.
const maxLiveEntries = 1 << 24

// liveSets reads sets of tracked slots.
type liveSets struct {
	r      *bitReader
	slots  int
	budget int
	all    []int // every set so far, end to end
}

func (l *liveSets) spend(n int) bool {
	if l.budget -= n; l.budget < 0 {
		l.r.fail(errors.New("more live slots than a method can have"))
	}
	return l.r.err == nil
}

// plain reads one bit for each slot.
func (l *liveSets) plain() []int {
	if !l.spend(l.slots) {
		return nil
	}
	first := len(l.all)
	for base := 0; base < l.slots; base += 32 {
		for word := l.r.bits(min(l.slots-base, 32)); word != 0; word &= word - 1 {
			l.all = append(l.all, base+bits.TrailingZeros32(word))
		}
	}
	return l.all[first:]
}

// coded reads a set that is either plain, or the lengths of gaps and runs.
func (l *liveSets) coded() []int {
	if !l.r.flag() {
		return l.plain()
	}
	gapBase, runBase := 4, 2
	if l.r.flag() {
		gapBase, runBase = runBase, gapBase
	}
	first := len(l.all)
	for slot := int(l.r.unsigned(gapBase)); slot < l.slots; {
		run := min(int(l.r.unsigned(runBase))+1, l.slots-slot)
		if !l.spend(run) {
			return nil
		}
		for range run {
			l.all = append(l.all, slot)
			slot++
		}
		if slot < l.slots {
			slot += int(l.r.unsigned(gapBase)) + 1
		}
	}
	return l.all[first:]
}

// pointers reads a table of n bit offsets, and returns them with the position
// that they count from.
func (g *GCInfo) pointers(r *bitReader, n uint32, width int) (table []int, base int) {
	g.table = zeroed(g.table, r.count(n, width))
	table = g.table
	for i := range table {
		table[i] = int(r.bits(width))
	}
	return table, (r.pos + 7) &^ 7
}

func (g *GCInfo) readSafePointSets(sets *liveSets) {
	r := sets.r
	if len(g.safePoints) == 0 {
		return
	}
	if !r.flag() {
		for i := range g.safePoints {
			g.safePoints[i].live = sets.plain()
		}
		return
	}
	table, base := g.pointers(r, uint32(len(g.safePoints)), int(r.unsigned(3))+1)
	resume := r.pos
	seen := map[int][]int{}
	for i, offset := range table {
		set, ok := seen[offset]
		if !ok {
			r.pos = base + offset
			set = sets.coded()
			seen[offset] = set
		}
		g.safePoints[i].live = set
	}
	r.pos = resume
}

// readChanges reads the lifetimes in interruptible code, which come in chunks of
// 64 bytes: the slots that can be live, their states at the end, and where each flips.
func (g *GCInfo) readChanges(sets *liveSets, length uint32) {
	r := sets.r
	if length == 0 {
		return
	}
	width := int(r.unsigned(3))
	if width == 0 {
		return
	}
	table, base := g.pointers(r, (length-1)/64+1, width)
	g.live, g.final = zeroed(g.live, g.tracked), zeroed(g.final, g.tracked)
	live, final, flips := g.live, g.final, g.flips
	for chunk, pointer := range table {
		if pointer == 0 { // nothing changes in this chunk
			continue
		}
		r.pos = base + pointer - 1
		candidates, first := sets.coded(), len(g.changes)
		for i := range candidates {
			final[i] = r.flag()
		}
		for i, slot := range candidates {
			for flips = flips[:0]; r.flag() && sets.spend(1); {
				flips = append(flips, r.bits(6))
			}
			// A flip at the chunk's first byte is implied by the final state.
			if initial := final[i] != (len(flips)%2 == 1); initial != live[slot] {
				flips = slices.Insert(flips, 0, 0)
			}
			for _, at := range flips {
				live[slot] = !live[slot]
				g.changes = append(g.changes, liveChange{uint32(chunk)*64 + at, int32(slot), live[slot]})
			}
		}
		slices.SortStableFunc(g.changes[first:], func(a, b liveChange) int { return cmp.Compare(a.offset, b.offset) })
	}
	g.flips = flips
}
