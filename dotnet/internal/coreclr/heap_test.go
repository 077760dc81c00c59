package coreclr_test

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

func tryHeap(t testing.TB, source string, options heap.Options) (*heap.Report, error) {
	return sonde.Heap(t.Context(), source, sonde.Options{}, sonde.HeapOptions{Options: options, Pause: true})
}

func readHeap(t testing.TB, source string, options heap.Options) *heap.Report {
	t.Helper()
	r, err := tryHeap(t, source, options)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func pathMatches(o heap.Owner, pattern string) bool {
	return regexp.MustCompile("^(" + pattern + ")$").MatchString(strings.Join(o.Path, " "))
}

// owner returns the one whose path, with spaces between the steps, matches.
func owner(t *testing.T, r *heap.Report, pattern string) heap.Owner {
	t.Helper()
	i := slices.IndexFunc(r.Owners, func(o heap.Owner) bool { return pathMatches(o, pattern) })
	if i < 0 {
		for _, o := range r.Owners {
			t.Log(o.Retained, o.Path)
		}
		t.Fatalf("no owner is at %s: %q", pattern, r.Warnings)
	}
	return r.Owners[i]
}

func TestHeapNamesThePlantedOwners(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workloadIn(t, "heap", "Leak"), "20000"))
		r := readHeap(t, p.Arg(), heap.Options{})
		for path, objects := range map[string]uint64{
			`static Leak.sessions`: 3 + 3*20000, `static Leak.chain`: 1_000_000, `static Leak.(left|right) Shared`: 1,
			`thread "holder", Leak.Hold, local`: 2 + 128, `thread "holder", thread static Leak.scratch`: 2 + 64,
		} {
			if o := owner(t, r, path); o.Objects != objects || (len(o.SharedWith) > 0) != (objects == 1) {
				t.Errorf("want %d objects in %+v", objects, o)
			}
		}
		if len(r.Owners) != 5 || p.Traced() { // what is only weakly held has none
			t.Errorf("%+v", r.Owners)
		}
	})
}

// TestHeapGivesTheSizesOfCollections has each one's Count as its oracle.
func TestHeapGivesTheSizesOfCollections(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workloadIn(t, "heap", "Sizes")))
		sizes := strings.Fields(p.Await("sizes"))
		if len(sizes) < 30 {
			t.Fatalf("the workload has only %q", sizes)
		}
		sources := []string{p.Arg()}
		if dotnet.Major == 10 || testbed.Rounds(0, 1) == 1 {
			sources = append(sources, createdump(t, dotnet, p, "--withheap"))
		}
		for _, source := range sources {
			r := readHeap(t, source, heap.Options{})
			for _, size := range sizes {
				field, want, _ := strings.Cut(size, "=")
				o, got := owner(t, r, "static Sizes."+field), "none"
				if o.Entries != nil {
					got = fmt.Sprint(*o.Entries)
				}
				if got != want {
					t.Errorf("%s: %s has %s entries, not %s: %+v", source, field, got, want, o)
				}
			}
		}
	})
}

// heldPaths has the owners of Held.cs, by their megabytes.
var heldPaths = []string{
	`static Held.cells`, "static Cache`1<string>.Items", `static Held.boxed`, `static Held.pairs`, `static Held.grid`, `static Held.key`,
	`a strong handle`, `a pinned handle`, `static Held.Property`, `static Plugin.table|static Held.plugin \(the loader of its type\) m_slots`,
	`the finalizer queue`, `thread "Inside", .*Held.Inside.*`, "thread \"Inside\", thread static Cache`1<int32>.Local",
	`thread "Optimized", Held.Optimized, kept`, `thread "Handling", .*Held.Handling.*`,
}

func wantHeld(t *testing.T, r *heap.Report) {
	t.Helper()
	for megabytes, path := range heldPaths {
		if o := owner(t, r, path); o.Retained>>20 != uint64(megabytes) || megabytes == 0 && o.Objects != 20000 {
			t.Errorf("want %d MB in %+v", megabytes, o)
		}
	}
}

func startHeld(t testing.TB, dotnet testbed.Dotnet, args ...string) (p *testbed.Program, total uint64) {
	t.Helper()
	p = testbed.Launch(t, command(dotnet, workloadIn(t, "heap", "Held"), append([]string{"DOTNET_GCHeapHardLimit=0x40000000"}, args...)...))
	total, _ = strconv.ParseUint(p.Await("total "), 10, 64)
	p.Await("ready")
	return p, total
}

