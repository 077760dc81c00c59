// Package zebin reads and writes the binaries of Intel's GPU compiler.
//
// A zebin is a relocatable ELF file with one .text.KERNEL section for each
// kernel, YAML metadata in .ze_info, and the device in .note.intelgt.compat.
// [Parse] followed by [File.Bytes] gives back the same bytes, gaps included,
// which is why the package has a reader of its own: debug/elf forgets the layout
// and does not write.
//
// Package dump turns a zebin into a directory that can be edited, and package
// zecode compares kernels.
package zebin

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

// Machine is EM_INTELGT.
const Machine elf.Machine = 205

// The section types that zebin adds to ELF.
const (
	SectionSPIRV     elf.SectionType = 0xff000009
	SectionZeInfo    elf.SectionType = 0xff000011
	SectionGTPinInfo elf.SectionType = 0xff000012
	SectionVISAAsm   elf.SectionType = 0xff000013
	SectionMisc      elf.SectionType = 0xff000014
	SectionPISA      elf.SectionType = 0xff000015
)

// TextPrefix, followed by a kernel's name, names the section of its code.
const TextPrefix = ".text."

// A File is a zebin. Change its fields and sections freely, then call
// [File.Bytes].
type File struct {
	Header

	// Sections are in the order of the section table, so the first is the null
	// section. Links and symbols refer to a section by its index here.
	Sections []*Section

	// NameTable is the index of the string table that holds section names.
	NameTable int

	image  []byte // what Parse was given
	parsed header
}

// A Header is the part of the ELF header that does not describe the layout.
type Header struct {
	Class      elf.Class
	OSABI      elf.OSABI
	ABIVersion uint8
	Type       elf.Type
	Machine    elf.Machine
	Flags      uint32
}

// A Section is an ELF section and its content.
type Section struct {
	Name      string
	Type      elf.SectionType
	Flags     uint64
	Address   uint64
	Link      uint32
	Info      uint32
	Align     uint64
	EntrySize uint64

	// Data is part of the slice given to [Parse]. To change it, assign another
	// slice.
	Data []byte

	// ZeroSize is the size of a section that takes no room in the file, such as
	// .bss.global.
	ZeroSize uint64

	nameOffset uint32

	// Where the section was parsed, if it was.
	parsedIn     *File
	index        int
	offset, size uint64
	wasInFile    bool
}

// IsKernel reports whether s holds GPU code.
func (s *Section) IsKernel() bool {
	return s.Type == elf.SHT_PROGBITS && (strings.HasPrefix(s.Name, TextPrefix) || s.Name == ".text")
}

// Offset returns where the section stood in the file that was parsed.
func (s *Section) Offset() uint64 { return s.offset }

func (s *Section) inFile() bool { return s.Type != elf.SHT_NOBITS && s.Type != elf.SHT_NULL }

// New returns a file with the header that Intel's compiler writes, the null
// section and a string table.
func New(class elf.Class) *File {
	return &File{
		Header:    Header{Class: class, ABIVersion: 1, Type: elf.ET_REL, Machine: Machine},
		Sections:  []*Section{{}, {Name: ".strtab", Type: elf.SHT_STRTAB, Data: []byte{0}}},
		NameTable: 1,
	}
}

