package ilcode

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/r2r"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// An operand is a field of machine code that leads out of its block, and where to.
type operand struct {
	refField
	address uint64
	reads   int // at most this many bytes, or else isTable or unknownSize
}

// A refField is the part of a [code.Ref] that says where it is.
type refField struct {
	Offset, Mask uint32
	Width        uint16
	Kind         code.RefKind
}

// A survey is what one pass over all the machine code finds.
type survey struct {
	starts   []uint32    // where each thing in the image starts, in order
	operands [][]operand // by runtime function, so that none is taken apart again
}

const unknownSize, isTable = 0, -1

// bytesRead bounds what an instruction reads through its memory operand.
func bytesRead(in *x86.Inst) int {
	const lea, scalar, compare = 0x8d, "\x10\x2c\x2d\x51\x58\x59\x5a\x5c\x5d\x5e\x5f\xc2", "\x2e\x2f"
	isIn := func(opcodes string) bool { return in.Map == x86.Map0F && strings.IndexByte(opcodes, in.Opcode) >= 0 }
	switch {
	case in.Is(x86.Map1Byte, lea):
		return isTable
	case isIn(scalar) && in.Prefixes&x86.RepNE != 0, isIn(compare) && in.Prefixes&x86.OperandSize != 0:
		return 8
	case isIn(scalar) && in.Prefixes&x86.Rep != 0, isIn(compare):
		return 4
	case in.Encoding == x86.Legacy:
		return 16
	}
	return 64
}

func (c *compiled) appendOperands(dst []operand, text []byte, pc uint64) []operand {
	if c.Processor == r2r.ARM64 {
		return appendARM64Operands(dst, text, pc)
	}
	for in := range x86.Each(text, pc) {
		if !in.Relative && !in.RIPRelative {
			continue // as most are, and this saves a call
		}
		if field, target, ok := in.Leaves(); ok {
			dst = append(dst, operand{refField{Offset: field.Offset, Width: field.Width}, target, bytesRead(&in.Inst)})
		}
	}
	return dst
}

func (l *loader) addReferences(m *r2r.Method) error {
	for block, function := range parts(m) {
		b := &l.f.Blocks[block]
		var operands []operand
		if s := l.compiled.surveyed.Load(); s != nil && function < len(s.operands) {
			operands = s.operands[function]
		} else {
			l.operands = l.compiled.appendOperands(l.operands[:0], b.Bytes, b.Address)
			operands = l.operands
		}
		b.Refs = slices.Grow(b.Refs, len(operands))
		for i := range operands {
			o := &operands[i]
			target, err := l.target(o)
			if err != nil {
				return err
			}
			addRef(b, o.refField, target)
		}
	}
	return nil
}

// addRef fills a reference in place, which is quicker than copying one.
func addRef(b *code.Block, at refField, target code.Target) {
	b.Refs = append(b.Refs, code.Ref{})
	r := &b.Refs[len(b.Refs)-1]
	r.Offset, r.Mask, r.Width, r.Kind, r.Target = at.Offset, at.Mask, at.Width, at.Kind, target
}

// target names an address. Nearly all are import slots, since the compiler calls
// even a method of the same image through one.
func (l *loader) target(o *operand) (code.Target, error) {
	c, address, rva := l.compiled, o.address, uint32(o.address)
	unnamed := code.Target{Kind: code.Address, Offset: int64(address)}
	if slot, ok := c.SlotAt(rva); ok && uint64(rva) == address {
		name, err := l.slotName(slot)
		return code.Name(name), err
	}
	if local, ok := l.f.Locate(address); ok {
		return local, nil
	}
	if uint64(rva) != address || l.image.SectionAt(rva) == nil || c.Sections[r2r.DelayLoadMethodCallThunks].Contains(rva) {
		return unnamed, nil
	}
	if function, ok := c.FindFunction(rva); ok && c.extent(function).Contains(rva) {
		i, found := slices.BinarySearchFunc(c.methods, int32(function), func(m r2r.Method, first int32) int { return cmp.Compare(m.First, first) })
		if !found {
			return unnamed, nil
		}
		symbol := int32(l.Rows(metadata.MethodDef)+l.Rows(metadata.TypeDef)) + int32(i)
		return code.Target{Kind: code.Defined, Index: symbol, Offset: int64(rva - c.Function(function).Begin)}, nil
	}
	if placed, ok := c.fieldAt(rva); ok {
		target, err := l.tokenTarget(placed.token)
		target.Offset = int64(rva - placed.RVA)
		return target, err
	}
	data, err := l.untilNext(rva)
	data = withoutPadding(data, o.reads)
	for i := range l.f.Constants {
		if known := &l.f.Constants[i]; known.Address == address && len(known.Bytes) == len(data) {
			return code.Target{Kind: code.Constant, Index: int32(i)}, nil
		}
	}
	return l.f.AddConstant("constant", address, data), err
}

