package perf

import (
	"slices"
	"testing"
)

func TestParseProcessors(t *testing.T) {
	for list, want := range map[string][]int{"0\n": {0}, "0-2,8,10-11\n": {0, 1, 2, 8, 10, 11}, "": nil, "3-1": nil, "0-3,2": nil} {
		if got, err := parseProcessors(list); !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%q: got %v, %v", list, got, err)
		}
	}
}

func FuzzProcessors(f *testing.F) {
	f.Add("0-2,8\n")
	f.Fuzz(func(t *testing.T, list string) {
		if got, _ := parseProcessors(list); !slices.IsSorted(got) {
			t.Errorf("got %v", got)
		}
	})
}
