package dump

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/isa/iga"
	"github.com/sonde-tools/sonde/zebin"
)

// Marks are comments that tie an offset in the tables to a place in a kernel's
// text. Being comments they follow any edit, and other tools pass over them.
// Comparing old and new code could not do as much, since the instructions that
// load two addresses are often identical.
const (
	relocationMark = "// @reloc "  // ends an instruction's line; gives the relocation's offset
	placeMark      = "// @offset " // has a line to itself; gives the next instruction's offset
)

// marks are the offsets in one kernel that something refers to, and by what.
type marks struct {
	relocations, places map[uint64][]string
}

// markAll adds marks to the texts, which are keyed by section.
func markAll(f *zebin.File, t tables, starts []start, texts map[int][]byte) {
	all := make(map[int]marks)
	for i := range texts {
		all[i] = marks{make(map[uint64][]string), make(map[uint64][]string)}
	}
	place := func(section int, offset uint64, what string) {
		if m, ok := all[section]; ok && offset != 0 {
			m.places[offset] = append(m.places[offset], what)
		}
	}
	short := func(name string) string { return plain(name[:min(len(name), 60)]) }
	var symbols []zebin.Symbol
	for _, table := range t.symbols { // there is at most one
		symbols = f.Resolve(table)
	}
	for _, s := range symbols {
		place(s.Section, s.Value, "start of "+short(s.Name))
		if s.Size > 0 {
			place(s.Section, s.Value+s.Size, "end of "+short(s.Name))
		}
	}
	for i, section := range f.Sections {
		for _, r := range t.relocations[i] {
			var s zebin.Symbol
			if int64(r.Symbol) < int64(len(symbols)) {
				s = symbols[r.Symbol]
			}
			if m, ok := all[int(section.Info)]; ok {
				m.relocations[r.Offset] = append(m.relocations[r.Offset], short(s.Name))
			}
			if r.Addend != 0 {
				place(s.Section, s.Value+uint64(r.Addend), "named in "+short(section.Name))
			}
		}
	}
	for _, s := range starts {
		place(s.Section, uint64(s.Offset), short(s.Key))
	}
	for i, m := range all {
		texts[i] = m.insert(texts[i], iga.Offsets(f.Sections[i].Data))
	}
}

// insert returns the text with marks, given where each instruction starts.
func (m marks) insert(text []byte, offsets []int) []byte {
	places, relocations := slices.Sorted(maps.Keys(m.places)), slices.Sorted(maps.Keys(m.relocations))
	out := make([]byte, 0, len(text)+64*(len(places)+len(relocations)))
	// A place comes before the instruction's labels, so that what is inserted
	// after one of them is inside a function that starts there.
	markPlaces := func(at uint64) {
		for ; len(places) > 0 && places[0] <= at; places = places[1:] {
			if places[0] == at {
				out = fmt.Appendf(out, "%s%d %s\n", placeMark, at, describe(m.places[at]))
			}
		}
	}
	next := 0
	for line := range bytes.Lines(text) {
		markPlaces(uint64(offsets[next]))
		line = bytes.TrimRight(line, "\r\n")
		out = append(out, line...)
		if instructions, _ := classify(line); instructions > 0 {
			next = min(next+instructions, len(offsets)-1)
			for ; len(relocations) > 0 && relocations[0] < uint64(offsets[next]); relocations = relocations[1:] {
				out = fmt.Appendf(out, " %s%d %s", relocationMark, relocations[0], describe(m.relocations[relocations[0]]))
			}
		}
		out = append(out, '\n')
	}
	markPlaces(uint64(offsets[next]))
	return out
}

func describe(users []string) string {
	users = slices.Compact(users)
	return strings.Join(users[:min(len(users), 3)], ", ")
}

// A spot is where a mark or label stands in a text.
type spot struct {
	line        int
	instruction int // the index of the one that it is on, or before
}

// An outline is what a kernel's text says of its offsets.
type outline struct {
	instructions        int
	marked              bool
	relocations, places map[uint64][]spot
	labels              map[uint64]spot // those named for an offset, as iga64 names them
}

func scanText(text []byte) outline {
	o := outline{relocations: make(map[uint64][]spot), places: make(map[uint64][]spot), labels: make(map[uint64]spot)}
	number, inComment := 0, false
	for line := range bytes.Lines(text) {
		number++
		var statement, comment []byte
		statement, comment, inComment = cutComments(line, inComment)
		count, label := classify(statement)
		here := spot{number, o.instructions}
		o.instructions += count
		if digits, ok := bytes.CutPrefix(label, []byte("L")); ok {
			if offset, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
				o.labels[offset] = here
			}
		}
		if count == 1 { // the mark of an instruction that is commented out goes with it
			findMarks(comment, relocationMark, here, o.relocations)
		}
		findMarks(comment, placeMark, here, o.places)
	}
	o.marked = len(o.relocations)+len(o.places) > 0
	return o
}

func findMarks(comment []byte, mark string, here spot, found map[uint64][]spot) {
	for {
		var ok bool
		if _, comment, ok = bytes.Cut(comment, []byte(mark)); !ok {
			return
		}
		digits := comment[:len(comment)-len(bytes.TrimLeft(comment, "0123456789"))]
		if offset, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
			found[offset] = append(found[offset], here)
		}
	}
}

// cutComments splits a line into what is outside comments and its // comment,
// and says whether a /* comment is open at its end.
func cutComments(line []byte, open bool) (statement, comment []byte, stillOpen bool) {
	for {
		if open {
			var closed bool
			if _, line, closed = bytes.Cut(line, []byte("*/")); !closed {
				return statement, nil, true
			}
		}
		slash := bytes.IndexByte(line, '/')
		switch {
		case slash < 0 && statement == nil:
			return line, nil, false
		case slash < 0:
			return append(statement, line...), nil, false
		case bytes.HasPrefix(line[slash:], []byte("//")):
			return append(statement, line[:slash]...), line[slash:], false
		}
		if open = bytes.HasPrefix(line[slash:], []byte("/*")); open {
			statement, line = append(append(statement, line[:slash]...), ' '), line[slash+2:]
		} else {
			statement, line = append(statement, line[:slash+1]...), line[slash+1:]
		}
	}
}

// classify returns how many instructions a line has, or the label that it is.
func classify(line []byte) (instructions int, label []byte) {
	line, _, _ = bytes.Cut(line, []byte("//"))
	line = bytes.TrimSpace(line)
	if len(line) == 0 || line[0] == '.' { // a directive
		return 0, nil
	}
	if label, ok := bytes.CutSuffix(line, []byte(":")); ok {
		return 0, label
	}
	// A semicolon parts two instructions, unless it is in a region: <8;8,1>.
	instructions = 1
	inRegion := false
	for _, c := range line[:len(line)-1] {
		switch {
		case c == '<' || c == '>':
			inRegion = c == '<'
		case c == ';' && !inRegion:
			instructions++
		}
	}
	return instructions, nil
}
