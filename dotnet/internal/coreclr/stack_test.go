package coreclr_test

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// checkOracle compares a dump of Target with what its threads recorded of themselves.
func checkOracle(t *testing.T, d *stack.Dump, oracle string, named bool) {
	t.Helper()
	want, tids := map[string][]string{}, map[string]string{}
	for line := range strings.Lines(string(testbed.Read(t, oracle))) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		want[f[0]], tids[f[0]] = append(want[f[0]], strings.Join(f[2:], " ")), f[1]
	}
	if len(want) < 9 {
		t.Fatalf("the oracle has %d threads", len(want))
	}
	// The runtime lists a P/Invoke that is not inlined twice: its frame and its stub.
	want["callback"] = slices.Compact(want["callback"])
	for name, frames := range want {
		i := slices.IndexFunc(d.Threads, func(thread *stack.Thread) bool { return fmt.Sprint(thread.TID) == tids[name] })
		if i < 0 || named {
			i = slices.Index(d.Threads, threadNamed(t, d, name))
		}
		thread := d.Threads[i]
		var got []string
		for _, f := range managed(thread) {
			got = append(got, fmt.Sprintf("%s %s %d", f.Function, strings.TrimPrefix(path.Base(f.File), "."), f.Line))
		}
		// The record leaves out what the thread then blocked in and, under a catch
		// block, the block itself and the frames that threw.
		extra := len(got) - len(frames)
		if extra < 0 || !slices.Equal(got[extra:], frames) || thread.Truncated != "" {
			t.Errorf("want %q\n%s", frames, describe(thread))
			continue
		}
		for _, above := range got[:extra] {
			if !strings.HasPrefix(above, "System.") && name != "funclet" && above != "Workload.Target.pause  0" {
				t.Errorf("%q is a frame too many\n%s", above, describe(thread))
			}
		}
	}
}

func checkDeadlock(t *testing.T, d *stack.Dump) {
	t.Helper()
	a, b := threadNamed(t, d, "lock-a"), threadNamed(t, d, "lock-b")
	if len(d.Deadlocks) != 1 || !slices.Equal(d.Deadlocks[0], []int{min(a.TID, b.TID), max(a.TID, b.TID)}) {
		t.Fatalf("deadlocks: %v, want one of %d and %d", d.Deadlocks, a.TID, b.TID)
	}
	if len(b.Holds) != 1 || *a.WaitingOn != b.Holds[0] || a.WaitingOn.Class != "object" {
		t.Errorf("lock-a waits for %+v, and lock-b holds %+v", a.WaitingOn, b.Holds)
	}
}

func startTarget(t *testing.T, dotnet testbed.Dotnet, assembly string) (p *testbed.Program, oracle string) {
	t.Helper()
	oracle = filepath.Join(t.TempDir(), "oracle")
	p = start(t, command(dotnet, assembly, "4", "5", oracle))
	settled(t, p, "lock-a", "lock-b")
	return p, oracle
}

func TestFramesEqualWhatThreadsRecorded(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p, oracle := startTarget(t, dotnet, workload(t, "Target"))
		for _, source := range []struct {
			name string
			open func(*testing.T) string
		}{
			{"live", func(*testing.T) string { return p.Arg() }},
			{"gcore", func(*testing.T) string { return p.Gcore() }},
			{"createdump", func(t *testing.T) string { return createdump(t, dotnet, p, "--withheap") }},
			{"minidump", func(t *testing.T) string { return createdump(t, dotnet, p, "--normal") }},
			{"kernel", func(*testing.T) string { return p.Crash(syscall.SIGSYS) }},
		} {
			d := dump(t, source.open(t), sonde.Options{})
			t.Log(source.name)
			if checkOracle(t, d, oracle, source.name != "minidump"); source.name == "minidump" {
				continue // it has no heap, and so no names or locks
			}
			checkTarget(t, d)
		}
	})
}

// checkTarget checks what the oracle does not say of a dump of Target.
func checkTarget(t *testing.T, d *stack.Dump) {
	t.Helper()
	checkDeadlock(t, d)
	if len(d.Warnings) > 0 {
		t.Errorf("warnings: %q", d.Warnings)
	}
	checkFrames(t, d, "worker-0", "Workload.Target.Cold(int32) [tier0]")
	checkFrames(t, d, "worker-1", "Workload.Target.Hot(int32, bool) [tier1]")
	checkFrames(t, d, "generic", "Workload.Box`1.Hold<T=string, U=int64>(int64)")
	checkFrames(t, d, "funclet", "Workload.Target.Funclet() :94 [tier0] exception handler", "Workload.Target.Throw() :99", "Workload.Target.Funclet() :91")
	checkFrames(t, d, "callback", "Workload.Target.Compare", "native", "qsort", "dotnet Workload.Target.qsort", "Workload.Target.Sort")
}

// checkFrames looks in a thread's description for texts, in order. One without a line matches any.
func checkFrames(t *testing.T, d *stack.Dump, name string, texts ...string) {
	t.Helper()
	thread := threadNamed(t, d, name)
	frames := thread.Frames
	for _, text := range texts {
		i := slices.IndexFunc(frames, func(f stack.Frame) bool {
			head, tail := f.Runtime+" "+f.Function+f.Signature, fmt.Sprintf(" [%s] %s", f.Tier, f.Note)
			return strings.Contains(head+tail, text) || strings.Contains(fmt.Sprintf("%s :%d%s", head, f.Line, tail), text)
		})
		if i < 0 || thread.Truncated != "" {
			t.Errorf("no frame %q in its place\n%s", text, describe(thread))
			return
		}
		frames = frames[i+1:]
	}
}

func checkCorners(t *testing.T, d *stack.Dump) {
	t.Helper()
	at := func(function, comment string) string {
		return fmt.Sprintf("Workload.Corners.%s :%d ", function, lineOf(t, "Corners", comment))
	}
	park := at("Park()", "park")
	for name, frames := range map[string][]string{
		"главный поток": {"Workload.Corners.Main(string[])"},
		"osr":           {park, at("Loop(int32)", "loop") + "[tier1-osr]", "<Main>"},
		"optimized":     {park, "Optimized() [untiered]"},
		"stackalloc":    {park, "Alloca(int32) [untiered]", "<Main>"},
		"finally":       {park, at("Finally()", "finally") + "[tier0] exception handler", "Throw()", "Finally()"},
		"filter":        {park, at("Filter()", "filter") + "[tier0] exception handler", "Throw()", "Filter()"},
		"fault":         {park, at("CatchFault(int32[])", "fault"), "native", "CatchFault", "<Main>"},
		"cctor":         {park, "Workload.Corners+Slow..cctor()", "RunClassConstructor"},
		"generic-this":  {park, "Workload.Holder`1.Locked<T=System.Uri>()"},
		"generic-type":  {park, "Workload.Holder`1.Late<T=string>()"},
		"generic":       {park, "Workload.Holder`1.Hold<T=System.Collections.Generic.KeyValuePair`2<int32,Workload.Point[]>, U=Workload.Point>(Workload.Point)"},
		"framework":     {park, "Workload.Point.CompareTo", "System.Collections.Generic.List`1.Sort<T=Workload.Point>("},
		"marshalled":    {park, "IL_STUB_ReversePInvoke", "native", "Workload.Corners.qsort", "IL_STUB_PInvoke", "Marshalled()"},
		"reflection":    {park, at("Plain()", "plain"), "native", "System.Reflection.MethodBaseInvoker.", "<Main>"},
		"multicast":     {park, "Plain()", "IL_STUB_MulticastDelegate_Invoke", "Workload.Corners.Call"},
		"dynamic":       {park, "MadeAtRunTime() [untiered] dynamic method", "Dynamic()"},
		"emitted":       {park, "Made.Proxy.Forward()", "Emitted()"},
	} {
		checkFrames(t, d, name, frames...)
	}
	if got := threadNamed(t, d, "filter").Exception; got != "System.InvalidOperationException: expected" {
		t.Errorf("the exception under a filter is %q", got)
	}
	thin, owner, waiter := threadNamed(t, d, "thin"), threadNamed(t, d, "owner"), threadNamed(t, d, "waiter")
	if len(thin.Holds) != 1 || thin.Holds[0].Class != "object" {
		t.Errorf("an uncontended lock: %+v", thin.Holds)
	}
	if w := waiter.WaitingOn; w == nil || w.Owner != owner.TID || w.Class != "System.Collections.Generic.List`1<string>" || !slices.Equal(owner.Holds, []stack.Lock{*w}) {
		t.Errorf("the waiter waits for %+v, and the owner holds %+v", w, owner.Holds)
	}
	if waiting := threadNamed(t, d, "monitor-wait"); waiting.WaitingOn != nil || len(waiting.Holds) > 0 || len(waiter.Holds) > 0 || len(d.Deadlocks) > 0 {
		t.Errorf("Monitor.Wait has let go of its lock, but: %+v, %+v, %+v, %v", waiting.WaitingOn, waiting.Holds, waiter.Holds, d.Deadlocks)
	}
}

