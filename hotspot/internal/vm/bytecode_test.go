package vm

import "testing"

// loop stores a reference in slot 1 on only some ways to its head, and a long over the one in slot 2.
var loop = []byte{
	42, 77, // 0: aload_0, astore_2
	42, 198, 0, 8, // 2: aload_0, ifnull 11
	42, 76, 167, 0xff, 0xfa, // 6: aload_0, astore_1, goto 2
	9, 64, 177, // 11: lconst_0, lstore_1, return
	191, // 14: athrow
}

func TestFollowStores(t *testing.T) {
	if len(bytecodeLengths) != 238 || bytecodeLengths[185] != '5' || bytecodeLengths[opWide] != 'v' || bytecodeLengths[opReturnRegisterFinalizer] != '1' {
		t.Errorf("the table of %d lengths is out of step", len(bytecodeLengths))
	}
	before := followStores(loop, []handler{{11, 14, 14}}, SlotSet{1})
	for bci, want := range map[int]uint64{0: 0b1, 2: 0b101, 8: 0b111, 11: 0b101, 13: 0b1, 14: 0b1} {
		if got, ok := before[bci]; !ok || got[0] != want {
			t.Errorf("at %d: got %b, want %b", bci, got[0], want)
		}
	}
}

func FuzzFollowStores(f *testing.F) {
	f.Add(loop)
	f.Add([]byte{opTableswitch, 0, 0, 0, 0, 0, 0, 20, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 20, opWide, opAstore, 1, 0, opReturn})
	f.Fuzz(func(t *testing.T, code []byte) {
		for bci := range followStores(code, nil, SlotSet{}) {
			if bci < 0 || bci >= len(code) {
				t.Errorf("it reaches %d", bci)
			}
		}
	})
}
