//go:build linux

package hotspot_test

import (
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

func readHeap(t *testing.T, source string, how sonde.HeapOptions) *heap.Report {
	t.Helper()
	how.Pause = true
	r, err := sonde.Heap(t.Context(), source, sonde.Options{}, how)
	check(t, err)
	return r
}

// readAndDump returns the report of a heap, and that of the HPROF file which is written meanwhile.
func readAndDump(t *testing.T, source string) (direct, dumped *heap.Report) {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "heap.hprof"))
	check(t, err)
	direct = readHeap(t, source, sonde.HeapOptions{HPROF: f})
	check(t, f.Close())
	return direct, readHeap(t, f.Name(), sonde.HeapOptions{})
}

// owner returns the one whose path, with spaces between the steps, matches.
func owner(t *testing.T, r *heap.Report, path string) heap.Owner {
	t.Helper()
	for _, o := range r.Owners {
		if regexp.MustCompile("^(" + path + ")$").MatchString(strings.Join(o.Path, " ")) {
			return o
		}
	}
	t.Fatalf("no owner is at %s: %+v\n%q", path, r.Owners, r.Warnings)
	return heap.Owner{}
}

func classTotal(r *heap.Report, name string) heap.ClassTotal {
	if i := slices.IndexFunc(r.Classes, func(c heap.ClassTotal) bool { return c.Name == name }); i >= 0 {
		return r.Classes[i]
	}
	return heap.ClassTotal{}
}

var plantedOwners = []string{
	`static Leak.sessions`, `static Leak.chain`, `static Leak.(left|right) shared`,
	`thread "holder", .*Leak.hold.*`, `thread "holder" threadLocals table \[\] value`,
}

// TestHeapEqualsTheJVMsOwn has the JVM's dump and its histogram as oracles.
func TestHeapEqualsTheJVMsOwn(t *testing.T) {
	classes := testbed.AnyJava(t, 8).CompileHeap("Leak")
	cases := []struct {
		release int
		options string
	}{
		{8, "+UseParallelGC"}, {11, "+UseG1GC -UseCompressedOops"}, {17, "+UseZGC"}, {21, "+UseShenandoahGC"}, {25, "+UseZGC"}, {25, "+UseSerialGC +UseCompactObjectHeaders"},
		{8, "+UseG1GC"}, {8, "+UseSerialGC -UseCompressedOops"}, {8, "+UseConcMarkSweepGC"}, {11, "+UseZGC"}, {11, "+UseParallelGC"}, {17, "+UseG1GC"},
		{17, "+UseShenandoahGC -UseCompressedOops"}, {17, "+UseEpsilonGC"}, {21, "+UseZGC"}, {21, "+UseZGC +ZGenerational"}, {21, "+UseG1GC -UseCompressedClassPointers"},
		{25, "+UseG1GC +UseCompactObjectHeaders"}, {25, "+UseZGC +UseCompactObjectHeaders"}, {25, "+UseShenandoahGC +UseCompactObjectHeaders"},
		{25, "+UseShenandoahGC ShenandoahGCMode=generational"}, {25, "+UseParallelGC"},
	}
	for i, c := range cases[:testbed.Rounds(6, len(cases))] {
		t.Run(fmt.Sprint(c.release, strings.ReplaceAll(c.options, "=", " ")), func(t *testing.T) { // jcmd cannot take a path with that sign
			jdk := testbed.Java(t, c.release)
			options := strings.Fields(strings.ReplaceAll(" +UnlockExperimentalVMOptions "+c.options, " ", " -XX:"))
			p := jdk.Start(classes, append(options, "-Xmx256m", "Leak", "20000")...)
			theirs := readHeap(t, jdk.DumpHeap(p), sonde.HeapOptions{})
			histogram := jdk.Run("jcmd", p.Arg(), "GC.class_histogram")
			jdk.Run("jcmd", p.Arg(), "GC.run") // which leaves ZGC's references stale
			source := p.Arg()
			if i%3 == 1 {
				source = p.Crash(syscall.SIGABRT)
			}
			ours, dumped := readAndDump(t, source)
			expect(t, len(ours.Warnings)+len(dumped.Warnings) == 0, "%q %q", ours.Warnings, dumped.Warnings)
			for _, path := range plantedOwners {
				got, again, want := owner(t, ours, path), owner(t, dumped, path), owner(t, theirs, path)
				// A dump has no sizes, and does not show that before 15 a superclass's fields were padded to a reference's.
				padded := c.release < 15 && got.Class == "java.util.ArrayList" && got.Retained == want.Retained+8
				expect(t, got.Objects == want.Objects && (got.Retained == want.Retained || padded) && again.Objects == want.Objects && again.Retained == want.Retained,
					"got %+v\nand in the dump %+v\nwant %+v", got, again, want)
			}
			owner(t, ours, `thread "holder", Leak.hold, local`)
			expect(t, len(owner(t, ours, plantedOwners[2]).SharedWith) == 1, "the array is not shared")
			for _, name := range []string{"Leak$Session", "Leak$Link", "Leak$Owner"} {
				class := classTotal(ours, name)
				row := fmt.Sprintf(` %d +%d +%s\n`, class.Instances, class.Bytes, regexp.QuoteMeta(name))
				expect(t, regexp.MustCompile(row).MatchString(histogram), "the JVM does not count %+v", class)
			}

			r := readHeap(t, source, sonde.HeapOptions{Options: heap.Options{Classes: []string{"Leak$Session"}}})
			session := readHeap(t, source, sonde.HeapOptions{Options: heap.Options{Object: r.Holdings[0].Example}}).Object
			expect(t, len(session.Fields) == 2 && session.Fields[0].Name == "user" && strings.HasPrefix(session.Fields[0].Value, `"user-`) &&
				session.Fields[1].Target != 0 && session.Paths[0][0] == "static Leak.sessions", "%+v", session)
		})
	}
}

