// Package elf reads little-endian ELF files in place: nothing is copied, and
// nothing but the headers is parsed until asked for.
//
// It stands in for debug/elf, which copies every section it reads and builds a
// string for every symbol (BenchmarkLookup compares the two). It takes that package's constants.
package elf

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// Magic starts every ELF file.
const Magic = elf.ELFMAG

// The machines that sonde has an instruction set for.
const (
	MachineAMD64 = elf.EM_X86_64
	MachineARM64 = elf.EM_AARCH64
)

// A File is a parsed ELF header with its two tables. It is safe for concurrent use.
type File struct {
	Name     string // for errors
	Data     []byte
	Is64     bool
	Type     elf.Type
	Machine  elf.Machine
	Flags    uint32
	Entry    uint64
	Segments []Segment
	Sections []Section // with the null section, so that ELF's indices apply

	// ImageBias is the load bias of an image copied from memory, where the
	// dynamic loader may have added it to the dynamic section's addresses.
	ImageBias uint64

	mapped *mapfile.File
}

// A Segment is a program header.
type Segment struct {
	Type                                elf.ProgType
	Flags                               elf.ProgFlag
	Offset, Addr, FileSize, Size, Align uint64
}

// A Section is a section header.
type Section struct {
	Name                      string
	Type                      elf.SectionType
	Flags                     elf.SectionFlag
	Link, Info                uint32
	Addr, Offset, Size, Align uint64
	// Data is the section as the file has it, compressed or not. It is nil for SHT_NOBITS.
	Data []byte
}

// Is reports whether data starts like an ELF file.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(Magic)) }

// Open maps and parses the file at path.
func Open(path string) (*File, error) {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Map(path, f)
}

// Map maps and parses an open file, which may be closed afterwards.
func Map(name string, file *os.File) (*File, error) { return mapWith(name, file, Parse) }

// MapSegments is Map for a file that ParseSegments reads.
func MapSegments(name string, file *os.File) (*File, error) {
	return mapWith(name, file, ParseSegments)
}

func mapWith(name string, file *os.File, parse func(string, []byte) (*File, error)) (*File, error) {
	mapped, err := mapfile.Map(file)
	if err != nil {
		return nil, err
	}
	f, err := parse(name, mapped.Data)
	if err != nil {
		mapped.Close()
		return nil, err
	}
	f.mapped = mapped
	return f, nil
}

// Info describes the file on disk as it was when it was mapped. It is nil for one that was not.
func (f *File) Info() fs.FileInfo {
	if f.mapped == nil {
		return nil
	}
	return f.mapped.Info
}

// Close unmaps a file that came from Open or Map.
func (f *File) Close() error {
	if f == nil {
		return nil
	}
	return f.mapped.Close()
}

