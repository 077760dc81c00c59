package r2r

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/pe"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func over(data string) cursor { return cursor{Reader: binread.New("test", []byte(data))} }

func TestIntegers(t *testing.T) {
	for encoded, want := range map[string]int32{
		"\x18": 12, "\xfe": -1, "\xa1\x0f": 1000, "\xfb\xff\xff": -1, "\x07\x00\x00\x40": 1 << 26, "\x0f\x00\x00\x00\x80": -1 << 31,
	} {
		if c := over(encoded); c.signed() != want || c.Len() != 0 || c.Err() != nil {
			t.Errorf("% x is not read as %d", encoded, want)
		}
	}
}

func decodeFixup(signature string) (string, error) {
	s := scan{cursor: over(signature), Decoder: Decoder{&Image{File: new(pe.File)}, func(dst []byte, r Reference) []byte {
		return fmt.Appendf(dst, "%s{%d %v}%s", r.Owner, r.Module, r.Token, r.Arguments)
	}}}
	s.fixup(0)
	return string(s.out), s.Err()
}

var fixups = map[string]string{
	"\x1a\x30":     "helper WriteBarrier",
	"\x1a\x7f":     "helper #127",
	"\x94\x03\x07": "entry {3 0x06000007}",
	// The arguments of a generic type go back to the module of the whole signature.
	"\x1c\x3f\x02\x15\x12\x08\x02\x12\x05\x3e": "new {2 0x02000002}<{0 0x01000001}, System.__Canon>",
	"\x09\x13\x56\x1d\x08\x05\x01\x1e\x00":     "lookup in method entry instantiating int32[]{0 0x0a000005}<!!0>",
	"\x2a\x11\x08\x0a\x10\x08\x05":             "check layout {0 0x02000002} flags 10 size 16 alignment 8 references 05",
}

func TestFixups(t *testing.T) {
	for signature, want := range fixups {
		if got, err := decodeFixup(signature); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	if _, err := decodeFixup(string(slices.Repeat([]byte{0x08}, 1000))); err == nil {
		t.Error("a signature without end was accepted")
	}
}

func FuzzFixup(f *testing.F) {
	for signature := range fixups {
		f.Add(signature)
	}
	f.Fuzz(func(_ *testing.T, signature string) {
		_, _ = decodeFixup(signature)
		c := over(signature)
		c.hashtable()
	})
}

func TestMethodsOwnEveryFunction(t *testing.T) {
	for _, major := range testbed.DotnetVersions {
		file, err := pe.Parse(testbed.Read(t, filepath.Join(testbed.NeedDotnet(t, major).Framework, "System.Linq.dll")))
		if err != nil {
			t.Fatal(err)
		}
		image, err := Open(file)
		if err != nil {
			t.Fatal(err)
		}
		methods, err := image.Methods()
		if err != nil || !slices.ContainsFunc(methods, func(m Method) bool { return m.Signature != 0 }) {
			t.Fatalf(".NET %d: got %d methods and no instance, %v", major, len(methods), err)
		}
		for i := range image.Functions() {
			m := MethodAt(methods, i)
			if found, ok := image.FindFunction(image.Function(i).End - 1); m == nil || !ok || found != i {
				t.Fatalf(".NET %d: runtime function %d has no method, or is not found by its address", major, i)
			}
			// Only a method with handlers has funclets, so a lost entry point shows here.
			if clauses, err := image.Clauses(image.Function(int(m.First)).Begin); err != nil || m.Count > 1 != (len(clauses) > 0) {
				t.Fatalf(".NET %d: %+v has %d clauses, %v", major, m, len(clauses), err)
			}
		}
	}
}
