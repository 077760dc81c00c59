package vm

import (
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
	var count lineCounter
	var units []uint16
	for _, r := range runs {
		// A bundle can have tens of megabytes, which the cache need not keep.
		buffer := make([]byte, min(r.size(), 64<<10))
		for done := 0; done < r.size(); done += len(buffer) {
			buffer = buffer[:min(len(buffer), r.size()-done)]
			if h.target.Read(buffer, r.addr+process.Addr(done)) != nil {
				return nil
			}
			units = appendUnits(units[:0], buffer, r.narrow)
			count.add(units)
		}
	}
	if h.target.Core == "" { // had the collector moved the source meanwhile, other things would have been counted
		if now, _ := h.Heap(h.target.NewSparseCache()).runs(source, longest); !slices.Equal(now, runs) {
			return nil
		}
	}
	offset, _ := h.field(script, scriptLineOffset).Smi()
	l := &lines{1 + offset, count.ends}
	h.scripts.put(id, l)
	return l
}

// A lineCounter finds the ends of lines, as ECMAScript defines them.
type lineCounter struct {
	ends     []int32
	position int32
	previous uint16
}

func (c *lineCounter) add(units []uint16) {
	for _, unit := range units {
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
