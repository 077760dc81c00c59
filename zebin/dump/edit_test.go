package dump

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/isa/iga"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
)

// checkMoved checks that all that referred to a place in a kernel now refers to
// where moved says, and that the other kernels are as they were.
func checkMoved(t *testing.T, before, after []byte, kernel string, moved func(uint64) uint64) {
	t.Helper()
	a, b := parse(t, before), parse(t, after)
	index := slices.Index(a.Sections, a.Section(zebin.TextPrefix+kernel))
	place := func(section int, offset uint64) uint64 {
		if section != index || offset == 0 {
			return offset
		}
		return moved(offset)
	}
	was, _ := readTables(a)
	is, _ := readTables(b)
	for i, s := range a.Sections {
		for j, want := range was.symbols[i] {
			if want.Size > 0 {
				want.Size = place(want.Section, want.Value+want.Size) - place(want.Section, want.Value)
			}
			if want.Value = place(want.Section, want.Value); is.symbols[i][j] != want {
				t.Errorf("a symbol is %+v, want %+v", is.symbols[i][j], want)
			}
		}
		for j, want := range was.relocations[i] {
			if symbol := a.Resolve(was.symbols[int(s.Link)])[want.Symbol]; want.Addend != 0 {
				want.Addend = int64(place(symbol.Section, symbol.Value+uint64(want.Addend)) - place(symbol.Section, symbol.Value))
			}
			if want.Offset = place(int(s.Info), want.Offset); is.relocations[i][j] != want {
				t.Errorf("in %s a relocation is %+v, want %+v", s.Name, is.relocations[i][j], want)
			}
		}
		if s.IsKernel() && i != index && !bytes.Equal(s.Data, b.Sections[i].Data) {
			t.Errorf("%s changed", s.Name)
		}
	}
	for i, want := range startsOf(a) {
		if want.Offset = int(place(want.Section, uint64(want.Offset))); startsOf(b)[i] != want {
			t.Errorf(".ze_info has %+v, want %+v", startsOf(b)[i], want)
		}
	}
}

// insertBefore puts four nops before the nth instruction, after its labels.
func insertBefore(n int) func(string) string {
	return func(text string) string {
		var out strings.Builder
		seen := 0
		for line := range strings.Lines(text) {
			if count, _ := classify([]byte(line)); count > 0 {
				if seen++; seen == n+1 {
					out.WriteString("nop\nnop; nop /* two\nlines */\nnop\n")
				}
			}
			out.WriteString(line)
		}
		return out.String()
	}
}

func TestInsertAnywhere(t *testing.T) {
	check := func(t *testing.T, data []byte, places int) {
		dir, _ := unpack(t, data, Options{})
		for _, s := range parse(t, data).Sections {
			text, err := os.ReadFile(filepath.Join(dir, s.Name+textSuffix))
			if err != nil {
				continue
			}
			offsets := withoutPadding(s.Data)
			for n := 0; n < len(offsets)-1; n += len(offsets)/places + 1 {
				edit(t, dir, s.Name+textSuffix, insertBefore(n))
				packed := pack(t, dir)
				checkMoved(t, data, packed, s.Name[len(zebin.TextPrefix):], func(offset uint64) uint64 {
					if offset > uint64(offsets[n]) {
						return offset + 64
					}
					return offset
				})
				validate(t, data, packed)
				testbed.Write(t, dir, s.Name+textSuffix, string(text))
			}
		}
	}
	eachBuild(t, func(t *testing.T, _ []string, data []byte) { check(t, data, testbed.Rounds(3, 10)) })
	testbed.Need(t, "iga64")
	check(t, testbed.StoredZebin(t, "call.tgllp.debug"), 5)
	for _, path := range testbed.OutsideZebins() {
		t.Run(filepath.Base(path), func(t *testing.T) { check(t, testbed.Read(t, path), 1) })
	}
}

func TestDebugAddressesMove(t *testing.T) {
	testbed.Need(t, "iga64")
	dir, _ := unpack(t, testbed.StoredZebin(t, "call.tgllp.debug"), Options{})
	edit(t, dir, ".text.call_fib.asm", insertBefore(1))
	data, warnings, err := Pack(t.Context(), dir, Options{})
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "debug information") {
		t.Fatal(warnings, err)
	}
	f := parse(t, data)
	// The second address is the end of the first compilation unit.
	if relocations, _ := f.Relocations(f.Section(".rela.debug_info")); relocations[2].Addend != 0x6a0+64 {
		t.Errorf("the unit ends at %#x", relocations[2].Addend)
	}
}

