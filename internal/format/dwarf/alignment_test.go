package dwarf

import (
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func buildAligned(t testing.TB, compiler string) *elf.File {
	const source = `struct __attribute__((aligned(128))) line { int n; };
		int plain = 1, own __attribute__((aligned(64))) = 1;
		volatile struct line by_type[2];
		__thread int per_thread __attribute__((aligned(32)));
		int main(void) { return 0; }`
	if runtime.GOOS != "linux" {
		testbed.Inapplicable(t, "the compilers make no ELF files")
	}
	path := testbed.Compile(t, compiler, "aligned", "-g", testbed.Write(t, t.TempDir(), "aligned.c", source))
	file, err := elf.Parse(path, testbed.Read(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAlignments(t *testing.T) {
	for _, compiler := range []string{"gcc", "clang-19"} {
		t.Run(compiler, func(t *testing.T) {
			file := buildAligned(t, compiler)
			data, symbols := New(Config{Sections: ELFSections(file)}), file.Symbols()
			defer data.Close()
			got, want := map[Alignment]bool{}, map[Alignment]bool{}
			for name, bytes := range map[string]uint64{"own": 64, "by_type": 128, "per_thread": 32} {
				s, _ := symbols.Find(name)
				want[Alignment{s.Value, name == "per_thread", bytes}] = true
			}
			list, err := data.Alignments()
			for _, a := range list {
				got[a] = true
			}
			if err != nil || !maps.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		})
	}
}

func FuzzAlignments(f *testing.F) {
	original, random := buildAligned(f, "clang-19"), rand.New(rand.NewPCG(1, 2))
	for range testbed.Rounds(200, 20000) {
		f.Add(random.IntN(2) == 0, random.Uint32(), byte(random.Uint32()))
	}
	f.Fuzz(func(_ *testing.T, inAbbrevs bool, offset uint32, value byte) {
		file := *original
		file.Sections = slices.Clone(file.Sections)
		section := file.Section(".debug_info")
		if inAbbrevs {
			section = file.Section(".debug_abbrev")
		}
		section.Data = slices.Clone(section.Data)
		section.Data[offset%uint32(len(section.Data))] = value
		data := New(Config{Sections: ELFSections(&file)})
		defer data.Close()
		_, _ = data.Alignments() // any answer will do
	})
}
