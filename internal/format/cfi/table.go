// Package cfi reads call frame information: .eh_frame (LSB Core, "Exception
// Frames") and .debug_frame (DWARF 5, section 6.4), for 64-bit targets.
// Addresses are the file's own, before the load bias.
package cfi

import (
	stdelf "debug/elf"
	"encoding/binary"
	"iter"
	"sort"
	"sync"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/interval"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// A Table is one section of call frame information. It is safe for concurrent use.
type Table struct {
	name  string
	data  []byte
	addr  uint64
	debug bool

	// search is .eh_frame_hdr's sorted pairs of function and FDE, as offsets from searchBase.
	search     []byte
	searchBase uint64

	cies  sync.Map // *CIE by offset
	once  mapfile.Once
	index interval.Index[uint64] // FDE offsets, where there is no search table
}

// EHFrame returns the table in the bytes of .eh_frame, which are at addr.
func EHFrame(name string, data []byte, addr uint64) *Table {
	return &Table{name: name + ": .eh_frame", data: data, addr: addr}
}

// DebugFrame returns the table in the bytes of .debug_frame.
func DebugFrame(name string, data []byte) *Table {
	return &Table{name: name + ": .debug_frame", data: data, debug: true}
}

// Loaded returns a linked file's .eh_frame, or nil. It needs no section headers if there is a PT_GNU_EH_FRAME.
func Loaded(f *elf.File) *Table {
	var t *Table
	if s := f.Section(".eh_frame"); s != nil && s.Data != nil {
		t = EHFrame(f.Name, s.Data, s.Addr)
	}
	header := f.Segment(stdelf.PT_GNU_EH_FRAME)
	if header == nil {
		return t
	}
	r := binread.New(f.Name, f.SegmentData(header))
	version, framesEncoding, countEncoding, searchEncoding := r.U8(), r.U8(), r.U8(), r.U8()
	frames := Pointer(&r, framesEncoding, header.Addr)
	if version != 1 || r.Err() != nil {
		return t
	}
	if t == nil {
		t = EHFrame(f.Name, f.From(frames), frames)
	}
	if searchEncoding == encodingDataRelative|encodingSigned4 {
		count := r.Count(Pointer(&r, countEncoding, header.Addr), 8)
		t.search, t.searchBase = r.Bytes(8*uint64(count)), header.Addr
	}
	return t
}

// Find returns the FDE that covers an address. A nil table has none.
func (t *Table) Find(pc uint64) (fde FDE, found bool, err error) {
	if t == nil {
		return fde, false, nil
	}
	offset, ok := t.offsetFor(pc)
	if !ok {
		return fde, false, nil
	}
	r := binread.At(t.name, t.data, offset)
	fde, ok, err = t.next(&r)
	return fde, ok && err == nil && fde.Start <= pc && pc < fde.End, err
}

func (t *Table) offsetFor(pc uint64) (uint64, bool) {
	if len(t.search) == 0 {
		t.once.Do(func() {
			for fde, err := range t.FDEs() {
				if err == nil && fde.Start != 0 { // the linker leaves discarded functions at 0
					t.index.Add(fde.Start, fde.End, fde.Offset)
				}
			}
			t.index.Seal()
		})
		return t.index.Find(pc)
	}
	field := func(offset int) uint64 {
		return t.searchBase + uint64(int32(binary.LittleEndian.Uint32(t.search[offset:])))
	}
	i := sort.Search(len(t.search)/8, func(i int) bool { return field(8*i) > pc }) - 1
	if i < 0 {
		return 0, false
	}
	return field(8*i+4) - t.addr, true
}

// FDEs yields every FDE in the order of the section. One that is malformed
// yields an error; the others follow unless its length was wrong too.
func (t *Table) FDEs() iter.Seq2[FDE, error] {
	return func(yield func(FDE, error) bool) {
		for r := binread.New(t.name, t.data); r.Len() > 0; {
			if fde, ok, err := t.next(&r); (ok || err != nil) && !yield(fde, err) {
				return
			}
		}
	}
}
