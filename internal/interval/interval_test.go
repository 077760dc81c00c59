package interval

import (
	"math/rand/v2"
	"testing"
)

func TestFindAgreesWithLinearSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var index Index[int]
		ranges := make([][2]uint64, random.IntN(30))
		for i := range ranges {
			low := random.Uint64N(60)
			ranges[i] = [2]uint64{low, low + random.Uint64N(20)}
			index.Add(ranges[i][0], ranges[i][1], i)
		}
		index.Seal()
		for address := range uint64(82) {
			want := -1
			for i, r := range ranges {
				if address < r[0] || address >= r[1] {
					continue
				}
				if want < 0 || r[0] > ranges[want][0] || r[0] == ranges[want][0] && r[1] <= ranges[want][1] {
					want = i
				}
			}
			if got, ok := index.Find(address); ok != (want >= 0) || ok && got != want {
				t.Fatalf("Find(%d) in %v = %d, %v; want %d", address, ranges, got, ok, want)
			}
		}
	}
}