const lookupText, lookupTable = ".text.lookup.asm", ".rel.text.lookup"

// lineWith returns the line of the stored kernel that has a mark.
func lineWith(t *testing.T, mark string) string {
	line := regexp.MustCompile(".*" + mark + ".*\n").Find(testbed.Read(t, "testdata/v1/"+lookupText))
	if line == nil {
		t.Fatalf("no line has %s", mark)
	}
	return string(line)
}

func TestSwappedInstructionsTakeTheirRelocations(t *testing.T) {
	testbed.Need(t, "iga64")
	dir := copyDir(t, "testdata/v1")
	first, second := lineWith(t, "@reloc 452"), lineWith(t, "@reloc 468")
	edit(t, dir, lookupText, replacing(first+second, strings.Replace(second, "r4.4", "r9.4", 1)+first))
	checkMoved(t, testbed.StoredZebin(t, "globals.acm-g10"), pack(t, dir), "lookup", func(offset uint64) uint64 {
		if offset == 452 || offset == 468 {
			return 452 + 468 - offset
		}
		return offset
	})
}

func TestEditOfRawKernel(t *testing.T) {
	data := testbed.StoredZebin(t, "globals.acm-g10")
	dir, _ := unpack(t, data, Options{Raw: true})
	const at = 272
	nop := "\x60" + strings.Repeat("\x00", 15)
	edit(t, dir, ".text.lookup", func(code string) string { return code[:at] + nop + code[at:len(code)-16] })
	checkMoved(t, data, pack(t, dir), "lookup", func(offset uint64) uint64 {
		if offset > at {
			return offset + 16
		}
		return offset
	})
	edit(t, dir, ".text.lookup", func(code string) string { return code[:496] + nop + code[496:] })
	expectProblems(t, dir, Options{}, `.rel.text.lookup:\d+: cannot move the relocation of primes at offset 436: it lies among the changes`, "452", "468")
}

// expectProblems wants one problem for each pattern, and no other.
func expectProblems(t *testing.T, dir string, options Options, patterns ...string) {
	t.Helper()
	_, _, err := Pack(t.Context(), dir, options)
	problems, _ := errors.AsType[Problems](err)
	for _, pattern := range patterns {
		if !slices.ContainsFunc(problems, func(p Problem) bool { return regexp.MustCompile(pattern).MatchString(p.String()) }) {
			t.Errorf("no problem matches %s", pattern)
		}
	}
	if len(problems) != len(patterns) || t.Failed() {
		t.Errorf("the problems are:\n%v", err)
	}
}

func TestRefusedEdits(t *testing.T) {
	testbed.Need(t, "iga64")
	line := lineWith(t, "@reloc 436")
	for name, c := range map[string]struct {
		change func(string) string
		want   string
	}{
		"typo":          {replacing(line, strings.Replace(line, "mov", "mvo", 1)), `lookup.asm:\d+: invalid mnemonic`},
		"emptied":       {func(string) string { return "\n" }, `lookup.asm: it has no instructions`},
		"deleted":       {replacing(line, ""), `text.lookup:\d+: cannot move the relocation of primes at offset 436: its mark, "// @reloc 436", is gone`},
		"commented out": {replacing(line, "// "+line), `offset 436: its mark.* is gone`},
		"in a comment":  {replacing(line, "/*\n"+line+"*/\n"), `offset 436: its mark.* is gone`},
		"copied":        {replacing(line, line+line), `offset 436: its mark is on lines \d+ and \d+`},
		"no immediate":  {replacing(line, strings.Replace(line, "0x6E10CA2E:ud", "r5.0<0;1,0>:ud", 1)), `offset 436: the operand that it fills in`},
		"symbol lost":   {replacing(lineWith(t, "start of _entry"), ""), `.symtab:3: cannot move the symbol _entry`},
		"misaligned":    {replacing("L0:\n", "L0:\nnop\n"), `.ze_info:\d+: cannot move offset_to_skip_per_thread_data_load from 192 to 208.*add 48 bytes of nop`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyDir(t, "testdata/v1")
			edit(t, dir, lookupText, c.change)
			expectProblems(t, dir, Options{}, c.want)
		})
	}
}

