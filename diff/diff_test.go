package diff_test

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
)

func x86(address uint64, bytes string, refs ...code.Ref) *code.Function {
	return &code.Function{Name: "f", Arch: code.AMD64, Blocks: []code.Block{{Address: address, Bytes: []byte(bytes), Refs: refs}}}
}

func with(f *code.Function, change func(*code.Function)) *code.Function {
	change(f)
	return f
}

func ref(offset uint32, width uint16, t code.Target, or ...code.Target) code.Ref {
	return code.Ref{Offset: offset, Width: width, Target: t, Or: or}
}

func TestFunctions(t *testing.T) {
	const (
		call, ret = "\xe8\x00\x00\x00\x00", "\xc3"
		// je over a tail jump and padding, to an aligned ret
		short = "\x74\x06" + "\xeb\x7f" + "\x0f\x1f\x40\x00" + ret
		long  = "\x74\x06" + "\xe9\x00\x00\x00\x00" + "\x90" + ret
	)
	g, h := code.Name("g"), code.Name("h")
	row := func(offset int64) func(*code.Function) {
		return func(f *code.Function) { f.AddFact(code.EH, "unwind", "x", code.At(0, offset)) }
	}
	constant := func(address uint64, text string) func(*code.Function) {
		return func(f *code.Function) { f.AddConstant("", address, []byte(text)) }
	}
	unnamed := func(address int64) code.Target { return code.Target{Offset: address, Name: "in the heap"} }
	number := code.Target{Offset: 5}

	for _, c := range []struct {
		name   string
		a, b   *code.Function
		facets code.Facets
		want   string
	}{
		{name: "equal bytes that call different places", a: x86(0x1000, call), b: x86(0x2000, call), want: "changed code"},
		{name: "different bytes that call one place", a: x86(0x1000, "\xe8\x00\x10\x00\x00"), b: x86(0x2000, call), want: "same"},
		{name: "another callee", a: x86(0, call, ref(1, 4, g)), b: x86(0, call, ref(1, 4, h)), want: "changed code"},
		{name: "a jump becomes long", a: x86(0, short, ref(3, 1, g)), b: x86(0, long, ref(3, 4, g)), want: "same"},
		{name: "and goes elsewhere", a: x86(0, short, ref(3, 1, g)), b: x86(0, long, ref(3, 4, h)), want: "changed code"},
		{name: "and a branch moves", a: x86(0, short, ref(3, 1, g)), b: x86(0, "\x74\x00"+long[2:], ref(3, 4, g)), want: "changed code"},
		{name: "and a row follows", a: with(x86(0, short, ref(3, 1, g)), row(4)), b: with(x86(0, long, ref(3, 4, g)), row(7)), want: "same"},
		{name: "and a row does not", a: with(x86(0, short, ref(3, 1, g)), row(2)), b: with(x86(0, long, ref(3, 4, g)), row(7)), want: "changed eh"},
		{name: "a branch into a nop", a: x86(0, short, ref(3, 1, g)), b: x86(0, "\x74\x03"+short[2:], ref(3, 1, g)), want: "changed code"},
		{name: "another condition", a: x86(0, "\x74\x00"+ret), b: x86(0, "\x0f\x85\x00\x00\x00\x00"+ret), want: "changed code"},
		{name: "a nop that aligns nothing", a: x86(0, "\x50"+ret), b: x86(0, "\x50\x90"+ret), want: "changed code"},
		{name: "an edit shifts a row", a: with(x86(0, "\x50"+ret), row(1)), b: with(x86(0, "\x41\x50"+ret), row(2)), want: "changed code"},
		{name: "with code left out", a: with(x86(0, "\x50"+ret), row(1)), b: with(x86(0, "\x41\x50"+ret), row(2)), facets: code.EH.Set(), want: "changed eh"},
		{
			name: "a constant moves", want: "same",
			a: with(x86(0, "\x8b\x05\x0a\x00\x00\x00"), constant(0x10, "abcd")), b: with(x86(0, "\x8b\x05\x1a\x00\x00\x00"), constant(0x20, "abcd")),
		},
		{
			name: "a constant changes", want: "changed data",
			a: with(x86(0, "\x8b\x05\x0a\x00\x00\x00"), constant(0x10, "abcd")), b: with(x86(0, "\x8b\x05\x0a\x00\x00\x00"), constant(0x10, "abce")),
		},
		{name: "addresses with no name", a: x86(0, call, ref(1, 4, unnamed(1))), b: x86(0, call, ref(1, 4, unnamed(2))), want: "unknown"},
		{name: "an incomplete description", a: x86(0, ret), b: with(x86(0, ret), func(f *code.Function) { f.Unknown = "why" }), want: "unknown"},
		{name: "a second reading", a: x86(0, call, ref(1, 4, g, h)), b: x86(0, call, ref(1, 4, h)), want: "same"},
		{name: "an address or a number", a: x86(0, "\xb8\x05\x00\x00\x00", ref(1, 4, g, number)), b: x86(0, "\xb8\x05\x00\x00\x00"), want: "same"},
		{name: "an address or another number", a: x86(0, "\xb8\x05\x00\x00\x00", ref(1, 4, g, number)), b: x86(0, "\xb8\x06\x00\x00\x00"), want: "changed code"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, sides := range [2][2]*code.Function{{c.a, c.b}, {c.b, c.a}} {
				v, err := diff.Functions(sides[0], sides[1], c.facets)
				if err != nil {
					t.Fatal(err)
				}
				got := string(v.Status)
				for _, d := range v.Differences {
					if got += " " + d.Facet.String(); d.Op == diff.Equal {
						t.Errorf("no row of %s differs", d.Facet)
					}
				}
				if got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			}
		})
	}
}

