package metadata

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/internal/binread"
)

// String returns a cell's text from the #Strings heap.
func (r *Reader) String(c Column, row uint32) string {
	offset := r.Uint(c, row)
	if uint64(offset) < uint64(len(r.strings)) {
		if n := bytes.IndexByte(r.strings[offset:], 0); n >= 0 {
			return binread.View(r.strings[offset:][:n])
		}
	}
	if offset != 0 {
		r.fail(c, row, "its text lies outside the #Strings heap")
	}
	return ""
}

// Blob returns a cell's bytes from the #Blob heap.
func (r *Reader) Blob(c Column, row uint32) []byte {
	b, ok := r.BlobAt(r.Uint(c, row))
	if !ok {
		r.fail(c, row, "its bytes lie outside the #Blob heap")
	}
	return b
}

// BlobAt returns the entry at an offset in the #Blob heap, and whether there is
// one. Blobs of a portable PDB refer to each other in this way.
func (r *Reader) BlobAt(offset uint32) ([]byte, bool) {
	if offset == 0 {
		return nil, true
	}
	return heapEntry(r.blobs, offset)
}

func heapEntry(heap []byte, offset uint32) ([]byte, bool) {
	if uint64(offset) >= uint64(len(heap)) {
		return nil, false
	}
	if size := uint32(heap[offset]); size < 0x80 { // as nearly all are
		return binread.Slice(heap, uint64(offset)+1, uint64(size))
	}
	in := binread.New("heap", heap[offset:])
	b := in.Bytes(uint64(compressed.Uint(&in)))
	return b, in.Err() == nil
}

// A GUID is stored as Windows stores it, with its first three parts in
// little-endian order.
type GUID [16]byte

func (g GUID) String() string {
	le := binary.LittleEndian
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x", le.Uint32(g[:]), le.Uint16(g[4:]), le.Uint16(g[6:]), g[8:10], g[10:])
}

// GUID returns a cell's value from the #GUID heap.
func (r *Reader) GUID(c Column, row uint32) GUID {
	end := uint64(r.Uint(c, row)) * 16
	if end > uint64(len(r.guids)) {
		r.fail(c, row, "its value lies outside the #GUID heap")
	} else if end > 0 {
		return GUID(r.guids[end-16 : end])
	}
	return GUID{}
}

// UserStringBytes returns the UTF-16 of the literal that a [UserString] token
// names. Unlike [Reader.UserString], it keeps unpaired surrogates.
func (r *Reader) UserStringBytes(t Token) ([]byte, error) {
	b, ok := heapEntry(r.userStrings, t.Row())
	if !ok || t.Table() != UserString {
		return nil, fmt.Errorf("the token %v names no entry of the #US heap", t)
	}
	return b[:len(b)&^1], nil // the odd last byte only hints at how to sort
}

// UserString returns the literal that a [UserString] token names.
func (r *Reader) UserString(t Token) (string, error) {
	b, err := r.UserStringBytes(t)
	units := make([]uint16, len(b)/2)
	for i := range units {
		units[i] = binary.LittleEndian.Uint16(b[2*i:])
	}
	return string(utf16.Decode(units)), err
}
