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
