package symbols

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

const aliases = `
	.text
	.macro function name, size
	.type \name, @function
	.size \name, \size
\name:
	.endm
	.globl exported, bare, last
	.weak weak_alias
	function local_alias, 16
	function weak_alias, 16
	function exported, 16
	.fill 32, 1, 0
	.type bare, @function
bare:
	.fill 16, 1, 0
	.cfi_startproc # a function whose symbol is gone
	.fill 16, 1, 0
	.cfi_endproc
	function private, 16
	.fill 16, 1, 0
	function last, 16
	.fill 16, 1, 0
`

func TestSymbolsCoverOnlyTheirOwnCode(t *testing.T) {
	buildShapes(t, "gcc") // skips where there is no ELF compiler
	library := testbed.Compile(t, "gcc", "lib.so", "-shared", "-nostdlib", testbed.Write(t, t.TempDir(), "lib.s", aliases))
	for _, c := range []struct {
		strip string
		want  []string // for each 16 bytes
	}{
		{"--strip-debug", []string{"exported", "", "bare", "", "private", "last"}},
		{"--discard-all", []string{"exported", "", "", "", "", "last"}},
		{"--strip-all", []string{"exported", "", "", "", "", "last"}},
	} {
		file := filepath.Join(t.TempDir(), "lib.so")
		testbed.Run(t, "objcopy", c.strip, library, file)
		table := openTable(t, file, nil)
		got := make([]string, len(c.want))
		for i := range got {
			address := table.file.Section(".text").Addr + uint64(16*i)
			for _, location := range table.Locate(address + 8) {
				got[i] = location.Function
			}
			if start, size, ok := table.Function(address + 8); ok != (got[i] != "") || ok && (start != address || size < 16) {
				t.Errorf("%s: Function(%#x) = %#x, %d, %v", c.strip, address+8, start, size, ok)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.strip, got, c.want)
		}
	}
}

func TestPLTStubsAgreeWithObjdump(t *testing.T) {
	for _, c := range []struct{ build, objdump string }{
		{"g++", "objdump"}, {"g++ -fcf-protection -Wl,-z,ibtplt", "objdump"}, {"clang++-19 -fuse-ld=lld", "objdump"},
		{"aarch64-linux-gnu-g++", "aarch64-linux-gnu-objdump"},
		{"aarch64-linux-gnu-g++ -no-pie -Wl,-z,force-bti,-z,pac-plt", "aarch64-linux-gnu-objdump"},
	} {
		program := buildShapes(t, c.build)
		table, stubs := openTable(t, program, nil), 0
		for line := range strings.Lines(testbed.Run(t, c.objdump, "-d", program)) {
			var start uint64
			var label string
			if n, _ := fmt.Sscanf(line, "%x %s", &start, &label); n != 2 || !strings.HasSuffix(label, "@plt>:") {
				continue
			}
			stubs++
			for _, address := range []uint64{start, start + 4} {
				if got := table.Locate(address); len(got) != 1 || "<"+got[0].Function+">:" != label {
					t.Errorf("%s: %#x is %v, want %s", c.build, address, got, label)
				}
			}
		}
		if stubs < 2 {
			t.Errorf("%s: only %d stubs", c.build, stubs)
		}
	}
}

func TestDemangle(t *testing.T) {
	for name, want := range map[string]string{
		"main":                 "main",
		"_Zbroken":             "_Zbroken",
		"_ZN4pool4waitEi":      "pool::wait(int)",
		"_ZN4pool4waitEi@plt":  "pool::wait(int)@plt",
		"_ZN4pool4waitEi.cold": "pool::wait(int) [clone .cold]",
		"_ZN3std2rt10lang_start17h0123456789abcdefE":         "std::rt::lang_start",
		"_ZN3std2rt10lang_start17h0123456789abcdefE.llvm.12": "std::rt::lang_start",
		"_RNvCs1234_7mycrate3foo":                            "mycrate::foo",
	} {
		if got := Demangle(name); got != want {
			t.Errorf("Demangle(%q) = %q, want %q", name, got, want)
		}
	}
	// Each parameter is a pair of the one before, so the text doubles 34 times.
	bomb := "_Z1f1p1aS_IS0_S0_E"
	for _, previous := range "123456789ABCDEFGHIJKLMNOPQRSTUVWXY" {
		bomb += fmt.Sprintf("S_IS%c_S%cE", previous, previous)
		bomb = strings.TrimSuffix(bomb, "E") + "_E"
	}
	if got := Demangle(bomb); !strings.HasPrefix(got, "f(p, a, p<a, a>") || len(got) > 1<<maxDemangledLog {
		t.Errorf("got %d bytes: %.80s", len(got), got)
	}
}

func TestPerfMapLaterLinesWin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var want [100]string
		text := "\ufeff"
		for i := range random.IntN(20) {
			start, size, name := random.IntN(70), random.IntN(30), fmt.Sprintf("JS:*f %d", i)
			format := []string{"%x %x %s\n", "0x%X 0x%X %s\r\n", "%016x\t%x  %s\n\nnot an entry\n"}[random.IntN(3)]
			text += fmt.Sprintf(format, start, size, name)
			for address := start; address < start+size; address++ {
				want[address] = name
			}
		}
		m, err := ParsePerfMap(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		for address, name := range want {
			if got, ok := m.Find(uint64(address)); got != name || ok != (name != "") {
				t.Fatalf("at %#x got %q, want %q, in\n%s", address, got, name, text)
			}
		}
	}
}

func FuzzPerfMap(f *testing.F) {
	f.Add("10 20 a\n18 4 b c\n", uint64(0x19))
	f.Fuzz(func(t *testing.T, text string, address uint64) {
		m, _ := ParsePerfMap(strings.NewReader(text))
		if name, ok := m.Find(address); ok && (name == "" || !strings.Contains(text, name)) {
			t.Errorf("got %q", name)
		}
	})
}

// locateIn names addresses in a file that may be damaged, and touches no other.
func locateIn(data []byte, addresses []uint64) (named int) {
	file, err := elf.Parse("damaged", data)
	if err != nil {
		return 0
	}
	table := New(file, "damaged", &Search{Open: func(string) (*os.File, error) { return nil, os.ErrNotExist }})
	defer table.Close()
	for _, address := range addresses {
		named += min(1, len(table.Locate(address)))
		table.Function(address)
	}
	for range table.Functions() { //nolint:revive // Reading them is the test.
	}
	return named
}

func TestDamagedFilesDoNotPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, build := range []string{"g++ -s", "g++ -gdwarf-4", "g++ -gz", "clang++-19"} {
		program := buildShapes(t, build)
		all, whole, named := addresses(openTable(t, program, nil), 80), testbed.Read(t, program), 0
		for range testbed.Rounds(150, 20000) {
			data := slices.Clone(whole)
			for range 1 + random.IntN(30) {
				data[len(data)-1-random.IntN(min(len(data), 12000))] = byte(random.Uint32())
			}
			named += locateIn(data, all)
		}
		if named == 0 && len(all) > 0 {
			t.Errorf("%s: slight damage always cost every name", build)
		}
	}
}

func FuzzTable(f *testing.F) {
	program := buildShapes(f, "g++ -Wl,-z,noseparate-code,-z,norelro")
	all := addresses(openTable(f, program, nil), 80)
	f.Add(testbed.Read(f, program))
	f.Fuzz(func(_ *testing.T, data []byte) { locateIn(data, all) })
}
