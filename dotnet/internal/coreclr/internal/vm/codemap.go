package vm

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/process"
)

// A Section is a RangeSection: a heap of JIT code, a run of stubs, or a ReadyToRun image.
type Section struct {
	process.Range
	// Collectible says that the code in it can be freed, and other code take its place.
	Collectible bool

	heap, module Addr
}

// IsHeap reports whether the section holds JIT code.
func (s *Section) IsHeap() bool { return s.heap != 0 }

// IsImage reports whether the section is a ReadyToRun image.
func (s *Section) IsImage() bool { return s.module != 0 }

// The range section map is a tree of five levels, each indexed by eight bits of
// an address, from bit 56 down. The low bit of a pointer in it is a flag.
const (
	mapLevels   = 5
	mapLowBit   = 17
	maxSections = 1 << 20
)

func (v *View) section(addr Addr) *Section {
	const collectible, codeHeap, rangeList = 1, 2, 4
	l := &v.l.RangeSection
	flags := v.U32(addr + l.Flags)
	s := &Section{Collectible: flags&collectible != 0}
	s.Start, s.End = v.Pointer(addr+l.RangeBegin), v.Pointer(addr+l.RangeEndOpen)
	if flags&codeHeap != 0 {
		s.heap = v.Pointer(addr + l.HeapList)
	} else if flags&rangeList == 0 {
		s.module = v.Pointer(addr + l.R2RModule)
	}
	if s.End <= s.Start || flags&rangeList == 0 && s.heap == 0 && s.module == 0 {
		v.notA("range section", addr)
	}
	return s
}

// fragments yields the range sections in the list that starts at a leaf of the map.
func (v *View) fragments(fragment Addr) iter.Seq[Addr] {
	const maxFragments = 1 << (mapLowBit - 4)
	return func(yield func(Addr) bool) {
		l := &v.l.RangeSectionFragment
		for n := 0; fragment != 0 && n < maxFragments && yield(v.Pointer(fragment+l.RangeSection)); n++ {
			fragment = v.Pointer(fragment+l.Next) &^ 1
		}
	}
}

// SectionAt returns the section that holds addr, or nil.
func (v *View) SectionAt(addr Addr) *Section {
	node := v.l.Global.ExecutionManagerCodeRangeMapAddress
	for level := mapLevels - 1; level >= 0 && node != 0; level-- {
		node = v.Pointer(node+8*(addr>>(mapLowBit+8*level)&0xff)) &^ 1
	}
	for candidate := range v.fragments(node) {
		if s := v.section(candidate); s.Contains(addr) {
			return s
		}
	}
	return nil
}

// Sections lists the sections.
func (v *View) Sections() (sections []*Section) {
	seen := map[Addr]bool{0: true}
	visit := func(addr Addr) bool {
		first := !seen[addr] && len(seen) < maxSections
		seen[addr] = true
		return first
	}
	var descend func(node Addr, level int)
	descend = func(node Addr, level int) {
		for entries := v.Bytes(node, 256*8); len(entries) > 0; entries = entries[8:] {
			child := Addr(binary.LittleEndian.Uint64(entries)) &^ 1
			if child == 0 || !visit(child) {
				continue
			}
			if level > 1 {
				descend(child, level-1)
				continue
			}
			for addr := range v.fragments(child) {
				if visit(addr) {
					sections = append(sections, v.section(addr))
				}
			}
		}
	}
	descend(v.l.Global.ExecutionManagerCodeRangeMapAddress, mapLevels)
	return sections
}

// A nibble map has four bits for each 32 bytes of a code heap, the first in the
// top of a word: zero, or one more than the quarter-offset at which a block starts.
const (
	bucketSize  = 32
	wordCovers  = 8 * bucketSize
	maxCodeSize = 64 << 20
)

// Used returns the part of a code heap that has been handed out.
func (v *View) Used(s *Section) process.Range {
	l := &v.l.CodeHeapListNode
	used := process.Range{Start: v.Pointer(s.heap + l.StartAddress), End: v.Pointer(s.heap + l.EndAddress)}
	if used.Start < s.Start || used.End > s.End || used.End < used.Start {
		v.failf("the code heap at %v is corrupt", s.Start)
		return process.Range{}
	}
	return used
}