// Parse parses a whole file. A section that lies outside it is an error.
func Parse(name string, data []byte) (*File, error) {
	f, tables, err := parseHeader(name, data)
	if err == nil {
		err = f.parseSegments(tables)
	}
	if err == nil {
		err = f.parseSections(tables)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// ParseSegments parses the header and the segments alone, which is all that a
// core, a truncated file or an image in memory has.
func ParseSegments(name string, data []byte) (*File, error) {
	f, tables, err := parseHeader(name, data)
	if err == nil {
		err = f.parseSegments(tables)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// tables is what the ELF header says of the program and section header tables.
type tables struct {
	phoff, shoff                              uint64
	phentsize, phnum, shentsize, shnum, names uint16
}

func parseHeader(name string, data []byte) (*File, tables, error) {
	var t tables
	if !Is(data) {
		return nil, t, fmt.Errorf("%s is not an ELF file", name)
	}
	r := binread.At(name, data, uint64(len(Magic)))
	class, order := elf.Class(r.U8()), elf.Data(r.U8())
	r.Seek(elf.EI_NIDENT)
	f := &File{Name: name, Data: data, Is64: class == elf.ELFCLASS64}
	f.Type, f.Machine = elf.Type(r.U16()), elf.Machine(r.U16())
	r.U32() // e_version
	f.Entry, t.phoff, t.shoff = f.Word(&r), f.Word(&r), f.Word(&r)
	f.Flags = r.U32()
	r.U16() // e_ehsize
	t.phentsize, t.phnum, t.shentsize, t.shnum, t.names = r.U16(), r.U16(), r.U16(), r.U16(), r.U16()
	switch {
	case r.Err() != nil:
		return nil, t, r.Err()
	case order == elf.ELFDATA2MSB:
		f.Machine = f.Machine>>8 | f.Machine<<8
		return nil, t, advice.Errorf("%s is for big-endian %s; sonde reads x86-64 and arm64", name, f.MachineName())
	case order != elf.ELFDATA2LSB || class != elf.ELFCLASS32 && class != elf.ELFCLASS64:
		return nil, t, advice.Damagedf("%s is corrupt: its ELF header has class %d and byte order %d", name, class, order)
	}
	return f, t, nil
}

// MachineName names the file's machine for an error message.
func (f *File) MachineName() string {
	name := strings.ToLower(strings.TrimPrefix(f.Machine.String(), "EM_"))
	switch f.Machine {
	case elf.EM_386:
		name = "i386"
	case MachineAMD64:
		name = "x86-64"
	case MachineARM64:
		name = "arm64"
	}
	if !f.Is64 {
		name += " (32-bit)"
	}
	return name
}

// Word reads an address or offset of the file's class.
func (f *File) Word(r *binread.Reader) uint64 {
	if f.Is64 {
		return r.U64()
	}
	return uint64(r.U32())
}

// sized picks a structure's size by the file's class.
func (f *File) sized(size32, size64 int) int {
	if f.Is64 {
		return size64
	}
	return size32
}

// table returns a reader at a header table, and its checked length.
func (f *File) table(what string, offset, count uint64, entrySize uint16, want int) (binread.Reader, int) {
	r := binread.At(f.Name+": "+what, f.Data, offset)
	if int(entrySize) != want {
		r.Failf("entries are %d bytes, expected %d (%w)", entrySize, want, advice.ErrDamaged)
	}
	n := r.Count(count, want)
	return r, n
}

func (f *File) parseSegments(t tables) error {
	const pnXNum = 0xffff
	count := uint64(t.phnum)
	if count == 0 {
		return nil
	}
	if count == pnXNum {
		count = f.extendedSegmentCount(t)
	}
	r, n := f.table("program headers", t.phoff, count, t.phentsize, f.sized(32, 56))
	f.Segments = make([]Segment, n)
	for i := range f.Segments {
		s := &f.Segments[i]
		s.Type = elf.ProgType(r.U32())
		if f.Is64 {
			s.Flags = elf.ProgFlag(r.U32())
		}
		s.Offset, s.Addr = f.Word(&r), f.Word(&r)
		f.Word(&r) // p_paddr
		s.FileSize, s.Size = f.Word(&r), f.Word(&r)
		if !f.Is64 {
			s.Flags = elf.ProgFlag(r.U32())
		}
		s.Align = f.Word(&r)
	}
	return r.Err()
}

// extendedSegmentCount finds the count that section 0 holds when e_phnum cannot.
// The kernel writes that section last, so a truncated core has lost it; but
// there the first segment's bytes follow the table, which gives its length.
func (f *File) extendedSegmentCount(t tables) uint64 {
	r := binread.At(f.Name, f.Data, t.shoff)
	if first, _ := f.section(&r); t.shoff != 0 && r.Err() == nil {
		return uint64(first.Info)
	}
	r = binread.At(f.Name, f.Data, t.phoff+uint64(f.sized(4, 8)))
	return (f.Word(&r) - t.phoff) / uint64(f.sized(32, 56))
}

func (f *File) section(r *binread.Reader) (s Section, name uint32) {
	name, s.Type = r.U32(), elf.SectionType(r.U32())
	s.Flags, s.Addr, s.Offset, s.Size = elf.SectionFlag(f.Word(r)), f.Word(r), f.Word(r), f.Word(r)
	s.Link, s.Info, s.Align, _ = r.U32(), r.U32(), f.Word(r), f.Word(r)
	return s, name
}

func (f *File) parseSections(t tables) error {
	if t.shoff == 0 {
		return nil
	}
	count, names := uint64(t.shnum), uint32(t.names)
	zero := binread.At(f.Name, f.Data, t.shoff)
	first, _ := f.section(&zero)
	if count == 0 {
		count = first.Size
	}
	if names == uint32(elf.SHN_XINDEX) {
		names = first.Link
	}
	r, n := f.table("section headers", t.shoff, count, t.shentsize, f.sized(40, 64))
	f.Sections = make([]Section, n)
	nameOffsets := make([]uint32, n)
	for i := range f.Sections {
		s := &f.Sections[i]
		if *s, nameOffsets[i] = f.section(&r); i == 0 { // it is reserved, and patchelf can leave a segment's header there
			*s, nameOffsets[i] = Section{}, 0
		}
		if s.Type == elf.SHT_NOBITS || s.Type == elf.SHT_NULL {
			continue
		}
		var ok bool
		if s.Data, ok = binread.Slice(f.Data, s.Offset, s.Size); !ok {
			return advice.Damagedf("%s is truncated or corrupt: section %d (%d bytes at %#x) ends past the file's %d bytes", f.Name, i, s.Size, s.Offset, len(f.Data))
		}
	}
	if r.Err() != nil || n == 0 {
		return r.Err()
	}
	if names >= uint32(n) {
		return advice.Damagedf("%s is corrupt: section names are said to be in section %d of %d", f.Name, names, n)
	}
	table := bytes.Clone(f.Sections[names].Data) // so that names outlive the mapping
	for i, offset := range nameOffsets {
		f.Sections[i].Name = binread.View(binread.StringAt(table, uint64(offset)))
	}
	return nil
}

// Section returns the first section of that name, or nil.
func (f *File) Section(name string) *Section {
	for i := range f.Sections {
		if f.Sections[i].Name == name {
			return &f.Sections[i]
		}
	}
	return nil
}

// SectionOfType returns the first section of that type, or nil.
func (f *File) SectionOfType(t elf.SectionType) *Section {
	for i := range f.Sections {
		if f.Sections[i].Type == t {
			return &f.Sections[i]
		}
	}
	return nil
}

// Segment returns the first segment of that type, or nil.
func (f *File) Segment(t elf.ProgType) *Segment {
	for i := range f.Segments {
		if f.Segments[i].Type == t {
			return &f.Segments[i]
		}
	}
	return nil
}

// SegmentData returns as much of a segment as the file holds.
func (f *File) SegmentData(s *Segment) []byte {
	start := min(s.Offset, uint64(len(f.Data)))
	return f.Data[start : start+min(s.FileSize, uint64(len(f.Data))-start)]
}

// From returns the file's bytes from a virtual address to the end of its
// loaded segment, or nil if the file has none there.
func (f *File) From(addr uint64) []byte {
	for i := range f.Segments {
		if s := &f.Segments[i]; s.Type == elf.PT_LOAD && addr-s.Addr < s.FileSize {
			data := f.SegmentData(s)
			return data[min(addr-s.Addr, uint64(len(data))):]
		}
	}
	return nil
}
