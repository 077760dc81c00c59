package heap

import (
	"maps"
	"testing"

	"github.com/sonde-tools/sonde/process"
)

func TestNeededGuesses(t *testing.T) {
	const head, middle, loose = 0x1000, 0x1010, 0x1020
	var b Builder
	s, link := b.Segment(), b.Class(Class{Name: "Link"})
	s.Object(head, link, 16)
	s.Ref(0, middle)
	s.Object(middle, link, 16)
	s.Object(loose, link, 16)
	b.Root(Root{Object: middle, Guess: true})
	b.Root(Root{Object: loose, Guess: true})
	b.Root(Root{Object: head})
	g, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	if got := g.NeededGuesses(); !maps.Equal(got, map[process.Addr]bool{loose: true}) {
		t.Errorf("got %v", got)
	}
}