func TestBadFunctions(t *testing.T) {
	for want, f := range map[string]*code.Function{
		"different architectures": with(x86(0, "\xc3"), func(f *code.Function) { f.Arch = code.ARM64 }),
		"does not fit":            x86(0, "\xc3", ref(0, 4, code.Name("g"))),
		"overlaps":                x86(0, "\x90\x90\x90", ref(0, 2, code.Name("g")), ref(1, 2, code.Name("g"))),
		"does not exist":          x86(0, "\xc3", ref(0, 1, code.Target{Kind: code.Constant, Index: 3})),
	} {
		if _, err := diff.Functions(x86(0, "\xc3"), f, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// A node of a call graph: a number in its code, and its callees.
type node struct {
	number  uint32
	callees []int
}

// program lays a call graph out in some order, with no names.
func program(nodes []node, order []int) *code.Source {
	var functions []*code.Function
	for _, i := range order {
		f := x86(0, string(binary.LittleEndian.AppendUint32([]byte{0xb8}, nodes[i].number)))
		f.Name = fmt.Sprint("sub_", i)
		for _, callee := range nodes[i].callees {
			b := &f.Blocks[0]
			b.Refs = append(b.Refs, ref(uint32(len(b.Bytes))+1, 4, code.Target{Kind: code.Defined, Index: int32(slices.Index(order, callee))}))
			b.Bytes = append(b.Bytes, 0xe8, 0, 0, 0, 0)
		}
		functions = append(functions, f)
	}
	s := code.NewSource("program", code.AMD64, functions...)
	for i := range s.Symbols {
		s.Symbols[i].Anonymous = true
	}
	return s
}

// Many functions are alike, and only their callers and callees tell them apart.
func TestStrippedGraphs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := make([]node, rapid.IntRange(2, 30).Draw(t, "functions"))
		order := make([]int, len(nodes))
		for i := range nodes {
			nodes[i] = node{rapid.Uint32Range(0, 3).Draw(t, "number"), rapid.SliceOfN(rapid.IntRange(0, len(nodes)-1), 0, 3).Draw(t, "callees")}
			order[i] = i
		}
		// As in a program that the linker has pruned, an entry point reaches them all.
		for i := 1; i < len(nodes); i++ {
			caller := &nodes[rapid.IntRange(0, i-1).Draw(t, "caller")]
			caller.callees = append(caller.callees, i)
		}
		nodes[0].number = 100
		original, shuffled := program(nodes, order), rapid.Permutation(order).Draw(t, "order")
		if r, err := diff.Sources(original, program(nodes, shuffled), diff.Options{}); err != nil || r.Differs() {
			t.Fatalf("a shuffle differs: %v %+v", err, r)
		}

		edited := &nodes[rapid.IntRange(0, len(nodes)-1).Draw(t, "edited")]
		edited.number += 1000
		if r, err := diff.Sources(original, program(nodes, shuffled), diff.Options{}); err != nil || !r.Differs() {
			t.Fatalf("an edit is the same: %v", err)
		}
	})
}

func describe(t *testing.T, a, b *code.Source, options diff.Options) string {
	t.Helper()
	r, err := diff.Sources(a, b, options)
	if err != nil {
		return err.Error()
	}
	defer r.Close()
	text := fmt.Sprint(r.Same, " same")
	for _, c := range slices.Concat(r.Functions, r.Data) {
		text += fmt.Sprintf("; %s %s", c.Status, strings.TrimSpace(strings.Join(append([]string{c.File, c.Name, c.Reason}, c.Headlines...), " ")))
	}
	for _, s := range r.Skipped {
		text += "; skipped " + cmp.Or(s.Name, s.File)
	}
	return fmt.Sprintf("%s; differs %t", strings.ReplaceAll(text, "  ", " "), r.Differs())
}

func source(functions ...string) *code.Source {
	var list []*code.Function
	for _, text := range functions {
		name, bytes, _ := strings.Cut(text, "=")
		list = append(list, with(x86(0, bytes), func(f *code.Function) { f.Name = name }))
	}
	return code.NewSource("source", code.AMD64, list...)
}

