package dump

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/zebin"
)

func unpack(t *testing.T, data []byte, options Options) (dir string, warnings []string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "dump")
	warnings, err := Unpack(t.Context(), data, dir, options)
	if err != nil {
		t.Fatal(err)
	}
	return dir, warnings
}

func pack(t *testing.T, dir string) []byte {
	t.Helper()
	data, _, err := Pack(t.Context(), dir, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func parse(t testing.TB, data []byte) *zebin.File {
	t.Helper()
	f, err := zebin.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// edit rewrites a file of a dump, and insists that this changes it.
func edit(t *testing.T, dir, name string, change func(string) string) {
	t.Helper()
	before := string(testbed.Read(t, filepath.Join(dir, name)))
	after := change(before)
	if after == before {
		t.Fatalf("the edit of %s changes nothing", name)
	}
	testbed.Write(t, dir, name, after)
}

func replacing(old, new string) func(string) string {
	return func(text string) string { return strings.Replace(text, old, new, 1) }
}

// validate wants ocloc to accept a packed file, or else to have the very same
// complaint of the original: 22.43 rejects some of its own output for PVC.
func validate(t *testing.T, original, packed []byte) {
	t.Helper()
	verdict := func(data []byte) string {
		out, _ := exec.Command(testbed.Need(t, "ocloc"), "validate", "-file", testbed.Write(t, t.TempDir(), "file", string(data))).Output()
		if _, complaint, found := strings.Cut(string(out), "Validator detected errors"); found {
			return complaint
		} else if !strings.Contains(string(out), "Binary is VALID") {
			t.Fatalf("ocloc validate says:\n%s", out)
		}
		return ""
	}
	if complaint := verdict(packed); complaint != "" && complaint != verdict(original) {
		t.Errorf("ocloc validate finds errors%s", complaint)
	}
}

// checkRoundTrip returns how many kernels became text.
func checkRoundTrip(t *testing.T, data []byte) int {
	t.Helper()
	raw, _ := unpack(t, data, Options{Raw: true})
	if !bytes.Equal(pack(t, raw), data) {
		t.Error("the raw round trip gives other bytes")
	}
	dir, warnings := unpack(t, data, Options{})
	if !bytes.Equal(pack(t, dir), data) {
		t.Error("the round trip through text gives other bytes")
	}
	// A comment makes pack assemble the text, and follow every mark in it.
	texts, _ := filepath.Glob(filepath.Join(dir, "*"+textSuffix))
	for _, path := range texts {
		edit(t, dir, filepath.Base(path), func(text string) string { return "// edited\n" + text })
	}
	if !bytes.Equal(pack(t, dir), data) {
		t.Error("assembling the text gives other bytes")
	}
	for _, warning := range warnings {
		t.Log(warning)
	}
	return len(texts)
}

func eachBuild(t *testing.T, test func(t *testing.T, build []string, data []byte)) {
	for _, build := range testbed.ZebinBuilds() {
		t.Run(strings.Join(build, "."), func(t *testing.T) {
			testbed.Need(t, "iga64")
			test(t, build, testbed.Zebin(t, build[0], build[1], build[2:]...))
		})
	}
}

func TestRoundTrip(t *testing.T) {
	eachBuild(t, func(t *testing.T, build []string, data []byte) {
		// iga64 mistranslates some branches of Gen9 and Gen11.
		if checkRoundTrip(t, data) == 0 && build[1] != "skl" && build[1] != "icllp" {
			t.Error("no kernel became text")
		}
	})
}

func TestRoundTripOfNewerCompiler(t *testing.T) {
	for _, name := range []string{"globals.acm-g10", "call.tgllp.debug", "call.bmg-g21"} {
		checkRoundTrip(t, testbed.StoredZebin(t, name))
	}
	files, texts := testbed.OutsideZebins(), 0
	for _, path := range files {
		t.Run(filepath.Base(path), func(t *testing.T) { texts += checkRoundTrip(t, testbed.Read(t, path)) })
	}
	t.Logf("%d kernels of %d outside files became text", texts, len(files))
}

func TestEmptyKernel(t *testing.T) {
	if checkRoundTrip(t, testbed.CompileOpenCL(t, "kernel void empty(void) {}", "tgllp")) != 1 {
		t.Error("the kernel did not become text")
	}
}

// meaning is all of a zebin that ocloc's format keeps.
func meaning(t *testing.T, data []byte) string {
	f := parse(t, data)
	tables, err := readTables(f)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	for i, s := range f.Sections {
		switch {
		case !isListed(f, i):
		case s.Type == elf.SHT_SYMTAB:
			out.Write(formatSymbols(tables.symbols[i], fileNames(f)))
		case s.IsRelocations():
			fmt.Fprintln(&out, s.Name, f.Sections[s.Info].Name, f.Sections[s.Link].Name, tables.relocations[i])
		default:
			fmt.Fprintf(&out, "%s %d %x\n", s.Name, s.Type, bytes.TrimRight(s.Data, "\x00"))
		}
	}
	return out.String()
}

func oclocDump(t *testing.T, data []byte, flags ...string) string {
	dir := t.TempDir()
	testbed.Run(t, "ocloc", append([]string{"disasm", "-file", testbed.Write(t, t.TempDir(), "in", string(data)), "-dump", dir}, flags...)...)
	return dir
}

func TestSpeaksOclocFormat(t *testing.T) {
	marks := regexp.MustCompile(`(?m) // @reloc .*|^// @offset .*\n`)
	eachBuild(t, func(t *testing.T, build []string, data []byte) {
		if slices.Contains(build, "-32") {
			return // see TestOclocMisreads32BitSymbols
		}
		ours, warnings := unpack(t, data, Options{})
		cmd := exec.Command("ocloc", "asm", "-file", "out", "-dump", ours+"/")
		if testbed.Output(t, cmd); meaning(t, testbed.Read(t, filepath.Join(ours, "out"))) != meaning(t, data) {
			t.Error("ocloc assembles our directory to another program")
		}

		theirs := oclocDump(t, data)
		if len(warnings) > 0 { // its text is not faithful either
			ours, _ = unpack(t, data, Options{Raw: true})
			theirs = oclocDump(t, data, "-skip-asm-translation")
		}
		packed := pack(t, theirs)
		if validate(t, data, packed); meaning(t, packed) != meaning(t, data) {
			t.Error("ocloc's directory packs to another program")
		}
		entries, _ := os.ReadDir(theirs)
		for _, e := range entries {
			got := testbed.Read(t, filepath.Join(ours, e.Name()))
			if !bytes.Equal(marks.ReplaceAll(got, nil), testbed.Read(t, filepath.Join(theirs, e.Name()))) {
				t.Errorf("%s is not as ocloc writes it", e.Name())
			}
		}
	})
}

// Either its directory packs to the right program, or pack says what was lost.
func TestOclocMisreads32BitSymbols(t *testing.T) {
	kernelsOnly := testbed.Zebin(t, "saxpy", "skl", "-32")
	if meaning(t, pack(t, oclocDump(t, kernelsOnly, "-skip-asm-translation"))) != meaning(t, kernelsOnly) {
		t.Error("the kernels' symbols were not restored")
	}
	data := testbed.Zebin(t, "globals", "tgllp", "-32")
	packed, _, err := Pack(t.Context(), oclocDump(t, data, "-skip-asm-translation"), Options{})
	if err == nil && meaning(t, packed) != meaning(t, data) || err != nil && !strings.Contains(err.Error(), "has lost the section of primes") {
		t.Errorf("packed another program, or gave the wrong reason: %v", err)
	}
}

func TestAwkwardNames(t *testing.T) {
	original := testbed.StoredZebin(t, "globals.acm-g10")
	names := rapid.OneOf(rapid.StringMatching(`[^\x00]{0,5}`), rapid.SampledFrom([]string{
		"../x", "/etc/x", `..\x`, ".", "..", "", "a, b", " a", "a\nb", "\xff", "UNDEF", "sections.txt", "SONDE.json", "nul.x", ".symtab",
		".text.lookup", ".text.Lookup", ".text.lookup.asm", ".text.lookup~2", ".rel.text.lookup", ".text." + strings.Repeat("k", 300),
	}))
	top := t.TempDir()
	rapid.Check(t, func(r *rapid.T) {
		f := parse(t, original)
		symbols, _ := f.Symbols(f.Section(".symtab"))
		symbols[rapid.IntRange(0, len(symbols)-1).Draw(r, "symbol")].Name = names.Draw(r, "name")
		err := f.SetSymbols(f.Section(".symtab"), symbols)
		for range rapid.IntRange(1, 6).Draw(r, "renames") {
			f.Sections[rapid.IntRange(1, len(f.Sections)-1).Draw(r, "section")].Name = names.Draw(r, "name")
		}
		data, encodeErr := f.Bytes()
		if err != nil || encodeErr != nil {
			r.Fatal(err, encodeErr)
		}
		dir := filepath.Join(top, "dump")
		if _, err := Unpack(t.Context(), data, dir, Options{Raw: true}); err != nil {
			r.Fatal(err)
		}
		if back, _, err := Pack(t.Context(), dir, Options{}); err != nil || !bytes.Equal(back, data) {
			r.Fatal("it does not pack back: ", err)
		}
		if outside, _ := os.ReadDir(top); len(outside) != 1 {
			r.Fatal("written outside the directory: ", outside)
		}
	})
}

func TestLongKernelName(t *testing.T) {
	name := strings.Repeat("k", 300)
	data := testbed.CompileOpenCL(t, "global int n; kernel void "+name+"(void) { n++; }", "tgllp")
	if checkRoundTrip(t, data) != 2 {
		t.Fatal("the kernel did not become text")
	}
	dir, _ := unpack(t, data, Options{})
	texts, _ := filepath.Glob(filepath.Join(dir, ".text.kkk*"))
	edit(t, dir, filepath.Base(texts[0]), replacing("L0:\n", "L0:\nnop\n"))
	packed := pack(t, dir)
	if validate(t, data, packed); parse(t, packed).Section(zebin.TextPrefix+name) == nil {
		t.Error("the kernel lost its name")
	}
}

func copyDir(t testing.TB, from string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(from)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Each version has a directory, which is never rewritten.
func TestStoredVersions(t *testing.T) {
	for v := 1; v <= manifestVersion; v++ {
		dir := copyDir(t, fmt.Sprintf("testdata/v%d", v))
		want := testbed.StoredZebin(t, "globals.acm-g10")
		if data, _, err := Pack(t.Context(), dir, Options{Assembler: "absent"}); err != nil || !bytes.Equal(data, want) {
			t.Errorf("version %d packs to other bytes (%v)", v, err)
		}
		testbed.Need(t, "iga64")
		edit(t, dir, ".text.lookup.asm", replacing("L0:\n", "L0:\nnop\nnop\nnop\nnop\n"))
		checkMoved(t, want, pack(t, dir), "lookup", func(offset uint64) uint64 { return offset + 64 })
	}
}

func TestTextAsEditorsSaveIt(t *testing.T) {
	want := testbed.StoredZebin(t, "globals.acm-g10")
	for name, save := range map[string]func(string) string{
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":             func(s string) string { return "\ufeff" + s },
		"blank lines":     func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n") },
		"trailing spaces": func(s string) string { return strings.ReplaceAll(s, "\n", " \t\n") },
		"trimmed":         func(s string) string { return strings.TrimSpace(regexp.MustCompile(` +\n`).ReplaceAllString(s, "\n")) },
		"UTF-16":          func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" },
	} {
		dir := copyDir(t, "testdata/v1")
		m, _ := readManifest(dir)
		for _, e := range slices.Concat(m.Files, []entry{{Name: manifestFile, Text: true}}) {
			if e.Text {
				edit(t, dir, e.Name, save)
			}
		}
		if data, _, err := Pack(t.Context(), dir, Options{Assembler: "absent"}); err != nil || !bytes.Equal(data, want) {
			t.Errorf("%s: other bytes (%v)", name, err)
		}
		if _, err := exec.LookPath("iga64"); err == nil {
			testbed.Write(t, dir, ".text.lookup.asm", save("// edited\n"+string(testbed.Read(t, "testdata/v1/.text.lookup.asm"))))
			if !bytes.Equal(pack(t, dir), want) {
				t.Errorf("%s: assembles to other bytes", name)
			}
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(testbed.StoredZebin(f, "globals.acm-g10"))
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := filepath.Join(t.TempDir(), "dump")
		if _, err := Unpack(t.Context(), data, dir, Options{Raw: true}); err == nil && !bytes.Equal(pack(t, dir), data) {
			t.Fatal("it packs to other bytes")
		}
	})
}

// FuzzPack replaces one file of a directory, with or without its manifest.
func FuzzPack(f *testing.F) {
	base := f.TempDir()
	if _, err := Unpack(f.Context(), testbed.StoredZebin(f, "globals.acm-g10"), base, Options{Raw: true}); err != nil {
		f.Fatal(err)
	}
	names := []string{sectionsFile, manifestFile, ".symtab", ".rel.text.lookup", ".ze_info", ".text.lookup"}
	for i, name := range names {
		f.Add(uint8(i), testbed.Read(f, filepath.Join(base, name)), i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte, fromOcloc bool) {
		scanText(content)
		dir := copyDir(t, base)
		if testbed.Write(t, dir, names[int(which)%len(names)], string(content)); fromOcloc {
			_ = os.Remove(filepath.Join(dir, manifestFile))
		}
		if data, _, err := Pack(t.Context(), dir, Options{}); err == nil {
			parse(t, data)
		}
	})
}
