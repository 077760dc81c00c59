package elf

import (
	"debug/elf"

	"github.com/sonde-tools/sonde/internal/binread"
)

// Versions are the GNU symbol versions of a file's .dynsym.
type Versions struct {
	Defined []string // the versions that the file defines, in its order

	indices []byte
	names   map[uint16]string
}

// Versions reads the version sections, as far as they are well formed.
func (f *File) Versions() Versions {
	v := Versions{names: map[uint16]string{}}
	if s := f.SectionOfType(elf.SHT_GNU_VERSYM); s != nil {
		v.indices = s.Data
	}
	if s := f.SectionOfType(elf.SHT_GNU_VERDEF); s != nil {
		const base = 1 // VER_FLG_BASE: the file's own name
		eachLinked(s, 0, 16, func(r binread.Reader, at uint64) {
			r.Skip(2)
			flags, index := r.U16(), r.U16()
			r.Skip(6)
			r.Seek(at + uint64(r.U32()))
			if name := f.LinkedString(s, uint64(r.U32())); r.Err() == nil && flags&base == 0 {
				v.names[index], v.Defined = name, append(v.Defined, name)
			}
		})
	}
	if s := f.SectionOfType(elf.SHT_GNU_VERNEED); s != nil {
		budget := len(s.Data) // lists may be made to share their entries
		eachLinked(s, 0, 12, func(r binread.Reader, at uint64) {
			r.Skip(8)
			if first := at + uint64(r.U32()); budget > 0 {
				eachLinked(s, first, 12, func(r binread.Reader, _ uint64) {
					r.Skip(6)
					index := r.U16()
					v.names[index] = f.LinkedString(s, uint64(r.U32()))
					budget--
				})
			}
		})
	}
	return v
}

// eachLinked visits a list of records, each with the distance to the next at nextField.
func eachLinked(s *Section, at, nextField uint64, visit func(r binread.Reader, at uint64)) {
	for {
		r := binread.At(s.Name, s.Data, at+nextField)
		next := r.U32()
		if r.Err() != nil {
			return
		}
		if visit(binread.At(s.Name, s.Data, at), at); next == 0 {
			return
		}
		at += uint64(next)
	}
}

// LinkedString returns a copy of a string in the table that s links to.
func (f *File) LinkedString(s *Section, offset uint64) string {
	if int(s.Link) >= len(f.Sections) {
		return ""
	}
	const longest = 1 << 16
	table := f.Sections[s.Link].Data
	return string(binread.StringAt(table[:min(uint64(len(table)), offset+longest)], offset))
}

// Of returns the version of a dynamic symbol, if it has one, and whether a new
// link would bind to it.
func (v *Versions) Of(symbol int) (name string, isDefault bool) {
	const hidden = 0x8000
	if 2*symbol+2 > len(v.indices) {
		return "", true
	}
	r := binread.At("", v.indices, 2*uint64(symbol))
	index := r.U16()
	return v.names[index&^hidden], index&hidden == 0
}
