package coreclr

import (
	"strings"
	"testing"
	"time"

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
		for i, method := range history {
			var state heapState
			if method != '-' {
				state = heapState{[]byte("header.." + strings.Repeat(strings.ToUpper(string(method)), 16)), map[process.Addr]string{8: string(method)}, time.Unix(int64(i), 0)}
			}
			heap.advance(0, state)
		}
		h := codeHistory{heaps: map[process.Addr]*heapCopy{0: heap}}
		s := &site{code: &vm.Code{Range: process.Range{Start: 8, End: 24}, Section: new(vm.Section)}, stamp: heap.newer.bytes}
		s.method = &vm.Method{Kind: vm.Dynamic, Name: "A"}
		// The sample came between the last two calls.
		if got := h.verify(s, time.Unix(int64(len(history)-2), 1)); got != want {
			t.Errorf("%s: verified %v", history, got)
		}
		if h.verify(s, time.Unix(int64(len(history)-3), 1)) {
			t.Errorf("%s: a sample from before both copies is verified by them", history)
		}
	}
}
