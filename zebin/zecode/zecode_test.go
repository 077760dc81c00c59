package zecode

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
)

func compare(a, b []byte, options diff.Options) (*diff.Result, error) {
	sourceA, err := Open(a)
	if err != nil {
		return nil, err
	}
	sourceB, err := Open(b)
	if err != nil {
		return nil, err
	}
	return diff.Sources(sourceA, sourceB, options)
}

func expect(t *testing.T, a, b []byte, facets code.Facets, want ...string) {
	t.Helper()
	r, err := compare(a, b, diff.Options{Facets: facets})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, c := range append(r.Functions, r.Data...) {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", c.Name, c.Status, c.Facets, strings.Join(c.Headlines, ", "))))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the changes are %q, want %q", got, want)
	}
}

func rewritten(t *testing.T, data []byte, change func(f *zebin.File)) []byte {
	f, err := zebin.Parse(bytes.Clone(data))
	if err != nil {
		t.Fatal(err)
	}
	change(f)
	out, err := f.Bytes()
	if err != nil || bytes.Equal(out, data) {
		t.Fatalf("the file did not change (%v)", err)
	}
	return out
}

func TestOneLineChangesOneKernel(t *testing.T) {
	// This compiler ends every kernel with a hash of the whole program.
	a, b := testbed.StoredZebin(t, "saxpy.tgllp"), testbed.StoredZebin(t, "saxpy.tgllp.gain")
	fileA, _ := zebin.Parse(a)
	fileB, _ := zebin.Parse(b)
	if bytes.Equal(fileA.Section(".text.scale").Data, fileB.Section(".text.scale").Data) {
		t.Fatal("the other kernel has no hash")
	}
	expect(t, a, b, 0, "saxpy changed code")
	expect(t, testbed.Zebin(t, "saxpy", "dg1"), testbed.Zebin(t, "saxpy", "dg1", "-DGAIN=3.0f"), 0, "saxpy changed code")
}

func TestHashBeforeSubroutines(t *testing.T) {
	data := testbed.StoredZebin(t, "call.bmg-g21")
	expect(t, data, rewritten(t, data, func(f *zebin.File) {
		text := f.Section(".text.call_fib").Data
		text[bytes.Index(text, []byte(hashMoves[2]))+hashOffset]++
	}), code.AllFacets)
}

func TestResourcesComeFirst(t *testing.T) {
	r, err := compare(testbed.Zebin(t, "spill", "pvc"), testbed.Zebin(t, "spill", "pvc", "-cl-intel-256-GRF-per-thread"), diff.Options{Details: true})
	if err != nil {
		t.Fatal(err)
	}
	c := r.Functions[0]
	if len(c.Headlines) != 2 || c.Headlines[0] != "grf 128 -> 256" || !strings.HasPrefix(c.Headlines[1], "spill ") {
		t.Errorf("the headlines are %q", c.Headlines)
	}
	if detail, err := c.Detail(); err != nil || detail.Sections[0].Facet != code.ABI {
		t.Errorf("the listing does not start with the resources (%v)", err)
	}
}

func TestChangesInSource(t *testing.T) {
	source := string(testbed.Read(t, testbed.Workload(t, "zebin", "globals.cl")))
	base := testbed.CompileOpenCL(t, source, "tgllp")
	for _, c := range [][3]string{
		{"17, 19", "17, 23", "lookup changed data"},
		{"counter=%d", "Counter=%d", "report changed data"},
		{"= 42", "= 43", "counter changed data"},
		{"history[3]", "history[4]", "cursor changed data"},
	} {
		expect(t, base, testbed.CompileOpenCL(t, strings.Replace(source, c[0], c[1], 1), "tgllp"), 0, c[2])
	}
	// Variables that only moved are the same.
	const counter = "global int counter = 42;\n"
	moved := strings.Replace(strings.Replace(source, counter, "", 1), "kernel void lookup", counter+"kernel void lookup", 1)
	expect(t, base, testbed.CompileOpenCL(t, moved, "tgllp"), 0)
}