// TestHeapEqualsTheCollectorsCount looks just after a collection, so that a missed root would show as garbage.
func TestHeapEqualsTheCollectorsCount(t *testing.T) {
	settings := []string{
		"DOTNET_gcServer=0", "DOTNET_gcServer=1", "DOTNET_GCName=libclrgc.so",
		"DOTNET_GCName=libclrgc.so DOTNET_gcServer=1", "DOTNET_gcServer=1 DOTNET_GCDynamicAdaptationMode=1",
		"DOTNET_TieredCompilation=0", "DOTNET_ReadyToRun=0", "DOTNET_gcConcurrent=0",
	}
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		for i, setting := range settings[:testbed.Rounds(3, len(settings))] {
			t.Run(setting, func(t *testing.T) {
				p, total := startHeld(t, dotnet, strings.Fields(setting)...)
				source := p.Arg()
				switch {
				case i != dotnet.Major%3 && testbed.Rounds(0, 1) == 0:
				case i%2 == 0:
					source = createdump(t, dotnet, p, "--withheap")
				default:
					source = p.Crash(syscall.SIGSYS)
				}
				r := readHeap(t, source, heap.Options{})
				wantHeld(t, r)
				const frozen, lastLine = 32 << 10, 256 // the collector does not count literals
				least := total
				if strings.Contains(setting, "clrgc") { // with segments it counts half a megabyte more for the same objects
					least -= 1 << 20
				}
				if r.Bytes < least || r.Bytes > total+frozen || r.UnreachableBytes > lastLine || len(r.Warnings) > 0 {
					t.Errorf("%d bytes and %d of garbage, where the collector counts %d: %q", r.Bytes, r.UnreachableBytes, total, r.Warnings)
				}
			})
		}
	})
}

func TestHeapShowsAnObject(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p, _ := startHeld(t, dotnet)
		show := func(addr process.Addr) (values map[string]string, targets map[string]process.Addr, path string) {
			o := readHeap(t, p.Arg(), heap.Options{Object: addr}).Object
			values, targets = map[string]string{}, map[string]process.Addr{}
			for _, f := range o.Fields {
				values[f.Name], targets[f.Name] = f.Value, f.Target
			}
			return values, targets, strings.Join(o.Paths[0], " ")
		}
		r := readHeap(t, p.Arg(), heap.Options{})
		_, grid, _ := show(owner(t, r, "static Held.grid").Address)
		outer, targets, _ := show(grid["[3]"])
		if got := fmt.Sprint(outer); got != `map[Count:-7 Day:Friday Inner.First:null Inner.Number:0 Inner.Other:0 Inner.Second: Text:"héllo"]` {
			t.Errorf("the fields are %s", got)
		}
		if block, _, path := show(targets["Inner.Second"]); path != "static Held.grid [3] Inner.Second" || block["length"] != "4194304" || block["[99]"] != "0" {
			t.Errorf("%s leads to %v", path, block)
		}
		_, pairs, _ := show(owner(t, r, "static Held.pairs").Address)
		if _, _, path := show(pairs["[2].Second"]); path != "static Held.pairs [2]" {
			t.Errorf("the path is %s", path)
		}
	})
}

// TestHeapOfABusyProcess looks while a thread allocates and the collector moves objects.
func TestHeapOfABusyProcess(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		for server := range 2 {
			if server != dotnet.Major%2 && testbed.Rounds(0, 1) == 0 {
				continue
			}
			p, _ := startHeld(t, dotnet, "busy", fmt.Sprint("DOTNET_gcServer=", server), "DOTNET_GCgen0size=400000")
			testbed.Eventually(t, "the thread spins", func() bool {
				return slices.ContainsFunc(readHeap(t, p.Arg(), heap.Options{}).Owners, func(o heap.Owner) bool { return pathMatches(o, ".*Held.Spin.*") })
			})
			for range testbed.Rounds(4, 60) {
				r := readHeap(t, p.Arg(), heap.Options{})
				wantHeld(t, r)
				if o := owner(t, r, `thread "Spin".*`); o.Retained>>20 != 15 {
					t.Errorf("%+v", o)
				}
			}
			p.Kill()
		}
	})
}