// TestHeapOfABusyJVM looks while a thread runs and the collector moves objects.
func TestHeapOfABusyJVM(t *testing.T) {
	classes := testbed.Java(t, 21).CompileHeap("Hidden")
	for _, c := range []struct {
		release int
		options []string
	}{
		{21, []string{"-XX:+UseG1GC", "Hidden"}}, {25, []string{"-XX:+UseSerialGC", "Hidden", "busy"}}, {25, []string{"-XX:+UseZGC", "Hidden", "busy"}},
		{21, []string{"-XX:+UseShenandoahGC", "Hidden", "busy"}}, {21, []string{"-XX:+UseZGC", "Hidden", "busy"}}, {25, []string{"-XX:+UseG1GC", "-Xint", "Hidden", "busy"}},
	}[:testbed.Rounds(4, 6)] {
		t.Run(fmt.Sprint(c.release, c.options), func(t *testing.T) {
			p := testbed.Java(t, c.release).Start(classes, append([]string{"-Xmx256m"}, c.options...)...)
			for left := testbed.Rounds(2, 20); left >= 0; left-- {
				source := p.Arg()
				if left == 0 {
					source = p.Crash(syscall.SIGABRT)
					if _, err := sonde.Heap(t.Context(), source, sonde.Options{}, sonde.HeapOptions{}); err != nil {
						expect(t, strings.Contains(err.Error(), "a collection is under way"), "%v", err)
						break
					}
				}
				direct, dumped := readAndDump(t, source)
				for _, r := range []*heap.Report{direct, dumped} {
					want := map[string]uint64{`static Hidden\$Plugin.table`: 5}
					if slices.Contains(c.options, "busy") {
						want[`thread "spinner".*`] = 6
					}
					for path, megabytes := range want {
						o := owner(t, r, path)
						expect(t, o.Retained>>20 == megabytes, "%+v", o)
					}
					arrays := classTotal(r, "byte[]").Bytes>>20 - want[`thread "spinner".*`]
					expect(t, arrays == 3+4+5, "%d MB of bytes are alive: %+v %q", arrays, r.Owners, r.Warnings)
					expect(t, classTotal(r, "Hidden$Cell").Instances >= 20000, "%+v %q", classTotal(r, "Hidden$Cell"), r.Warnings)
				}
			}
		})
	}
}

