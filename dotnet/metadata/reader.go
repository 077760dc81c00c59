// Package metadata reads ECMA-335 metadata: the tables and heaps of a .NET
// module or of a portable PDB, the signatures in them, and IL method bodies.
//
// Nothing is copied or decoded before it is asked for. A cell is read by its
// column and row, with the method that suits what the column holds:
//
//	name := r.String(metadata.TypeDefName, row)
//	base := r.Ref(metadata.TypeDefExtends, row)
//
// Package dotnet finds the metadata in a file, and resolves references from one
// assembly to another.
package metadata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/binread"
)

// Magic is how metadata starts, and so a portable PDB too.
const Magic = "BSJB"

// A Reader gives access to one metadata root. It is safe for concurrent use.
//
// A read that is out of range gives a zero value, and is remembered: see
// [Reader.Err].
type Reader struct {
	// Version is the root's version string, such as "v4.0.30319".
	Version string

	// Streams are all the root's streams, in order, whether understood or not.
	Streams []Stream

	strings, userStrings, blobs, guids []byte

	pdbID  []byte
	tables [tableCount]table
	sorted uint64 // a bit for each table that claims to be sorted by its key

	orders    sync.Map // Column to rowOrder, for look-ups that no sorted table serves
	documents sync.Map // a row of Document to its name
	fault     atomic.Pointer[error]
}

// A Stream is one named part of a metadata root.
type Stream struct {
	Name string
	Data []byte
}

type table struct {
	data    []byte
	rows    uint32
	stride  uint32
	offsets [maxColumns + 1]uint8 // of each column in a row, and of the row's end
}

// Parse reads the headers of the metadata root (II.24.2.1) that data starts
// with. The Reader, and every string and slice it returns, refers to data, which
// must not change.
func Parse(data []byte) (*Reader, error) {
	if !bytes.HasPrefix(data, []byte(Magic)) {
		return nil, errors.New("the metadata does not start with " + Magic)
	}
	in := binread.New("metadata root", data)
	in.Skip(12)
	version, _, _ := bytes.Cut(in.Bytes(uint64(in.U32())), []byte{0})
	r := &Reader{Version: string(version)}
	in.Skip(2)
	for range in.U16() {
		offset, size, name := uint64(in.U32()), uint64(in.U32()), in.CString()
		in.Skip(uint64(-(len(name) + 1) & 3))
		if in.Err() != nil {
			break
		}
		if offset+size > uint64(len(data)) {
			return nil, fmt.Errorf("the metadata stream %q runs past the end of the metadata", name)
		}
		r.Streams = append(r.Streams, Stream{name, data[offset : offset+size : offset+size]})
	}
	if err := in.Err(); err != nil {
		return nil, err
	}
	if err := r.bindStreams(); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) bindStreams() error {
	var tables []byte
	var rows [tableCount]uint32
	allWide := false
	for _, s := range r.Streams {
		switch s.Name {
		case "#~", "#-":
			tables = s.Data
		case "#Strings":
			r.strings = s.Data
		case "#US":
			r.userStrings = s.Data
		case "#Blob":
			r.blobs = s.Data
		case "#GUID":
			r.guids = s.Data
		case "#JTD":
			allWide = true
		case "#Pdb":
			// Index widths follow the row counts of the assembly that the PDB describes.
			in := binread.New("header", s.Data)
			r.pdbID = in.Bytes(20)
			in.Skip(4)
			if err := readRowCounts(&in, in.U64(), &rows); err != nil {
				return fmt.Errorf("the #Pdb stream: %w", err)
			}
		}
	}
	if tables == nil {
		return errors.New("the metadata has no stream of tables")
	}
	if err := r.layOut(tables, rows, allWide); err != nil {
		return fmt.Errorf("metadata tables: %w", err)
	}
	return nil
}

func readRowCounts(in *binread.Reader, present uint64, rows *[tableCount]uint32) error {
	for ; present != 0; present &= present - 1 {
		t, count := Table(bits.TrailingZeros64(present)), in.U32()
		if t >= tableCount || schema[t].name == "" {
			return fmt.Errorf("%v is not one that ECMA-335 defines", t)
		}
		if count > maxRow {
			return fmt.Errorf("%v claims %d rows, more than a token can name", t, count)
		}
		rows[t] = count
	}
	return in.Err()
}

