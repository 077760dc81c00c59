package arm64

import (
	"encoding/binary"
	"testing"
)

func TestNames(t *testing.T) {
	var p Printer
	for _, c := range []struct {
		in         Inst
		name, want string
	}{
		{0x94000004, "", "bl     0x1020"},
		{0x97fffffc, "parse", "bl     parse"},
		{0xb0000001, "", "adrp   x1, 0x2000"},
		{0x36180040, ".L1", "tbz    w0, #3, .L1"},
		{0x91000020, ":lo12:x", "add    x0, x1, :lo12:x"},
		{0x3dc00420, ":lo12:x", "ldr    q0, [x1, :lo12:x]"},
		{0xd2a24680, "x", "movz   x0, x, lsl #16"},
		{0xf2824680, "x", "movk   x0, x"},
		{0xd63f0020, "x", "blr    x1  // x"},
		{0xffffffff, "", ".inst  0xffffffff"},
	} {
		if got, _ := p.Append(nil, binary.LittleEndian.AppendUint32(nil, uint32(c.in)), 0x1010, c.name); string(got) != c.want {
			t.Errorf("%08x: got %q, want %q", c.in, got, c.want)
		}
	}
	if got, n := p.Append(nil, []byte{1, 2}, 0, ""); string(got) != ".byte  0x01,0x02" || n != 2 {
		t.Errorf("a partial word: got %q and length %d", got, n)
	}
}

func TestOffset(t *testing.T) {
	for in, want := range map[Inst]Offset{
		0x91004020: {Op: Add, Base: 1, Value: 16},
		0xf9400840: {Op: Load, Base: 2, Size: 8, Value: 16},
		0xb9801040: {Op: Load, Base: 2, Size: 4, Value: 16},
		0x3d800460: {Op: Store, Base: 3, Size: 16, Value: 16},
		0xf9800800: {Op: Prefetch, Size: 8, Value: 16},
		0x91404020: {}, // shifted
		0xf8410440: {}, // post-indexed
	} {
		if got, _ := in.Offset(); got != want {
			t.Errorf("%08x: got %+v, want %+v", in, got, want)
		}
	}
}

func FuzzPrint(f *testing.F) {
	f.Add(uint32(0x94000004), "name")
	var p Printer
	f.Fuzz(func(t *testing.T, word uint32, name string) {
		if text, n := p.Append(nil, binary.LittleEndian.AppendUint32(nil, word), 0, name); len(text) <= len(name) || n != Len {
			t.Fatalf("%08x: %q", word, text)
		}
	})
}

func TestAddress(t *testing.T) {
	value := func(r Reg) uint64 { return map[Reg]uint64{1: 0x1000, 2: 0xffff_ffff}[r] }
	for in, want := range map[Inst]uint64{
		0xf9400420: 0x1008,        // ldr x0, [x1, #8]
		0xf85f8020: 0xff8,         // ldur x0, [x1, #-8]
		0xf8408420: 0x1000,        // ldr x0, [x1], #8
		0xf8008c20: 0x1008,        // str x0, [x1, #8]!
		0xa97f0c20: 0xff0,         // ldp x0, x3, [x1, #-16]
		0xad010420: 0x1020,        // stp q0, q1, [x1, #32]
		0xb862d820: 0xffc,         // ldr w0, [x1, w2, sxtw #2]
		0x38626820: 0x1_0000_0fff, // ldrb w0, [x1, x2]
		0xc85ffc20: 0x1000,        // ldaxr x0, [x1]
		0x58000040: 0,             // ldr x0, .+8
		0x91002020: 0,             // add x0, x1, #8
	} {
		if got, ok := in.Address(value); got != want || ok != (want != 0) {
			t.Errorf("%08x reaches %#x, want %#x", uint32(in), got, want)
		}
	}
}
