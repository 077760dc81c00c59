package pclntab

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"fmt"
	"iter"
	"strings"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

// A module is the start of the runtime's moduledata, as words.
type module [48]uint64

// Where its fields are.
const (
	moduleTable       = 0
	moduleNames       = 1
	moduleMaxPC       = 21
	moduleText        = 22
	moduleFuncData118 = 38
	moduleFuncData120 = 40
)

// IsGo reports whether a file has Go code.
func IsGo(f *elf.File) bool {
	for _, name := range []string{".gopclntab", ".data.rel.ro.gopclntab", ".go.buildinfo", ".note.go.buildid"} {
		if s := f.Section(name); s != nil && s.Data != nil {
			return true
		}
	}
	for i := range f.Segments {
		if s := &f.Segments[i]; s.Type == stdelf.PT_NOTE && len(f.Sections) == 0 {
			for note := range elf.Notes(f.SegmentData(s), s.Align) {
				if note.Owner == "Go" {
					return true
				}
			}
		}
	}
	return false
}

// Version returns the release that built a file, such as "go1.26.1", or "".
func Version(f *elf.File) string {
	const magic, flagsAt, inline, textAt = "\xff Go buildinf:", 15, 1 << 1, 32
	var info []byte
	if s := f.Section(".go.buildinfo"); s != nil {
		info = s.Data
	} else if len(f.Sections) == 0 {
		for address := range search(f, stdelf.PF_W, []byte(magic)) {
			info = f.From(address)
			break
		}
	}
	if len(info) < textAt || string(info[:len(magic)]) != magic || info[flagsAt]&inline == 0 {
		return ""
	}
	r := binread.At("", info, textAt)
	text, _, _ := strings.Cut(strings.TrimPrefix(string(r.Bytes(r.ULEB())), "devel "), " ")
	return text
}

// ModuleFields returns the first words of the moduledata, as addresses of the
// file. Releases add fields, so a caller tells the one that it wants by what lies there.
func (t *Table) ModuleFields() []uint64 { return t.module[:] }

// findTable returns the address of the table. Before Go 1.26 an external linker
// merges it into .data.rel.ro in a position-independent file.
func findTable(f *elf.File) (uint64, error) {
	for _, name := range []string{".gopclntab", ".data.rel.ro.gopclntab"} {
		if s := f.Section(name); s != nil {
			return s.Addr, nil
		}
	}
	const afterVersion = "\xff\xff\xff\x00\x00"
	for address := range search(f, 0, []byte(afterVersion)) {
		address--
		r := binread.At(tableName, f.From(address), 7)
		if pointerSize := r.U8(); address%8 == 0 && pointerSize == 8 {
			r.Skip(24)
			if names := r.U64(); names >= headerSize && names <= 2*headerSize {
				return address, nil
			}
		}
	}
	return 0, fmt.Errorf("cannot find the %s", tableName)
}

// search yields the addresses of a pattern in the segments that have flags.
func search(f *elf.File, flags stdelf.ProgFlag, pattern []byte) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		// Data comes last, and is where the search mostly ends.
		for i := len(f.Segments) - 1; i >= 0; i-- {
			s := &f.Segments[i]
			if s.Type != stdelf.PT_LOAD || s.Flags&flags != flags {
				continue
			}
			data := f.SegmentData(s)
			for offset := 0; ; offset++ {
				n := bytes.Index(data[offset:], pattern)
				if n < 0 {
					break
				}
				if offset += n; !yield(s.Addr + uint64(offset)) {
					return
				}
			}
		}
	}
}

// findModule finds the moduledata, which has no symbol in a stripped file, by
// its first two fields: they point at the table and at its names.
func findModule(f *elf.File, table, names uint64) (m module, ok bool) {
	pattern := binary.LittleEndian.AppendUint64(nil, table+f.ImageBias)
	pattern = binary.LittleEndian.AppendUint64(pattern, names+f.ImageBias)
	for address := range search(f, stdelf.PF_W, pattern) {
		r := binread.New(tableName, f.From(address))
		for i := range m {
			m[i] = r.U64() - f.ImageBias
		}
		return m, true
	}
	// lld leaves pointers zero in the file, for the loader to fill in.
	for start, target := range relocations(f) {
		if target != table {
			continue
		}
		for address, target := range relocations(f) {
			if i := (address - start) / 8; i < uint64(len(m)) {
				m[i] = target
			}
		}
		return m, m[moduleTable] == table && m[moduleNames] == names
	}
	return m, false
}

// relocations yields the place and addend of each dynamic relocation.
func relocations(f *elf.File) iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		s := f.Section(".rela.dyn")
		if s == nil {
			return
		}
		for r := range elf.Relocations(s) {
			if !yield(r.Offset, uint64(r.Addend)) {
				return
			}
		}
	}
}

// findFuncData picks the field that points at go:func.*. Releases add fields
// before it without changing the table's magic, so each likely field is tried
// on some inline trees.
func (t *Table) findFuncData(m module) uint64 {
	first := moduleFuncData120
	if t.magic == magicGo118 {
		first = moduleFuncData118
	}
	var samples []Func
	for f := range t.Funcs() {
		if _, ok := f.funcDataOffset(FuncDataInlineTree); ok {
			if samples = append(samples, f); len(samples) == 16 {
				break
			}
		}
	}
fields:
	for _, base := range m[first:] {
		for _, f := range samples {
			if _, _, ok := f.inlinedCall(base, 0); !ok {
				continue fields
			}
		}
		return base
	}
	return 0
}
