package process

import (
	"cmp"
	"slices"
)

// A Batch reads many small ranges as they are now, in few system calls, and
// keeps its buffers for the next time. The zero value is ready, and is for one goroutine.
type Batch struct {
	order  []int32
	runs   []Range
	chunks []chunk
	room   []byte
	copies [][]byte
}

// Read returns a copy of each range, which is nil if the range is not wholly
// readable. The copies are valid until the next Read.
func (b *Batch) Read(t *Target, ranges []Range) [][]byte {
	// Copying a gap this short costs less than having the kernel look up one more range.
	const gap = 512
	b.order, b.runs, b.chunks = b.order[:0], b.runs[:0], b.chunks[:0]
	for i, r := range ranges {
		if r.Start < r.End && r.Size() <= maxRead {
			b.order = append(b.order, int32(i))
		}
	}
	slices.SortFunc(b.order, func(i, j int32) int { return cmp.Compare(ranges[i].Start, ranges[j].Start) })
	for _, i := range b.order {
		// A gap this short holds no whole page, so a run is readable if its ranges are.
		if last := len(b.runs) - 1; last >= 0 && ranges[i].Start <= b.runs[last].End+gap {
			b.runs[last].End = max(b.runs[last].End, ranges[i].End)
		} else {
			b.runs = append(b.runs, ranges[i])
		}
	}
	var total uint64
	for _, run := range b.runs {
		total += run.Size()
	}
	b.room = slices.Grow(b.room[:0], int(total))
	for _, run := range b.runs {
		start := len(b.room)
		b.room = b.room[:start+int(run.Size())]
		b.chunks = append(b.chunks, chunk{run.Start, b.room[start:]})
	}
	t.source.read(b.chunks)

	b.copies = slices.Grow(b.copies[:0], len(ranges))[:len(ranges)]
	clear(b.copies)
	run := 0
	for _, i := range b.order {
		r := ranges[i]
		for b.runs[run].End < r.End {
			run++
		}
		if view := b.chunks[run].from(r.Start); uint64(len(view)) >= r.Size() {
			b.copies[i] = view[:r.Size()]
		} else if r.Start > b.runs[run].Start { // the run was cut short, perhaps before this range
			if alone := make([]byte, r.Size()); t.Read(alone, r.Start) == nil {
				b.copies[i] = alone
			}
		}
	}
	return b.copies
}
