package zebin

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
)

var errTooWide = errors.New("a value is too large for a 32-bit zebin")

// Bytes returns the file's encoding, after adding new section names to the name
// table. While the sections keep their order and sizes the layout is the parsed
// one, so that only what was changed differs. Otherwise it is made anew.
func (f *File) Bytes() ([]byte, error) {
	switch {
	case f.Class != elf.ELFCLASS32 && f.Class != elf.ELFCLASS64:
		return nil, fmt.Errorf("a zebin cannot be of class %v", f.Class)
	case f.NameTable <= 0 || f.NameTable >= len(f.Sections):
		return nil, fmt.Errorf("the name table, section %d, does not exist", f.NameTable)
	case len(f.Sections) > 0xffff:
		return nil, fmt.Errorf("%d sections are more than the 65535 that a zebin holds", len(f.Sections))
	}
	for _, s := range f.Sections {
		var err error
		if s.nameOffset, err = f.Sections[f.NameTable].intern(s.Name, s.nameOffset); err != nil {
			return nil, err
		}
	}

	h := f.parsed
	offsets := make([]uint64, len(f.Sections))
	var out []byte
	if f.keepsLayout() {
		out = bytes.Clone(f.image)
		for i, s := range f.Sections {
			offsets[i] = s.offset
		}
	} else {
		if h.segments != 0 {
			return nil, errors.New("the sections of a loaded zebin, which has program headers, cannot change size")
		}
		out = f.layOut(&h, offsets)
	}

	h.Header, h.sections, h.nameTable = f.Header, uint16(len(f.Sections)), uint16(f.NameTable)
	table := writing(out[h.sectionOffset:], f.Class)
	for i, s := range f.Sections {
		size := s.ZeroSize
		if s.inFile() {
			size = uint64(copy(out[offsets[i]:], s.Data))
		}
		s.code(table, &offsets[i], &size)
	}
	if table.overflow {
		return nil, errTooWide
	}
	h.code(writing(out, f.Class))
	return out, nil
}

// keepsLayout reports whether every section still fits where it was parsed.
func (f *File) keepsLayout() bool {
	if f.image == nil || f.Class != f.parsed.Class || len(f.Sections) != int(f.parsed.sections) {
		return false
	}
	for i, s := range f.Sections {
		if s.parsedIn != f || s.index != i || s.inFile() && (!s.wasInFile || s.size != uint64(len(s.Data))) {
			return false
		}
	}
	return true
}

// layOut places the sections one after another, with the section table last as
// the compiler has it, and returns a blank file of that size.
func (f *File) layOut(h *header, offsets []uint64) []byte {
	const minAlign, maxAlign = 8, 4096
	size := sizesOf(f.Class)
	end := uint64(size.header)
	for i, s := range f.Sections {
		if s.Type != elf.SHT_NULL {
			offsets[i] = roundUp(end, min(max(s.Align, minAlign), maxAlign))
		}
		if s.inFile() {
			end = offsets[i] + uint64(len(s.Data))
		}
	}
	h.version, h.segmentOffset, h.sectionOffset = uint32(elf.EV_CURRENT), 0, roundUp(end, minAlign)
	h.size, h.sectionEntry = uint16(size.header), uint16(size.section)
	out := make([]byte, h.sectionOffset+uint64(len(f.Sections)*size.section))
	copy(out, elf.ELFMAG)
	out[elf.EI_DATA], out[elf.EI_VERSION] = byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)
	return out
}

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }
