package coreclr_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// built holds the workloads, each compiled once for all tests.
var built struct {
	sync.Mutex
	dir   string
	paths map[string]string
}

func TestMain(m *testing.M) {
	var err error
	if built.dir, err = os.MkdirTemp("", "sonde-coreclr"); err != nil {
		panic(err)
	}
	built.paths = map[string]string{}
	defer os.RemoveAll(built.dir)
	m.Run()
}

// workload compiles a program for the oldest runtime, so that all can run it.
func workload(t testing.TB, name string, flags ...string) string {
	t.Helper()
	return workloadIn(t, "coreclr", name, flags...)
}

func workloadIn(t testing.TB, folder, name string, flags ...string) string {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	key := name + strings.Join(flags, "")
	if built.paths[key] == "" {
		out := filepath.Join(built.dir, fmt.Sprint(len(built.paths)), name+".dll")
		args := append([]string{"-nowarn:CA2014", testbed.Workload(t, folder, name+".cs")}, flags...)
		built.paths[key] = testbed.OldestDotnet(t).Program(t, out, args...)
	}
	return built.paths[key]
}

// command runs an assembly. Arguments with an equals sign go in the environment.
func command(dotnet testbed.Dotnet, assembly string, args ...string) *exec.Cmd {
	isSetting := func(arg string) bool { return strings.Contains(arg, "=") }
	cmd := dotnet.Command(assembly, slices.DeleteFunc(slices.Clone(args), isSetting)...)
	if dotnet.Framework != "" { // one root may hold several versions
		cmd.Args = slices.Insert(cmd.Args, 1, "--fx-version", filepath.Base(dotnet.Framework))
	}
	// A small heap keeps gcore from writing a gigabyte of reserved zeros.
	cmd.Env = append(cmd.Env, "DOTNET_ROLL_FORWARD=Major", "DOTNET_GCHeapHardLimit=0x10000000", "MALLOC_ARENA_MAX=1")
	cmd.Env = append(cmd.Env, slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !isSetting(arg) })...)
	return cmd
}

func start(t testing.TB, cmd *exec.Cmd) *testbed.Program {
	t.Helper()
	p := testbed.Launch(t, cmd)
	p.Await("ready")
	return p
}

func eachVersion(t *testing.T, test func(*testing.T, testbed.Dotnet)) {
	for _, major := range testbed.DotnetVersions {
		t.Run(fmt.Sprint("net", major), func(t *testing.T) { test(t, testbed.NeedDotnet(t, major)) })
		if testbed.Rounds(0, 1) > 0 {
			t.Run(fmt.Sprint("first", major), func(t *testing.T) { test(t, testbed.FirstDotnet(t, major)) })
		}
	}
}

func createdump(t testing.TB, dotnet testbed.Dotnet, p *testbed.Program, kind string) string {
	t.Helper()
	core := filepath.Join(t.TempDir(), "core")
	testbed.Run(t, filepath.Join(dotnet.Framework, "createdump"), kind, "-f", core, p.Arg())
	return core
}

func dump(t testing.TB, source string, options sonde.Options) *stack.Dump {
	t.Helper()
	p, err := sonde.Open(source, options)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	d, err := p.Stack(0)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// settled dumps a live process once its threads that will block have done so.
func settled(t *testing.T, p *testbed.Program, waiters ...string) (d *stack.Dump) {
	t.Helper()
	testbed.Eventually(t, "all threads are parked", func() bool {
		d = dump(t, p.Arg(), sonde.Options{})
		return !slices.ContainsFunc(d.Threads, func(thread *stack.Thread) bool {
			parked := thread.Syscall != nil && (thread.ManagedState == "WaitSleepJoin" || thread.Syscall.Name == "pause")
			return len(managed(thread)) > 0 && !thread.Daemon && !parked || slices.Contains(waiters, thread.Name) && thread.WaitingOn == nil
		})
	})
	return d
}

func threadNamed(t *testing.T, d *stack.Dump, name string) *stack.Thread {
	t.Helper()
	i := slices.IndexFunc(d.Threads, func(thread *stack.Thread) bool { return thread.Name == name })
	if i < 0 {
		t.Fatalf("no thread is called %q; warnings: %q", name, d.Warnings)
	}
	return d.Threads[i]
}

func managed(thread *stack.Thread) []stack.Frame {
	return slices.DeleteFunc(slices.Clone(thread.Frames), func(f stack.Frame) bool { return f.Runtime != "dotnet" })
}

func describe(thread *stack.Thread) string {
	var text strings.Builder
	fmt.Fprintf(&text, "thread %d %q, truncated %q\n", thread.TID, thread.Name, thread.Truncated)
	for _, f := range thread.Frames {
		fmt.Fprintf(&text, "  %v %v %s %s%s :%d [%s] %s %s\n", f.PC.Addr(), f.SP, f.Runtime, f.Function, f.Signature, f.Line, f.Tier, f.Note, f.FoundBy)
	}
	return text.String()
}

// lineOf returns the line of a workload that ends in a comment.
func lineOf(t *testing.T, name, comment string) int {
	t.Helper()
	lines := strings.Split(string(testbed.Read(t, testbed.Workload(t, "coreclr", name+".cs"))), "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasSuffix(line, " // "+comment) })
	if i < 0 {
		t.Fatalf("%s.cs has no line marked %q", name, comment)
	}
	return i + 1
}
