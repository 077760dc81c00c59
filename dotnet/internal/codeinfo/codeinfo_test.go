package codeinfo

import (
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// The decoders meet real compiler output in the tests of dotnet/coreclr, which
// check them against the JIT's own listings. These tests hold the edges.

func unhex(t testing.TB, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestNibbles(t *testing.T) {
	for encoded, want := range map[string]uint32{"00": 0, "07": 7, "09": 8, "19": 9, "7f": 63, "ff07": 511, "8908": 512, "8918": 513} {
		r := bitReader{data: unhex(t, encoded)}
		if got := r.nibbles(); got != want || r.err != nil {
			t.Errorf("%s: got %d (%v), want %d", encoded, got, r.err, want)
		}
	}
}

func TestFrameFollowsTheProlog(t *testing.T) {
	// push rbp; push r15; sub rsp, 0x28
	u, err := ParseUnwindInfo(unhex(t, "19 07 03 00  07 42  03 f0  01 50  0000 00000000"))
	if err != nil {
		t.Fatal(err)
	}
	if u.Size != 16 || len(u.Raw) != 10 {
		t.Errorf("size %d with %d raw bytes, want 16 and 10", u.Size, len(u.Raw))
	}
	for offset, want := range map[uint32]x86.Frame{
		0:  {Depth: 8},
		1:  {Depth: 16, Saved: [16]int32{x86.RBP: 16}},
		3:  {Depth: 24, Saved: [16]int32{x86.RBP: 16, 15: 24}},
		40: {Depth: 64, Saved: [16]int32{x86.RBP: 16, 15: 24}},
	} {
		if got := u.FrameAt(offset); got != want {
			t.Errorf("at %d: got %+v, want %+v", offset, got, want)
		}
	}
}

func TestFrameWithFrameRegister(t *testing.T) {
	// push rbp; sub rsp, 0x200; lea rbp, [rsp+0x200], and then a stackalloc
	u, err := ParseUnwindInfo(unhex(t, "01 10 06 f5  10 0b 20000000  08 01 4000  01 50"))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := u.FrameAt(0x30), (x86.Frame{Depth: 0x210, FP: 16, Saved: [16]int32{x86.RBP: 16}}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEpilogFrame(t *testing.T) {
	for code, want := range map[string]int32{
		"c3": 8, "5b 415f 5d c3": 32, "5d ff25 00000000": 16, "48ffe0": 8, "49ff23": 8,
		"5d e9 00100000": 16, // a tail call
		"e9 ebffffff":    8,  // to the method's own prolog
		"e9 10000000":    0,  // within the method
		"ffe0":           0,  // a switch
		"4883c410 5d c3": 0,  // the frame is still whole
		"":               0,
	} {
		frame, ok := EpilogFrame(unhex(t, code), 0x10, 0x100)
		if frame.Depth != want || ok != (want != 0) {
			t.Errorf("%q: got %+v, %v; want depth %d", code, frame, ok, want)
		}
	}
	if frame, _ := EpilogFrame(unhex(t, "5b 415f 5d c3"), 0, 9); frame.Saved != [16]int32{3: 32, 15: 24, x86.RBP: 16} {
		t.Errorf("saved registers: %v", frame.Saved)
	}
}

func TestILOffset(t *testing.T) {
	bounds := []Bound{{Native: 0, IL: Prolog}, {Native: 8, IL: 0}, {Native: 20, IL: 7}, {Native: 20, IL: NoMapping},
		{Native: 30, IL: Epilog}, {Native: 36, IL: 12}, {Native: 50, IL: NoMapping}}
	for native, want := range map[uint32]int{3: 0, 19: 0, 20: 7, 29: 7, 31: 12, 40: 12, 50: -1} {
		if il, ok := ILOffset(bounds, native); ok != (want >= 0) || ok && int(il) != want {
			t.Errorf("at %d: got %d, %v; want %d", native, il, ok, want)
		}
	}
}

func oneBlock() *code.Function {
	return &code.Function{Blocks: []code.Block{{Bytes: make([]byte, 16)}}}
}

func FuzzDecoders(f *testing.F) {
	f.Add(unhex(f, "19 07 03 00 07 42 03 f0 01 50"), 9)
	f.Add(unhex(f, "81 00 2a 00 d0 08 23 03 00 00"), 9)
	f.Add(unhex(f, "8a 42 a1 09 00 00 00 00"), 16)
	f.Fuzz(func(t *testing.T, data []byte, major int) {
		format, _ := ReadyToRunFormat(major)
		if u, err := ParseUnwindInfo(data); err == nil {
			u.FrameAt(uint32(major))
			u.AddFacts(oneBlock(), 0)
		}
		EpilogFrame(data, 0, uint32(len(data)))
		if d, err := ParseDebugInfo(data, format); err == nil {
			bounds, _ := d.Bounds()
			ILOffset(bounds, uint32(major))
			_ = d.AddFacts(oneBlock(), code.AllFacets, Source{})
		}
		g, err := ParseGCInfo(data, format)
		if err != nil {
			return
		}
		// Raw is all of the info and no more, or a diff would miss or invent changes.
		if again, err := ParseGCInfo(g.Raw, format); err == nil {
			a, b := oneBlock(), oneBlock()
			g.AddFacts(a)
			if again.AddFacts(b); !reflect.DeepEqual(a, b) {
				t.Error("the info depends on bytes past Raw")
			}
		}
		if _, err := ParseGCInfo(g.Raw[:len(g.Raw)-1], format); !errors.Is(err, ErrShort) {
			t.Errorf("without its last byte: %v", err)
		}
	})
}