// blockStart returns the start of the last block that starts at or before addr, or 0.
func (v *View) blockStart(s *Section, addr Addr) Addr {
	l := &v.l.CodeHeapListNode
	base, words := v.Pointer(s.heap+l.MapBase), v.Pointer(s.heap+l.HeaderMap)
	for at := (addr - base) / wordCovers * wordCovers; at <= addr-base && addr-base-at < maxCodeSize && v.Err == nil; at -= wordCovers {
		word := v.U32(words + at/wordCovers*4)
		if v.l.Format.NibbleMapPointers == 1 && word&15 > 8 {
			return base + Addr(word&^15+(word&15-9)*4)
		}
		for ; word != 0; word &^= 15 << (bits.TrailingZeros32(word) &^ 3) {
			if start := base + at + nibbleOffset(word, bits.TrailingZeros32(word)&^3); start <= addr {
				return start
			}
		}
	}
	return 0
}

// nibbleOffset decodes the nibble at a shift into an offset from the word's first byte.
func nibbleOffset(word uint32, shift int) Addr {
	return Addr(7-shift/4)*bucketSize + Addr(word>>shift&15-1)*4
}

// Blocks yields the starts of the methods and stubs in a code heap, in order.
func (v *View) Blocks(s *Section) iter.Seq[Addr] {
	return func(yield func(Addr) bool) {
		l := &v.l.CodeHeapListNode
		base, used := v.Pointer(s.heap+l.MapBase), v.Used(s)
		words := v.Bytes(v.Pointer(s.heap+l.HeaderMap), int((used.End-base+wordCovers-1)/wordCovers*4))
		for ; len(words) > 0; words, base = words[4:], base+wordCovers {
			word := binary.LittleEndian.Uint32(words)
			for shift := 28; shift >= 0 && word&15 <= 8; shift -= 4 {
				if word>>shift&15 != 0 && !yield(base+nibbleOffset(word, shift)) {
					return
				}
			}
		}
	}
}

// Code is one compilation of a method.
type Code struct {
	process.Range
	Section *Section
	Method  Addr
	// Parts are the method's body and then its funclets.
	Parts  []Part
	Format codeinfo.Format

	gcInfo, header Addr
	image          *image // nil for JIT code
	entry          uint32 // the body's index among the image's runtime functions
}

// A Part is a RUNTIME_FUNCTION: code with unwind info of its own.
type Part struct {
	process.Range
	UnwindInfo Addr
}

// PartAt returns the index of the part that holds addr, or -1.
func (c *Code) PartAt(addr Addr) int {
	for i := range c.Parts {
		if c.Parts[i].Contains(addr) {
			return i
		}
	}
	return -1
}

// Data returns where JIT code has its read-only data: between the code and its unwind info.
func (c *Code) Data() process.Range {
	if end := c.Parts[0].UnwindInfo; end > c.End && end < c.Section.End {
		return process.Range{Start: c.End, End: end}
	}
	return process.Range{}
}

// CodeAt returns the method that holds addr, or nil if a stub or nothing does.
func (v *View) CodeAt(s *Section, addr Addr) (c *Code) {
	if s.IsImage() {
		c = v.readyToRunCodeAt(s, addr)
	} else if s.IsHeap() {
		if start := v.blockStart(s, addr); start != 0 {
			c = v.Block(s, start)
		}
	}
	if v.Err != nil || c == nil || c.PartAt(addr) < 0 {
		return nil
	}
	return c
}

const (
	runtimeFunctionSize = 12
	maxParts            = 1 << 16
)

func (v *View) part(base, runtimeFunction Addr) (p Part) {
	p.Start, p.End = base+Addr(v.U32(runtimeFunction)), base+Addr(v.U32(runtimeFunction+4))
	p.UnwindInfo = base + Addr(v.U32(runtimeFunction+8))
	return p
}