func TestCorners(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		d := settled(t, start(t, command(dotnet, workload(t, "Corners"))), "waiter")
		checkCorners(t, d)
		checkFrames(t, d, "in-memory", "Workload.Corners.Call(System.Func`1<int32>) :0 [untiered]", "InMemory()")
	})
}

// A debug build has other code, and these settings move the runtime's own about.
func TestDebugBuildAndOtherSettings(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workload(t, "Corners", "-optimize-", "-debug:embedded"),
			"DOTNET_gcServer=1", "DOTNET_EnableDiagnostics=0", "DOTNET_EnableWriteXorExecute=0", "DOTNET_RichDebugInfo=1"))
		d := settled(t, p, "waiter")
		checkFrames(t, d, "osr", fmt.Sprintf("Workload.Corners.Loop(int32) :%d [untiered]", lineOf(t, "Corners", "loop")))
		checkFrames(t, d, "in-memory", fmt.Sprintf("Workload.Corners.Call(System.Func`1<int32>) :%d ", lineOf(t, "Corners", "call")))
		source, plugin := openCode(t, p.Arg()), false
		for i, symbol := range source.Symbols {
			var f code.Function
			if err := source.Load(i, code.AllFacets, &f); err != nil || hasUnnamed(&f) {
				t.Errorf("%s: %v, %q", symbol.Name, err, targetNames(&f))
			}
			plugin = plugin || symbol.Name == "Workload.Corners.Call(System.Func`1<int32>) [untiered in plugin]"
		}
		if !plugin {
			t.Error("the copy in another load context is not listed as such")
		}
	})
}

func TestCrashShowsTheException(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		for how, want := range map[string]string{
			"throw": "System.IO.InvalidDataException: bad frame ---> System.FormatException: not a number",
			"null":  "System.NullReferenceException: Object reference not set to an instance of an object.",
		} {
			d := dump(t, start(t, command(dotnet, workload(t, "Corners"), how)).Crash(nil), sonde.Options{})
			if crashed := d.Threads[0]; crashed.Name != "crasher" || crashed.Signal == nil || crashed.Exception != want {
				t.Errorf("%s: exception %q, want %q\n%s", how, crashed.Exception, want, describe(crashed))
			}
			checkFrames(t, d, "crasher", fmt.Sprintf("Workload.Corners.Crash(string, int32[]) :%d ", lineOf(t, "Corners", how)), "<Main>")
		}
	})
}

