//go:build linux

package hotspot_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func TestUnusualFrames(t *testing.T) {
	classes := classes(t)
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		library := jdk.CompileC("unusual.c", "libunusual.so", "-shared", "-fPIC", "-Wl,-z,max-page-size=0x200000,-z,noseparate-code")
		program := jdk.Start(classes, "-Xbatch", "-XX:+DisableAttachMechanism", "-XX:+UseSerialGC", "-XX:ErrorLogTimeout=1", "-XX:+IgnoreUnrecognizedVMOptions", "Unusual", library)
		target := open(t, program.Arg()).Target
		testbed.Eventually(t, "the JVM is stuck reaching a safepoint", func() bool {
			return slices.ContainsFunc(dump(t, target).Threads, func(thread *stack.Thread) bool {
				return strings.Contains(show(thread), "SafepointSynchronize::begin")
			})
		})
		checkUnusual(t, dump(t, target))

		fmt.Fprintln(program.Stdin)
		core := program.Crash(nil)
		crashed := dump(t, open(t, core).Target)
		checkUnusual(t, crashed)
		main := threadNamed(t, crashed, "main")
		expectCalls(t, main, "VMError::report_and_die", "Java_Unusual_crash", "Unusual.crash", "Unusual.main", "call_stub")
		finding := crashed.Findings[0]
		expect(t, strings.HasPrefix(finding.Text, "Crash: SIGSEGV writing 0x8 in Java_Unusual_crash") &&
			strings.HasSuffix(finding.Text, "a null pointer; its handler then aborted") && len(crashed.Crash.Messages) == 0, "%q", finding)

		// A library that cannot be read costs only its own frames' names.
		check(t, os.WriteFile(library, []byte("\x7fELF and then nonsense"), 0o666))
		expectCalls(t, threadNamed(t, dump(t, open(t, core).Target), "callback"), "Unusual.fromC", "jni_CallStaticVoidMethod", "Unusual.throughC", "java.lang.Thread.run")
	})
}

func checkUnusual(t *testing.T, d *stack.Dump) {
	t.Helper()
	expectCalls(t, threadNamed(t, d, "callback"),
		"Unusual.rest", "Unusual.fromC", "call_stub", "jni_CallStaticVoidMethod", "call_back", "Java_Unusual_throughC", "Unusual.throughC", "java.lang.Thread.run")

	signalled := threadNamed(t, d, "signalled")
	expectCalls(t, signalled, "on_signal", "Unusual.spin", "Unusual.lambda$main", "java.lang.Thread.run")
	i := slices.IndexFunc(signalled.Frames, func(f stack.Frame) bool { return f.Kind == stack.Signal })
	expect(t, i > 0 && signalled.Frames[i+1].Runtime == "jvm" && signalled.Frames[i+1].PC.IsExact(), "%s", show(signalled))

	osr := threadNamed(t, d, "osr")
	expectCalls(t, osr, "java.util.concurrent.locks.LockSupport.park", "Unusual.loop", "Unusual.lambda$main", "java.lang.Thread.run")
	expect(t, strings.Contains(frameOf(t, osr, "Unusual.loop").Note, "on-stack replacement"), "%s", show(osr))

	deoptimised := threadNamed(t, d, "deoptimised")
	expectCalls(t, deoptimised, "Unusual.rest", "Unusual$Base.work", "Unusual.assumesOneClass", "Unusual.lambda$main", "java.lang.Thread.run")
	frame := frameOf(t, deoptimised, "Unusual.assumesOneClass")
	expect(t, frame.Note == "awaiting deoptimisation" && frame.Line == 71, "%s", show(deoptimised))

	holder := threadNamed(t, d, "holder")
	frame = frameOf(t, holder, "Unusual.holds")
	expect(t, frame.Tier == "c2" && len(frame.Holds) == 2 && frame.Holds[0].Class == "java.lang.StringBuilder" &&
		frame.Holds[1].Class == "java.lang.Class for Unusual", "%s", show(holder))

	expect(t, threadNamed(t, d, "a name that is longer than the kernel's: ü世😀").Daemon, "the daemon is not one")
}

