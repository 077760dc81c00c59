package elfcode_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	"github.com/sonde-tools/sonde/internal/format/cfi"
	ownelf "github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
)

func sampler(t testing.TB) string { return testbed.Workload(t, "diff", "sampler.cc") }

// isLayoutTable is the manual's list of the sections that are not compared byte
// by byte. What they mean is, and TestEdits and TestTablesCount check that.
func isLayoutTable(name string) bool {
	for _, prefix := range []string{".plt", ".got", ".dyn", ".rel", ".gnu.", ".hash", ".eh_frame", ".gcc_except_table", ".note.gnu.build-id"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// significantBytes returns the offsets of the loaded bytes that are not on the
// ignore list. It works them out from the symbols of an unstripped twin.
func significantBytes(t *testing.T, path string) (offsets []uint64) {
	f, err := ownelf.Parse(path, testbed.Read(t, path))
	if err != nil {
		t.Fatal(err)
	}
	type place struct {
		section int
		offset  uint64
	}
	overwritten, inFunction := map[place]bool{}, map[place]bool{}
	for _, s := range f.Sections {
		if s.Type != elf.SHT_RELA {
			continue
		}
		for r := range ownelf.Relocations(&s) {
			target, size := int(s.Info), uint64(8)
			if f.Type != elf.ET_REL {
				target = slices.IndexFunc(f.Sections, func(s ownelf.Section) bool { return s.Data != nil && r.Offset-s.Addr < s.Size && s.Addr != 0 })
			} else if r.Type != uint32(elf.R_X86_64_64) && r.Type != uint32(elf.R_AARCH64_ABS64) {
				size = 4
			}
			for i := uint64(0); i < size && target >= 0; i++ {
				overwritten[place{target, r.Offset - f.Sections[target].Addr + i}] = true
			}
		}
	}
	symbols := f.Symbols()
	for i := range symbols.Len() {
		if s, section := symbols.At(i), int(symbols.SectionOf(i)); s.Type() == elf.STT_FUNC && section != 0 {
			for offset := range s.Size {
				inFunction[place{section, s.Value - f.Sections[section].Addr + offset}] = true
			}
		}
	}
	for i, s := range f.Sections {
		if s.Flags&elf.SHF_ALLOC == 0 || isLayoutTable(s.Name) {
			continue
		}
		for offset := 0; offset < len(s.Data); {
			n, isPadding := 1, false
			if s.Flags&elf.SHF_EXECINSTR != 0 && f.Machine == elf.EM_AARCH64 {
				n, isPadding = arm64.Len, arm64.At(s.Data[offset:]).IsPadding()
			} else if s.Flags&elf.SHF_EXECINSTR != 0 {
				var in x86.Inst
				in.Scan(s.Data[offset:])
				if n, isPadding = int(in.Len), in.IsPadding(); s.Data[offset] == 0 {
					n, isPadding = 1, true
				}
			}
			for ; n > 0; n, offset = n-1, offset+1 {
				if at := (place{i, uint64(offset)}); !overwritten[at] && (!isPadding || inFunction[at]) {
					offsets = append(offsets, s.Offset+uint64(offset))
				}
			}
		}
	}
	return offsets
}

// exitsZero reports whether a comparison with a changed copy would.
func exitsZero(original *code.Source, data []byte) bool {
	changed, err := elfcode.Open("changed", data, elfcode.Options{})
	if err != nil {
		return false
	}
	defer changed.Close()
	r, err := diff.Sources(original, changed, diff.Options{})
	return err == nil && !r.Differs()
}

func TestNoChangedByteIsTheSame(t *testing.T) {
	for _, mode := range []string{"g++", "g++ -fno-pie -no-pie", "g++ -c", "g++ -mcmodel=large", "clang++-19 -fPIC -shared -fuse-ld=lld", "aarch64-linux-gnu-g++", "aarch64-linux-gnu-g++ -c"} {
		t.Run(mode, func(t *testing.T) {
			path := build(t, mode+" -O2", sampler(t))
			offsets, data := significantBytes(t, path), testbed.Read(t, path)
			for _, stripped := range []bool{false, true} {
				if stripped && strings.HasSuffix(mode, "-c") {
					continue
				}
				if stripped {
					data = withoutSymbols(t, data)
				}
				original, err := elfcode.Open("original", data, elfcode.Options{})
				if err != nil {
					t.Fatal(err)
				}
				if !exitsZero(original, data) || len(offsets) < 500 {
					t.Fatalf("the file does not equal itself, or has only %d bytes to change", len(offsets))
				}
				random, changed := rand.New(rand.NewPCG(1, 2)), bytes.Clone(data)
				for _, offset := range offsets {
					for bit := range 8 {
						if testbed.Rounds(0, 1) == 0 && random.IntN(24) != 0 {
							continue
						}
						if changed[offset] ^= 1 << bit; exitsZero(original, changed) {
							t.Errorf("stripped %t: bit %d at offset %#x changes nothing", stripped, bit, offset)
						}
						changed[offset] = data[offset]
					}
				}
			}
		})
	}
}

// withoutSymbols hides .symtab, and leaves every offset as it was.
func withoutSymbols(t testing.TB, data []byte) []byte {
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	const headersAt, headerSize, typeAt = 0x28, 64, 4
	data = bytes.Clone(data)
	i := slices.IndexFunc(f.Sections, func(s *elf.Section) bool { return s.Type == elf.SHT_SYMTAB })
	data[int(f.ByteOrder.Uint64(data[headersAt:]))+i*headerSize+typeAt] = byte(elf.SHT_NULL)
	return data
}

// The tables are compared by what they mean, so readelf says which changes count.
func TestTablesCount(t *testing.T) {
	path := build(t, "g++ -O2 -fPIC -shared", sampler(t))
	data, original := testbed.Read(t, path), open(t, path)
	f, err := ownelf.Parse(path, data)
	if err != nil {
		t.Fatal(err)
	}
	change := func(offset uint64, by byte) []byte {
		changed := bytes.Clone(data)
		changed[offset] ^= by
		return changed
	}
	for _, name := range []string{".rela.dyn", ".rela.plt"} {
		s := f.Section(name)
		for entry := s.Offset; entry < s.Offset+s.Size; entry += ownelf.RelocationSize {
			const symbolAt, addendAt = 12, 16
			field := entry + symbolAt
			if data[field] == 0 {
				field = entry + addendAt
			}
			const typeAt = 8
			if isOwnModule := data[entry+typeAt] == byte(elf.R_X86_64_DTPMOD64) && field == entry+addendAt; !isOwnModule && exitsZero(original, change(field, 1)) {
				t.Errorf("%s: the target of the entry at %#x changes nothing", name, entry)
			}
		}
	}
	symbols, names := f.DynamicSymbols(), f.Section(".dynstr")
	for i := 1; i < symbols.Len(); i++ {
		if exitsZero(original, change(names.Offset+uint64(symbols.At(i).NameOffset), 1)) {
			t.Errorf("the name of the dynamic symbol %s changes nothing", symbols.Name(symbols.At(i)))
		}
	}

	// The rules of each function, without the PLT's and without where the entries lie.
	rules := func(data []byte) (text string) {
		out, _ := exec.Command(testbed.Need(t, "readelf"), "--debug-dump=frames-interp", testbed.Write(t, t.TempDir(), "f", string(data))).Output()
		inText, last := f.Section(".text"), ""
		for line := range strings.Lines(string(out)) {
			address, rule, _ := strings.Cut(line, " ")
			if rule = strings.Join(strings.Fields(rule), " "); strings.Contains(line, " FDE ") {
				last = "rsp+8 c-8" // which readelf leaves out if it holds throughout
			}
			if len(address) == 16 && strings.Trim(address, "0") != "" && address >= fmt.Sprintf("%016x", inText.Addr) && rule != last {
				text, last = text+line, rule
			}
		}
		return text
	}
	want, frames, random := rules(data), f.Section(".eh_frame"), rand.New(rand.NewPCG(3, 4))
	for offset := frames.Offset; offset < frames.Offset+frames.Size; offset++ {
		if random.IntN(testbed.Rounds(4, 1)) != 0 {
			continue
		}
		if changed := change(offset, 1<<random.IntN(3)); exitsZero(original, changed) && !isPLTEntry(f, offset) && rules(changed) != want {
			t.Errorf("the byte at %#x changes the unwind rules, but not the verdict", offset)
		}
	}
}

// isPLTEntry reports whether an offset of the file is in the unwind entry of linker stubs.
func isPLTEntry(f *ownelf.File, offset uint64) bool {
	for fde := range cfi.Loaded(f).FDEs() {
		if offset-f.Section(".eh_frame").Offset-fde.Offset < fde.Size {
			return fde.Start < f.Section(".text").Addr
		}
	}
	return false
}

// Real objects, linked in two orders.
func TestLinkOrder(t *testing.T) {
	cases := []struct{ archive, debianPackage, command string }{
		{"/usr/lib/x86_64-linux-gnu/libresolv.a", "libc6-dev", "gcc -fuse-ld=gold -no-pie"},
		{"/usr/lib/gcc/x86_64-linux-gnu/12/libquadmath.a", "libgcc-12-dev", "gcc -Wl,--no-as-needed -lm"},
		{"/usr/lib/gcc/x86_64-linux-gnu/12/libquadmath.a", "libgcc-12-dev", "clang-19 -fuse-ld=lld -lm"},
		{"/usr/lib/x86_64-linux-gnu/libcrypto.a", "libssl-dev", "gcc -no-pie"}, // which has much assembly
		{"/usr/aarch64-linux-gnu/lib/libm.a", "libc6-dev-arm64-cross", "aarch64-linux-gnu-gcc -static"},
		{"/usr/aarch64-linux-gnu/lib/libm.a", "libc6-dev-arm64-cross", clangARM64 + " -static"},
	}
	for _, c := range cases {
		t.Run(filepath.Base(c.archive)+"/"+c.command, func(t *testing.T) {
			dir := t.TempDir()
			testbed.Run(t, "ar", "x", "--output", dir, testbed.NeedFile(t, c.archive, c.debianPackage))
			objects, _ := filepath.Glob(filepath.Join(dir, "*.o"))
			main := buildText(t, c.command+" -c -w", "main.c", "int main(void) { return 0; }")
			link := func() *code.Source {
				return open(t, build(t, c.command+" -Wl,--unresolved-symbols=ignore-all", append(slices.Clip(objects), main)...))
			}
			first, random := link(), rand.New(rand.NewPCG(5, 6))
			for range testbed.Rounds(1, 5) {
				random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
				r := compare(t, first, link(), 0)
				// Constructors do run in the order of linking.
				r.Data = slices.DeleteFunc(r.Data, func(c diff.Change) bool { return strings.HasSuffix(c.Name, "_array") })
				if r.Differs() || r.Same < 50 {
					t.Fatalf("%d the same, and %s", r.Same, summary(r))
				}
			}
		})
	}
}

// Stripped, such a table has no name, and nothing that plainly takes its start.
func TestOrderOfAStrippedTableCounts(t *testing.T) {
	const program = `int printf(const char *, ...);
__asm__(".pushsection .data\n.balign 4\nfirst: .long %s\nlast: %s\n.popsection");
extern __attribute__((visibility("hidden"))) int first[], last[];
int main(int n, char **v) { %s printf("%%d", *p); }`
	for _, mode := range []string{"gcc -O2 -s", "aarch64-linux-gnu-gcc -Os -s"} {
		for _, loop := range []string{
			"for (int *p = first; p < last; p++)",
			"for (int *p = last; p-- != first;)",
			"for (int *p; p = last - n, n--;)",
		} {
			for _, after := range []string{".long 0", ""} { // without which it ends where the section does
				with := func(values string) *code.Source {
					return open(t, buildText(t, mode, "x.c", fmt.Sprintf(program, values, after, loop)))
				}
				if r := compare(t, with("9, 1, 2, 3"), with("9, 2, 1, 3"), 0); !r.Differs() {
					t.Errorf("%s: %s, before %q: the same", mode, loop, after)
				}
			}
		}
	}
}

// Past 2 GB, a distance from the GOT looks like any large number.
func TestLinkOrderOfHugeArrays(t *testing.T) {
	dir := t.TempDir()
	second := testbed.Write(t, dir, "second.c", "char second[3UL << 30], third[8];")
	first := func(number string) string {
		return testbed.Write(t, t.TempDir(), "first.c", "char first[3UL << 30]; extern char second[], third[];"+
			"long sum(long i) { return first[i] + second[i] + third[i] + "+number+"; } int main(int n, char **v) { return sum(n); }")
	}
	for _, mode := range []string{"gcc -O2 -mcmodel=large", "gcc -O2 -mcmodel=medium -mlarge-data-threshold=0"} {
		original := open(t, build(t, mode, first("0x100000000"), second))
		if r := compare(t, original, open(t, build(t, mode, second, first("0x100000000"))), 0); r.Differs() {
			t.Errorf("%s: relinked: %s", mode, summary(r))
		}
		if r := compare(t, original, open(t, build(t, mode, second, first("0x100000020"))), 0); summary(r) != "changed main code; changed sum code" {
			t.Errorf("%s: with another number: %s", mode, summary(r))
		}
	}
}

// With --emit-relocs the linker says which fields of the code are addresses.
func TestReferencesMatchRelocations(t *testing.T) {
	for _, mode := range []string{"g++", "g++ -fno-pie -no-pie", "g++ -fPIC -shared", "g++ -mcmodel=large", "aarch64-linux-gnu-g++", "aarch64-linux-gnu-g++ -fPIC -shared"} {
		t.Run(mode, func(t *testing.T) {
			path := build(t, mode+" -O2 -Wl,--emit-relocs", sampler(t))
			source, found := open(t, path), map[uint64]bool{}
			var f code.Function
			for i := range source.Symbols {
				if err := source.Load(i, 0, &f); err != nil {
					t.Fatal(err)
				}
				for _, b := range f.Blocks {
					for _, r := range b.Refs {
						found[b.Address+uint64(r.Offset)] = true
					}
				}
			}
			file, err := ownelf.Parse(path, testbed.Read(t, path))
			if err != nil {
				t.Fatal(err)
			}
			checked := 0
			for r := range ownelf.Relocations(file.Section(".rela.text")) {
				// These mark an instruction and fill in nothing; and crt's weak calls are to nowhere.
				isMark := r.Type == 0 || r.Type == uint32(elf.R_AARCH64_TLSDESC_CALL)
				symbols := file.Symbols()
				if s := symbols.At(int(r.Symbol)); isMark || s.Bind() == elf.STB_WEAK && !s.Defined() {
					continue
				}
				if checked++; !found[r.Offset] {
					t.Errorf("no reference at %#x, where a relocation of type %d was", r.Offset, r.Type)
				}
			}
			if checked < 30 {
				t.Errorf("only %d relocations", checked)
			}
		})
	}
}

func TestSystemLibrariesEqualThemselves(t *testing.T) {
	for path, debianPackage := range map[string]string{
		"/usr/lib/x86_64-linux-gnu/libc.so.6":      "libc6",
		"/usr/lib/x86_64-linux-gnu/libstdc++.so.6": "libstdc++6",
		"/usr/aarch64-linux-gnu/lib/libc.so.6":     "libc6-arm64-cross",
	} {
		t.Run(debianPackage, func(t *testing.T) {
			testbed.NeedFile(t, path, debianPackage)
			if r := compare(t, open(t, path), open(t, path), 0); r.Differs() || r.Same < 2000 {
				t.Errorf("%d the same, and %s", r.Same, summary(r))
			}
		})
	}
}

func FuzzOpen(f *testing.F) {
	for _, mode := range []string{"g++ -c -g", "g++ -fno-pie -no-pie -s", "aarch64-linux-gnu-g++ -fPIC -shared -Wl,-z,max-page-size=4096"} {
		f.Add(testbed.Read(f, build(f, mode+" -O2", sampler(f))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := elfcode.Open("fuzz", data, elfcode.Options{})
		if err != nil {
			return
		}
		defer s.Close()
		var fn code.Function
		for i := range s.Symbols {
			if err := s.Load(i, code.AllFacets, &fn); err != nil {
				t.Fatal(err)
			}
		}
	})
}
