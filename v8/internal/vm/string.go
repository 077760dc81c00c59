package vm

import (
	"encoding/binary"
	"unicode/utf16"

	"github.com/sonde-tools/sonde/process"
)

// A run is consecutive characters of a string: Latin-1 if narrow, and otherwise UTF-16.
type run struct {
	addr   process.Addr
	length int
	narrow bool
}

func (r run) size() int {
	if r.narrow {
		return r.length
	}
	return 2 * r.length
}

func (h *Heap) isString(v Value) bool { return h.typeOf(v) < h.types.firstNonString }

// runs takes a string apart, be it a rope, a slice or outside the heap. It fails if the string is longer than limit.
func (h *Heap) runs(s Value, limit int) (runs []run, ok bool) {
	type piece struct {
		of         Value
		from, upTo int
	}
	const mostPieces = 1 << 16 // which also ends a cycle
	s = h.forwarded(s)
	if !h.isString(s) || h.int32(s, h.text.length) > limit {
		return nil, false
	}
	todo := []piece{{s, 0, h.int32(s, h.text.length)}}
	for n := 0; len(todo) > 0; n++ {
		p := todo[len(todo)-1]
		todo, p.of = todo[:len(todo)-1], h.forwarded(p.of)
		t := h.typeOf(p.of)
		if n == mostPieces || t >= h.types.firstNonString || p.from < 0 || p.upTo < p.from || p.upTo > h.int32(p.of, h.text.length) {
			return nil, false
		}
		chars := p.of.at(h.text.chars)
		switch t & h.text.shapeMask {
		case h.text.cons:
			first := h.forwarded(h.field(p.of, h.text.first))
			split := h.int32(first, h.text.length)
			if p.upTo > split {
				todo = append(todo, piece{h.field(p.of, h.text.second), max(p.from-split, 0), p.upTo - split})
			}
			if p.from < split {
				todo = append(todo, piece{first, p.from, min(p.upTo, split)})
			}
		case h.text.thin:
			todo = append(todo, piece{h.field(p.of, h.text.actual), p.from, p.upTo})
		case h.text.sliced:
			offset, _ := h.field(p.of, h.text.offset).Smi()
			todo = append(todo, piece{h.field(p.of, h.text.parent), p.from + offset, p.upTo + offset})
		case h.text.external:
			if t&uncachedStringBit != 0 { // only a virtual call tells where its characters are
				return nil, false
			}
			chars = process.Addr(h.field(p.of, externalStringData))
			fallthrough
		case h.text.flat:
			skipped := run{chars, p.from, t&h.text.narrow != 0}
			runs = append(runs, run{chars + process.Addr(skipped.size()), p.upTo - p.from, skipped.narrow})
		default:
			return nil, false
		}
	}
	return runs, true
}

// name reads a short string.
func (h *Heap) name(s Value) (string, bool) {
	const longest = 4096
	runs, ok := h.runs(s, longest)
	var units []uint16
	for _, r := range runs {
		data := h.Bytes(r.addr, r.size())
		if len(data) < r.size() {
			return "", false
		}
		units = appendUnits(units, data, r.narrow)
	}
	return string(utf16.Decode(units)), ok
}

func appendUnits(units []uint16, data []byte, narrow bool) []uint16 {
	if narrow {
		for _, c := range data {
			units = append(units, uint16(c))
		}
		return units
	}
	for ; len(data) >= 2; data = data[2:] {
		units = append(units, binary.LittleEndian.Uint16(data))
	}
	return units
}
