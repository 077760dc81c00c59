package vm

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
)

// However a source is cut into pieces, its lines end where a regular expression says.
func TestLineEnds(t *testing.T) {
	random, end := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile("\r\n|\r|\n")
	for range 2000 {
		source := make([]byte, random.IntN(20))
		for i := range source {
			source[i] = "aa\n\r"[random.IntN(4)]
		}
		var want []int32
		for _, match := range end.FindAllIndex(source, -1) {
			want = append(want, int32(match[1]-1))
		}
		var count lineCounter
		for piece := range slices.Chunk(source, 1+random.IntN(6)) {
			count.add(piece, true)
		}
		if !slices.Equal(count.ends, want) {
			t.Fatalf("%q: got %v, want %v", source, count.ends, want)
		}
	}
}
