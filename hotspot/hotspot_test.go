//go:build linux

package hotspot_test

import (
	"debug/elf"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

const depth = 10

var compiled struct {
	sync.Once
	dir string
}

func TestMain(m *testing.M) {
	code := m.Run()
	_ = os.RemoveAll(compiled.dir)
	os.Exit(code)
}

// classes returns the class path of the workloads that every JDK can run.
func classes(t *testing.T) string {
	jdk := testbed.AnyJava(t, 8)
	compiled.Do(func() {
		var err error
		compiled.dir, err = os.MkdirTemp("", "sonde-classes")
		check(t, err)
		check(t, os.CopyFS(compiled.dir, os.DirFS(jdk.Compile("Target", "Unusual", "Spin", "Compile", "Churn", "Repeat", "Reuse", "WhiteBox", "Initializers", "Vars", "Fatal", "Deep"))))
	})
	return compiled.dir
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t testing.TB, ok bool, format string, args ...any) {
	t.Helper()
	if !ok {
		t.Errorf(format, args...)
	}
}

func open(t testing.TB, source string) *sonde.Process {
	t.Helper()
	p, err := sonde.Open(source, sonde.Options{})
	check(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func openJVM(t testing.TB, target *process.Target) *hotspot.JVM {
	t.Helper()
	jvm, err := hotspot.Open(target)
	check(t, err)
	return jvm
}

// machinery marks the JVM's and libc's own frames, as the table of worlds has it done. Unmarked,
// the VM's ways to park a thread would count as waits of the program's native code.
type machinery struct{}

func (machinery) Prepare() error                                         { return nil }
func (machinery) Stepper(*process.Snapshot, *stack.Thread) stack.Stepper { return nil }
func (machinery) IsPlumbing(f *stack.Frame) bool {
	return hotspot.World.Plumbing(f) || native.World.Plumbing(f)
}

func newWalker(target *process.Target) *stack.Walker {
	return stack.NewWalker(target, hotspot.World.Runtime(target, nil), native.New(target, native.Options{}), machinery{})
}

func dump(t testing.TB, target *process.Target) *stack.Dump {
	t.Helper()
	d, err := newWalker(target).Dump(time.Minute)
	check(t, err)
	return d
}

// eachJDK runs a test on the given releases, or on all.
func eachJDK(t *testing.T, test func(*testing.T, testbed.JDK), releases ...int) {
	if releases == nil {
		releases = slices.Compact(slices.Sorted(slices.Values(append(testbed.InstalledJDKs(), testbed.JDKReleases...))))
	}
	for _, release := range releases {
		t.Run(fmt.Sprint("jdk", release), func(t *testing.T) { test(t, testbed.Java(t, release)) })
	}
}

func threadNamed(t testing.TB, d *stack.Dump, name string) *stack.Thread {
	t.Helper()
	i := slices.IndexFunc(d.Threads, func(thread *stack.Thread) bool { return thread.Name == name })
	if i < 0 {
		t.Fatalf("no thread %q; warnings: %q", name, d.Warnings)
	}
	return d.Threads[i]
}

func javaFrames(thread *stack.Thread) []stack.Frame {
	return slices.DeleteFunc(slices.Clone(thread.Frames), func(f stack.Frame) bool { return f.Runtime != "jvm" || f.Tier == "stub" })
}

func show(thread *stack.Thread) string {
	text := fmt.Sprintf("%q %s %s\n", thread.Name, thread.ManagedState, thread.Truncated)
	for _, f := range thread.Frames {
		text += fmt.Sprintf("  %v %v %s:%d %s %s %v\n", f.PC.Addr(), f.SP, f.Function, f.Line, f.Tier, f.Note, f.Holds)
	}
	return text
}

// expectCalls requires a whole stack that has the given functions in order.
func expectCalls(t testing.TB, thread *stack.Thread, functions ...string) {
	t.Helper()
	rest := functions
	for _, f := range thread.Frames {
		if len(rest) > 0 && strings.HasPrefix(f.Function, rest[0]) {
			rest = rest[1:]
		}
	}
	expect(t, len(rest) == 0 && thread.Truncated == "", "want %q in %s", functions, show(thread))
}

// vmFunction returns the name, or none if libjvm.so is stripped, as that of Debian's JDK 8 is.
func vmFunction(t testing.TB, target *process.Target, name string) string {
	modules := target.Modules()
	library := modules[slices.IndexFunc(modules, func(m *process.Module) bool { return strings.HasSuffix(m.Path, "/libjvm.so") })]
	file, err := elf.Open(library.Path)
	check(t, err)
	defer file.Close()
	if file.Section(".symtab") == nil {
		return ""
	}
	return name
}

func frameOf(t testing.TB, thread *stack.Thread, function string) stack.Frame {
	t.Helper()
	i := slices.IndexFunc(thread.Frames, func(f stack.Frame) bool { return f.Function == function })
	if i < 0 {
		t.Fatalf("no %s in %s", function, show(thread))
	}
	return thread.Frames[i]
}

var (
	jstackThread = regexp.MustCompile(`^"(.*)" #\d+ (?:\[\d+\] )?(daemon )?`)
	jstackFrame  = regexp.MustCompile(`^\tat (.*)\((?:[\w.]+@[^/]*/)?(.*)\)$`)
	jstackLock   = regexp.MustCompile(`^\t- (locked|waiting on|waiting to lock|parking to wait for) +<(0x\w+)> \(a (.*)\)$`)
	// In 8 jstack adds a hash to a lambda's class.
	lambdaHash = regexp.MustCompile(`/\d+\.`)
)

// checkAgainstJstack compares every Java thread's name, state, frames, lines and locks.
func checkAgainstJstack(t *testing.T, jdk testbed.JDK, p *sonde.Process) {
	output := jdk.Run("jstack", fmt.Sprint(p.PID))
	d, compared := dump(t, p.Target), 0
	output, _, _ = strings.Cut(output, "Found one Java-level deadlock")
	for block := range strings.SplitSeq(output, "\n\n") {
		lines := strings.Split(block, "\n")
		header := jstackThread.FindStringSubmatch(lines[0])
		if header == nil || strings.Contains(header[1], "CompilerThre") && len(lines) < 4 {
			continue // compiler threads come and go
		}
		want := []string{fmt.Sprint(header[2] != ""), strings.Fields(lines[1])[1]}
		awaited := ""
		for _, line := range lines[2:] {
			if m := jstackFrame.FindStringSubmatch(line); m != nil {
				want = append(want, lambdaHash.ReplaceAllString(m[1], ".")+" "+m[2])
			} else if m := jstackLock.FindStringSubmatch(line); m != nil && m[1] != "locked" {
				awaited = m[2]
				want = append(want, "awaits "+m[3])
			} else if m != nil && m[2] != awaited { // jstack lists a monitor that wait has released
				want = append(want, "holds "+m[3])
			}
		}
		thread := threadNamed(t, d, header[1])
		if thread.WaitingOn != nil && thread.WaitingOn.HasFD {
			thread.WaitingOn = nil // jstack knows only of locks
		}
		got := []string{fmt.Sprint(thread.Daemon), thread.ManagedState}
		for i, f := range javaFrames(thread) {
			place := fmt.Sprintf("%s:%d", f.File, f.Line)
			if f.File == "" {
				place = "Unknown Source"
			} else if f.Line == 0 {
				place = "Native Method"
			}
			// Where the object was not kept, jstack cannot name it.
			if got = append(got, f.Function+" "+place); i == 0 && thread.WaitingOn != nil && !strings.Contains(block, "<no object reference available>") {
				got = append(got, "awaits "+thread.WaitingOn.Class)
			} else if i == 0 && thread.WaitingOn != nil {
				want = slices.DeleteFunc(want, func(s string) bool { return s == "holds "+thread.WaitingOn.Class })
			}
			for _, lock := range f.Holds {
				got = append(got, "holds "+lock.Class)
			}
		}
		expect(t, slices.Equal(got, want), "%s\ngot  %q\nwant %q", thread.Name, got, want)
		compared++
	}
	expect(t, compared > 12, "only %d threads in %s", compared, output)
}

// checkTarget checks a dump of Target.java against what that program is known to do.
func checkTarget(t *testing.T, d *stack.Dump, release int, compiled bool) {
	t.Helper()
	expect(t, len(d.Warnings) == 0, "warnings: %q", d.Warnings)
	for _, thread := range d.Threads {
		expect(t, thread.Truncated == "", "%s", show(thread))
	}
	names := []string{"worker-0", "worker-2"}
	if release >= 21 {
		names = append(names, "virtual-0", "virtual-2")
	}
	for _, name := range names {
		thread, chain, inlined := threadNamed(t, d, name), 0, 0
		for _, f := range thread.Frames {
			if slices.Contains([]string{"Target.outer", "Target.middle", "Target.inner"}, f.Function) {
				if chain++; f.Inlined && f.Tier == "c2" {
					inlined++
				}
			}
		}
		virtual := strings.HasPrefix(name, "virtual")
		expect(t, chain == depth && (inlined > 0 || !compiled || virtual) && thread.ManagedState == "WAITING" &&
			thread.Virtual == virtual && (thread.TID == 0) == virtual, "%s", show(thread))
	}
	expectCalls(t, threadNamed(t, d, "reader"), "Java_sun_nio_ch_", "sun.nio.ch.", "Target.readForever", "call_stub", vmFunction(t, d.Target, "JavaCalls::call"))

	var want [][]int
	for _, kind := range []string{"monitor", "juc"} {
		a, b := threadNamed(t, d, kind+"-a"), threadNamed(t, d, kind+"-b")
		want = append(want, []int{min(a.TID, b.TID), max(a.TID, b.TID)})
		expect(t, a.WaitingOn != nil && len(b.Holds) == 1 && b.Holds[0].Addr == a.WaitingOn.Addr, "%s waits for %+v; %s holds %+v", a.Name, a.WaitingOn, b.Name, b.Holds)
	}
	slices.SortFunc(want, slices.Compare)
	expect(t, slices.EqualFunc(d.Deadlocks, want, slices.Equal), "deadlocks %v, want %v", d.Deadlocks, want)
}

func TestAgainstTheJDKsTools(t *testing.T) {
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		program := jdk.Start(classes(t), append([]string{"-Xbatch", "-XX:+UseG1GC", "-Dsome.key=a value"}, targetArgs...)...)
		p := open(t, program.Arg())
		jvm := openJVM(t, p.Target)
		checkAgainstJstack(t, jdk, p)
		checkTarget(t, dump(t, p.Target), jdk.Release, true)
		checkFlags(t, jdk, jvm, program.Arg())
		checkProperties(t, jdk, jvm, program.Arg())
		checkInfo(t, jvm, jdk.Release, "G1")
		checkHistogram(t, jvm, p.Live, "G1")
		checkTypes(t, jdk, p.Target)

		program.Signal(syscall.SIGSTOP)
		testbed.Eventually(t, "every thread has stopped", func() bool { // a thread that wakes to do so is in no deadlock
			return !slices.ContainsFunc(dump(t, p.Target).Threads, func(thread *stack.Thread) bool { return thread.TID != 0 && thread.State != process.Stopped })
		})
		checkTarget(t, dump(t, p.Target), jdk.Release, true)
		program.Signal(syscall.SIGCONT)

		core := open(t, program.Crash(syscall.SIGABRT))
		checkTarget(t, dump(t, core.Target), jdk.Release, true)
		checkHistogram(t, openJVM(t, core.Target), nil, "G1")
	})
}

func TestADeadlockIsFoundWhileItsWaitersAreAwake(t *testing.T) {
	program := testbed.AnyJava(t, 17).Start(classes(t), append([]string{"-Xint"}, targetArgs...)...)
	d, err := newWalker(open(t, program.Arg()).Target).Collect(time.Minute)
	check(t, err)
	a, b := threadNamed(t, d, "monitor-a"), threadNamed(t, d, "monitor-b")
	a.State, a.Syscall, b.State, b.Syscall = process.Running, nil, process.Running, nil // as when each is caught trying the lock
	check(t, stack.Diagnose(nil, d))
	want := []int{min(a.TID, b.TID), max(a.TID, b.TID)}
	expect(t, slices.ContainsFunc(d.Deadlocks, func(cycle []int) bool { return slices.Equal(cycle, want) }), "deadlocks %v lack %v", d.Deadlocks, want)
}

// TestSettings covers each collector and each layout of objects and locks. A full
// collection moves the threads' objects first.
func TestSettings(t *testing.T) {
	const experimental = "-XX:+UnlockExperimentalVMOptions "
	classes := classes(t)
	for _, c := range []struct {
		release            int
		collector, options string
	}{
		{8, "Parallel", "-XX:BiasedLockingStartupDelay=0"},
		{8, "Serial", "-XX:-UseCompressedOops"},
		{11, "Parallel", "-XX:ObjectAlignmentInBytes=16"},
		{11, "ZGC", experimental + "-Xmx256m"},
		{17, "Serial", "-Xshare:off -XX:-UseCompressedOops -XX:-UseCompressedClassPointers"},
		{17, "Shenandoah", "-XX:+UnlockDiagnosticVMOptions -XX:ShenandoahGCHeuristics=compact"},
		{17, "ZGC", ""},
		{21, "ZGC", ""},
		{21, "ZGC", "-XX:+ZGenerational"},
		{21, "Parallel", experimental + "-XX:LockingMode=2 -XX:HeapBaseMinAddress=64g"},
		{25, "ZGC", ""},
		{25, "Shenandoah", "-XX:+UseCompactObjectHeaders"},
		{25, "Serial", "-XX:+UseCompactObjectHeaders -Xshare:off"},
		{25, "Parallel", "-XX:LockingMode=1 -XX:-UseCompressedOops -XX:-CompactStrings"},
		{25, "Epsilon", experimental},
	} {
		t.Run(fmt.Sprint(c.release, c.collector, " ", c.options), func(t *testing.T) {
			jdk := testbed.Java(t, c.release)
			options := append(strings.Fields(c.options), "-Xint", "-XX:+Use"+strings.TrimSuffix(c.collector, "GC")+"GC")
			program := jdk.Start(classes, append(options, targetArgs...)...)
			jdk.Run("jcmd", program.Arg(), "GC.run")
			p := open(t, program.Arg())
			jvm := openJVM(t, p.Target)
			checkTarget(t, dump(t, p.Target), c.release, false)
			checkInfo(t, jvm, c.release, c.collector)
			expect(t, jvm.Info().Collections > 0 || c.collector == "Epsilon", "the collection is not counted")
			checkHistogram(t, jvm, p.Live, c.collector)
			properties, err := jvm.Properties()
			expect(t, properties["java.class.path"] == classes, "properties: %v, %v", properties, err)
		})
	}
}