// untilNext returns something that has no stated size, such as a constant or a
// jump table, up to where the next thing starts.
func (l *loader) untilNext(rva uint32) ([]byte, error) {
	data, err := l.image.From(rva)
	starts := l.compiled.survey().starts
	if next, _ := slices.BinarySearch(starts, rva+1); next < len(starts) {
		data = data[:min(len(data), int(starts[next]-rva))]
	}
	return data, err
}

// withoutPadding cuts what aligns the next thing: zeros, or int3. A constant may
// end in either, so cutting both would make two different ones the same. No entry
// of a jump table is all int3.
func withoutPadding(data []byte, reads int) []byte {
	const word, filler = 4, "\xcc\xcc\xcc\xcc"
	if reads > 0 {
		data = data[:min(len(data), reads)]
	}
	for reads == isTable && len(data) > word && bytes.HasSuffix(data, []byte(filler)) {
		data = data[:len(data)-word]
	}
	size := max(len(bytes.TrimRight(data, "\x00")), 1)
	return data[:min(len(data), (size+word-1)/word*word)]
}

func (a *assembly) surveyCode() *survey {
	c := a.compiled
	var starts []uint32
	var operands, room []operand
	s := &survey{operands: make([][]operand, 0, c.Functions())}
	var end uint32
	for _, r := range slices.Concat(a.knownRanges(), slices.Collect(maps.Values(c.Sections)), []pe.Range{a.header.NativeHeader}) {
		starts = append(starts, r.RVA)
	}
	for i := range c.Functions() {
		at := c.extent(i)
		if c.Processor == r2r.ARM64 || i == 0 {
			starts = append(starts, at.RVA, c.Function(i).Unwind)
		}
		text, _ := a.image.Bytes(at)
		operands = c.appendOperands(operands[:0], text, uint64(at.RVA))
		// Functions that overlap would take more room than the file, so keeping ends there.
		if len(s.operands) == i && at.RVA >= end {
			if len(room) < len(operands) {
				room = make([]operand, max(len(operands), 1024))
			}
			s.operands, room, end = append(s.operands, room[:copy(room, operands)]), room[len(operands):], at.RVA+uint32(len(text))
		}
		for _, o := range operands {
			if _, isSlot := c.SlotAt(uint32(o.address)); !isSlot {
				starts = append(starts, uint32(o.address))
			}
		}
	}
	slices.Sort(starts)
	s.starts = starts
	c.surveyed.Store(s)
	return s
}

// A placedField is a field whose initial value is in the image.
type placedField struct {
	pe.Range
	token metadata.Token
}

func (a *assembly) placeFields() []placedField {
	fields := make([]placedField, a.Rows(metadata.FieldRVA))
	for i := range fields {
		fields[i].token = a.Ref(metadata.FieldRVAField, uint32(i)+1)
		fields[i].Range, _ = a.fieldData(fields[i].token)
	}
	slices.SortStableFunc(fields, func(a, b placedField) int { return cmp.Or(cmp.Compare(a.RVA, b.RVA), cmp.Compare(a.Size, b.Size)) })
	return fields
}

func (c *compiled) fieldAt(rva uint32) (placedField, bool) {
	i := sort.Search(len(c.fields), func(i int) bool { return c.fields[i].RVA > rva }) - 1
	if i < 0 || !c.fields[i].Contains(rva) {
		return placedField{}, false
	}
	return c.fields[i], true
}
