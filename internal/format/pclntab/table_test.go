package pclntab

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// build builds the test program. SONDE_GO names another release to do it with.
func build(t testing.TB, cgo string, flags ...string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testbed.Inapplicable(t, "needs Linux")
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(testbed.Workload(t, "names", "goprog"))); err != nil {
		t.Fatal(err)
	}
	testbed.Write(t, dir, "go.mod", "module goprog\n")
	tool := "go"
	if other := os.Getenv("SONDE_GO"); other != "" {
		tool = other
	}
	cmd := exec.Command(tool, append([]string{"build"}, flags...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED="+cgo)
	testbed.Output(t, cmd)
	return filepath.Join(dir, "goprog")
}

func parse(t testing.TB, data []byte) (*Table, map[string]Func) {
	t.Helper()
	file, err := elf.Parse("goprog", data)
	if err != nil {
		t.Fatal(err)
	}
	table, err := Open(file)
	if table == nil {
		t.Fatalf("no table: %v", err)
	}
	byName := map[string]Func{}
	for f := range table.Funcs() {
		byName[f.Name()] = f
	}
	return table, byName
}

func TestAgreesWithRuntime(t *testing.T) {
	for _, c := range []struct{ name, needs, cgo, mode, link string }{
		{"stripped", "go", "0", "exe", "-s -w"},
		{"PIE", "go", "0", "pie", "-s -w"},
		{"cgo", "gcc", "1", "exe", "-s -w -linkmode=external"},
		{"cgo PIE by lld", "ld.lld-19", "1", "pie", "-s -w -linkmode=external -extld=clang-19 -extldflags=-fuse-ld=lld"},
	} {
		t.Run(c.name, func(t *testing.T) {
			testbed.Need(t, c.needs)
			program := build(t, c.cgo, "-buildmode="+c.mode, "-ldflags="+c.link)
			table, byName := parse(t, testbed.Read(t, program))
			inlined := 0
			for line := range strings.Lines(testbed.Run(t, program)) {
				fields := strings.Split(strings.TrimSpace(line), "\t")
				distance, _ := strconv.ParseInt(fields[0], 10, 64)
				inlined += checkFrames(t, table, byName["main.main"].Entry+uint64(distance), fields[1:])
			}
			if inlined < 100 {
				t.Errorf("only %d inlined frames were compared", inlined)
			}
			main := byName["main.main"]
			if !byName["runtime.goexit"].TopFrame() || !byName["runtime.mcall"].WritesSP() || main.TopFrame() || main.WritesSP() || main.ID != 0 {
				t.Error("the flags are wrong")
			}
			atEntry, ok := main.SPDelta(main.Entry)
			if inBody, _ := main.SPDelta(main.Entry + main.Size()/3); !ok || atEntry != 0 || inBody < 64 {
				t.Errorf("main's frame is %d bytes at its entry and %d later", atEntry, inBody)
			}
			maps, ok := main.StackMaps(FuncDataLocalMaps)
			highest := int32(-1)
			for run := range main.PCData(PCDataStackMap) {
				highest = max(highest, run.Value)
			}
			if !ok || maps.Count != int(highest)+1 || maps.Bits == 0 {
				t.Errorf("main uses stack map %d of %+v", highest, maps)
			}
		})
	}
}

// checkFrames returns how many inlined frames it compared.
func checkFrames(t *testing.T, table *Table, address uint64, want []string) int {
	t.Helper()
	var got []string
	if f, ok := table.Find(address); ok {
		frames, err := f.Frames(address)
		if err != nil {
			t.Fatal(err)
		}
		for _, frame := range frames {
			// The runtime abridges type arguments.
			if open := strings.Index(frame.Function, "["); open >= 0 && !strings.HasPrefix(frame.Function, "type") {
				frame.Function = frame.Function[:open] + "[...]" + frame.Function[strings.LastIndex(frame.Function, "]")+1:]
			}
			got = append(got, fmt.Sprintf("%s|%s|%d", frame.Function, frame.File, frame.Line))
		}
	}
	// It also leaves out wrappers, and gives padding line 0.
	missing := slices.ContainsFunc(want, func(frame string) bool { return !slices.Contains(got, frame) })
	excused := got == nil && strings.HasSuffix(want[0], "|0") || strings.HasPrefix(want[0], "type")
	if missing && !excused || got != nil && !missing && got[0] != want[0] {
		t.Fatalf("%#x:\n got %q\nwant %q", address, got, want)
	}
	return len(want) - 1
}

func TestNotGo(t *testing.T) {
	if table, err := Open(&elf.File{}); table != nil || err != nil {
		t.Errorf("got %v, %v", table, err)
	}
}

// readDamaged overwrites part of the table, reads it, and puts it right again.
func readDamaged(file *elf.File, offset uint32, patch []byte) (opened bool) {
	data := file.Section(".gopclntab").Data
	data = data[int(offset)%len(data):]
	defer copy(data, slices.Clone(data[:min(len(data), len(patch))]))
	copy(data, patch)
	table, _ := Open(file)
	if table == nil {
		return false
	}
	for f := range table.Funcs() {
		table.Find(f.Entry)
		f.StackMaps(FuncDataLocalMaps)
		_, _ = f.Frames(f.Entry + f.Size()/2)
	}
	return true
}

func TestRunsAdvance(t *testing.T) {
	f := Func{Entry: 16, End: 64, sp: 1, table: &Table{quantum: 1, values: []byte{0, 2, 4, 16, 0, 16, 0, 16, 4}}}
	if runs := slices.Collect(f.SPDeltas()); !slices.Equal(runs, []Run{{16, 20, 0}}) {
		t.Errorf("runs %v", runs)
	}
}

func FuzzTable(f *testing.F) {
	table, _ := parse(f, testbed.Read(f, build(f, "0", "-ldflags=-s -w")))
	if readDamaged(table.file, 0, []byte{0xfa}) || !readDamaged(table.file, 0, nil) {
		f.Fatal("the magic is not checked")
	}
	if readDamaged(table.file, 6, []byte{0}) {
		f.Fatal("instructions of no length are accepted")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range uint32(testbed.Rounds(40, 3000)) {
		patch := make([]byte, 1<<random.IntN(14))
		for i := range patch {
			patch[i] = byte(random.Uint32())
		}
		f.Add([]uint32{i * 2, random.Uint32()}[i%2], patch)
	}
	f.Fuzz(func(_ *testing.T, offset uint32, patch []byte) { readDamaged(table.file, offset, patch) })
}