// patchCore overwrites memory in a core, and returns where in the file that is.
func patchCore(t testing.TB, core string, addr process.Addr, data []byte) int64 {
	t.Helper()
	f, err := os.OpenFile(core, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	parsed, err := elf.NewFile(f)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range parsed.Progs {
		if offset := uint64(addr) - p.Vaddr; p.Type == elf.PT_LOAD && offset < p.Filesz {
			if _, err := f.WriteAt(data, int64(p.Off+offset)); err != nil {
				t.Fatal(err)
			}
			return int64(p.Off + offset)
		}
	}
	t.Fatalf("the core lacks %v", addr)
	return 0
}

func TestHeapOfADamagedCore(t *testing.T) {
	dotnet := testbed.NeedDotnet(t, 10)
	p, _ := startHeld(t, dotnet)
	wantError := func(source, text string) {
		t.Helper()
		if _, err := tryHeap(t, source, heap.Options{}); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("want an error with %q: %v", text, err)
		}
	}
	wantError(createdump(t, dotnet, p, "--normal"), "whole core")
	core := createdump(t, dotnet, p, "--withheap")
	whole := readHeap(t, core, heap.Options{})

	// An object with no type costs that object, and no other.
	at := patchCore(t, core, owner(t, whole, "static Held.pairs").Address, binary.LittleEndian.AppendUint64(nil, 0x7f1234567898))
	r := readHeap(t, core, heap.Options{})
	if warnings := strings.Join(r.Warnings, "\n"); r.Objects != whole.Objects-2 || !strings.Contains(warnings, "120 bytes of the heap are not counted") {
		t.Errorf("%d of %d objects: %s", r.Objects, whole.Objects, warnings)
	}

	// g_dacTable leads to the count by which the collector says that it is moving objects.
	opened, err := sonde.Open(core, sonde.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	modules, memory := opened.Modules(), process.Reader{Memory: opened.NewCache()}
	table, _ := modules[slices.IndexFunc(modules, func(m *process.Module) bool { return strings.HasSuffix(m.Path, "libcoreclr.so") })].Lookup("g_dacTable")
	moving := memory.Pointer(memory.Pointer(memory.Pointer(table+8*19)) + 8*24)
	patchCore(t, core, moving, []byte{1})
	wantError(core, "a garbage collection is moving the objects; take another core")
	patchCore(t, core, moving, []byte{0})

	if err := os.Truncate(core, at); err != nil {
		t.Fatal(err)
	}
	wantError(core, "trunc")
}

// FuzzHeap changes bytes in and around one object of each kind in a core, and their method tables.
func FuzzHeap(f *testing.F) {
	dotnet := testbed.NeedDotnet(f, 10)
	p, _ := startHeld(f, dotnet)
	core := createdump(f, dotnet, p, "--withheap")
	p.Kill()
	target, err := process.OpenCore(core, process.CoreOptions{})
	if err != nil {
		f.Fatal(err)
	}
	const before, around = 32, 128 // a type's map of references comes before its table
	type place struct {
		at  process.Addr
		was [around]byte
	}
	var places []place
	for _, h := range readHeap(f, core, heap.Options{Classes: []string{"*"}}).Holdings {
		memory := process.Reader{Memory: target.NewCache()}
		for _, addr := range []process.Addr{h.Example, memory.Pointer(h.Example)} {
			if p := (place{at: addr - before}); target.Read(p.was[:], p.at) == nil {
				places = append(places, p)
			}
		}
	}
	target.Close()
	f.Add([]byte{0, 0, before + 1, 0x80, 1, 0, before + 4, 0xff, 3, 0, before - 8, 0x7f, 2, 0, before + 11, 0x7f})
	f.Fuzz(func(t *testing.T, edits []byte) {
		for edits = edits[:min(len(edits), 256)]; len(edits) >= 4; edits = edits[4:] {
			p, offset := &places[int(binary.LittleEndian.Uint16(edits))%len(places)], edits[2]%around
			patchCore(t, core, p.at+process.Addr(offset), edits[3:4])
			defer patchCore(t, core, p.at+process.Addr(offset), p.was[offset:][:1])
		}
		if r, err := tryHeap(t, core, heap.Options{Tree: true}); err == nil && len(r.Owners) > 0 {
			_, _ = tryHeap(t, core, heap.Options{Object: r.Owners[0].Address})
		}
	})
}
