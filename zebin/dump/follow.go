package dump

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/isa/iga"
)

// A follower says where an offset of a kernel is after an edit, or why it cannot.
type follower interface {
	// place follows the start or end of something.
	place(offset uint64) (uint64, error)

	// relocation follows a field of an instruction.
	relocation(offset uint64, width int) (uint64, error)
}

// instructionAt returns the index of the instruction that holds offset.
func instructionAt(offsets []int, offset uint64) int {
	i, exact := slices.BinarySearch(offsets, int(min(offset, maxSize)))
	if !exact {
		i--
	}
	return i
}

// byMarks follows an edit of text that Unpack marked.
type byMarks struct {
	outline
	file                   string
	old, new               []byte
	oldOffsets, newOffsets []int
}

func (m *byMarks) find(spots []spot, mark string, offset uint64) (spot, error) {
	switch len(spots) {
	case 0:
		return spot{}, fmt.Errorf(`its mark, "%s%d", is gone from %s`, mark, offset, m.file)
	case 1:
		return spots[0], nil
	default:
		return spot{}, advice.Errorf("its mark is on lines %d and %d of %s; leave it on one", spots[0].line, spots[1].line, m.file)
	}
}

func (m *byMarks) place(offset uint64) (uint64, error) {
	switch {
	case offset == 0:
		return 0, nil
	case offset == uint64(len(m.old)) && len(m.places[offset]) == 0: // in padding that has no text
		return uint64(len(m.new)), nil
	}
	s, err := m.find(m.places[offset], placeMark, offset)
	return uint64(m.newOffsets[s.instruction]), err
}

func (m *byMarks) relocation(offset uint64, width int) (uint64, error) {
	s, err := m.find(m.relocations[offset], relocationMark, offset)
	if len(m.relocations[offset]) == 0 {
		return 0, advice.Errorf("%w; if its instruction was removed, remove this line too", err)
	} else if err != nil {
		return 0, err
	}
	i := instructionAt(m.oldOffsets, offset)
	if i+1 == len(m.oldOffsets) {
		return 0, errors.New("it lies outside the kernel")
	}
	old, new := m.old[m.oldOffsets[i]:m.oldOffsets[i+1]], m.new[m.newOffsets[s.instruction]:m.newOffsets[s.instruction+1]]
	field := int(offset) - m.oldOffsets[i]
	end := min(field+width, len(old))
	if len(old) != len(new) || !bytes.Equal(old[field:end], new[field:end]) {
		return 0, fmt.Errorf("the operand that it fills in, on line %d of %s, was changed or compacted", s.line, m.file)
	}
	return uint64(m.newOffsets[s.instruction] + field), nil
}

// byBytes follows an edit that left no marks, as one of a raw kernel. What is
// before the first changed instruction stays, and what is after the last moves.
type byBytes struct {
	file     string
	old, new []byte
	offsets  []int // of old, up to its padding
	inPlace  bool  // every instruction starts where it did
	prefix   int   // where the common start ends, in old
	suffix   int   // where the common end starts, in old
	growth   int
}

func newByBytes(file string, old, new []byte) *byBytes {
	a, b := withoutPadding(old), withoutPadding(new)
	same := func(i, j int) bool { return bytes.Equal(old[a[i]:a[i+1]], new[b[j]:b[j+1]]) }
	lastA, lastB := len(a)-1, len(b)-1
	head, tail := 0, 0
	for head < min(lastA, lastB) && same(head, head) {
		head++
	}
	for tail < min(lastA, lastB) && same(lastA-1-tail, lastB-1-tail) {
		tail++
	}
	return &byBytes{file, old, new, a, slices.Equal(a, b), a[head], a[lastA-tail], b[lastB] - a[lastA]}
}

// withoutPadding returns the offsets of code's instructions, up to the zeros at its end.
func withoutPadding(code []byte) []int {
	offsets := iga.Offsets(code)
	for n := len(offsets); n > 1 && isZero(code[offsets[n-2]:offsets[n-1]]); n-- {
		offsets = offsets[:n-1]
	}
	return offsets
}

// follow moves an offset in the range from start to end, which is empty for a place.
func (b *byBytes) follow(offset uint64, start, end int) (uint64, error) {
	before, after := end <= b.prefix, start >= b.suffix
	switch {
	case before && (!after || b.growth == 0):
		return offset, nil
	case after && !before && start+b.growth >= 0:
		return uint64(int64(offset) + int64(b.growth)), nil
	default:
		return 0, advice.Errorf("it lies among the changes to %s, which has no marks; correct the offsets and pack with %v", b.file, advice.KeepOffsets)
	}
}

func (b *byBytes) place(offset uint64) (uint64, error) {
	if offset == 0 || b.inPlace {
		return offset, nil
	}
	at := int(min(offset, maxSize))
	return b.follow(offset, at, at)
}

func (b *byBytes) relocation(offset uint64, _ int) (uint64, error) {
	i := instructionAt(b.offsets, offset)
	if i+1 == len(b.offsets) {
		return 0, errors.New("it lies outside the kernel's code")
	}
	start, end := b.offsets[i], b.offsets[i+1]
	if b.inPlace && bytes.Equal(b.old[start:end], b.new[start:end]) {
		return offset, nil
	}
	return b.follow(offset, start, end)
}

// byLabels checks the text of a directory from ocloc, where the old code is not
// known. Each label is named for the offset that it had, so the labels show
// whether code has moved. They cannot show whether the tables were corrected for
// that, so nothing is moved.
type byLabels struct {
	file   string
	labels []uint64
	moved  map[uint64]bool
}

func newByLabels(file string, o outline, offsets []int) *byLabels {
	l := &byLabels{file, slices.Sorted(maps.Keys(o.labels)), make(map[uint64]bool)}
	for was, s := range o.labels {
		l.moved[was] = uint64(offsets[s.instruction]) != was
	}
	return l
}

func (l *byLabels) place(offset uint64) (uint64, error) {
	after, exact := slices.BinarySearch(l.labels, offset)
	around := l.labels[max(after-1, 0):min(after+1, len(l.labels))]
	if exact {
		around = l.labels[after : after+1]
	}
	for _, label := range around {
		if l.moved[label] && offset != 0 {
			return 0, advice.Errorf("code has moved at L%d in %s, and a directory from ocloc does not say what went where; "+
				"edit one from `sonde zebin unpack`, or correct the offsets and pack with %v", label, l.file, advice.KeepOffsets)
		}
	}
	return offset, nil
}

func (l *byLabels) relocation(offset uint64, _ int) (uint64, error) { return l.place(offset) }

// unmoved takes offsets as they are given.
type unmoved struct{}

func (unmoved) place(offset uint64) (uint64, error)             { return offset, nil }
func (unmoved) relocation(offset uint64, _ int) (uint64, error) { return offset, nil }