func TestRelocationsCountByWhatTheyName(t *testing.T) {
	data := testbed.StoredZebin(t, "globals.acm-g10")
	swap := func(alsoSymbols bool) []byte {
		return rewritten(t, data, func(f *zebin.File) {
			symbols, _ := f.Symbols(f.Section(".symtab"))
			index := func(name string) uint32 {
				return uint32(slices.IndexFunc(symbols, func(s zebin.Symbol) bool { return s.Name == name }))
			}
			i, j := index("cursor"), index("history")
			for _, s := range f.Sections {
				if !s.IsRelocations() || !alsoSymbols && s.Name != ".rel.text.lookup" {
					continue
				}
				relocations, _ := f.Relocations(s)
				for n, r := range relocations {
					if r.Symbol == i || r.Symbol == j {
						relocations[n].Symbol = i + j - r.Symbol
					}
				}
				slices.Reverse(relocations)
				_ = f.SetRelocations(s, relocations)
			}
			if alsoSymbols {
				symbols[i], symbols[j] = symbols[j], symbols[i]
				_ = f.SetSymbols(f.Section(".symtab"), symbols)
			}
		})
	}
	expect(t, data, swap(true), code.AllFacets)
	expect(t, data, swap(false), 0, "lookup changed code")
}

func TestConstantBufferWithoutRelocations(t *testing.T) {
	data := rewritten(t, testbed.StoredZebin(t, "globals.acm-g10"), func(f *zebin.File) {
		info := f.SectionOfType(zebin.SectionZeInfo)
		info.Data = bytes.Replace(info.Data, []byte("printf_buffer"), []byte(constantBase), 1)
	})
	changed := rewritten(t, data, func(f *zebin.File) { f.Section(".data.const").Data[0]++ })
	expect(t, data, changed, 0, ".data.const changed data", "lookup changed data", "report changed data")
}

func TestDebugInformation(t *testing.T) {
	data := testbed.StoredZebin(t, "call.tgllp.debug")
	source, err := Open(data)
	if err != nil {
		t.Fatal(err)
	}
	var f code.Function
	if err := source.Load(1, code.AllFacets, &f); err != nil {
		t.Fatal(err)
	}
	has := func(facet code.Facet, text string) bool {
		return slices.ContainsFunc(f.Facts, func(fact code.Fact) bool { return fact.Facet == facet && fact.Name+" "+fact.Value == text })
	}
	if f.Name != "call_polynomial" || !has(code.Boundaries, "line call.cl:17") || has(code.Boundaries, "line call.cl:12") || !has(code.Vars, "argument v") {
		t.Errorf("%s has the facts %v", f.Name, f.Facts)
	}
	moved := rewritten(t, data, func(f *zebin.File) {
		lines := f.Section(".debug_line").Data
		lines[bytes.LastIndex(lines, []byte("call.cl"))] = 'w'
	})
	expect(t, data, moved, 0)
	expect(t, data, moved, code.AllFacets, "call_polynomial changed boundaries")
}

// mayBeIgnored returns, for each byte of a file, whether the manual lists it as ignored.
func mayBeIgnored(t *testing.T, data []byte) []bool {
	f, err := zebin.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	ignored := slices.Repeat([]bool{true}, len(data)) // headers and gaps are layout
	for _, s := range f.Sections {
		inside := ignored[s.Offset():][:len(s.Data)]
		switch {
		case s.IsKernel():
			clear(inside)
			for at := 0; at+hashMoveSize <= len(s.Data); at += 8 {
				if slices.Contains(hashMoves, string(s.Data[at:at+hashOffset])) {
					copy(inside[at+hashOffset:], []bool{true, true, true, true})
				}
			}
		case s.Type == zebin.SectionZeInfo:
			body := bytes.Index(s.Data, []byte("kernels:")) // after the version
			for i := body; i < len(s.Data); i++ {
				inside[i] = s.Data[i] == ' ' || s.Data[i] == '\n'
			}
		case s.Name == zebin.NotesSection:
			notes, _ := f.Notes()
			for _, n := range notes {
				const headerSize = 12 + len("IntelGT\x00")
				if n.Type != zebin.NoteVersion {
					clear(inside[headerSize:][:len(n.Data)])
				}
				inside = inside[headerSize+(len(n.Data)+3)&^3:]
			}
		case strings.HasPrefix(s.Name, ".data."), s.Type == elf.SHT_REL:
			clear(inside)
		}
	}
	return ignored
}