// The runtime handles an overflow on a stack of its own.
func TestStackOverflow(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		d := dump(t, start(t, command(dotnet, workload(t, "Corners"), "overflow")).Crash(nil), sonde.Options{})
		crasher := threadNamed(t, d, "crasher")
		calls := slices.DeleteFunc(managed(crasher), func(f stack.Frame) bool { return f.Function != "Workload.Corners.Endless" })
		// They fill the thread's megabyte, but for the guard pages.
		if len(calls) == 0 || calls[len(calls)-1].SP-calls[0].SP < 900<<10 {
			t.Fatalf("%d calls of Endless; truncated %q", len(calls), crasher.Truncated)
		}
		checkFrames(t, d, "crasher", fmt.Sprintf("Workload.Corners.Crash(string, int32[]) :%d ", lineOf(t, "Corners", "overflow")), "<Main>")
	})
}

// Servicing releases move what the runtime does not describe.
func TestFirstServicingRelease(t *testing.T) {
	for _, major := range testbed.DotnetVersions {
		t.Run(fmt.Sprint("net", major), func(t *testing.T) {
			dotnet := testbed.FirstDotnet(t, major)
			p := start(t, command(dotnet, workload(t, "Corners")))
			checkCorners(t, settled(t, p, "waiter"))
			p.Kill()
			checkOneChange(t, dotnet)
		})
	}
}

// Native code without unwind rules or frame pointers hides only its own callers.
func TestWalkResumesAtThePInvoke(t *testing.T) {
	dir := t.TempDir()
	// The library calls code that is in no file.
	library := testbed.Compile(t, "gcc", "lost.so", "-shared", "-fPIC", testbed.Write(t, dir, "lost.c", `
		#include <string.h>
		#include <sys/mman.h>
		static const char spin[] = "\x48\x83\xec\x48\x31\xed\xb8\x22\0\0\0\x0f\x05\xeb\xf7"; // sub rsp; clear rbp; pause for ever
		int lost(void) {
			void *code = memcpy(mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), spin, sizeof spin);
			return ((int (*)(void))code)();
		}`))
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workload(t, "Corners"), "lost", "LOST_LIBRARY="+library))
		testbed.Eventually(t, "the thread is parked", func() bool {
			return slices.ContainsFunc(dump(t, p.Arg(), sonde.Options{}).Threads, func(thread *stack.Thread) bool {
				return thread.Name == "crasher" && thread.Syscall != nil && thread.Syscall.Name == "pause"
			})
		})
		checkFrames(t, dump(t, p.Arg(), sonde.Options{}), "crasher", "Workload.Corners.Crash", "<Main>")
	})
}

func TestProcessList(t *testing.T) {
	eachVersion(t, func(t *testing.T, dotnet testbed.Dotnet) {
		p := start(t, command(dotnet, workload(t, "Churn")))
		all, _, err := sonde.Processes()
		i := slices.IndexFunc(all, func(l sonde.Listing) bool { return l.PID == p.PID })
		if err != nil || i < 0 {
			t.Fatalf("not listed: %v", err)
		}
		if all[i].Runtime != "dotnet" || all[i].Version != filepath.Base(dotnet.Framework) {
			t.Errorf("listed as %s %s, want %s", all[i].Runtime, all[i].Version, dotnet.Framework)
		}
	})
}

func TestReadyToRunLines(t *testing.T) {
	sdk, dotnet := testbed.DotnetSDK(t)
	dir := t.TempDir()
	copyFiles(t, filepath.Join(sdk, "Microsoft.TestPlatform.*.dll"), dir)
	assembly := dotnet.Program(t, filepath.Join(dir, "Precompiled.dll"),
		"-r:"+filepath.Join(dir, "Microsoft.TestPlatform.CoreUtilities.dll"), testbed.Workload(t, "coreclr", "Precompiled.cs"))
	p := testbed.Launch(t, command(dotnet, assembly))
	want := strings.Fields(p.Await("frames"))
	p.Await("ready")
	thread := threadNamed(t, dump(t, p.Arg(), sonde.Options{}), "job")
	var got []string
	for _, f := range thread.Frames {
		if f.Tier == "r2r" && f.File != "" {
			got = append(got, fmt.Sprint(path.Base(f.File), ":", f.Line))
		}
	}
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q\n%s", got, want, describe(thread))
	}
}
