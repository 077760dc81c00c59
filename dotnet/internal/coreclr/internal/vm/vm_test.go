package vm

import (
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

// The readers meet real runtimes in the tests of package coreclr.

const sampleContract = `{"types": {"Thread": {"OSId": 296, "GCHandle": [304, "GCHandle"]}, "MethodDescChunk": {"!": 24, "Size": 16}},
	"globals": {"ThreadStore": [[1], "pointer"], "AppDomain": [[9], "pointer"]}, "contracts": {"ExecutionManager": 2}}`

func TestContractLookup(t *testing.T) {
	c, err := parseContract([]byte(sampleContract), []uint64{0, 0x7000})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]uint64{
		"Thread.OSId": 296, "Thread.GCHandle": 304, "MethodDescChunk.SizeOf": 24, "MethodDescChunk.Size": 16,
		"Global.ThreadStore": 0x7000, "Format.NibbleMapPointers": 1,
		"Global.AppDomain": 0, "Thread.State": 0, // an index out of range, and a missing field
	} {
		group, field, _ := strings.Cut(name, ".")
		if got, ok := c.lookup(group, field); got != want || ok != (want != 0) {
			t.Errorf("%s = %d, %v; want %d", name, got, ok, want)
		}
	}
}

func TestOldestVersionNeedsNoContract(t *testing.T) {
	if err := new(layout).bind(oldestVersion, nil, func(slot int) Addr { return Addr(slot) }); err != nil {
		t.Error(err)
	}
}

func TestTableHasARowForEachField(t *testing.T) {
	var want []string
	for group := range reflect.TypeFor[layout]().Fields() {
		for field := range group.Type.Fields() {
			want = append(want, group.Name+"."+field.Name)
		}
	}
	slices.Sort(want)
	for version := oldestVersion; version <= newestVersion; version++ {
		var got []string
		for cell := range Column(version) {
			got = append(got, cell.Type+"."+cell.Field)
			if !strings.HasPrefix(Layouts[cell.Offset:], cell.Text+" ") {
				t.Errorf("%+v is not at its offset, or has no declaration after it", cell)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("version %d has rows %q, want %q", version, got, want)
		}
	}
}

func FuzzContract(f *testing.F) {
	f.Add([]byte(sampleContract))
	f.Fuzz(func(_ *testing.T, text []byte) {
		if c, err := parseContract(text, []uint64{1, 2}); err == nil {
			_ = new(layout).bind(oldestVersion, c, func(slot int) Addr { return Addr(slot) })
		}
	})
}

// FuzzMemory takes its input for the runtime's memory, at an address that small numbers reach.
func FuzzMemory(f *testing.F) {
	f.Add([]byte("\x00\x02\x08\x1d\x0e\x15\x21\x08\x00\x00\x00\x00\x00\x00\x00\x01\x13\x00"), uint8(0))
	f.Add([]byte(strings.Repeat("\x08\x00\x00\x00\x00\x00\x00\x00", 64)), uint8(8))
	f.Add([]byte("A0\x1f\x1f\x1f\x1f\x1f\x1f!"), uint8(0)) // leads to a module's image
	if runtime.GOOS != "linux" {
		testbed.Inapplicable(f, "needs Linux")
	}
	// Images are looked for in the target itself, so it must be a real one.
	idle, err := process.OpenLive(testbed.Launch(f, exec.Command(testbed.Need(f, "sleep"), "86400")).Cmd.Process.Pid)
	if err != nil {
		f.Fatal(err)
	}
	defer idle.Close()
	f.Fuzz(func(t *testing.T, data []byte, start uint8) {
		vm := &VM{Target: idle.Target, coreLib: new(Module)}
		if err := vm.l.bind(oldestVersion, nil, func(slot int) Addr { return 8 * Addr(slot) }); err != nil {
			t.Fatal(err)
		}
		memory, at := process.Copy(0, append(data, make([]byte, 4096)...)), Addr(start)
		vm.View(memory).internalSignature(at).method(0)
		vm.View(memory).Threads()
		vm.View(memory).Sections()
		vm.View(memory).Precode(at)
		section := &Section{Range: process.Range{End: 4096}, heap: at + 8}
		vm.View(memory).CodeAt(section, at)
		vm.View(memory).DynamicNames(section)
		for start := range vm.View(memory).Blocks(section) {
			if v := vm.View(memory); v.Block(section, start) != nil && v.Err == nil {
				v.DebugInfo(v.Block(section, start))
			}
		}
	})
}
