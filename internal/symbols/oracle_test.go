package symbols

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func openTable(t testing.TB, file string, search *Search) *Table {
	t.Helper()
	f, err := elf.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	table := New(f, file, search)
	t.Cleanup(func() { table.Close(); f.Close() })
	return table
}

func runIn(t testing.TB, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(testbed.Need(t, program), args...)
	cmd.Dir = dir
	testbed.Output(t, cmd)
}

// buildShapes builds shapes.cc in a new folder. Each command is a compiler and
// its flags: the first builds part 1 and links, the last builds part 2.
func buildShapes(t testing.TB, commands ...string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testbed.Inapplicable(t, "needs a compiler that makes ELF files")
	}
	dir, source := t.TempDir(), testbed.Workload(t, "names", "shapes.cc")
	run := func(command string, args ...string) {
		words := strings.Fields(command)
		runIn(t, dir, words[0], slices.Concat([]string{"-O2", "-g", "-w", "-fno-exceptions"}, words[1:], args)...)
	}
	run(commands[0], "-c", "-DPART=1", source, "-o", "one.o")
	run(commands[len(commands)-1], "-c", "-DPART=2", source, "-o", "two.o")
	run(commands[0], "one.o", "two.o", "-Wl,--build-id", "-o", "shapes")
	return filepath.Join(dir, "shapes")
}