func TestAnyOtherByteIsAChange(t *testing.T) {
	check := func(t *testing.T, data []byte) {
		expect(t, data, data, code.AllFacets)
		for i, ignored := range mayBeIgnored(t, data) {
			if ignored {
				continue
			}
			for round := range testbed.Rounds(1, 8) {
				changed := bytes.Clone(data)
				changed[i] ^= 1 << ((i + round) % 8)
				if r, err := compare(data, changed, diff.Options{Facets: code.AllFacets}); err == nil && !r.Differs() {
					t.Errorf("%#x for %#x at offset %d, after %q, is no change", changed[i], data[i], i, data[i-12:i])
				}
			}
		}
	}
	check(t, testbed.StoredZebin(t, "globals.acm-g10"))
	check(t, testbed.StoredZebin(t, "call.bmg-g21"))
	check(t, testbed.Zebin(t, "globals", "tgllp", "-32"))
}

func FuzzOpen(f *testing.F) {
	f.Add(testbed.StoredZebin(f, "globals.acm-g10"))
	f.Add(testbed.StoredZebin(f, "call.tgllp.debug"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := compare(data, data, diff.Options{Facets: code.AllFacets})
		if err != nil {
			return
		}
		for _, c := range append(r.Functions, r.Data...) {
			if c.Status != diff.Unknown {
				t.Fatalf("%s is %s beside itself", c.Name, c.Status)
			}
		}
	})
}

func TestPISAIsIgnoredAsSPIRVIs(t *testing.T) {
	with := func(text string) []byte {
		return rewritten(t, testbed.StoredZebin(t, "saxpy.tgllp"), func(f *zebin.File) {
			f.Sections = append(f.Sections, &zebin.Section{Name: ".pisa", Type: zebin.SectionPISA, Data: []byte(text)})
		})
	}
	expect(t, with("one"), with("other"), code.AllFacets)

	// A version 1 snapshot has it as data.
	old, err := open(with("one"), code.View{Version: code.Version1})
	now, otherErr := Open(with("one"))
	if err != nil || otherErr != nil || len(old.Symbols) != len(now.Symbols)+1 {
		t.Fatal(err, otherErr)
	}
	old.Version = code.Version1
	if r, err := diff.Sources(old, now, diff.Options{}); err != nil || slices.ContainsFunc(r.Data, func(c diff.Change) bool { return c.Name == ".pisa" }) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestWhatTheDriverReadsCounts(t *testing.T) {
	const first, second = "kernel void a(global int *p) { *p = 1; }\n", "kernel void b(global int *p) { *p = 2; }\n"
	expect(t, testbed.CompileOpenCL(t, first+second, "tgllp"), testbed.CompileOpenCL(t, second+first, "tgllp"), 0, "(program) changed abi")

	data := testbed.StoredZebin(t, "saxpy.tgllp")
	expect(t, data, rewritten(t, data, func(f *zebin.File) {
		info := f.SectionOfType(zebin.SectionZeInfo)
		info.Data = bytes.Replace(info.Data, []byte("'1."), []byte("'2."), 1)
	}), 0, "(program) changed abi")

	zeros := func(align uint64) []byte {
		return rewritten(t, data, func(f *zebin.File) {
			f.Sections = append(f.Sections, &zebin.Section{Name: ".bss.global", Type: elf.SHT_NOBITS, ZeroSize: 8, Align: align})
		})
	}
	expect(t, zeros(8), zeros(64), 0, ".bss.global changed abi")
}
