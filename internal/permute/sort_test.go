package permute

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortByIsAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		records, mask := make([][2]uint64, random.IntN(300)), random.Uint64()&random.Uint64()&random.Uint64()>>random.IntN(64)<<random.IntN(8)
		for i := range records {
			records[i] = [2]uint64{random.Uint64() & mask, uint64(i)}
		}
		want := slices.SortedStableFunc(slices.Values(records), func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
		SortBy(records, func(r *[2]uint64) uint64 { return r[0] })
		if !slices.Equal(records, want) {
			t.Fatalf("with the bits %#x: got %v", mask, records)
		}
	}
}
