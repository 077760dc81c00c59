package texts

import (
	"bytes"
	"testing"
)

func TestStringsOutliveTheirSourceAndChunk(t *testing.T) {
	var store Store
	var made []*string
	text := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, i) }
	for i := range 1000 {
		source := text(i)
		made = append(made, store.New(source))
		clear(source)
	}
	for i, got := range made {
		if *got != string(text(i)) {
			t.Fatalf("string %d has become %q", i, *got)
		}
	}
}
