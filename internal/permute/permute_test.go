package permute

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestApply(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := []int{0, 1, 2, 3, 4, 5, 6}
		want := rapid.Permutation(records).Draw(t, "order")
		order := slices.Clone(want)
		if Apply(records, func(i int) *int { return &order[i] }); !slices.Equal(records, want) {
			t.Fatalf("got %v, want %v", records, want)
		}
	})
}
