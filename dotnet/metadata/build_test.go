package metadata

import (
	"encoding/binary"
	"maps"
	"slices"
)

// A builder writes metadata that no compiler would. Every index takes two bytes.
type builder struct {
	stream         string
	strings, blobs []byte
	rows           map[Table][][]uint32
}

func newBuilder() *builder {
	return &builder{stream: "#~", strings: []byte{0}, blobs: []byte{0}, rows: map[Table][][]uint32{}}
}

// add takes a row's cells: an int, a string, a []byte or a Token each.
func (b *builder) add(t Table, cells ...any) Token {
	row := make([]uint32, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case int:
			row[i] = uint32(cell)
		case string:
			row[i], b.strings = uint32(len(b.strings)), append(append(b.strings, cell...), 0)
		case []byte:
			row[i], b.blobs = uint32(len(b.blobs)), append(binary.BigEndian.AppendUint16(b.blobs, 0x8000|uint16(len(cell))), cell...)
		case Token:
			row[i], _ = schema[t].columns[i].encode(cell)
		}
	}
	b.rows[t] = append(b.rows[t], row)
	return t.Token(uint32(len(b.rows[t])))
}

func (b *builder) bytes() []byte {
	le := binary.LittleEndian
	var present uint64
	var counts, cells []byte
	for _, t := range slices.Sorted(maps.Keys(b.rows)) {
		present, counts = present|1<<t, le.AppendUint32(counts, uint32(len(b.rows[t])))
		for _, row := range b.rows[t] {
			for i, cell := range row {
				if schema[t].columns[i].encoding == u32 {
					cells = le.AppendUint32(cells, cell)
				} else {
					cells = le.AppendUint16(cells, uint16(cell))
				}
			}
		}
	}
	tables := slices.Concat(le.AppendUint64(make([]byte, 8), present), make([]byte, 8), counts, cells)

	root := []byte(Magic + "\x01\x00\x01\x00\x00\x00\x00\x00\x04\x00\x00\x00v4\x00\x00\x00\x00\x03\x00")
	offset := len(root) + 3*8 + 4 + 12 + 8
	for _, s := range []Stream{{b.stream + "\x00\x00", tables}, {"#Strings\x00\x00\x00\x00", b.strings}, {"#Blob\x00\x00\x00", b.blobs}} {
		root = append(le.AppendUint32(le.AppendUint32(root, uint32(offset)), uint32(len(s.Data))), s.Name...)
		offset += len(s.Data)
	}
	return slices.Concat(root, tables, b.strings, b.blobs)
}
