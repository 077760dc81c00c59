package arm64

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEffects(t *testing.T) {
	const pc = 0x5008
	for _, c := range []struct {
		text string
		in   Inst
		want []Effect
	}{
		{"stp x29, x30, [sp, #-16]!", 0xa9bf7bfd, []Effect{{Add, SP, SP, 0, -16}, {Store, SP, FP, 0, 0}, {Store, SP, LR, 0, 8}}},
		{"ldp x29, x30, [sp], #16", 0xa8c17bfd, []Effect{{Load, FP, SP, 0, 0}, {Load, LR, SP, 0, 8}, {Add, SP, SP, 0, 16}}},
		{"ldp x1, x2, [x1, #16]", 0xa9410821, []Effect{{Load, 2, 1, 0, 24}, {Load, 1, 1, 0, 16}}},
		{"stp q0, q1, [sp, #-64]!", 0xadbe07e0, []Effect{{Add, SP, SP, 0, -64}}},
		{"ldr w1, [sp], #16", 0xb84107e1, []Effect{{Add, SP, SP, 0, 16}, {Overwrite, 1, 0, 0, 0}}},
		{"str xzr, [x9]", 0xf900013f, []Effect{{Store, 9, Zero, 0, 0}}},
		{"ld1 {v0.1d-v3.1d}, [sp], #32", 0x0cdf2fe0, []Effect{{Add, SP, SP, 0, 32}}},
		{"st1 {v4.1d-v7.1d}, [sp], x8", 0x0c882fe4, []Effect{{AddRegister, SP, SP, 8, 1}}},
		{"sub x9, sp, #0x14, lsl #12", 0xd14053e9, []Effect{{Add, 9, SP, 0, -0x14000}}},
		{"sub sp, sp, x8", 0xcb2863ff, []Effect{{AddRegister, SP, SP, 8, -1}}},
		{"add sp, x20, w2, uxtw #3", 0x8b224e9f, []Effect{{Overwrite, SP, 0, 0, 0}}},
		{"and sp, x8, #-16", 0x927ced1f, []Effect{{And, SP, 8, 0, -16}}},
		{"cmp sp, x0", 0xeb2063ff, nil},
		{"mov x8, #-32", 0x928003e8, []Effect{{Add, 8, Zero, 0, -32}}},
		{"movk w10, #0x12, lsl #16", 0x72a0024a, []Effect{{And, 10, 10, 0, 0xffff}, {Add, 10, 10, 0, 0x120000}}},
		{"adrp x1, .+0x1000", 0xb0000001, []Effect{{Add, 1, Zero, 0, 0x6000}}},
		{"paciaz", 0xd503231f, nil},
		{"autiza x3", 0xdac133e3, nil},
	} {
		if got := c.in.AppendEffects(nil, pc); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.text, got, c.want)
		}
	}
}

// No register may keep a value that an instruction has changed.
func TestEffectsCoverWhatIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, word := range rapid.SliceOfN(rapid.Uint32(), 100, 100).Draw(t, "words") {
			in := Inst(word * 0x9e3779b1) // rapid prefers small numbers
			missed := in.Writes()
			for _, e := range in.AppendEffects(nil, 0) {
				if e.Op != Store && e.To < SP {
					missed &^= only(e.To)
				}
			}
			if missed != 0 && in.Flow() == Next && !in.isSigning() {
				t.Fatalf("%08x also writes %b", uint32(in), missed)
			}
		}
	})
}
