package dotnet

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// allIL returns the bytes from the first method's body to the end of the last, and
// their RVA. It reports false if they are not in one section.
func (m *Module) allIL() (rva uint32, il []byte, ok bool) {
	first, highest, last := uint32(math.MaxUint32), uint32(0), metadata.Token(0)
	for row := range m.Metadata.Rows(metadata.MethodDef) {
		method := metadata.MethodDef.Token(row + 1)
		if start := m.Metadata.BodyAddress(method); start != 0 {
			if first = min(first, start); start > highest {
				highest, last = start, method
			}
		}
	}
	if last.IsNil() {
		return 0, nil, true
	}
	il, _ = m.image.From(first)
	body, err := m.body(last)
	if size := int(highest-first) + body.Size; err == nil && size <= len(il) {
		return first, il[:size], true
	}
	return 0, nil, false
}

// checkBodies decodes only the methods whose bytes hold what looks like a doubtful use.
func (k *linker) checkBodies() {
	r := k.from.Metadata
	first, il, searchable := k.from.allIL()
	hits := k.searchIL(il)
	if searchable && len(hits) == 0 {
		return
	}
	for row := uint32(1); row <= r.Rows(metadata.TypeDef); row++ {
		for methodRow := range r.List(metadata.TypeDefMethods, row) {
			method := metadata.MethodDef.Token(methodRow)
			if start := r.BodyAddress(method); start != 0 && (!searchable || mayHold(il, int(start-first), hits)) {
				k.checkBody(metadata.TypeDef.Token(row), method)
			}
		}
	}
}

// mayHold reports whether the body at an offset has one of the hits in it.
func mayHold(il []byte, offset int, hits []int) bool {
	const tiny, hasClauses, fatHeader = 0x2, 0x8, 12
	i, _ := slices.BinarySearch(hits, offset)
	switch body := il[offset:]; {
	case i == len(hits) || len(body) == 0:
		return false
	case body[0]&3 == tiny:
		return hits[i] <= offset+int(body[0]>>2)
	case len(body) >= fatHeader && body[0]&hasClauses == 0:
		return hits[i] < offset+int(body[1]>>4)*4+int(binary.LittleEndian.Uint32(body[4:]))
	}
	parsed, _ := metadata.ParseBody(il[offset:], uint32(offset))
	return hits[i] < offset+parsed.Size+4 // the clauses may be aligned otherwise at its real address
}

// searchIL returns, in order, the offsets of all that could be a token in doubt,
// after an instruction to which the doubt matters.
func (k *linker) searchIL(il []byte) (hits []int) {
	for table, doubts := range k.doubts {
		if !k.hasDoubts[table] {
			continue
		}
		// A token ends with the number of its table.
		for at := 4; at < len(il); at++ {
			skipped := bytes.IndexByte(il[at:], byte(table))
			if skipped < 0 {
				break
			}
			at += skipped
			word := binary.LittleEndian.Uint32(il[at-4:])
			if row := int(word >> 8); row < len(doubts) && doubts[row] != 0 && doubts[row]&doubtsAt(metadata.Opcode(byte(word))) != 0 {
				hits = append(hits, at)
			}
		}
	}
	slices.Sort(hits)
	return hits
}
