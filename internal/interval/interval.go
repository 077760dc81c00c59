// Package interval finds which of many address ranges holds an address.
package interval

import (
	"cmp"
	"slices"
	"sort"
)

// An Index maps half-open ranges, which may nest or overlap, to values. Add
// every range, call Seal, and then Find from any number of goroutines.
type Index[T any] struct {
	spans []span[T]
}

type span[T any] struct {
	low, high uint64
	// outer is the nearest earlier span that ends later, or -1. Following it
	// skips every span that ends too soon.
	outer int
	value T
}

// Add records that [low, high) belongs to value. An empty range is dropped.
func (x *Index[T]) Add(low, high uint64, value T) {
	if low < high {
		x.spans = append(x.spans, span[T]{low: low, high: high, outer: len(x.spans), value: value})
	}
}

// Grow makes room for n more ranges.
func (x *Index[T]) Grow(n int) { x.spans = slices.Grow(x.spans, n) }

// Len returns the number of ranges.
func (x *Index[T]) Len() int { return len(x.spans) }

// Seal prepares the index for Find.
func (x *Index[T]) Seal() {
	// Until it is set below, outer holds the order of arrival.
	slices.SortFunc(x.spans, func(a, b span[T]) int {
		if a.low != b.low {
			return cmp.Compare(a.low, b.low)
		}
		return cmp.Or(cmp.Compare(b.high, a.high), cmp.Compare(a.outer, b.outer))
	})
	for i := range x.spans {
		outer := i - 1
		for outer >= 0 && x.spans[outer].high <= x.spans[i].high {
			outer = x.spans[outer].outer
		}
		x.spans[i].outer = outer
	}
}

// Find returns the value of the innermost range that holds address: the one
// that starts last, then the shortest, then the one added last.
func (x *Index[T]) Find(address uint64) (value T, ok bool) {
	i := sort.Search(len(x.spans), func(i int) bool { return x.spans[i].low > address }) - 1
	for i >= 0 && x.spans[i].high <= address {
		i = x.spans[i].outer
	}
	if i < 0 {
		return value, false
	}
	return x.spans[i].value, true
}
