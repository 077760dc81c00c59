package elf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Symbol is an entry of a symbol table. SymbolTable.Name gives its name.
type Symbol struct {
	Value, Size uint64
	NameOffset  uint32
	Info, Other uint8
	// Section is st_shndx as the table has it; SymbolTable.SectionOf resolves SHN_XINDEX.
	Section elf.SectionIndex
}

// Type returns the symbol's type.
func (s Symbol) Type() elf.SymType { return elf.ST_TYPE(s.Info) }

// Bind returns the symbol's binding.
func (s Symbol) Bind() elf.SymBind { return elf.ST_BIND(s.Info) }

// Defined reports whether this file defines the symbol.
func (s Symbol) Defined() bool { return s.Section != elf.SHN_UNDEF }

// A SymbolTable decodes entries on demand. The zero value is an empty table.
type SymbolTable struct {
	entries, names, extended []byte
	is32                     bool
}

// Symbols returns .symtab.
func (f *File) Symbols() SymbolTable { return f.symbolsIn(f.SectionOfType(elf.SHT_SYMTAB)) }

// DynamicSymbols returns .dynsym, through the dynamic segment if there are no sections.
func (f *File) DynamicSymbols() SymbolTable {
	if len(f.Sections) > 0 {
		return f.symbolsIn(f.SectionOfType(elf.SHT_DYNSYM))
	}
	entries := f.dynamicData(elf.DT_SYMTAB)
	size := min(uint64(len(entries)), f.dynamicSymbolCount()*uint64(f.sized(16, 24)))
	return SymbolTable{entries: entries[:size], names: f.dynamicData(elf.DT_STRTAB), is32: !f.Is64}
}

// symbolsIn returns the table in one of f's sections, which may be nil.
func (f *File) symbolsIn(s *Section) SymbolTable {
	if s == nil || int(s.Link) >= len(f.Sections) {
		return SymbolTable{}
	}
	t := SymbolTable{entries: s.Data, names: f.Sections[s.Link].Data, is32: !f.Is64}
	if x := f.SectionOfType(elf.SHT_SYMTAB_SHNDX); x != nil && s.Type == elf.SHT_SYMTAB {
		t.extended = x.Data
	}
	return t
}

// Len returns the number of entries, the null one included.
func (t *SymbolTable) Len() int {
	if t.is32 {
		return len(t.entries) / elf.Sym32Size
	}
	return len(t.entries) / elf.Sym64Size
}

// At returns entry i, which must be below Len.
func (t *SymbolTable) At(i int) Symbol {
	le := binary.LittleEndian
	if t.is32 {
		b := t.entries[i*elf.Sym32Size:][:elf.Sym32Size]
		return Symbol{uint64(le.Uint32(b[4:])), uint64(le.Uint32(b[8:])), le.Uint32(b), b[12], b[13], elf.SectionIndex(le.Uint16(b[14:]))}
	}
	b := t.entries[i*elf.Sym64Size:][:elf.Sym64Size]
	return Symbol{le.Uint64(b[8:]), le.Uint64(b[16:]), le.Uint32(b), b[4], b[5], elf.SectionIndex(le.Uint16(b[6:]))}
}

// Name returns a symbol's name, in the file's own bytes.
func (t *SymbolTable) Name(s Symbol) []byte { return binread.StringAt(t.names, uint64(s.NameOffset)) }

// SectionOf returns the index of the section that defines entry i, or 0 for an
// undefined, absolute or common symbol.
func (t *SymbolTable) SectionOf(i int) uint32 {
	switch index := t.At(i).Section; {
	case index == elf.SHN_XINDEX:
		r := binread.At("", t.extended, 4*uint64(i))
		return r.U32()
	case index < elf.SHN_LORESERVE:
		return uint32(index)
	}
	return 0
}

// Find returns the first defined symbol of that name.
func (t *SymbolTable) Find(name string) (Symbol, bool) {
	want := append([]byte(name), 0)
	if !bytes.Contains(t.names, want) { // one pass in order, where the loop would jump about
		return Symbol{}, false
	}
	for i := range t.Len() {
		s := t.At(i)
		if s.Defined() && uint64(s.NameOffset) < uint64(len(t.names)) && bytes.HasPrefix(t.names[s.NameOffset:], want) {
			return s, true
		}
	}
	return Symbol{}, false
}

// Lookup finds a defined symbol among the exports, and then in .symtab.
func (f *File) Lookup(name string) (Symbol, bool) {
	exports := f.DynamicSymbols()
	if s, ok := exports.Find(name); ok {
		return s, true
	}
	all := f.Symbols()
	return all.Find(name)
}

// dynamicData returns the bytes that a tag of the dynamic segment points at.
func (f *File) dynamicData(want elf.DynTag) []byte {
	segment := f.Segment(elf.PT_DYNAMIC)
	if segment == nil {
		return nil
	}
	for r := binread.New(f.Name, f.SegmentData(segment)); r.Len() > 0; {
		tag, addr := elf.DynTag(f.Word(&r)), f.Word(&r)
		if tag == elf.DT_NULL {
			break
		}
		if tag == want {
			if data := f.From(addr); data != nil {
				return data
			}
			return f.From(addr - f.ImageBias)
		}
	}
	return nil
}

// dynamicSymbolCount takes the length of .dynsym from a hash table, the only place that has it.
func (f *File) dynamicSymbolCount() uint64 {
	if hash := f.dynamicData(elf.DT_HASH); hash != nil {
		r := binread.At(f.Name, hash, 4)
		return uint64(r.U32())
	}
	r := binread.New(f.Name, f.dynamicData(elf.DT_GNU_HASH))
	buckets, first, bloomWords := r.U32(), r.U32(), r.U32()
	r.Skip(4 + uint64(bloomWords)*uint64(f.sized(4, 8)))
	var last uint32
	for range r.Count(uint64(buckets), 4) {
		last = max(last, r.U32())
	}
	if last < first {
		return uint64(first)
	}
	// The chain of the last bucket ends at the last symbol, with its low bit set.
	r.Skip(4 * uint64(last-first))
	for r.Len() > 0 && r.U32()&1 == 0 {
		last++
	}
	return uint64(last) + 1
}
