package elfcode

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

// An object's sections all start at zero, so they are given addresses, this far
// apart that an address just outside one is not inside another.
const objectGap = 0x1000

// importBase is where an object's undefined symbols are put when its tables are
// relocated. It is below zero so that it suits 32-bit relative fields.
const importBase = 1<<64 - 1<<30

func (f *file) unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: sonde cannot read %s", f.Name, fmt.Sprintf(format, args...))
}

// symbolAddress returns where a symbol of .symtab or .dynsym is, if it is loaded.
func (f *file) symbolAddress(table *elf.SymbolTable, i int, s elf.Symbol) (uint64, bool) {
	section := table.SectionOf(i)
	switch {
	case section == 0:
		return 0, false
	case !f.isObject() && s.Type() == stdelf.STT_TLS:
		return threadBase + s.Value, true
	case !f.isObject():
		return s.Value, true
	case int(section) < len(f.bySection) && f.bySection[section] != none:
		return f.regions[f.bySection[section]].start + s.Value, true
	}
	return 0, false
}

// objectLocation returns what a relocation of an object points at.
func (f *file) objectLocation(symtab *elf.SymbolTable, r elf.Relocation) location {
	s := symtab.At(int(r.Symbol))
	address, ok := f.symbolAddress(symtab, int(r.Symbol), s)
	switch {
	case !ok:
		if f.imports[r.Symbol] == "" {
			f.imports[r.Symbol] = importName(symtab, s, "")
			if s.Section == stdelf.SHN_ABS {
				f.imports[r.Symbol] += fmt.Sprintf("=%#x", s.Value)
			}
		}
		return location{base: uint64(r.Symbol), form: imported}.plus(r.Addend)
	case s.Type() == stdelf.STT_SECTION:
		return at(address).plus(r.Addend)
	}
	return location{base: address, form: anchored}.plus(r.Addend)
}

// readObjectRelocations makes a pointer of each relocation, except in the
// exception tables, which are relocated so that they read as a linked file's do.
func (f *file) readObjectRelocations() error {
	symtab := f.Symbols()
	f.imports = make([]string, symtab.Len())
	for i := range f.Sections {
		s := &f.Sections[i]
		const crel = 0x40000014
		if s.Type != stdelf.SHT_RELA && s.Type != stdelf.SHT_REL && s.Type != crel {
			continue
		}
		if int(s.Info) >= len(f.Sections) {
			return f.corrupt("%s applies to section %d of %d", s.Name, s.Info, len(f.Sections))
		}
		if f.bySection[s.Info] == none {
			continue
		}
		if s.Type != stdelf.SHT_RELA {
			return f.unsupported("the relocations in %s, which are not in RELA form", s.Name)
		}
		target := &f.regions[f.bySection[s.Info]]
		for r := range elf.Relocations(s) {
			field := f.fieldOf(r.Type)
			if int(r.Symbol) >= symtab.Len() || r.Offset > uint64(len(target.data)) || r.Offset+uint64(field.width) > uint64(len(target.data)) {
				return f.corrupt("a relocation in %s applies to offset %#x and symbol %d, which do not both exist", s.Name, r.Offset, r.Symbol)
			}
			if target.class != classTable && r.Type != 0 {
				f.pointers = append(f.pointers, pointer{target.start + r.Offset, f.objectLocation(&symtab, r), field.kind, field.width, field.hints})
			}
		}
		if target.class == classTable {
			target.data = f.relocate(target.data, target.start, s)
		}
	}
	return f.checkPointers()
}

// relocate returns a copy of a section with its plain relocations applied.
func (f *file) relocate(data []byte, address uint64, relocations *elf.Section) []byte {
	data = bytes.Clone(data)
	symtab := f.Symbols()
	for r := range elf.Relocations(relocations) {
		field := f.fieldOf(r.Type)
		if int(r.Symbol) >= symtab.Len() || r.Offset > uint64(len(data)) || r.Offset+uint64(field.width) > uint64(len(data)) {
			continue
		}
		s := symtab.At(int(r.Symbol))
		value, loaded := f.symbolAddress(&symtab, int(r.Symbol), s)
		switch {
		case s.Type() == stdelf.STT_TLS, !loaded && s.Defined(): // an offset, as into another debug section
			value = s.Value
		case !loaded && address != 0:
			f.objectLocation(&symtab, r)
			value = importBase + uint64(r.Symbol)
		}
		if value += uint64(r.Addend); field.hints&hintRelative != 0 {
			value -= address + r.Offset
		}
		copy(data[r.Offset:], binary.LittleEndian.AppendUint64(nil, value)[:field.width])
	}
	return data
}