func TestVirtualThreads(t *testing.T) {
	const depth = 500
	classes := testbed.Java(t, 21).Compile("Virtual")
	for _, options := range [][]string{{"-Xint", "-XX:+UseG1GC"}, {"-Xbatch", "-XX:+UseZGC"}} {
		eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
			program := jdk.Start(classes, append(options, "-Djdk.virtualThreadScheduler.parallelism=4", "Virtual", fmt.Sprint(depth))...)
			d := dump(t, open(t, program.Arg()).Target)

			running := threadNamed(t, d, "running")
			expectCalls(t, running, "Virtual.spin", "Virtual.descend", "Virtual.lambda$main", "java.lang.VirtualThread.run",
				"jdk.internal.vm.Continuation.enterSpecial", "jdk.internal.vm.Continuation.run", "java.util.concurrent.ForkJoinWorkerThread.run")
			calls := len(slices.DeleteFunc(javaFrames(running), func(f stack.Frame) bool { return f.Function != "Virtual.descend" }))
			expect(t, calls == depth && running.Virtual && running.TID != 0 && running.ManagedState == "RUNNABLE" &&
				frameOf(t, running, "jdk.internal.vm.Continuation.enterSpecial").Synthesized, "%d calls in %s", calls, show(running))

			pooled := threadNamed(t, d, "pooled")
			expectCalls(t, pooled, "java.util.concurrent.locks.LockSupport.park", "Virtual.rest", "java.lang.VirtualThread.run")
			expect(t, pooled.Virtual && pooled.TID == 0 && pooled.ManagedState == "WAITING", "%s", show(pooled))

			owner, contender := threadNamed(t, d, "owner"), threadNamed(t, d, "contender")
			holds := frameOf(t, owner, "Virtual.own").Holds
			expect(t, len(holds) == 1 && holds[0].Class == "java.lang.StringBuilder" && (owner.TID != 0) == (jdk.Release < 24), "%s", show(owner))
			lock := contender.WaitingOn
			expect(t, lock != nil && lock.Owner == owner.TID && (owner.TID != 0 || lock.OwnerName == "owner"), "the contender waits for %+v", lock)

			waiter := threadNamed(t, d, "waiter")
			expect(t, len(waiter.Holds) == 1 && waiter.Holds[0].Class == "int[]" && waiter.WaitingOn != nil &&
				waiter.WaitingOn.Class == "java.lang.Class for Virtual", "it waits for %+v: %s", waiter.WaitingOn, show(waiter))

			expect(t, len(d.Warnings) == 0 && len(d.Deadlocks) == 0 && len(d.Cycles) == 1 &&
				slices.Contains(d.Cycles[0], threadNamed(t, d, "cycle-a")), "cycles %v; warnings: %q", d.Cycles, d.Warnings)

			sharing := newWalker(d.Target)
			sharing.ShareFrames = true
			shared, err := sharing.Dump(time.Minute)
			check(t, err)
			for _, name := range []string{"pooled", "cycle-a", "cycle-b", "owner", "waiter"} {
				expectSameCalls(t, threadNamed(t, shared, name), threadNamed(t, d, name))
			}
		}, 21, 25)
	}
}

func expectSameCalls(t *testing.T, shared, own *stack.Thread) {
	t.Helper()
	same := slices.EqualFunc(slices.Collect(shared.Calls()), own.Frames, func(a stack.Call, b stack.Frame) bool {
		return a.Function == b.Function && a.Line == b.Line && a.SP == b.SP && a.Plumbing == b.Plumbing && slices.Equal(a.Holds, b.Holds)
	})
	expect(t, same && shared.ManagedState == own.ManagedState, "shared: %s\nnot shared: %s", show(shared), show(own))
}

func TestSharedFramesKeepEachThreadsLocks(t *testing.T) {
	jdk := testbed.AnyJava(t, 17)
	target := open(t, jdk.Start(classes(t), "-Xint", "Deep", "300", "100").Arg()).Target
	sharing := newWalker(target)
	sharing.ShareFrames = true
	testbed.Eventually(t, "all have parked", func() bool {
		return !slices.ContainsFunc(dump(t, target).Threads, func(thread *stack.Thread) bool {
			return strings.HasPrefix(thread.Name, "deep-") && (thread.ManagedState != "WAITING" || thread.State != process.Sleeping)
		})
	})
	own := dump(t, target)
	shared, err := sharing.Dump(time.Minute)
	check(t, err)
	for i := range 300 {
		thread := threadNamed(t, shared, fmt.Sprint("deep-", i))
		expect(t, len(thread.Holds) == 1 && len(thread.Frames) < thread.Depth(), "%s", show(thread))
		expectSameCalls(t, thread, threadNamed(t, own, thread.Name))
	}
}

func TestCustomLauncher(t *testing.T) {
	jdk := testbed.AnyJava(t, 21)
	launcher, classes := jdk.CompileC("embed.c", "server", "-ldl"), classes(t)

	d := dump(t, open(t, testbed.Start(t, launcher, jdk.Library(), classes).Arg()).Target)
	expectCalls(t, threadNamed(t, d, "main"), "Target.main", "call_stub", "jni_CallStaticVoidMethod", "main")

	early := open(t, testbed.Start(t, launcher, jdk.Library(), classes, "early").Arg())
	d = dump(t, early.Target)
	expectCalls(t, d.Threads[0], "main")
	expect(t, slices.Equal(d.Warnings, []string{"no Java frames: the JVM is still starting"}), "warnings: %q", d.Warnings)
	_, err := hotspot.Types(early.Target)
	check(t, err)
}

func TestOtherNamespaces(t *testing.T) {
	jdk := testbed.AnyJava(t, 17)
	unshare := []string{"--map-root-user", "--pid", "--mount-proc", "--fork", "--kill-child"}
	if exec.Command(testbed.Need(t, "unshare"), append(unshare, "true")...).Run() != nil {
		testbed.Missing(t, "permission to make namespaces")
	}
	java := append([]string{jdk.Tool("java"), "-Xint", "-Xmx64m", "-XX:+PerfDisableSharedMem", "-cp", classes(t)}, targetArgs...)
	tree, err := process.Descendants(testbed.Start(t, "unshare", append(unshare, java...)...).PID)
	check(t, err)
	p := open(t, fmt.Sprint(tree[1]))
	expect(t, p.NSPID == 1, "the JVM is process %d in its namespace", p.NSPID)
	checkTarget(t, dump(t, p.Target), jdk.Release, false)
}