func TestRemoveRelocatedInstruction(t *testing.T) {
	testbed.Need(t, "iga64")
	dir := copyDir(t, "testdata/v1")
	edit(t, dir, lookupText, replacing(lineWith(t, "@reloc 436"), ""))
	edit(t, dir, lookupTable, func(text string) string { return regexp.MustCompile("(?m)^436,.*\n").ReplaceAllString(text, "") })
	f := parse(t, pack(t, dir))
	relocations, _ := f.Relocations(f.Section(lookupTable))
	if i := slices.IndexFunc(relocations, func(r zebin.Relocation) bool { return r.Offset == 436 }); i < 0 || relocations[i].Type != zebin.RelocAddressHigh {
		t.Errorf("the next relocation did not move up: %v", relocations)
	}
}

// Users of ocloc are used to correcting the tables themselves.
func TestOffsetsCorrectedByHand(t *testing.T) {
	testbed.Need(t, "iga64")
	for _, keep := range []bool{false, true} {
		dir := copyDir(t, "testdata/v1")
		edit(t, dir, lookupText, insertBefore(0))
		edit(t, dir, ".symtab", replacing("lookup, 256,", "lookup, 320,"))
		edit(t, dir, ".ze_info", replacing("load: 192", "load: 256"))
		edit(t, dir, lookupTable, func(text string) string {
			return regexp.MustCompile(`(?m)^\d+`).ReplaceAllStringFunc(text, func(offset string) string {
				n, _ := strconv.Atoi(offset)
				return strconv.Itoa(n + 64)
			})
		})
		data, _, err := Pack(t.Context(), dir, Options{KeepOffsets: keep})
		if err != nil {
			t.Fatal(err)
		}
		checkMoved(t, testbed.StoredZebin(t, "globals.acm-g10"), data, "lookup", func(offset uint64) uint64 { return offset + 64 })
	}
}

func TestEveryProblemAtOnce(t *testing.T) {
	dir := copyDir(t, "testdata/v1")
	if err := errors.Join(os.Remove(filepath.Join(dir, ".spv")), os.Remove(filepath.Join(dir, ".text.report.asm"))); err != nil {
		t.Fatal(err)
	}
	edit(t, dir, sectionsFile, func(text string) string { return text + "../outside, 1\nno type\n" })
	edit(t, dir, ".symtab", replacing("primes, .data.const,", "primes, .data.konst,"))
	edit(t, dir, lookupTable, func(text string) string { return text + "x, 2, 8\n99999, 2, 8\n12, 2, 99\n" })
	edit(t, dir, ".ze_info", replacing("grf_count:       128", "grf_count:       12B"))
	edit(t, dir, lookupText, replacing("L0:\n", "L0:\nnop\n"))
	expectProblems(t, dir, Options{Assembler: "absent"},
		`sections.txt:\d+: the file .spv is missing`, `sections.txt:4: the file .text.report.asm is missing`,
		`sections.txt:\d+: "../outside" is not the name of a file`, `sections.txt:\d+: expected 2 fields`,
		`.symtab:10: the section .data.konst is not in sections.txt`,
		`text.lookup:12: Offset is "x"`, `text.lookup:14: SymbolIdx is 99`,
		`.ze_info:\d+: grf_count is "12B"`, `lookup.asm: cannot assemble it`)
}

func TestRelocationMustBeOnAnOperand(t *testing.T) {
	dir := copyDir(t, "testdata/v1")
	edit(t, dir, lookupTable, func(text string) string { return text + "99999, 2, 8\n2, 2, 8\n436, 3, 8\n" })
	expectProblems(t, dir, Options{}, `:12: .* is outside .text.lookup`, `:13: .* is not on an instruction's immediate`, `:14: .* falls on that of line`)
}

