package pe

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// The types of debug entry that lead to symbols.
const (
	DebugCodeView    = 2
	DebugEmbeddedPDB = 17
)

// A DebugEntry is one IMAGE_DEBUG_DIRECTORY.
type DebugEntry struct {
	Stamp  uint32
	Type   uint32
	Data   Range
	offset uint32
}

// DebugEntries reads the debug directory.
func (f *File) DebugEntries() ([]DebugEntry, error) {
	const entrySize = 28
	data, err := f.Bytes(f.Directories[DebugDirectory])
	if err != nil {
		return nil, fmt.Errorf("debug directory: %w", err)
	}
	in := binread.New("debug directory", data)
	entries := make([]DebugEntry, len(data)/entrySize)
	for i := range entries {
		in.Skip(4)
		e := DebugEntry{Stamp: in.U32()}
		in.Skip(4) // the version
		e.Type, e.Data.Size, e.Data.RVA, e.offset = in.U32(), in.U32(), in.U32(), in.U32()
		entries[i] = e
	}
	return entries, in.Err()
}

// DebugData returns an entry's data, which a file need not load.
func (f *File) DebugData(e DebugEntry) ([]byte, error) {
	if f.layout == Flat && e.offset != 0 {
		return f.read(uint64(e.offset), uint64(e.Data.Size))
	}
	return f.Bytes(e.Data)
}

// A CodeView entry names the PDB that belongs to an image.
type CodeView struct {
	GUID  [16]byte
	Age   uint32 // which a Windows PDB repeats
	Stamp uint32 // which a portable PDB repeats
	Path  string // on the machine that built it
}

// CodeViews returns the image's CodeView entries. A ReadyToRun image may have
// two: one for its IL and one for its machine code.
func (f *File) CodeViews() ([]CodeView, error) {
	entries, err := f.DebugEntries()
	var views []CodeView
	for _, e := range entries {
		if e.Type != DebugCodeView {
			continue
		}
		data, err := f.DebugData(e)
		if err != nil {
			return nil, fmt.Errorf("CodeView entry: %w", err)
		}
		in := binread.New("CodeView entry", data)
		if string(in.Bytes(4)) != "RSDS" {
			continue
		}
		view := CodeView{Stamp: e.Stamp}
		copy(view.GUID[:], in.Bytes(16))
		view.Age = in.U32()
		if in.Err() != nil {
			return nil, in.Err()
		}
		view.Path = string(binread.StringAt(in.Rest(), 0))
		views = append(views, view)
	}
	return views, err
}
