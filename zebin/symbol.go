package zebin

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
)

// A Symbol is an entry of a symbol table.
type Symbol struct {
	Name    string
	Section int // an index into File.Sections; zero if undefined
	Value   uint64
	Size    uint64
	Type    elf.SymType
	Binding elf.SymBind
	Other   uint8 // the visibility is in its low two bits

	nameOffset uint32
}

// A Relocation is an entry of a REL or RELA section. It applies to the section
// whose index is that section's Info.
type Relocation struct {
	Offset uint64
	Type   RelocationType
	Symbol uint32 // an index into the symbol table
	Addend int64  // RELA only
}

// A RelocationType says what the driver writes at a relocation.
type RelocationType uint32

// The relocation types.
const (
	RelocNone             RelocationType = iota
	RelocAddress                         // all 64 bits
	RelocAddressLow                      // the low 32 bits
	RelocAddressHigh                     // the high 32 bits
	RelocPerThreadPayload                // the 32-bit offset of per-thread data
	RelocGlobalImmediate                 // a 32-bit value
	RelocSend                            // a field of a send instruction
	RelocAddress16                       // the low 16 bits
)

// Width returns how many bytes the driver writes.
func (t RelocationType) Width() int {
	switch t {
	case RelocNone:
		return 0
	case RelocAddress:
		return 8
	case RelocAddress16:
		return 2
	default:
		return 4
	}
}

// Symbols reads a SHT_SYMTAB section, the null symbol included. A nil table has
// no symbols.
func (f *File) Symbols(table *Section) ([]Symbol, error) {
	if table == nil {
		return nil, nil
	}
	stringTable, err := f.stringsOf(table)
	if err != nil {
		return nil, err
	}
	count, err := table.count(sizesOf(f.Class).symbol)
	if err != nil {
		return nil, err
	}
	symbols := make([]Symbol, count)
	names := newStringReader(stringTable.Data, len(stringTable.Data)+len(table.Data))
	c := reading(table.Data, f.Class)
	for i := range symbols {
		s := &symbols[i]
		s.code(c)
		if s.Name, err = names.at(s.nameOffset); err != nil {
			return nil, advice.Damagedf("damaged zebin: the name of symbol %d %w", i, err)
		}
	}
	return symbols, nil
}

// SetSymbols makes symbols the content of a SHT_SYMTAB section, and adds their
// new names to the string table that it links to.
func (f *File) SetSymbols(table *Section, symbols []Symbol) error {
	stringTable, err := f.stringsOf(table)
	if err != nil {
		return err
	}
	data := make([]byte, len(symbols)*sizesOf(f.Class).symbol)
	c := writing(data, f.Class)
	for _, s := range symbols {
		if s.nameOffset, err = stringTable.intern(s.Name, s.nameOffset); err != nil {
			return err
		}
		s.code(c)
	}
	if c.overflow {
		return errTooWide
	}
	table.Data = data
	return nil
}

// Resolve returns a copy of symbols in which each has the section and value that
// the driver takes it to mean. The compiler writes two kinds otherwise: debug
// information names a kernel's start by a symbol .text.KERNEL in a debug
// section, and a variable of .bss.X may be given as past the end of .data.X,
// which is loaded just before it.
func (f *File) Resolve(symbols []Symbol) []Symbol {
	byName := make(map[string]int, len(f.Sections))
	for i, s := range slices.Backward(f.Sections) {
		byName[s.Name] = i
	}
	symbols = slices.Clone(symbols)
	for i, s := range symbols {
		if s.Section <= 0 || s.Section >= len(f.Sections) {
			continue
		}
		in := f.Sections[s.Section]
		kind, isData := strings.CutPrefix(in.Name, ".data.")
		if size := uint64(len(in.Data)); isData && s.Value >= size && byName[".bss."+kind] != 0 {
			symbols[i].Section, symbols[i].Value = byName[".bss."+kind], s.Value-size
		} else if strings.HasPrefix(in.Name, ".debug_") && strings.HasPrefix(s.Name, TextPrefix) && byName[s.Name] != 0 {
			symbols[i].Section = byName[s.Name]
		}
	}
	return symbols
}

func (f *File) stringsOf(table *Section) (*Section, error) {
	if int64(table.Link) >= int64(len(f.Sections)) || f.Sections[table.Link].Type != elf.SHT_STRTAB {
		return nil, advice.Damagedf("damaged zebin: section %q links to section %d, which is no string table", table.Name, table.Link)
	}
	return f.Sections[table.Link], nil
}

// IsRelocations reports whether s is a REL or RELA section.
func (s *Section) IsRelocations() bool { return s.Type == elf.SHT_REL || s.Type == elf.SHT_RELA }

// Relocations reads a REL or RELA section.
func (f *File) Relocations(table *Section) ([]Relocation, error) {
	count, err := table.count(f.EntrySize(table.Type))
	if err != nil {
		return nil, err
	}
	relocations := make([]Relocation, count)
	c := reading(table.Data, f.Class)
	for i := range relocations {
		relocations[i].code(c, table.Type == elf.SHT_RELA)
	}
	return relocations, nil
}

// SetRelocations makes relocations the content of a REL or RELA section.
func (f *File) SetRelocations(table *Section, relocations []Relocation) error {
	if !table.IsRelocations() {
		return fmt.Errorf("section %q is neither REL nor RELA", table.Name)
	}
	data := make([]byte, len(relocations)*f.EntrySize(table.Type))
	c := writing(data, f.Class)
	for _, r := range relocations {
		if r.Addend != 0 && table.Type == elf.SHT_REL {
			return fmt.Errorf("section %q is REL, which holds no addend", table.Name)
		}
		r.code(c, table.Type == elf.SHT_RELA)
	}
	if c.overflow {
		return errTooWide
	}
	table.Data = data
	return nil
}

// EntrySize returns the size of an entry in a symbol or relocation table of f,
// and zero for any other type of section.
func (f *File) EntrySize(t elf.SectionType) int {
	switch size := sizesOf(f.Class); t {
	case elf.SHT_SYMTAB:
		return size.symbol
	case elf.SHT_REL:
		return size.rel
	case elf.SHT_RELA:
		return size.rela
	default:
		return 0
	}
}

func (s *Section) count(entrySize int) (int, error) {
	if entrySize == 0 || len(s.Data)%entrySize != 0 {
		return 0, advice.Damagedf("damaged zebin: section %q, of %d bytes, is not a table of %d-byte entries", s.Name, len(s.Data), entrySize)
	}
	return len(s.Data) / entrySize, nil
}
