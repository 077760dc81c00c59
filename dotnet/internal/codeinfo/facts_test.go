package codeinfo

import (
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestDescriberKeepsNothingFromEarlierMethods(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	format := Format{GCInfoVersion: 4}
	var used Describer
	var described int
	for range 5000 {
		data := make([]byte, 200)
		for i := range data {
			data[i] = byte(random.Uint32() & random.Uint32())
		}
		got, want := oneBlock(), oneBlock()
		usedErr := used.AddGC(got, data, format)
		g, err := ParseGCInfo(data, format)
		if err == nil {
			g.AddFacts(want)
			described++
		}
		if (err == nil) != (usedErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%x: got %v (%v), want %v (%v)", data, got.Facts, usedErr, want.Facts, err)
		}
	}
	if described < 1000 {
		t.Errorf("only %d inputs were valid", described)
	}
}
