package heap

import (
	"testing"

	"github.com/sonde-tools/sonde/process"
)

func TestAGuessTakesNothingFromAnOwner(t *testing.T) {
	var b Builder
	s, class := b.Segment(), b.Class(Class{Name: "Link", Fields: []string{"next"}})
	for _, link := range [][2]process.Addr{{8, 16}, {16, 24}, {24, 0}, {32, 24}} {
		if s.Object(link[0], class, 8); link[1] != 0 {
			s.Ref(0, link[1])
		}
	}
	b.Root(Root{Object: 16, Label: "within", Guess: true})
	b.Root(Root{Object: 32, Label: "beside", Guess: true})
	b.Root(Root{Object: 8, Label: "head", Weak: true})
	g, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	for addr, want := range map[process.Addr]struct {
		retained uint64
		root     string
	}{8: {24, "head"}, 16: {16, "head"}, 24: {8, "head"}, 32: {8, "beside"}} {
		r, err := Analyze(t.Context(), g, Options{Object: addr})
		if err != nil || r.Object.Retained != want.retained || r.Object.Paths[0][0] != want.root {
			t.Fatalf("%v: %+v, %v", addr, r, err)
		}
	}
}
