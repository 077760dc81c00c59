package elf

import (
	"debug/elf"
	"iter"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Note is one entry of a note section or segment.
type Note struct {
	Owner string
	Type  uint32
	Data  []byte
}

// Notes yields the notes in data, up to the first that is malformed. Align is
// that of the section or segment; all but 8 mean 4.
func Notes(data []byte, align uint64) iter.Seq[Note] {
	step := 4
	if align == 8 {
		step = 8
	}
	return func(yield func(Note) bool) {
		for r := binread.New("notes", data); r.Len() > 0; r.Align(step) {
			ownerSize, dataSize, kind := r.U32(), r.U32(), r.U32()
			owner := binread.StringAt(r.Bytes(uint64(ownerSize)), 0)
			r.Align(step)
			note := Note{string(owner), kind, r.Bytes(uint64(dataSize))}
			if r.Err() != nil || !yield(note) {
				return
			}
		}
	}
}

// BuildID returns a copy of the GNU build ID, or nil.
func (f *File) BuildID() []byte {
	for i := range f.Sections {
		if s := &f.Sections[i]; s.Type == elf.SHT_NOTE {
			if id := BuildIDIn(s.Data, s.Align); id != nil {
				return id
			}
		}
	}
	for i := range f.Segments {
		if s := &f.Segments[i]; s.Type == elf.PT_NOTE {
			if id := BuildIDIn(f.SegmentData(s), s.Align); id != nil {
				return id
			}
		}
	}
	return nil
}

// BuildIDIn returns a copy of the GNU build ID among some notes, or nil.
func BuildIDIn(notes []byte, align uint64) []byte {
	const ntGNUBuildID = 3
	for note := range Notes(notes, align) {
		if note.Owner == "GNU" && note.Type == ntGNUBuildID && len(note.Data) > 0 {
			return append([]byte(nil), note.Data...)
		}
	}
	return nil
}
