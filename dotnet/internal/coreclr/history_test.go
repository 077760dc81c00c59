package coreclr

import (
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

func TestCodeHistory(t *testing.T) {
	// Each letter is the method in a heap at one call of Prepare; the last is there now.
	// A small letter has the bytes of its capital, and another name.
	for history, want := range map[string]bool{
		"AA": true, "-AA": true,
		"-A": false, "BA": false, "ABA": false,
		"aA": false, "AaAA": false,
		"ABAA": false, // the place is known to be reused, so A may have come back since
		"AB" + strings.Repeat("A", lastingDoubt+1): true,
	} {
		heap := new(heapCopy)
		for _, method := range history {
			var state heapState
			if method != '-' {
				state = heapState{[]byte("header.." + strings.Repeat(strings.ToUpper(string(method)), 16)), map[process.Addr]string{8: string(method)}}
			}
			heap.advance(0, state)
		}
		h := codeHistory{heaps: map[process.Addr]*heapCopy{0: heap}}
		s := &site{code: &vm.Code{Range: process.Range{Start: 8, End: 24}, Section: new(vm.Section)}, stamp: heap.newer.bytes}
		s.method = &vm.Method{Kind: vm.Dynamic, Name: "A"}
		if got := h.verify(s, false); got != want {
			t.Errorf("%s: verified %v", history, got)
		}
	}
}