// TestHeapEqualsVisualVMs also shows that VisualVM opens what sonde writes.
func TestHeapEqualsVisualVMs(t *testing.T) {
	jdk := testbed.Java(t, 17)
	// VisualVM takes some of what garbage refers to for shared, such as the blocks in a list's outgrown array.
	// Unless it is told otherwise, even a full collection leaves the garbage in a region that is nearly all alive.
	visualVM, p := jdk.VisualVM(), jdk.StartLeak("20000", "-XX:+UseG1GC", "-XX:MarkSweepDeadRatio=0")
	jdk.Run("jcmd", p.Arg(), "GC.run")
	written := filepath.Join(t.TempDir(), "heap.hprof")
	f, err := os.Create(written)
	check(t, err)
	r := readHeap(t, p.Arg(), sonde.HeapOptions{HPROF: f})
	check(t, f.Close())
	var addresses []string
	var want string
	for _, path := range plantedOwners {
		o := owner(t, r, path)
		addresses, want = append(addresses, o.Address.String()), want+fmt.Sprintf("%d\t%s\n", o.Retained, o.Class)
	}
	for _, dump := range []string{written, jdk.DumpHeap(p)}[:testbed.Rounds(1, 2)] {
		got := testbed.Run(t, visualVM[0], slices.Concat(visualVM[1:], []string{dump}, addresses)...)
		expect(t, got == want, "VisualVM says\n%sand sonde\n%s", got, want)
	}
}

// patchCore changes four bytes of a core's memory, and returns what they were.
func patchCore(t *testing.T, core string, addr process.Addr, value uint32) uint32 {
	f, err := os.OpenFile(core, os.O_RDWR, 0)
	check(t, err)
	defer f.Close()
	file, err := elf.NewFile(f)
	check(t, err)
	segment := file.Progs[slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_LOAD && uint64(addr)-p.Vaddr < p.Filesz })]
	old, offset := make([]byte, 4), int64(segment.Off+uint64(addr)-segment.Vaddr)
	_, err = f.ReadAt(old, offset)
	check(t, err)
	_, err = f.WriteAt(binary.LittleEndian.AppendUint32(nil, value), offset)
	check(t, err)
	return binary.LittleEndian.Uint32(old)
}

func TestHeapOfADamagedCore(t *testing.T) {
	jdk := testbed.Java(t, 21)
	classes := jdk.CompileHeap("Leak")
	for _, collector := range []string{"Serial", "Shenandoah"}[:testbed.Rounds(1, 2)] {
		core := jdk.Start(classes, "-Xmx256m", "-XX:+Use"+collector+"GC", "Leak", "20000").Crash(syscall.SIGABRT)
		whole := readHeap(t, core, sonde.HeapOptions{Options: heap.Options{Classes: []string{"Leak$Session"}}})
		session := whole.Holdings[0].Example
		buffer := readHeap(t, core, sonde.HeapOptions{Options: heap.Options{Object: session}}).Object.Fields[1].Target
		const class, length, firstField = 8, 12, 12
		for _, damage := range []struct {
			at    process.Addr
			value uint32
			want  string
		}{
			{buffer + length, 200_000, "claims 200016 bytes"},
			{buffer + length, 1<<31 - 9, "lead to no object"},
			{session + class, 0x01020304, "lead to no object"},
			{session + firstField, 0x01020304, "lead to no object"},
		} {
			old := patchCore(t, core, damage.at, damage.value)
			r, err := sonde.Heap(t.Context(), core, sonde.Options{}, sonde.HeapOptions{})
			said := fmt.Sprint(err)
			if err == nil {
				said = strings.Join(r.Warnings, "\n")
				for _, path := range plantedOwners {
					got, want := owner(t, r, path).Retained, owner(t, whole, path).Retained
					expect(t, got <= want && want-got < 1000, "%s: %s retains %d, not %d", collector, path, got, want)
				}
			}
			expect(t, strings.Contains(said, damage.want), "%s: want %q in %q", collector, damage.want, said)
			patchCore(t, core, damage.at, old)
		}
		info, err := os.Stat(core)
		check(t, err)
		check(t, os.Truncate(core, info.Size()/4))
		_, err = sonde.Heap(t.Context(), core, sonde.Options{}, sonde.HeapOptions{})
		expect(t, strings.Contains(fmt.Sprint(err), "truncated"), "%s: a short core: %v", collector, err)
	}
}