// Section returns the first section of that name, or nil.
func (f *File) Section(name string) *Section {
	for _, s := range f.Sections {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// SectionOfType returns the first section of that type, or nil.
func (f *File) SectionOfType(t elf.SectionType) *Section {
	for _, s := range f.Sections {
		if s.Type == t {
			return s
		}
	}
	return nil
}

// Parse reads a zebin, and keeps data without copying or changing it. It checks
// the container only: a damaged table is reported by the method that reads it.
func Parse(data []byte) (*File, error) {
	if err := Identify(data).refusal(); err != nil {
		return nil, err
	}
	f := &File{image: data}
	class := elf.Class(data[elf.EI_CLASS])
	size := sizesOf(class)
	if class != elf.ELFCLASS32 && class != elf.ELFCLASS64 || elf.Data(data[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, advice.Damagedf("damaged zebin: it is not 32-bit or 64-bit little-endian ELF")
	}
	if len(data) < size.header {
		return nil, advice.Damagedf("truncated zebin: the header needs %d bytes, and the file has %d", size.header, len(data))
	}
	h := &f.parsed
	h.code(reading(data, class))
	f.Header, f.NameTable = h.Header, int(h.nameTable)

	if int(h.sectionEntry) != size.section || h.nameTable == 0 || h.nameTable >= h.sections {
		return nil, advice.Damagedf("damaged zebin: the header gives %d sections of %d bytes, with their names in section %d",
			h.sections, h.sectionEntry, h.nameTable)
	}
	table, ok := binread.Slice(data, h.sectionOffset, uint64(h.sections)*uint64(size.section))
	if !ok {
		return nil, advice.Damagedf("truncated zebin: the section table at offset %d runs past the end, at %d", h.sectionOffset, len(data))
	}
	if err := f.parseSections(table); err != nil {
		return nil, err
	}
	return f, nil
}

type extent struct{ offset, size uint64 }

func (f *File) parseSections(table []byte) error {
	sections := make([]Section, f.parsed.sections)
	f.Sections = make([]*Section, len(sections))
	c := reading(table, f.Class)
	extents := []extent{{0, uint64(sizesOf(f.Class).header)}, {f.parsed.sectionOffset, uint64(len(table))}}
	for i := range sections {
		s := &sections[i]
		f.Sections[i], s.parsedIn, s.index = s, f, i
		s.code(c, &s.offset, &s.size)
		if s.wasInFile = s.inFile(); !s.wasInFile {
			s.ZeroSize = s.size
			continue
		}
		var ok bool
		if s.Data, ok = binread.Slice(f.image, s.offset, s.size); !ok {
			return advice.Damagedf("truncated zebin: section %d (%d bytes at offset %d) runs past the end, at %d", i, s.size, s.offset, len(f.image))
		}
		if s.size > 0 {
			extents = append(extents, extent{s.offset, s.size})
		}
	}
	// ELF forbids overlap, with which an edit to one section would change another.
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.offset, b.offset) })
	for i, e := range extents[1:] {
		if extents[i].offset+extents[i].size > e.offset {
			return advice.Damagedf("damaged zebin: two parts of it overlap at offset %d", e.offset)
		}
	}
	names := newStringReader(sections[f.NameTable].Data, len(f.image))
	for i := range sections {
		var err error
		if sections[i].Name, err = names.at(sections[i].nameOffset); err != nil {
			return advice.Damagedf("damaged zebin: the name of section %d %w", i, err)
		}
	}
	return nil
}

// A stringReader reads names from an ELF string table.
type stringReader struct {
	table  string
	budget int
}

// newStringReader bounds the total length of the names by a multiple of the
// file's size, since any number of them may share one long string.
func newStringReader(table []byte, fileSize int) stringReader {
	return stringReader{string(table), 16*fileSize + 1<<16}
}

func (r *stringReader) at(offset uint32) (string, error) {
	if uint64(offset) < uint64(len(r.table)) {
		if name, _, ok := strings.Cut(r.table[offset:], "\x00"); ok {
			if r.budget -= len(name); r.budget < 0 {
				return "", errors.New("is one of too many that overlap")
			}
			return name, nil
		}
	}
	return "", fmt.Errorf("lies outside the string table, at offset %d", offset)
}

// intern returns the offset of name in the string table s: the given one if the
// name is still there, else that of a copy that it appends.
func (s *Section) intern(name string, offset uint32) (uint32, error) {
	if strings.ContainsRune(name, 0) {
		return 0, fmt.Errorf("the name %q holds a NUL", name)
	}
	if old, ok := binread.Slice(s.Data, uint64(offset), uint64(len(name))+1); ok && bytes.IndexByte(old, 0) == len(name) && string(old[:len(name)]) == name {
		return offset, nil
	}
	offset = uint32(len(s.Data))
	s.Data = append(append(s.Data, name...), 0)
	return offset, nil
}