// relocatedLocation is the location that relocate wrote as an address.
func (f *file) relocatedLocation(address uint64) location {
	for _, base := range [2]uint64{importBase, importBase & (1<<32 - 1)} {
		if index := address - base; f.isObject() && index < uint64(len(f.imports)) {
			return location{base: index, form: imported}
		}
	}
	return at(address)
}

// relocationsFor returns the relocations that apply to a section, or nil.
func (f *file) relocationsFor(target *elf.Section) *elf.Section {
	i := slices.IndexFunc(f.Sections, func(s elf.Section) bool {
		return s.Type == stdelf.SHT_RELA && int(s.Info) < len(f.Sections) && &f.Sections[s.Info] == target
	})
	if i < 0 {
		return nil
	}
	return &f.Sections[i]
}

// A field is what a type of relocation applies to.
type field struct {
	kind  code.RefKind
	width uint8 // zero for a mere annotation, or an unknown type: then the bytes are compared too
	hints hints
}

// fieldOf follows the psABIs' tables of relocation types.
func (f *file) fieldOf(relocation uint32) field {
	own := code.Relocation + code.RefKind(relocation&0xfff)
	if f.Machine == elf.MachineARM64 {
		switch t := stdelf.R_AARCH64(relocation); t {
		case stdelf.R_AARCH64_ABS64:
			return field{code.Absolute, 8, 0}
		case stdelf.R_AARCH64_ABS32:
			return field{code.Absolute, 4, 0}
		case stdelf.R_AARCH64_PREL64:
			return field{code.Relative, 8, hintRelative}
		case stdelf.R_AARCH64_PREL32, stdelf.R_AARCH64_CALL26, stdelf.R_AARCH64_JUMP26, stdelf.R_AARCH64_CONDBR19, stdelf.R_AARCH64_TSTBR14,
			stdelf.R_AARCH64_ADR_PREL_LO21, stdelf.R_AARCH64_LD_PREL_LO19:
			return field{code.Relative, 4, hintRelative}
		case stdelf.R_AARCH64_ADR_PREL_PG_HI21:
			return field{code.Page, 4, 0}
		case stdelf.R_AARCH64_ADD_ABS_LO12_NC, stdelf.R_AARCH64_LDST8_ABS_LO12_NC, stdelf.R_AARCH64_LDST16_ABS_LO12_NC,
			stdelf.R_AARCH64_LDST32_ABS_LO12_NC, stdelf.R_AARCH64_LDST64_ABS_LO12_NC, stdelf.R_AARCH64_LDST128_ABS_LO12_NC:
			return field{code.PageOffset, 4, 0}
		}
		return field{own, 0, 0}
	}
	switch stdelf.R_X86_64(relocation) {
	case stdelf.R_X86_64_64:
		return field{code.Absolute, 8, 0}
	case stdelf.R_X86_64_32:
		return field{code.Absolute, 4, 0}
	case stdelf.R_X86_64_32S, stdelf.R_X86_64_DTPOFF32, stdelf.R_X86_64_TPOFF32:
		return field{own, 4, 0}
	case stdelf.R_X86_64_DTPOFF64, stdelf.R_X86_64_TPOFF64:
		return field{own, 8, 0}
	case stdelf.R_X86_64_PC32, stdelf.R_X86_64_PLT32:
		return field{code.Relative, 4, hintRelative}
	case stdelf.R_X86_64_PC64:
		return field{code.Relative, 8, hintRelative}
	case stdelf.R_X86_64_GOTPCREL, stdelf.R_X86_64_GOTPCRELX, stdelf.R_X86_64_REX_GOTPCRELX:
		return field{code.Indirect, 4, hintRelative}
	case stdelf.R_X86_64_TLSGD, stdelf.R_X86_64_TLSLD, stdelf.R_X86_64_GOTTPOFF, stdelf.R_X86_64_GOTPC32, stdelf.R_X86_64_GOTPC32_TLSDESC:
		return field{own, 4, hintRelative}
	}
	return field{own, 0, 0}
}
