package metadata

import "bytes"

// Equal reports whether two modules declare and refer to the same things, by the
// same tokens. The addresses of method bodies and of fields' data do not count,
// so a module equals what the ReadyToRun compiler makes of it.
func (r *Reader) Equal(other *Reader) bool {
	if !bytes.Equal(r.guids, other.guids) || !bytes.Equal(r.strings, other.strings) || !bytes.Equal(r.blobs, other.blobs) {
		return false
	}
	const addressSize = 4 // it is the first column of both tables that have one
	for id := range r.tables {
		a, b := &r.tables[id], &other.tables[id]
		switch {
		case a.rows != b.rows || a.offsets != b.offsets:
			return false
		case bytes.Equal(a.data, b.data):
			continue
		case Table(id) != MethodDef && Table(id) != FieldRVA:
			return false
		}
		for at := uint32(0); at < uint32(len(a.data)); at += a.stride {
			if !bytes.Equal(a.data[at+addressSize:at+a.stride], b.data[at+addressSize:at+a.stride]) {
				return false
			}
		}
	}
	return bytes.Equal(r.userStrings, other.userStrings)
}