func TestSources(t *testing.T) {
	partial := func(s *code.Source) *code.Source { s.Partial = true; return s }
	folder := func(members map[string]*code.Source) *code.Source {
		s := &code.Source{Name: "folder"}
		for path, m := range members {
			s.Members = append(s.Members, code.Member{Path: path, Open: func() (*code.Source, error) {
				if m == nil {
					return nil, errors.New("unreadable")
				}
				return m, nil
			}})
		}
		return s
	}
	type files = map[string]*code.Source
	broken := source("f=P", "g=Q")
	broken.Loader = func(int, code.Facets, *code.Function) error { return errors.New("gone") }
	kernel := func(width string) *code.Source {
		return code.NewSource("k", code.AMD64, with(x86(0, "P"), func(f *code.Function) {
			f.Facts = []code.Fact{{Facet: code.ABI, Name: "simd", Value: width, Headline: true}}
		}))
	}

	for _, c := range []struct {
		a, b    *code.Source
		options diff.Options
		want    string
	}{
		{a: source("s=P", "s=Q", "s=R"), b: source("s=R", "s=P", "s=Q"), want: "3 same; differs false"},
		{a: source("s=P", "s=Q"), b: source("s=Q", "s=RR"), want: "1 same; changed s; differs true"},
		{a: source("a=P", "b=Q", "c=R"), b: source("a=PP", "b=QQQ", "d=SSSS"), want: "0 same; added d; changed b; changed a; removed c; differs true"},
		{a: source("_Z1fi=P", "g=Q"), b: source("_Z1fi=R", "g=S"), options: diff.Options{Only: []string{"f"}}, want: "0 same; changed f(int); differs true"},
		{a: source("log_a=P", "g=Q"), b: source("log_a=R", "g=Q"), options: diff.Options{Ignore: []string{"log_*"}}, want: "1 same; differs false"},
		{a: source("f=P"), b: source("f=P"), options: diff.Options{Only: []string{"x"}}, want: "nothing was compared: the Options.Only and Options.Ignore patterns leave no function or datum"},
		{a: partial(source("f=P", "g=Q")), b: partial(source("f=P", "h=Q")), want: "1 same; skipped g; skipped h; differs false"},
		{a: source("f=P"), b: broken, want: "0 same; added g; unknown f gone; differs true"},
		{a: kernel("16"), b: kernel("32"), want: "0 same; changed f simd 16 -> 32; differs true"},
		{a: folder(files{"x": source("f=P"), "y": source("g=P")}), b: folder(files{"x": source("f=P")}), want: "1 same; removed y g; differs true"},
		{a: folder(files{"x": source("f=P"), "y": nil}), b: folder(files{"x": source("f=P"), "y": source("g=P")}), want: "1 same; skipped y; differs true"},
		{a: folder(files{"x": source("f=P"), "y": nil}), b: folder(files{"x": source("f=P")}), options: diff.Options{Ignore: []string{"y"}}, want: "1 same; differs false"},
		{a: folder(nil), b: folder(nil), want: "nothing was compared: folder and folder hold no code or data"},
	} {
		if got := describe(t, c.a, c.b, c.options); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

// The verdict and the listing agree, and the listing has every instruction of both sides.
func TestListingAgreesWithVerdict(t *testing.T) {
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{
		"\x50", "\xc3", "\x90", "\x66\x90", "\x74\x00", "\x74\x01", "\x0f\x84\x00\x00\x00\x00", "\xeb\xfe", "\xe9\xfb\xff\xff\xff", "\xb8\x01\x00\x00\x00",
	}), 1, 8)
	rapid.Check(t, func(t *rapid.T) {
		a := pieces.Draw(t, "a")
		b := slices.Clone(a)
		b = slices.Insert(slices.Delete(b, 0, rapid.IntRange(0, 1).Draw(t, "deleted")), 0, pieces.Draw(t, "inserted")[:rapid.IntRange(0, 1).Draw(t, "n")]...)
		v, err := diff.Functions(x86(0x100, strings.Join(a, "")+"\xc3\xc3"), x86(0x200, strings.Join(b, "")+"\xc3\xc3"), 0)
		if err != nil {
			t.Fatal(err)
		}
		if slices.Equal(a, b) && v.Status != diff.Same {
			t.Fatalf("equal code is %s", v.Status)
		}
		if v.Status != diff.Changed {
			return
		}
		var linesA, linesB int
		for _, row := range v.Detail.Sections[0].Rows {
			if row.Op != diff.Insert {
				linesA++
			}
			if row.Op != diff.Delete {
				linesB++
			}
		}
		if v.Differences[0].Op == diff.Equal || linesA != len(a)+2 || linesB != len(b)+2 {
			t.Fatalf("the listing does not show it: %+v", v.Detail)
		}
	})
}
