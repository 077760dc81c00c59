package zebin

import (
	"debug/elf"
	"encoding/binary"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

// NotesSection names the section that says which devices a zebin runs on.
const NotesSection = ".note.intelgt.compat"

const noteOwner = "IntelGT"

// A Note is an IntelGT note.
type Note struct {
	Type NoteType
	Data []byte
}

// A NoteType is the n_type of an IntelGT note.
type NoteType uint32

// The note types. All but NoteVersion hold a 32-bit number.
const (
	NoteProductFamily  NoteType = 1
	NoteCoreFamily     NoteType = 2
	NoteTargetMetadata NoteType = 3 // the generator, and the range of steppings
	NoteVersion        NoteType = 4 // of the format, as text
	NoteVISAABIVersion NoteType = 5
	NoteProductConfig  NoteType = 6 // the device's version: 12.55.8
)

// Notes reads the IntelGT notes. Only [NotesSection] is read, because
// .note.intelgt.metrics has the type of a note but not its form.
func (f *File) Notes() ([]Note, error) {
	s := f.Section(NotesSection)
	if s == nil {
		return nil, nil
	}
	var notes []Note
	for r := binread.New(NotesSection, s.Data); r.Len() > 0; r.Align(4) {
		ownerSize, dataSize, kind := r.U32(), r.U32(), NoteType(r.U32())
		owner := r.Bytes(uint64(ownerSize))
		r.Align(4)
		data := r.Bytes(uint64(dataSize))
		if r.Err() != nil {
			return nil, advice.Damagedf("damaged zebin: %w", r.Err())
		}
		if strings.EqualFold(string(owner), noteOwner+"\x00") {
			notes = append(notes, Note{kind, data})
		}
	}
	return notes, nil
}

// SetNotes makes notes the content of [NotesSection], which it adds if need be.
func (f *File) SetNotes(notes []Note) {
	var data []byte
	for _, n := range notes {
		for _, word := range []int{len(noteOwner) + 1, len(n.Data), int(n.Type)} {
			data = binary.LittleEndian.AppendUint32(data, uint32(word))
		}
		data = append(append(data, noteOwner+"\x00"...), n.Data...)
		data = append(data, make([]byte, -len(data)&3)...)
	}
	s := f.Section(NotesSection)
	if s == nil {
		s = &Section{Name: NotesSection, Type: elf.SHT_NOTE}
		f.Sections = append(f.Sections, s)
	}
	s.Data = data
}