// The heap flags of II.24.2.6.
const (
	wideStrings = 0x01
	wideGUIDs   = 0x02
	wideBlobs   = 0x04
	extraData   = 0x40
)

// layOut finds each table in the stream. rows holds the counts of tables that
// live elsewhere.
func (r *Reader) layOut(stream []byte, rows [tableCount]uint32, allWide bool) error {
	in := binread.New("header", stream)
	in.Skip(6)
	heaps := in.U8()
	in.Skip(1)
	present := in.U64()
	r.sorted = in.U64()
	if err := readRowCounts(&in, present, &rows); err != nil {
		return err
	}
	if heaps&extraData != 0 {
		in.Skip(4)
	}
	for ; present != 0; present &= present - 1 {
		id := Table(bits.TrailingZeros64(present))
		t := &r.tables[id]
		for i, c := range schema[id].columns {
			t.stride += 2
			if c.encoding != u16 && (allWide || c.isWide(heaps, &rows)) {
				t.stride += 2
			}
			t.offsets[i+1] = uint8(t.stride)
		}
		t.data = in.Bytes(uint64(rows[id]) * uint64(t.stride))
		if in.Err() != nil {
			return fmt.Errorf("%v, of %d rows, runs past the end of the stream", id, rows[id])
		}
		t.rows = rows[id]
	}
	return in.Err()
}

func (c columnSchema) isWide(heaps uint8, rows *[tableCount]uint32) bool {
	switch c.encoding {
	case str:
		return heaps&wideStrings != 0
	case guid:
		return heaps&wideGUIDs != 0
	case blob:
		return heaps&wideBlobs != 0
	case index:
		return rows[c.target] > 0xffff
	case list:
		pointers, ok := pointerColumn(c.target)
		return rows[c.target] > 0xffff || ok && rows[pointers.Table()] > 0xffff
	case coded:
		code := &codedIndexes[c.target]
		for _, t := range code.tables {
			if t != unused && rows[t] > 0xffff>>code.tagBits {
				return true
			}
		}
	}
	return c.encoding == u32
}

// Err returns the first read so far that was out of range, or nil. With tokens
// that came from the module itself, such a read means that it is corrupt.
func (r *Reader) Err() error {
	if err := r.fault.Load(); err != nil {
		return *err
	}
	return nil
}

func (r *Reader) fail(c Column, row uint32, problem string) {
	if r.fault.Load() == nil {
		err := fmt.Errorf("%v of row %d: %s", c, row, problem)
		r.fault.CompareAndSwap(nil, &err)
	}
}

// PDBID returns the GUID and stamp that tie a portable PDB to its assembly, or
// nil if r is not a PDB.
func (r *Reader) PDBID() []byte { return r.pdbID }

// Rows returns the number of rows in a table.
func (r *Reader) Rows(t Table) uint32 {
	if t >= tableCount {
		return 0
	}
	return r.tables[t].rows
}

// Has reports whether the token names a row that exists.
func (r *Reader) Has(t Token) bool { return t.Row()-1 < r.Rows(t.Table()) }

// Uint returns a cell as it is stored.
func (r *Reader) Uint(c Column, row uint32) uint32 {
	t := &r.tables[c.Table()]
	if row-1 >= t.rows {
		r.fail(c, row, "there is no such row")
		return 0
	}
	return t.cell(row, t.offsets[c.position()], t.offsets[c.position()+1])
}

func (t *table) cell(row uint32, start, end uint8) uint32 {
	at := int((row-1)*t.stride) + int(start)
	if end-start == 2 {
		return uint32(binary.LittleEndian.Uint16(t.data[at : at+2]))
	}
	return binary.LittleEndian.Uint32(t.data[at : at+4])
}

// Ref returns the row that a cell refers to, which may be nil.
func (r *Reader) Ref(c Column, row uint32) Token {
	value, s := r.Uint(c, row), c.schema()
	target := s.target
	if s.encoding == coded {
		code := &codedIndexes[s.target]
		tag := int(value & (1<<code.tagBits - 1))
		if tag >= len(code.tables) || code.tables[tag] == unused {
			r.fail(c, row, "its tag names no table")
			return 0
		}
		target, value = code.tables[tag], value>>code.tagBits
	}
	if value > r.tables[target].rows && (r.pdbID == nil || target >= Document || value > maxRow) {
		r.fail(c, row, "it refers to a row that does not exist")
		return 0
	}
	return target.Token(value)
}
