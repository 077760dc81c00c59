package coreclr

import (
	"bytes"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// A codeHistory verifies that collectible code was already in its place when a stack was
// copied. A thread that has run on since may have left a method, which was then freed.
//
// The runtime gives code no serial number, so the evidence is that the same bytes, of the same
// name, were there before and are there now. An identical method could have come back after
// another, so a place that has been seen to be reused is not trusted again soon.
type codeHistory struct {
	heaps map[process.Addr]*heapCopy
}

// A heapCopy is a collectible code heap as the last two calls of Prepare found it.
type heapCopy struct {
	older, newer heapState
	// doubt is, for each word, the number of calls until its last reuse is forgotten.
	doubt []uint8
}

type heapState struct {
	bytes []byte
	names map[process.Addr]string // of dynamic methods, many of which compile to the same bytes
	// read is when all that had been read.
	read time.Time
}

const (
	// maxCopied bounds a copy. Code beyond it is named only in threads that have not run since.
	maxCopied    = 64 << 20
	lastingDoubt = 64
)

func (history *codeHistory) renew(runtime *vm.VM) {
	if runtime.Target.Core != "" {
		return
	}
	v := runtime.View(runtime.Target.NewCache())
	heaps := map[process.Addr]*heapCopy{}
	var total uint64
	for _, section := range v.Sections() {
		if !section.Collectible || !section.IsHeap() {
			continue
		}
		size := (uint64(max(v.Fork().Used(section).End, section.Start)-section.Start) + 7) &^ 7
		total += size
		if total > maxCopied {
			break
		}
		now := heapState{bytes: make([]byte, size), names: v.DynamicNames(section)}
		if runtime.Target.Read(now.bytes, section.Start) != nil {
			continue
		}
		now.read = time.Now()
		h := history.heaps[section.Start]
		if h == nil {
			h = new(heapCopy)
		}
		h.advance(section.Start, now)
		heaps[section.Start] = h
	}
	// A heap that is gone may come back at the same address.
	for start, h := range history.heaps {
		if heaps[start] == nil && h.advance(start, heapState{}) {
			heaps[start] = h
		}
	}
	history.heaps = heaps
}

// advance takes in a new copy, and reports whether any word is in doubt.
func (h *heapCopy) advance(base process.Addr, state heapState) (doubted bool) {
	h.older, h.newer = h.newer, state
	before, now := h.older.bytes, state.bytes
	h.doubt = append(h.doubt, make([]uint8, max(len(before)/8-len(h.doubt), 0))...)
	for start, name := range h.older.names {
		if word := uint64(start-base) / 8; state.names[start] != name && word < uint64(len(h.doubt)) {
			h.doubt[word] = lastingDoubt
		}
	}
	for word := range h.doubt {
		h.doubt[word] = max(h.doubt[word], 1) - 1
		if at := 8 * word; at < len(before) && [8]byte(before[at:]) != [8]byte{} && (at >= len(now) || [8]byte(before[at:]) != [8]byte(now[at:])) {
			h.doubt[word] = lastingDoubt
		}
		doubted = doubted || h.doubt[word] > 0
	}
	return doubted
}

// verify reports whether a site's code was there before a stack was copied. A sample
// may have waited for its walk through any number of calls of Prepare.
func (history *codeHistory) verify(s *site, copied time.Time) bool {
	h := history.heaps[s.code.Section.Start]
	if h == nil {
		return false
	}
	before := h.newer
	if !before.read.Before(copied) {
		before = h.older
	}
	if !before.read.Before(copied) {
		return false
	}
	start, end := int(s.code.Start-s.code.Section.Start), int(s.code.End-s.code.Section.Start)
	if end > len(before.bytes) || !bytes.HasSuffix(before.bytes[:end], s.stamp) {
		return false
	}
	if s.method != nil && s.method.Kind >= vm.Dynamic && before.names[s.code.Start] != s.method.Name {
		return false
	}
	return !slices.ContainsFunc(h.doubt[min(start/8, len(h.doubt)):min(end/8, len(h.doubt))], func(calls uint8) bool { return calls > 0 })
}
