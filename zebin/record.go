package zebin

import (
	"debug/elf"
	"encoding/binary"
)

// sizes are those of the ELF records of one class.
type sizes struct{ header, section, symbol, rel, rela int }

func sizesOf(class elf.Class) sizes {
	if class == elf.ELFCLASS64 {
		return sizes{64, 64, 24, 16, 24}
	}
	return sizes{52, 40, 16, 8, 12}
}

// A codec reads or writes the fields of ELF records, so that each layout is
// stated once for both directions and both classes. Its caller has checked that
// the records fit.
type codec struct {
	rest     []byte
	wide     bool
	writes   bool
	overflow bool // a value was too large for its 32-bit field
}

func reading(data []byte, class elf.Class) *codec {
	return &codec{rest: data, wide: class == elf.ELFCLASS64}
}

func writing(data []byte, class elf.Class) *codec {
	return &codec{rest: data, wide: class == elf.ELFCLASS64, writes: true}
}

func field[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *codec, width int, v *T) {
	var bytes [8]byte
	if c.writes {
		binary.LittleEndian.PutUint64(bytes[:], uint64(*v))
		copy(c.rest[:width], bytes[:])
		c.overflow = c.overflow || width < 8 && uint64(*v)>>(8*width) != 0
	} else {
		copy(bytes[:], c.rest[:width])
		*v = T(binary.LittleEndian.Uint64(bytes[:]))
	}
	c.rest = c.rest[width:]
}

// word is a field as wide as an address.
func (c *codec) word(v *uint64) {
	if c.wide {
		field(c, 8, v)
	} else {
		field(c, 4, v)
	}
}

func (c *codec) skip(n int) { c.rest = c.rest[n:] }

// header is Elf_Ehdr, but for the bytes that never vary.
type header struct {
	Header
	version                           uint32
	entry                             uint64
	segmentOffset, sectionOffset      uint64
	size, segmentEntry, segments      uint16
	sectionEntry, sections, nameTable uint16
}

func (h *header) code(c *codec) {
	c.skip(elf.EI_CLASS)
	field(c, 1, &h.Class)
	c.skip(2)
	field(c, 1, &h.OSABI)
	field(c, 1, &h.ABIVersion)
	c.skip(elf.EI_NIDENT - elf.EI_PAD)
	field(c, 2, &h.Type)
	field(c, 2, &h.Machine)
	field(c, 4, &h.version)
	c.word(&h.entry)
	c.word(&h.segmentOffset)
	c.word(&h.sectionOffset)
	field(c, 4, &h.Flags)
	for _, v := range []*uint16{&h.size, &h.segmentEntry, &h.segments, &h.sectionEntry, &h.sections, &h.nameTable} {
		field(c, 2, v)
	}
}

// code is Elf_Shdr.
func (s *Section) code(c *codec, offset, size *uint64) {
	field(c, 4, &s.nameOffset)
	field(c, 4, &s.Type)
	c.word(&s.Flags)
	c.word(&s.Address)
	c.word(offset)
	c.word(size)
	field(c, 4, &s.Link)
	field(c, 4, &s.Info)
	c.word(&s.Align)
	c.word(&s.EntrySize)
}

// code is Elf_Sym.
func (s *Symbol) code(c *codec) {
	info, section := elf.ST_INFO(s.Binding, s.Type), uint16(s.Section)
	field(c, 4, &s.nameOffset)
	if !c.wide {
		c.word(&s.Value)
		c.word(&s.Size)
	}
	field(c, 1, &info)
	field(c, 1, &s.Other)
	field(c, 2, &section)
	if c.wide {
		c.word(&s.Value)
		c.word(&s.Size)
	}
	s.Binding, s.Type, s.Section = elf.ST_BIND(info), elf.ST_TYPE(info), int(section)
}

// code is Elf_Rel, or with an addend Elf_Rela.
func (r *Relocation) code(c *codec, withAddend bool) {
	c.word(&r.Offset)
	if c.wide {
		field(c, 4, &r.Type)
		field(c, 4, &r.Symbol)
	} else {
		field(c, 1, &r.Type)
		field(c, 3, &r.Symbol)
	}
	switch {
	case !withAddend:
	case c.wide:
		addend := uint64(r.Addend)
		field(c, 8, &addend)
		r.Addend = int64(addend)
	default:
		c.overflow = c.overflow || r.Addend != int64(int32(r.Addend))
		addend := uint32(r.Addend)
		field(c, 4, &addend)
		r.Addend = int64(int32(addend))
	}
}
