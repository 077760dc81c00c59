package coreclr

import (
	"bytes"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// A witness vouches that collectible code was already in its place when a stack was
// copied. A thread that has run on since may have left a method, which was then freed.
//
// The runtime gives code no serial number, so the evidence is that the same bytes were
// there before and are there now. An identical method could have come back after
// another, so a place that has been seen to be reused is not vouched for again soon.
type witness struct {
	heaps map[process.Addr]*heapCopy
}

// A heapCopy is a collectible code heap as the last two calls of Prepare found it.
type heapCopy struct {
	older, newer []byte
	// doubt is, for each word, the number of calls until its last reuse is forgotten.
	doubt []uint8
}

const (
	// maxWitnessed bounds a copy. Code beyond it is named only in threads that have not run since.
	maxWitnessed = 64 << 20
	lastingDoubt = 64
)

func (w *witness) renew(runtime *vm.VM) {
	if runtime.Target.Core != "" {
		return
	}
	v := runtime.View(runtime.Target.NewCache())
	first, heaps := w.heaps == nil, map[process.Addr]*heapCopy{}
	var total uint64
	for _, section := range v.Sections() {
		if !section.Collectible || !section.IsHeap() {
			continue
		}
		size := (uint64(max(v.Fork().Used(section).End, section.Start)-section.Start) + 7) &^ 7
		if total += size; total > maxWitnessed {
			break
		}
		now := make([]byte, size)
		if runtime.Target.Read(now, section.Start) != nil {
			continue
		}
		h := w.heaps[section.Start]
		if h == nil {
			if h = new(heapCopy); first { // no sample is older than the first call
				h.newer = now
			}
		}
		h.advance(now)
		heaps[section.Start] = h
	}
	// A heap that is gone may come back at the same address.
	for start, h := range w.heaps {
		if heaps[start] == nil && h.advance(make([]byte, len(h.newer))) {
			heaps[start] = h
		}
	}
	w.heaps = heaps
}

// advance takes in a new copy, and reports whether any word is in doubt.
func (h *heapCopy) advance(now []byte) (doubted bool) {
	h.older, h.newer = h.newer, now
	h.doubt = append(h.doubt, make([]uint8, max(len(h.older)/8-len(h.doubt), 0))...)
	for word := range h.doubt {
		h.doubt[word] = max(h.doubt[word], 1) - 1
		if at := 8 * word; at < len(h.older) && [8]byte(h.older[at:]) != [8]byte{} && (at >= len(now) || [8]byte(h.older[at:]) != [8]byte(now[at:])) {
			h.doubt[word] = lastingDoubt
		}
		doubted = doubted || h.doubt[word] > 0
	}
	return doubted
}

// vouches reports whether a site's code was there before a stack was copied, which
// was after the last call of Prepare or, for a sample, after the one before.
func (w *witness) vouches(s *site, afterLast bool) bool {
	h := w.heaps[s.code.Section.Start]
	if h == nil {
		return false
	}
	before := h.older
	if afterLast {
		before = h.newer
	}
	start, end := int(s.code.Start-s.code.Section.Start), int(s.code.End-s.code.Section.Start)
	if end > len(before) || !bytes.HasSuffix(before[:end], s.stamp) {
		return false
	}
	return !slices.ContainsFunc(h.doubt[min(start/8, len(h.doubt)):min(end/8, len(h.doubt))], func(calls uint8) bool { return calls > 0 })
}
