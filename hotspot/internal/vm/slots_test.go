package vm

import (
	"fmt"
	"testing"
)

func unchanged(op int) int { return op }

// loop stores a reference in slot 1 on only some ways to its head, and a long over the one in slot 2.
var loop = []byte{
	42, 77, // 0: aload_0, astore_2
	42, 198, 0, 8, // 2: aload_0, ifnull 11
	42, 76, 167, 0xff, 0xfa, // 6: aload_0, astore_1, goto 2
	9, 64, 177, // 11: lconst_0, lstore_1, return
	191, // 14: athrow
}

func TestSlots(t *testing.T) {
	const iconst0, lconst0, aconstNull, nop = 3, 9, 1, 0
	const istore0, lstore0, astore0 = opIStore0, opIStore0 + 4, opIStore0 + 16
	for _, c := range []struct {
		name     string
		code     []byte
		handlers []handler
		entry    []Kind
		at       int
		want     string // each slot's kind, and + if it is live
	}{
		{"a slot is reused", []byte{aconstNull, astore0, opALoad0, opReturn}, nil, []Kind{'I'}, 2, "L+"},
		{"either side of a store", []byte{aconstNull, astore0, opReturn}, nil, []Kind{'I'}, 1, "-"},
		{"two paths disagree", []byte{iconst0, opIfEq, 0, 5, aconstNull, astore0, opReturn}, nil, []Kind{'I'}, 6, "-"},
		{"a loop brings a value back", []byte{nop, aconstNull, astore0, opGoto, 0xff, 0xfd}, nil, []Kind{'I'}, 0, "-"},
		{"half a long is overwritten", []byte{lconst0, lstore0, iconst0, istore0 + 1, opReturn}, nil, nil, 4, "-I"},
		{"a long overwrites its neighbour", []byte{lconst0, lstore0, opReturn}, nil, []Kind{'L', 'L'}, 2, "J-"},
		{"only a handler reads it", []byte{nop, opReturn, opILoad0, opReturn}, []handler{{0, 1, 2}}, []Kind{'I'}, 0, "I+"},
		{"at the loop's head", loop, nil, []Kind{'L'}, 2, "L+-L"},
		{"in its body", loop, nil, []Kind{'L'}, 8, "L+LL"},
		{"after it", loop, nil, []Kind{'L'}, 13, "LJ-"},
		{"in its handler", loop, []handler{{11, 14, 14}}, []Kind{'L'}, 14, "L--"},
		{"wide", []byte{opWide, opIinc, 0, 1, 0, 5, opReturn}, nil, []Kind{'I', 'I'}, 0, "II+"},
		{"a case reads it", []byte{opTableSwitch, 0, 0, 0, 0, 0, 0, 20, 0, 0, 0, 7, 0, 0, 0, 7, 0, 0, 0, 21, opReturn, opILoad0, opReturn}, nil, []Kind{'I'}, 0, "I+"},
	} {
		f, err := newFlow(c.code, c.handlers, c.entry, unchanged)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		got := ""
		for slot := range f.slots {
			if got += fmt.Sprintf("%c", max(f.kind(f.nodes[c.at], slot), '-')); f.live(f.nodes[c.at], slot) {
				got += "+"
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func FuzzSlots(f *testing.F) {
	f.Add([]byte{opLookupSwitch, 0, 0, 0, 0, 0, 0, 12, 0, 0, 0, 0, opWide, opIStore, 0, 9, opGoto, 0xff, 0xfc}, 0, 5, 12)
	f.Fuzz(func(t *testing.T, code []byte, start, end, target int) {
		flow, err := newFlow(code, []handler{{start & 0xffff, end, target}}, []Kind{'J', 0}, unchanged)
		for bci := 0; err == nil && bci < min(len(code), 100); bci++ {
			if n := flow.nodes[bci]; n != nil && flow.live(n, 0) && flow.kind(n, flow.slots) != 0 {
				t.Errorf("a slot that is never stored has a kind at %d", bci)
			}
		}
	})
}
