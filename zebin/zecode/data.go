package zecode

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/zebin"
)

// The implicit arguments through which a kernel reaches a whole buffer, at
// offsets that no relocation gives.
const (
	constantBase = "const_base"
	globalBase   = "global_base"
)

// An object is a variable or constant, or a whole section that cannot be
// divided into them.
type object struct {
	section      *section
	offset, size uint64
	name         string
	symbols      []zebin.Symbol

	inKernel, inData bool // what refers to it
	datum            int  // its symbol in the source
}

func (s *section) isConstant() bool {
	return strings.HasPrefix(s.Name, ".data.const") || s.Name == ".bss.const"
}

func (s *section) size() uint64 { return max(uint64(len(s.Data)), s.ZeroSize) }

func (o *object) bytes() []byte {
	if o.section.Data == nil {
		return nil
	}
	return o.section.Data[o.offset:][:o.size]
}

// isLiteral reports whether the compiler made the object's name up.
func (o *object) isLiteral() bool {
	return strings.HasPrefix(o.name, ".str") || strings.HasPrefix(o.name, "__const.")
}

// belongsToKernels reports whether the content counts in the kernels that use it.
func (o *object) belongsToKernels() bool {
	return o.inKernel && o.section.isConstant() && len(o.bytes()) > 0
}

func sortSymbols(symbols []zebin.Symbol) {
	slices.SortStableFunc(symbols, func(a, b zebin.Symbol) int { return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Name, b.Name)) })
}

func (p *program) addData() {
	whole := p.indivisible()
	for i := range p.sections {
		s := &p.sections[i]
		if !p.isData(i) {
			continue
		}
		if !whole[i] {
			s.objects = s.divide()
		}
		if s.objects == nil {
			s.objects = []*object{{section: s, size: s.size(), name: s.Name, symbols: s.symbols, inData: true}}
			if s.isConstant() && s.Name != stringsSection && len(s.Data) > 0 {
				p.buffers = append(p.buffers, s.objects[0])
			}
		}
	}
	for i := range p.sections {
		for _, r := range p.sections[i].relocations {
			if o := p.objectOf(p.symbols[r.Symbol]); o != nil {
				o.inKernel = o.inKernel || p.sections[i].IsKernel()
				o.inData = o.inData || p.sections[i].objects != nil
			}
		}
	}
	for i := range p.sections {
		for _, o := range p.sections[i].objects {
			if o.belongsToKernels() && o.isLiteral() && !o.inData {
				continue
			}
			symbol := code.Symbol{Name: o.name, Address: o.section.Offset() + o.offset, Size: o.size, Datum: true}
			if o.isLiteral() {
				symbol.Key = strings.TrimRight(o.name, ".0123456789")
			}
			o.datum = p.add(symbol, func(_ code.Facets, f *code.Function) error {
				p.loadObject(o, f)
				return nil
			})
		}
	}
}

// indivisible returns the sections in which the place of an object matters.
func (p *program) indivisible() map[int]bool {
	bases := make(map[string]bool)
	for _, entries := range p.info.kernels {
		for _, e := range entries {
			for argument := range e.node.Get("payload_arguments").Children() {
				if kind := argument.Get("arg_type").Text(); kind == constantBase || kind == globalBase {
					bases[kind] = true
				}
			}
		}
	}
	whole := make(map[int]bool)
	for i := range p.sections {
		s := &p.sections[i]
		if s.isConstant() && bases[constantBase] && s.Name != stringsSection || !s.isConstant() && bases[globalBase] {
			whole[i] = true
		}
		for _, r := range s.relocations {
			if symbol := p.symbols[r.Symbol]; symbol.Type != elf.STT_OBJECT && !strings.HasPrefix(s.Name, ".debug_") {
				whole[symbol.Section] = true
			}
		}
	}
	return whole
}

// stringsSection holds the formats of printf, which is no part of the constant buffer.
const stringsSection = ".data.const.string"

// divide returns the objects of a section, or nil if there is more to it than
// they and padding.
func (s *section) divide() []*object {
	var objects []*object
	for _, symbol := range s.symbols {
		if symbol.Name == s.Name && symbol.Type != elf.STT_OBJECT {
			continue
		}
		if symbol.Type != elf.STT_OBJECT || symbol.Value > s.size() || symbol.Size > s.size()-symbol.Value {
			return nil
		}
		objects = append(objects, &object{section: s, offset: symbol.Value, size: symbol.Size, name: symbol.Name, symbols: []zebin.Symbol{symbol}})
	}
	if len(objects) == 0 || s.Data != nil && !isZero(s.Data[:objects[0].offset]) {
		return nil
	}
	relocations := 0
	for i, o := range objects {
		next := s.size()
		if i+1 < len(objects) {
			next = objects[i+1].offset
		}
		if o.size == 0 { // ocloc's assembler drops sizes
			o.size = next - o.offset
		}
		if next == o.offset || o.offset+o.size > next || s.Data != nil && !isZero(s.Data[o.offset+o.size:next]) {
			return nil
		}
		relocations += len(s.relocationsIn(o.offset, o.size))
	}
	if relocations < len(s.relocations) {
		return nil
	}
	return objects
}

// objectOf returns the object that a symbol is in, or nil.
func (p *program) objectOf(symbol zebin.Symbol) *object {
	if symbol.Section >= len(p.sections) || p.sections[symbol.Section].objects == nil {
		return nil
	}
	objects := p.sections[symbol.Section].objects
	i, exact := slices.BinarySearchFunc(objects, symbol.Value, func(o *object, offset uint64) int { return cmp.Compare(o.offset, offset) })
	if !exact {
		i = max(i-1, 0)
	}
	return objects[i]
}

func (p *program) loadObject(o *object, f *code.Function) {
	f.Reset(o.name, "")
	if !o.belongsToKernels() || o.inData {
		f.AddBlock("", o.offset, o.bytes())
		r := resolver{program: p, function: f}
		f.Blocks[0].Refs = r.refs(o.section, o.offset, o.bytes(), f.Blocks[0].Refs)
		if len(o.section.objects) == 1 && len(f.Blocks[0].Refs) < len(o.section.relocations) {
			f.Unknown = cmp.Or(f.Unknown, "a relocation lies outside "+o.section.Name)
		}
	}
	f.AddFact(code.ABI, "section", fmt.Sprintf("%s, of type %d", o.section.Name, uint32(o.section.Type)))
	if o.section.Data == nil {
		f.AddFact(code.Data, "zeros", strconv.FormatUint(o.size, 10))
		if o.section.Align > 1 { // the driver aligns these, and no other sections
			f.AddFactSince(code.Version2, code.ABI, "alignment", strconv.FormatUint(o.section.Align, 10))
		}
	}
	for _, s := range o.symbols {
		if s.Name == o.name {
			f.AddFact(code.ABI, "symbol", attributes(s))
		} else {
			f.AddFact(code.ABI, "symbol "+s.Name, fmt.Sprintf("%s, %d bytes at %d", attributes(s), s.Size, s.Value))
		}
	}
}
