package vm

import (
	"bytes"
	"slices"

	"github.com/sonde-tools/sonde/process"
)

// lines turns positions in a script's source into line numbers. V8 builds its own
// table only when the program asks for a stack trace, so they are counted in the source.
type lines struct {
	first int
	ends  []int32
}

// A scriptID stays with a script until the collector moves it.
type scriptID struct{ script, number Value }

// at returns 0 if the source could not be read.
func (l *lines) at(position int) int {
	if l == nil || position < 0 {
		return 0
	}
	before, _ := slices.BinarySearch(l.ends, int32(position))
	return max(l.first+before, 0)
}

func (h *Heap) linesOf(script Value) *lines {
	id := scriptID{script, h.field(script, scriptNumber)}
	if known := h.scripts.get(id); known != nil {
		return known
	}
	const longest = 256 << 20
	source := h.field(script, h.script.source)
	runs, ok := h.runs(source, longest)
	if !ok {
		return nil
	}
	var ends []int32
	if len(runs) == 1 && h.Module.Contains(runs[0].addr) {
		if ends = h.embedded.get(runs[0]); ends == nil {
			ends, ok = h.lineEnds(runs)
			h.embedded.put(runs[0], ends)
		}
	} else if ends, ok = h.lineEnds(runs); ok {
		// Had the collector moved the source meanwhile, other things would have been counted.
		now, _ := h.Heap(h.target.NewSparseCache()).runs(source, longest)
		ok = slices.Equal(now, runs)
	}
	if !ok {
		return nil
	}
	offset, _ := h.field(script, scriptLineOffset).Smi()
	l := &lines{1 + offset, ends}
	h.scripts.put(id, l)
	return l
}

// lineEnds reads past the cache, since a bundle can have tens of megabytes.
func (h *Heap) lineEnds(runs []run) ([]int32, bool) {
	var count lineCounter
	for _, r := range runs {
		buffer := make([]byte, min(r.size(), 64<<10))
		for done := 0; done < r.size(); done += len(buffer) {
			buffer = buffer[:min(len(buffer), r.size()-done)]
			if h.target.Read(buffer, r.addr+process.Addr(done)) != nil {
				return nil, false
			}
			count.add(buffer, r.narrow)
		}
	}
	return count.ends, true
}

// A lineCounter finds the ends of lines, as ECMAScript defines them.
type lineCounter struct {
	ends     []int32
	position int32
	previous uint16
}

func (c *lineCounter) add(text []byte, narrow bool) {
	if narrow && c.previous != '\r' && bytes.IndexByte(text, '\r') < 0 { // as nearly all sources are
		for line := range bytes.Lines(text) {
			if c.position += int32(len(line)); line[len(line)-1] == '\n' {
				c.ends = append(c.ends, c.position-1)
			}
		}
		return
	}
	for _, unit := range appendUnits(nil, text, narrow) {
		switch {
		case unit == '\n' && c.previous == '\r':
			c.ends[len(c.ends)-1] = c.position
		case unit == '\n' || unit == '\r' || unit == '\u2028' || unit == '\u2029':
			c.ends = append(c.ends, c.position)
		}
		c.previous = unit
		c.position++
	}
}
