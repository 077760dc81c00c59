package diff

import (
	"slices"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// A pair is a row of an alignment: an index into each side, or none.
type pair struct {
	a, b  int
	equal bool
}

// align appends rows that pair equal keys in order, and set what lies between side by side.
func align(rows []pair, a, b []string) []pair {
	rows = slices.Grow(rows, max(len(a), len(b))+min(len(a), len(b))/2)
	var walk func(a0, a1, b0, b1, depth int)
	walk = func(a0, a1, b0, b1, depth int) {
		// lcs works inward from both ends and gives up after so many edits, so a
		// large hunk may still hold equal lines.
		const maxDepth, small = 200, 16
		i, j := a0, b0
		for _, d := range hunks(a[a0:a1], b[b0:b1]) {
			for ; i < a0+d.Start; i, j = i+1, j+1 {
				rows = append(rows, pair{i, j, true})
			}
			endA, endB := a0+d.End, b0+d.ReplEnd
			if min(endA-i, endB-j) > small && endA-i+endB-j < a1-a0+b1-b0 && depth < maxDepth {
				walk(i, endA, j, endB, depth+1)
				i, j = endA, endB
			}
			for ; i < endA && j < endB; i, j = i+1, j+1 {
				rows = append(rows, pair{i, j, a[i] == b[j]})
			}
			for ; i < endA; i++ {
				rows = append(rows, pair{a: i, b: none})
			}
			for ; j < endB; j++ {
				rows = append(rows, pair{a: none, b: j})
			}
		}
		for ; i < a1; i, j = i+1, j+1 {
			rows = append(rows, pair{i, j, true})
		}
	}
	walk(0, len(a), 0, len(b), 0)
	return rows
}

// hunks spares lcs the plain cases, which are most: it allocates kilobytes for each call.
func hunks(a, b []string) []lcs.Diff {
	switch {
	case slices.Equal(a, b):
		return nil
	case len(a) == 0 || len(b) == 0:
		return []lcs.Diff{{End: len(a), ReplEnd: len(b)}}
	}
	return lcs.DiffLines(a, b)
}
