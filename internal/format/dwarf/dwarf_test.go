package dwarf

import (
	stddwarf "debug/dwarf"
	stdelf "debug/elf"
	"fmt"
	"iter"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

const source = `
int counter;
extern int report(int);
static inline __attribute__((always_inline)) int twice(int value) { return report(value) + report(value); }
int work(int first, int second) {
  static int calls;
  const int limit = 42;
  int total = twice(first) + calls++;
  for (int i = 0; i < second; i++) total += report(i + limit);
  return total;
}
`

var builds = []string{
	"gcc", "gcc -gdwarf-4", "gcc -gdwarf-2", "gcc -gz", "gcc -gsplit-dwarf", "gcc -gsplit-dwarf -gdwarf-4",
	"clang-19", "clang-19 -gdwarf-4", "clang-19 -gsplit-dwarf", "clang-19 -gsplit-dwarf -gdwarf-4",
}

func openELF(t testing.TB, path string) *elf.File {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func build(t testing.TB, command string) (*elf.File, *Data) {
	t.Helper()
	if runtime.GOOS != "linux" {
		testbed.Inapplicable(t, "needs a compiler that makes ELF files")
	}
	words := strings.Fields(command)
	object := testbed.Compile(t, words[0], "work.o", append(words[1:], "-c", "-g", "-O2", "-fPIC", testbed.Write(t, t.TempDir(), "work.c", source))...)
	file := openELF(t, testbed.Compile(t, words[0], "work.so", append(words[1:], "-shared", "-nostdlib", object)...))
	data := New(Config{Sections: ELFSections(file), Split: func(string, string) iter.Seq[*Data] {
		return slices.Values([]*Data{New(Config{Sections: ELFSections(openELF(t, strings.TrimSuffix(object, "o")+"dwo"))})})
	}})
	t.Cleanup(data.Close)
	return file, data
}

// describe reads everything, and returns each variable's locations and the rows.
func describe(d *Data) (variables map[string]string, rows []Row, errs []error) {
	variables = map[string]string{}
	check := func(err error) {
		if err != nil {
			errs = append(errs, err)
		}
	}
	for u, err := range d.Units() {
		if check(err); err != nil {
			break
		}
		more, err := u.Rows()
		check(err)
		rows = append(rows, more...)
		functions, err := u.Functions()
		check(err)
		for _, f := range functions {
			_, err := d.Frames(f.Ranges[0].Low + 9)
			check(err)
			all, err := f.Variables()
			check(err)
			for _, v := range all {
				for _, l := range v.Locations {
					place := l.Describe(func(uint64) string { return "ADDRESS" })
					if l.High != 0 {
						place = fmt.Sprintf("+%d %s", l.Low-f.Ranges[0].Low, place)
					}
					variables[f.Name+"/"+v.Scope+"/"+v.Name] += place + ";"
				}
			}
		}
	}
	return variables, rows, errs
}

func TestVariables(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		testbed.Inapplicable(t, "the registers are x86-64's")
	}
	for _, command := range builds {
		t.Run(command, func(t *testing.T) {
			_, data := build(t, command)
			variables, _, errs := describe(data)
			for name, want := range map[string]string{
				"work//first": "+0 reg 5;", "work//second": "+0 reg 4;", "work//calls": "addr ADDRESS;",
				"work//limit": "constant 42;", "work/twice/value": "reg ", "work//" + FrameBase: "",
			} {
				if got, ok := variables[name]; !ok || !strings.Contains(got, want) || len(errs) > 0 {
					t.Errorf("%s is at %q, want %q; errors: %v", name, got, want, errs)
				}
			}
		})
	}
}

func TestRowsAgreeWithStandardLibrary(t *testing.T) {
	for _, command := range []string{"gcc", "gcc -gdwarf-2", "clang-19"} {
		file, data := build(t, command)
		_, got, _ := describe(data)
		std := standardDWARF(t, file.Name)
		unit, _ := std.Reader().Next()
		lines, err := std.LineReader(unit)
		if err != nil {
			t.Fatal(err)
		}
		var want []Row
		for e := (stddwarf.LineEntry{}); lines.Next(&e) == nil; {
			// It joins clang's absolute name to a directory.
			name := e.File.Name[max(0, strings.Index(e.File.Name, got[0].File)):]
			want = append(want, Row{e.Address, name, e.Line, e.EndSequence})
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", command, got, want)
		}
	}
}

func standardDWARF(t testing.TB, path string) *stddwarf.Data {
	t.Helper()
	file, err := stdelf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	data, err := file.DWARF()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// libcDebug returns libc's compressed debug file and the address of qsort.
func libcDebug(t testing.TB) (*elf.File, uint64) {
	libc := openELF(t, testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libc.so.6", "libc6"))
	id := libc.BuildID()
	qsort, _ := libc.Lookup("qsort")
	path := filepath.Join("/usr/lib/debug/.build-id", fmt.Sprintf("%x/%x.debug", id[:1], id[1:]))
	return openELF(t, testbed.NeedFile(t, path, "libc6-dbg")), qsort.Value
}

func TestInflatesOnlyWhatIsNeeded(t *testing.T) {
	file, qsort := libcDebug(t)
	data := New(Config{Sections: ELFSections(file)})
	defer data.Close()
	frames, err := data.Frames(qsort)
	if err != nil || len(frames) != 1 || frames[0].Name != "qsort" {
		t.Fatalf("got %v, %v", frames, err)
	}
	if inflated := uint64(len(*data.info.ready.Load())); inflated > data.info.Size()/2 {
		t.Errorf("%d of %d bytes were inflated", inflated, data.info.Size())
	}
}

func BenchmarkFirstAnswer(b *testing.B) {
	file, qsort := libcDebug(b)
	b.Run("sonde", func(b *testing.B) {
		for b.Loop() {
			data := New(Config{Sections: ELFSections(file)})
			if _, err := data.Frames(qsort); err != nil {
				b.Fatal(err)
			}
			data.Close()
		}
	})
	b.Run("standard", func(b *testing.B) {
		for b.Loop() {
			if _, err := standardDWARF(b, file.Name).Reader().SeekPC(qsort); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// FuzzSections patches one section of a real build.
func FuzzSections(f *testing.F) {
	var files []*elf.File
	for _, command := range []string{"gcc", "gcc -gdwarf-4", "gcc -gz", "clang-19"} {
		file, _ := build(f, command)
		files = append(files, file)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range testbed.Rounds(300, 100000) {
		f.Add(random.Uint32(), random.Uint32(), []byte{byte(random.Uint32()), 0xff, 0xff, 0xff}[:1+random.IntN(4)])
	}
	f.Fuzz(func(_ *testing.T, which, offset uint32, patch []byte) {
		file := *files[which%uint32(len(files))]
		file.Sections = slices.DeleteFunc(slices.Clone(file.Sections), func(s elf.Section) bool { return !strings.HasPrefix(s.Name, ".debug") })
		section := &file.Sections[which>>2%uint32(len(file.Sections))]
		section.Data = slices.Clone(section.Data)
		copy(section.Data[offset%uint32(len(section.Data)):], patch)
		data := New(Config{Sections: ELFSections(&file)})
		defer data.Close()
		describe(data)
	})
}

// FuzzPackage takes any bytes for the index of a .dwp file.
func FuzzPackage(f *testing.F) {
	index := []byte("\x05\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00" + // version, columns, units, slots
		"\x07\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00" + // unit 7 is in row 1
		"\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00") // and has 3 bytes at .debug_info+2
	unpack := func(index []byte) *Data {
		sections := map[string]*Section{".debug_cu_index": Bytes(index), ".debug_info": Bytes([]byte("..abc.."))}
		share, _ := New(Config{Sections: func(name string) *Section { return sections[name] }}).unpack(7)
		return share
	}
	if got, _ := unpack(index).info.All(); string(got) != "abc" {
		f.Fatalf("got %q", got)
	}
	f.Add(index)
	f.Fuzz(func(_ *testing.T, index []byte) { unpack(index) })
}
