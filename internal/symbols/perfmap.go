package symbols

import (
	"bufio"
	"cmp"
	"container/heap"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/internal/interval"
)

// A PerfMap names the code that a JIT compiler listed in /tmp/perf-PID.map.
type PerfMap struct{ names interval.Index[string] }

type perfEntry struct {
	start, end uint64
	name       string
	line       int
}

// ParsePerfMap reads lines of "START SIZE name", the numbers in hexadecimal. It
// skips other lines, as perf does. Where code was replaced, the later line wins.
func ParsePerfMap(r io.Reader) (*PerfMap, error) {
	const maxLine = 1 << 20
	var entries []perfEntry
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		start, rest, startOK := cutHex(strings.TrimPrefix(lines.Text(), "\ufeff"))
		size, name, sizeOK := cutHex(rest)
		if startOK && sizeOK && start+size > start {
			entries = append(entries, perfEntry{start, start + size, name, len(entries)})
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("cannot read the perf map: %w", err)
	}
	return flatten(entries), nil
}

func cutHex(text string) (number uint64, rest string, ok bool) {
	text = strings.TrimSpace(text)
	end := strings.IndexAny(text, " \t")
	if end < 0 {
		return 0, "", false
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text[:end]), "0x"), 16, 64)
	return number, strings.TrimSpace(text[end:]), err == nil
}

// flatten sweeps the addresses upward, giving each to the latest entry over it.
func flatten(entries []perfEntry) *PerfMap {
	slices.SortFunc(entries, func(a, b perfEntry) int { return cmp.Compare(a.start, b.start) })
	m := &PerfMap{}
	var open latestFirst
	var at uint64
	sweepTo := func(limit uint64) {
		for len(open) > 0 && at < limit {
			if latest := open[0]; latest.end <= at {
				heap.Pop(&open)
			} else {
				end := min(latest.end, limit)
				m.names.Add(at, end, latest.name)
				at = end
			}
		}
		at = limit
	}
	for i := range entries {
		sweepTo(entries[i].start)
		heap.Push(&open, &entries[i])
	}
	sweepTo(math.MaxUint64)
	m.names.Seal()
	return m
}

// Find returns the name of the code at an address. A nil map has none.
func (m *PerfMap) Find(address uint64) (string, bool) {
	if m == nil {
		return "", false
	}
	return m.names.Find(address)
}

type latestFirst []*perfEntry

func (h latestFirst) Len() int           { return len(h) }
func (h latestFirst) Less(i, j int) bool { return h[i].line > h[j].line }
func (h latestFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *latestFirst) Push(entry any)    { *h = append(*h, entry.(*perfEntry)) }

func (h *latestFirst) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