func TestEditsOfOtherFiles(t *testing.T) {
	dir := copyDir(t, "testdata/v1")
	edit(t, dir, ".ze_info", replacing("grf_count:       128", "grf_count: 256\r"))
	edit(t, dir, ".symtab", replacing("counter", "a_longer_name"))
	edit(t, dir, sectionsFile, func(text string) string {
		return regexp.MustCompile(`(?m)^\.spv,.*\n`).ReplaceAllString(replacing(".text.lookup,", ".misc.mine, 4278190100\n.text.lookup,")(text), "")
	})
	testbed.Write(t, dir, ".misc.mine", "mine")
	testbed.Write(t, dir, ".bss.global", strings.Repeat("\x00", 512))
	packed := pack(t, dir)
	f := parse(t, packed)
	kernels, _ := f.Kernels()
	symbols, _ := f.Symbols(f.Section(".symtab"))
	renamed := symbols[slices.IndexFunc(symbols, func(s zebin.Symbol) bool { return s.Name == "a_longer_name" })]
	if kernels[0].GRF != 256 || renamed.Size != 4 || f.Sections[renamed.Section].Name != ".data.global" || f.Section(".spv") != nil ||
		string(f.Sections[1].Data) != "mine" || f.Sections[f.Section(lookupTable).Info].Name != ".text.lookup" || f.Section(".bss.global").ZeroSize != 512 {
		t.Errorf("the edits did not all arrive: %+v, %+v", kernels[0], renamed)
	}
}

func TestEditInOclocDirectory(t *testing.T) {
	testbed.Need(t, "iga64")
	data := testbed.Zebin(t, "call", "tgllp", "-g")
	dir := oclocDump(t, data)
	edit(t, dir, ".text.call_polynomial.asm", replacing("L0:\n", "L0:\nnop\n"))
	validate(t, data, pack(t, dir)) // nothing refers to a place in that one
	edit(t, dir, ".text.call_fib.asm", replacing("L0:\n", "L0:\nnop\n"))
	expectProblems(t, dir, Options{}, `cannot move the symbol fib: code has moved at L\d+ .* Options.KeepOffsets`)
	if _, _, err := Pack(t.Context(), dir, Options{KeepOffsets: true}); err != nil {
		t.Error(err)
	}
}

func TestOnlyEditedKernelsAreAssembled(t *testing.T) {
	real := testbed.Need(t, "iga64")
	testbed.Need(t, "sh")
	dir, scratch := copyDir(t, "testdata/v1"), t.TempDir()
	spy := testbed.Write(t, scratch, "iga64", "#!/bin/sh\ncat \"$3\" >>"+scratch+"/seen\necho $# >>"+scratch+"/calls\nexec "+real+" \"$@\"\n")
	edit(t, dir, lookupText, replacing("L0:\n", "L0: // mine\n"))
	if _, _, err := Pack(t.Context(), dir, Options{Assembler: spy}); err != nil {
		t.Fatal(err)
	}
	if calls := testbed.Read(t, scratch+"/calls"); bytes.Count(calls, []byte("\n")) != 1 || !bytes.Contains(testbed.Read(t, scratch+"/seen"), []byte("// mine")) {
		t.Errorf("iga64 was called with %q arguments", calls)
	}
}

func TestInstructionSizesAgreeWithDisassembler(t *testing.T) {
	text := testbed.Read(t, "testdata/v1/"+lookupText)
	o, offsets := scanText(text), iga.Offsets(parse(t, testbed.StoredZebin(t, "globals.acm-g10")).Section(".text.lookup").Data)
	for offset, label := range o.labels {
		if uint64(offsets[label.instruction]) != offset {
			t.Errorf("L%d is taken to be at %d", offset, offsets[label.instruction])
		}
	}
	if len(o.labels) < 2 {
		t.Error("found no labels")
	}
}

func TestNewerManifestIsRefused(t *testing.T) {
	dir := copyDir(t, "testdata/v1")
	testbed.Write(t, dir, manifestFile, `{"files": 7, "version": 99}`)
	expectProblems(t, dir, Options{}, "sonde.json: it is version 99, from a newer sonde")
}

func TestSmallZebinTakesOneStartOfTheAssembler(t *testing.T) {
	real := testbed.Need(t, "iga64")
	if runtime.GOOS != "linux" {
		testbed.Missing(t, "Linux")
	}
	scratch := t.TempDir()
	spy := testbed.Write(t, scratch, "iga64", "#!/bin/sh\necho >>"+scratch+"/calls\nexec "+real+" \"$@\"\n")
	warnings, err := Unpack(t.Context(), testbed.Zebin(t, "globals", "tgllp"), scratch+"/dump", Options{Assembler: spy})
	if calls := len(testbed.Read(t, scratch+"/calls")); err != nil || len(warnings) > 0 || calls != 1 {
		t.Errorf("%d starts; %v, %q", calls, err, warnings)
	}
}
