package ilcode

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/r2r"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// smallCompiled has generic instances, funclets and constants in little space.
const smallCompiled = "System.Threading.Tasks.Parallel.dll"

func TestMachineCodeIsFullyNamed(t *testing.T) {
	for _, major := range testbed.DotnetVersions {
		paths := must(filepath.Glob(filepath.Join(testbed.NeedDotnet(t, major).Framework, "*.dll")))
		if testbed.Rounds(0, 1) == 0 {
			paths = []string{filepath.Join(filepath.Dir(paths[0]), "System.Text.Json.dll")}
		}
		var facets code.Facets
		for _, path := range paths {
			s := must(Open(testbed.Read(t, path), path))
			var f code.Function
			for i := range s.Symbols {
				if err := s.Load(i, code.AllFacets, &f); err != nil {
					t.Fatalf("%s: %s: %v", path, s.Symbols[i].Name, err)
				}
				if f.Arch != code.AMD64 {
					continue
				}
				facets |= f.Facets()
				for _, b := range f.Blocks {
					if slices.ContainsFunc(b.Refs, func(r code.Ref) bool { return r.Target.Kind == code.Address }) {
						t.Errorf("%s: %s has an address with no name", path, f.Name)
					}
				}
			}
		}
		if facets != code.AllFacets {
			t.Errorf(".NET %d: the machine code has only the facets %v", major, facets)
		}
	}
}

// Between two releases nearly everything moves, and much stays the same.
func TestMachineCodeThatOnlyMovedIsTheSame(t *testing.T) {
	path := func(major int) string {
		return filepath.Join(testbed.NeedDotnet(t, major).Framework, "System.Collections.dll")
	}
	r := compare(path(9), path(10), (code.Code.Set() | code.Data.Set()))
	var changed []string
	for _, c := range r.Functions {
		changed = append(changed, c.Name)
	}
	const caller = "System.Collections.Generic.Stack`1<System.__Canon>.Peek() [ReadyToRun]"
	s := must(Open(testbed.Read(t, path(10)), ""))
	if !slices.ContainsFunc(s.Symbols, func(s code.Symbol) bool { return s.Name == caller }) || slices.Contains(changed, caller) {
		t.Errorf("%s is missing or changed", caller)
	}
	if !slices.ContainsFunc(changed, func(name string) bool { return strings.HasSuffix(name, compiledSuffix) }) {
		t.Error("no machine code changed between the releases")
	}
}

func TestEveryByteOfMachineCodeCounts(t *testing.T) {
	changeEachByte(t, testbed.Read(t, filepath.Join(testbed.NeedDotnet(t, 10).Framework, smallCompiled)), testbed.Rounds(150, 1500))
}

func TestConstantsEndWhereTheirReadersDo(t *testing.T) {
	const thousand, filler = "\x00\x00\x00\x00\x00\x40\x8f\x40", "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc"
	for reader, want := range map[string]string{
		"\xf2\x0f\x59\x05": thousand,          // mulsd
		"\x66\x0f\x2e\x05": thousand,          // ucomisd
		"\xf3\x0f\x6f\x05": thousand + filler, // movdqu, for which those bytes are data
		"\x48\x8d\x05":     thousand,          // lea
	} {
		o := (&compiled{Image: new(r2r.Image)}).appendOperands(nil, []byte(reader+"\x00\x10\x00\x00"), 0)[0]
		if got := string(withoutPadding([]byte(thousand+filler), o.reads)); got != want {
			t.Errorf("% x: got % x, want % x", reader, got, want)
		}
	}
}

func TestARM64Operands(t *testing.T) {
	var text []byte
	for _, word := range []uint32{
		0xb000000b, // adrp x11, the next page
		0x9100416b, // add x11, x11, #0x10
		0x14000001, // b, to the next instruction
		0x94000100, // bl, 0x400 on
		0x90000000, // adrp x0, this page, and nothing completes it
	} {
		text = binary.LittleEndian.AppendUint32(text, word)
	}
	var got []string
	for _, o := range appendARM64Operands(nil, text, 0x5000) {
		got = append(got, fmt.Sprintf("%d %#x", o.Offset, o.address))
	}
	if want := []string{"0 0x6010", "4 0x6010", "12 0x540c", "16 0x4000000000005000"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