// Block returns the method that starts at an address in a code heap, or nil for a block of stubs.
func (v *View) Block(s *Section, start Addr) *Code {
	const lastStubKind = 0x20 // a block of stubs has its StubCodeBlockKind in place of a header
	l := &v.l.RealCodeHeader
	header := v.Pointer(start - 8)
	if header <= lastStubKind {
		return nil
	}
	c := &Code{Section: s, Format: v.JIT, header: header, Method: v.Pointer(header + l.MethodDesc), gcInfo: v.Pointer(header + l.GCInfo)}
	count, base := v.U32(header+l.NumUnwindInfos), start-Addr(v.U32(header+l.UnwindInfos))
	c.Start, c.End = start, start
	for i := range Addr(min(count, maxParts)) {
		p := v.part(base, header+l.UnwindInfos+i*runtimeFunctionSize)
		if p.Start < c.End || p.End <= p.Start || p.End > s.End {
			break
		}
		c.Parts, c.End = append(c.Parts, p), p.End
	}
	if count == 0 || len(c.Parts) != int(count) {
		v.failf("the code header at %v is corrupt or half written", header)
	}
	return c
}

// UnwindInfo decodes a part's unwind info.
func (v *View) UnwindInfo(p Part) codeinfo.UnwindInfo {
	return decode(v, p.UnwindInfo, codeinfo.ParseUnwindInfo)
}

// GCHeader decodes the start of a method's GC info.
func (v *View) GCHeader(c *Code) codeinfo.GCHeader {
	return decode(v, c.gcInfo, func(data []byte) (codeinfo.GCHeader, error) { return codeinfo.ParseGCHeader(data, c.Format) })
}

// GCInfo decodes a method's GC info. It is nil after an error.
func (v *View) GCInfo(c *Code) *codeinfo.GCInfo {
	return decode(v, c.gcInfo, func(data []byte) (*codeinfo.GCInfo, error) { return codeinfo.ParseGCInfo(data, c.Format) })
}

// DebugInfo returns a method's debug info, which is empty if it has none.
func (v *View) DebugInfo(c *Code) codeinfo.DebugInfo {
	const hasPatchpoints, hasRichInfo = 1, 2
	if c.image != nil {
		return v.readyToRunDebugInfo(c)
	}
	at := v.Pointer(c.header + v.l.RealCodeHeader.DebugInfo)
	if at == 0 {
		return codeinfo.DebugInfo{}
	}
	flags := v.U8(at)
	if at++; flags&^(hasPatchpoints|hasRichInfo) != 0 {
		v.failf("debug info has the unknown flags %#x", flags)
	}
	if l := &v.l.PatchpointInfo; flags&hasPatchpoints != 0 {
		at += l.SizeOf + 4*Addr(v.U32(at+l.NumberOfLocals))
	}
	if flags&hasRichInfo != 0 {
		at += 4 + Addr(v.U32(at))
	}
	return decode(v, at, func(data []byte) (codeinfo.DebugInfo, error) { return codeinfo.ParseDebugInfo(data, c.Format) })
}

// A Clause is an EE_ILEXCEPTION_CLAUSE: an exception handler of JIT code.
type Clause struct {
	// Flags are CorExceptionFlag, and the runtime's own above the low byte.
	Flags                    uint32
	TryStart, TryEnd         uint32
	HandlerStart, HandlerEnd uint32
	// Operand is a filter's offset, or a caught type's token or handle.
	Operand uint64
}

// Clauses returns the exception handlers of JIT code.
func (v *View) Clauses(c *Code) []Clause {
	const size, first = 32, 8 // they follow the header of a fat IL section
	table := v.Pointer(c.header + v.l.RealCodeHeader.EHInfo)
	if table == 0 {
		return nil
	}
	clauses := make([]Clause, min(v.U64(table-8), maxParts))
	for i := range clauses {
		at := table + first + Addr(i)*size
		clauses[i] = Clause{v.U32(at), v.U32(at + 4), v.U32(at + 8), v.U32(at + 12), v.U32(at + 16), v.U64(at + 24)}
	}
	return clauses
}

// Stamp returns what tells collectible code from other code at its address: its
// bytes, and the pointer to its header that lies before them.
func (v *View) Stamp(c *Code) []byte { return v.Bytes(c.Start-8, int(c.Size())+8) }
