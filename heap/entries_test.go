package heap

import (
	"fmt"
	"math"
	"testing"

	"github.com/sonde-tools/sonde/process"
)

// TestEntriesAreRightOrAbsent has what no healthy program's heap does. Each case is a chain of objects, each of which refers to the next.
func TestEntriesAreRightOrAbsent(t *testing.T) {
	type link struct {
		class  string
		number uint32
	}
	numbered := Extent{Base: 24, Alignment: 8}
	classes := map[string]Class{
		"list":  {Fields: []string{"next"}, Extent: numbered, Counting: &Counting{Next: "next"}},
		"odd":   {Fields: []string{"other"}, Extent: numbered, Counting: &Counting{Next: "next"}},
		"map":   {Fields: []string{"cells"}, Extent: numbered, Counting: &Counting{Cells: "cells"}},
		"cell":  {Extent: numbered, Counting: &Counting{Part: true}},
		"array": {Extent: Extent{Base: 16, Stride: 4, Alignment: 8}},
		"plain": {Fields: []string{}},
	}
	const null, first, nowhere = 0, 0x7f00_0000_0000, 8
	for name, c := range map[string]struct {
		chain []link
		last  process.Addr
		want  string
	}{
		"empty":              {[]link{{"list", 0}}, null, "0"},
		"a chain":            {[]link{{"list", 1}, {"list", 2}, {"array", 4}}, null, "7"},
		"a negative base":    {[]link{{"map", math.MaxUint32}, {"array", 2}, {"cell", 5}}, null, "4"},
		"a negative sum":     {[]link{{"list", math.MaxUint32}}, null, "none"},
		"a cycle":            {[]link{{"list", 0}, {"list", 0}}, first, "none"},
		"a dangling link":    {[]link{{"list", 1}}, nowhere, "none"},
		"a dangling cell":    {[]link{{"map", 1}, {"array", 2}}, nowhere, "none"},
		"an unknown class":   {[]link{{"list", 1}, {"plain", 2}}, null, "none"},
		"a field is missing": {[]link{{"odd", 1}}, null, "none"},
		"only a part":        {[]link{{"cell", 1}}, null, "none"},
	} {
		var b Builder
		s := b.Segment()
		for i, l := range c.chain {
			s.Numbered(addressOf(i), b.Class(classes[l.class]), l.number)
			if i+1 < len(c.chain) {
				s.Ref(0, addressOf(i+1))
			} else if c.last != null {
				s.Ref(0, c.last)
			}
		}
		g, err := b.Build()
		if err != nil {
			t.Fatal(err)
		}
		r, err := Analyze(t.Context(), g, Options{Object: first})
		if err != nil {
			t.Fatal(err)
		}
		got := "none"
		if r.Object.Entries != nil {
			got = fmt.Sprint(*r.Object.Entries)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
