package iga

import (
	"fmt"
	"testing"
)

func TestLabelsDoNotDependOnOffsets(t *testing.T) {
	lines, err := splitListing("L0:\n  jmpi   L32\nL16:\n  nop\nL32:\n  while (8|M0) L0\n", []int{0, 16, 32, 48})
	if want := "map[0:L1: jmpi L2 16:nop 32:L2: while (8|M0) L1]"; err != nil || fmt.Sprint(lines) != want {
		t.Errorf("got %v (%v), want %s", lines, err, want)
	}
}
