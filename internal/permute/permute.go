// Package permute reorders large records in place, after their small keys were sorted.
package permute

import (
	"math/bits"
	"slices"
)

// Apply moves the record at *source(i) to i, for each i. It uses the indexes up.
func Apply[T any](records []T, source func(i int) *int) {
	for i := range records {
		for at := i; *source(at) != at; {
			from := *source(at)
			if *source(at) = at; from != i {
				records[at], records[from], at = records[from], records[at], from
			}
		}
	}
}

// SortBy sorts records by a number, and keeps the order of those with the same.
// It is a radix sort, several times quicker on a long list than one that compares.
func SortBy[T any](records []T, number func(*T) uint64) {
	const short, digitBits = 64, 8
	if len(records) < short {
		for i := 1; i < len(records); i++ {
			for j := i; j > 0 && number(&records[j]) < number(&records[j-1]); j-- {
				records[j], records[j-1] = records[j-1], records[j]
			}
		}
		return
	}
	type key struct {
		number uint64
		index  int
	}
	keys, varying, isSorted := make([]key, len(records)), uint64(0), true
	for i := range records {
		keys[i] = key{number(&records[i]), i}
		varying, isSorted = varying|(keys[i].number^keys[0].number), isSorted && keys[max(i-1, 0)].number <= keys[i].number
	}
	if isSorted {
		return
	}
	spare := make([]key, len(keys))
	for varying != 0 {
		shift := bits.TrailingZeros64(varying) & 63
		varying &^= (1<<digitBits - 1) << shift
		var starts [1 << digitBits]int
		for i := range keys {
			starts[uint8(keys[i].number>>shift)]++
		}
		total := 0
		for digit, count := range starts {
			starts[digit], total = total, total+count
		}
		for _, k := range keys {
			digit := uint8(k.number >> shift)
			spare[starts[digit]] = k
			starts[digit]++
		}
		keys, spare = spare, keys
	}
	// Unlike those of Apply, these loads do not wait for each other.
	original := slices.Clone(records)
	for i := range keys {
		records[i] = original[keys[i].index]
	}
}