// addresses returns about count addresses, spread evenly over the functions.
func addresses(table *Table, count uint64) (all []uint64) {
	var total uint64
	for symbol := range table.Functions() {
		total += symbol.Size
	}
	step := total/count + 1
	for symbol := range table.Functions() {
		for address := symbol.Start + step - 1 - symbol.Start%step; address < symbol.Start+symbol.Size; address += step {
			all = append(all, address)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func locateAll(table *Table, addresses []uint64) (all [][]Location) {
	for _, address := range addresses {
		all = append(all, table.Locate(address))
	}
	return all
}

// checkAgainstLLVM compares every frame with llvm-symbolizer's.
func checkAgainstLLVM(t *testing.T, file string, count uint64) *Table {
	t.Helper()
	table := openTable(t, file, nil)
	var input bytes.Buffer
	all := addresses(table, count)
	for _, address := range all {
		fmt.Fprintf(&input, "%#x\n", address)
	}
	cmd := exec.Command(testbed.Need(t, "llvm-symbolizer-19"), "--no-debuginfod", "--no-demangle", "--output-style=JSON", "--obj", file)
	cmd.Stdin = &input
	answers := json.NewDecoder(strings.NewReader(testbed.Output(t, cmd)))
	atStart, aliased := map[uint64][]string{}, map[string]bool{}
	for symbol := range table.Functions() {
		if atStart[symbol.Start] = append(atStart[symbol.Start], demangleFunction(symbol.Name)); len(atStart[symbol.Start]) > 1 {
			aliased[atStart[symbol.Start][0]], aliased[demangleFunction(symbol.Name)] = true, true
		}
	}
	inlined, wrong := 0, 0
	for _, address := range all {
		var want struct {
			Symbol []struct {
				FunctionName, FileName string
				Line                   int
			}
		}
		if err := answers.Decode(&want); err != nil {
			t.Fatal(err)
		}
		got := table.Locate(address)
		same := len(got) == len(want.Symbol)
		for i := 0; same && i < len(got); i++ {
			w := want.Symbol[i]
			// llvm-symbolizer joins a relative directory to itself, takes a file from
			// STT_FILE where there is no line, and names the outer frame by any alias.
			sameFile := strings.HasSuffix(path.Clean(w.FileName), strings.TrimLeft(path.Clean(got[i].File), "./")) && (got[i].File != "" || w.Line == 0)
			sameName := strings.HasSuffix(got[i].Function, demangleFunction(w.FunctionName)) || i == len(got)-1 && got[i].Function != "" && (!isMangled(w.FunctionName) || aliased[got[i].Function])
			same = sameFile && sameName && got[i].Line == w.Line
		}
		if inlined += max(0, len(got)-1); !same {
			if wrong++; wrong <= 3 {
				t.Errorf("%#x:\n got %v\nwant %v", address, got, want.Symbol)
			}
		}
	}
	t.Logf("%d addresses, %d inlined frames, %d disagreements", len(all), inlined, wrong)
	if inlined == 0 || len(table.Warnings()) > 0 {
		t.Errorf("%d inlined frames; warnings: %q", inlined, table.Warnings())
	}
	return table
}

func functionNames(table *Table) map[string]bool {
	names := map[string]bool{}
	for _, locations := range locateAll(table, addresses(table, 1e5)) {
		for _, location := range locations {
			names[location.Function] = true
		}
	}
	return names
}

func TestCompilersAgreeWithLLVM(t *testing.T) {
	for _, commands := range [][]string{
		{"g++"}, {"g++ -gdwarf-4"}, {"g++ -gdwarf-2"}, {"g++ -gdwarf64"}, {"g++ -O0"}, {"g++ -flto"},
		{"g++ -fdebug-types-section"}, {"g++ -gsplit-dwarf"}, {"g++ -gsplit-dwarf -gdwarf-4"},
		{"clang++-19"}, {"clang++-19 -gdwarf-4"}, {"clang++-19 -gsplit-dwarf"}, {"clang++-19 -gsplit-dwarf -gdwarf-4"},
		{"clang++-19 -flto -fuse-ld=lld"}, {"g++", "clang++-19"},
		{"aarch64-linux-gnu-g++"},
	} {
		t.Run(strings.Join(commands, " and "), func(t *testing.T) {
			t.Parallel()
			names := functionNames(checkAgainstLLVM(t, buildShapes(t, commands...), 2000))
			for _, want := range []string{"main", "geometry::Box<int>::area() const", "geometry::local_function(int)"} {
				if !names[want] {
					t.Errorf("no frame is named %q among %v", want, names)
				}
			}
			if touch := "geometry::(anonymous namespace)::Hidden::touch"; !names[touch] && !names[touch+"(int)"] {
				t.Errorf("no frame is named %q among %v", touch, names)
			}
		})
	}
}

// llvm-symbolizer is no oracle here: it gives the lines of the discarded code.
func TestDiscardedCodeNamesNothing(t *testing.T) {
	for _, command := range []string{"g++", "g++ -gdwarf-4", "g++ -fuse-ld=gold", "clang++-19", "clang++-19 -gdwarf-4 -fuse-ld=lld"} {
		t.Run(command, func(t *testing.T) {
			table := openTable(t, buildShapes(t, command+" -DDISCARDED -pie -fPIE -ffunction-sections -Wl,--gc-sections"), nil)
			if names := functionNames(table); names["never_called()"] || !names["second(int)"] {
				t.Errorf("names: %v", names)
			}
			for _, locations := range locateAll(table, addresses(table, 1e5)) {
				if outer := locations[len(locations)-1]; outer.Function == "second(int)" && outer.Line != 0 && outer.Line < 67 {
					t.Fatalf("%v is before the function's first line", outer)
				}
			}
			if got, want := table.Locate(table.file.Entry), []Location{{Function: "_start"}}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestRustAgreesWithLLVM(t *testing.T) {
	program := testbed.Compile(t, "rustc", "shapes", "-g", "-O", testbed.Workload(t, "names", "shapes.rs"))
	table := checkAgainstLLVM(t, program, uint64(testbed.Rounds(3000, 300000)))
	for symbol := range table.Functions() {
		for address := symbol.Start; Demangle(symbol.Name) == "shapes::total" && address < symbol.Start+symbol.Size; address++ {
			if slices.ContainsFunc(table.Locate(address), func(l Location) bool { return strings.HasSuffix(l.Function, "::area") && l.Line == 10 }) {
				return
			}
		}
	}
	t.Error("area is not found inlined in shapes::total")
}

func systemLibc(t testing.TB) string {
	t.Helper()
	libc := testbed.NeedFile(t, "/lib/x86_64-linux-gnu/libc.so.6", "libc6")
	if openTable(t, libc, nil).Debug() == nil {
		testbed.Missing(t, "libc6-dbg")
	}
	return libc
}

func TestLibcAgreesWithLLVM(t *testing.T) {
	checkAgainstLLVM(t, systemLibc(t), uint64(testbed.Rounds(3000, 300000)))
}

// Each way of repacking debug information must leave every answer as it was.
func TestRepackingChangesNothing(t *testing.T) {
	const dropDWO = " && rm one.dwo two.dwo"
	for _, c := range []struct{ build, tool, arguments string }{
		{"g++", "objcopy", "--compress-debug-sections=zlib shapes"},
		{"g++", "objcopy", "--compress-debug-sections=zlib-gnu shapes"},
		{"g++", "llvm-objcopy-19", "--compress-debug-sections=zstd shapes"},
		{"g++", "dwz", "shapes"},
		{"g++", "dwz", "-m common shapes twin"},
		{"g++ -gdwarf-4", "dwz", "-m $PWD/common shapes twin"},
		{"g++", "dwz", "--dwarf-5 -m common shapes twin"},
		{"g++", "objcopy", "--only-keep-debug shapes d && objcopy --strip-all --add-gnu-debuglink=d shapes"},
		{"g++ -gsplit-dwarf -gdwarf-4", "dwp", "-e shapes" + dropDWO},
		{"clang++-19 -gsplit-dwarf", "llvm-dwp-19", "-e shapes -o shapes.dwp" + dropDWO},
	} {
		t.Run(c.build+" "+c.tool+" "+c.arguments, func(t *testing.T) {
			t.Parallel()
			testbed.Need(t, c.tool)
			program := buildShapes(t, c.build)
			before := openTable(t, program, nil)
			all := addresses(before, 2000)
			want := locateAll(before, all)
			runIn(t, filepath.Dir(program), "sh", "-c", "cp shapes twin && rm shapes && cp twin shapes && "+c.tool+" "+c.arguments)
			after := openTable(t, program, nil)
			if got := locateAll(after, all); !reflect.DeepEqual(got, want) || len(after.Warnings()) > 0 {
				t.Errorf("the answers changed; warnings: %q", after.Warnings())
			}
		})
	}
}

func TestScanAgreesWithIndex(t *testing.T) {
	for _, file := range []string{buildShapes(t, "g++"), systemLibc(t)} {
		for _, table := range openTable(t, file, nil).symbolTables() {
			for i := 0; i < table.Len(); i += 1 + table.Len()/200 {
				symbol := table.At(i)
				for _, address := range []uint64{symbol.Value - 1, symbol.Value, symbol.Value + 1, symbol.Value + symbol.Size} {
					scanned, scanOK := table.scan(address)
					indexed, indexOK := table.index().Find(address)
					if scanOK != indexOK || scanOK && (scanned != indexed || scanned.Type() == stdelf.STT_OBJECT) {
						t.Fatalf("%s at %#x: scan gives %v %v, the index %v %v", file, address, scanned, scanOK, indexed, indexOK)
					}
				}
			}
		}
	}
}