// A stalled writer takes nothing until its JVM has been let go, and then ends the context.
type stalled struct {
	t      *testing.T
	jvm    *testbed.Program
	cancel func()
}

func (s stalled) Write([]byte) (int, error) {
	testbed.Eventually(s.t, "the JVM is let go", func() bool { return !s.jvm.Traced() })
	s.cancel()
	return 0, io.ErrClosedPipe
}

func TestHeapLetsTheJVMGo(t *testing.T) {
	p := testbed.AnyJava(t, 21).StartLeak("1000")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := sonde.Heap(ctx, p.Arg(), sonde.Options{}, sonde.HeapOptions{Pause: true, HPROF: stalled{t, p, cancel}})
	expect(t, errors.Is(err, context.Canceled) || errors.Is(err, io.ErrClosedPipe), "with a writer that stalls: %v", err)

	ctx, cancel = context.WithCancel(t.Context())
	var most uint64
	_, err = sonde.Heap(ctx, p.Arg(), sonde.Options{}, sonde.HeapOptions{Pause: true, Progress: func(done, total uint64) {
		if cancel(); done > total/2 {
			most = done
		}
	}})
	expect(t, errors.Is(err, context.Canceled) && most == 0, "after %d bytes: %v", most, err)
	testbed.Eventually(t, "the JVM is let go", func() bool { return !p.Traced() })
}

// TestHeapGivesTheSizesOfCollections has each one's size() as its oracle.
func TestHeapGivesTheSizesOfCollections(t *testing.T) {
	classes := testbed.AnyJava(t, 8).CompileHeap("Sizes")
	options := map[int]string{
		11: "-XX:-UseCompressedOops", 17: "-XX:+UseShenandoahGC", 21: "-XX:+UseZGC", 25: "-XX:+UseCompactObjectHeaders -XX:ObjectAlignmentInBytes=16",
	}
	const opens = " --add-opens java.base/java.util.concurrent=ALL-UNNAMED --add-opens java.base/java.util.concurrent.atomic=ALL-UNNAMED"
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		args := options[jdk.Release]
		if jdk.Release > 8 {
			args += opens
		}
		p := jdk.Start(classes, strings.Fields(args+" -Xmx64m Sizes")...)
		sizes := strings.Fields(p.Await("sizes"))
		expect(t, len(sizes) > 40, "%q", sizes)
		wantSizes := func(source string, r *heap.Report) {
			for _, size := range sizes {
				field, want, _ := strings.Cut(size, "=")
				o, got := owner(t, r, `static Sizes\$Of.`+field), "none"
				if o.Entries != nil {
					got = fmt.Sprint(*o.Entries)
				}
				expect(t, got == want, "%s: %s has %s entries, not %s: %+v", source, field, got, want, o)
			}
		}
		live, dumped := readAndDump(t, p.Arg())
		wantSizes("live", live)
		wantSizes("sonde's dump", dumped)
		if jdk.Release == 8 || jdk.Release == 21 || testbed.Rounds(0, 1) == 1 {
			wantSizes("the JVM's dump", readHeap(t, jdk.DumpHeap(p), sonde.HeapOptions{}))
		}
		if jdk.Release == 25 || testbed.Rounds(0, 1) == 1 {
			wantSizes("a core", readHeap(t, p.Crash(syscall.SIGABRT), sonde.HeapOptions{}))
		}
	})
}
