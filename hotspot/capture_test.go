//go:build linux

package hotspot_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/capture"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// walkCapture describes the threads of Stored.java. With no native runtime the walk
// starts at each frame anchor, so the capture needs none of the JVM's own code.
func walkCapture(c *capture.Capture) string {
	target, err := process.OpenCore(c.Core, process.CoreOptions{Sysroot: c.Sysroot})
	if err != nil {
		return err.Error()
	}
	defer target.Close()
	d, err := stack.NewWalker(target, hotspot.World.Runtime(target, nil)).Dump(0)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, name := range []string{"first", "second", "parked"} {
		i := slices.IndexFunc(d.Threads, func(t *stack.Thread) bool { return t.Name == name })
		if i < 0 {
			continue
		}
		thread := d.Threads[i]
		fmt.Fprintln(&text, name, thread.ManagedState)
		if lock := thread.WaitingOn; lock != nil {
			fmt.Fprintln(&text, "  waits for", lock.Class)
		}
		for _, f := range javaFrames(thread) {
			fmt.Fprintln(&text, " ", f.Function, f.File, f.Line, f.Tier, f.Inlined)
			for _, lock := range f.Holds {
				fmt.Fprintln(&text, "    holds", lock.Class)
			}
		}
	}
	for _, cycle := range d.Cycles {
		fmt.Fprintln(&text, "deadlock of", len(cycle), "from", cycle[0].Name)
	}
	return text.String()
}

const storedOptions = "-XX:-UsePerfData -Xbatch -XX:TieredStopAtLevel=1 -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,Stored::*er Stored"

func TestCapture(t *testing.T) {
	checkStored(t, capture.Open(t, "jdk25", func() capture.Recording {
		jdk := testbed.Java(t, 25)
		program := jdk.Start(jdk.Compile("Stored"), strings.Fields("-Xmx8m -XX:+UseSerialGC "+storedOptions)...)
		return capture.Recording{Core: program.Crash(syscall.SIGABRT), Walk: walkCapture}
	}))
}

// The return addresses are signed, and ZGC colours its references as it does only there.
func TestCaptureOfARM64(t *testing.T) {
	c := capture.Open(t, "jdk25-arm64", func() capture.Recording {
		const java = "/toolchains/jdk25/bin/java -Xmx16m -Xss512k -XX:ReservedCodeCacheSize=8m -XX:+UseZGC -XX:UseBranchProtection=pac-ret "
		core := testbed.GuestCore(t, testbed.Java(t, 25).Compile("Stored"), strings.Fields(java+storedOptions)...)
		return capture.Recording{Core: core, Sysroot: testbed.GuestRoot(t), Walk: func(c *capture.Capture) string { return walkCapture(c) + linkCapture(c) }}
	})
	checkStored(t, c)
	refs := linkCapture(c)
	moves := func(count int, name string) string {
		return strings.Repeat(fmt.Sprintf("%#x %q\n", arm64.MoveWideMask, name), count)
	}
	for _, want := range []string{
		moves(3, "*StubRoutines::_method_entry_barrier") + "0x0 \"set by the collector\"\n" + moves(3, "Stored.monitor") + moves(3, "Stored.class"),
		moves(3, "inline cache") + "0x3ffffff \"virtual java.util.concurrent.locks.ReentrantLock$Sync.initialTryLock()Z\"\n" + moves(2, "after a call"),
		moves(3, "interpreted callee") + moves(3, "its adapter"), "0x3ffffff \"DeoptimizationBlob\"\n",
	} {
		expect(t, strings.Contains(refs, want), "want\n%sin\n%s", want, refs)
	}
}

// linkCapture lists what the compiled code of Stored.outer refers to.
func linkCapture(c *capture.Capture) string {
	target, err := process.OpenCore(c.Core, process.CoreOptions{Sysroot: c.Sysroot})
	if err != nil {
		return err.Error()
	}
	defer target.Close()
	source, err := hotspot.World.JIT(target)
	if err != nil {
		return err.Error()
	}
	var f code.Function
	i := slices.IndexFunc(source.Symbols, func(s code.Symbol) bool { return s.Name == "Stored.outer():c1" })
	if i < 0 || source.Load(i, code.Behaviour, &f) != nil {
		return "Stored.outer cannot be read"
	}
	var text strings.Builder
	for _, b := range f.Blocks {
		for _, ref := range b.Refs {
			fmt.Fprintf(&text, "%#x %q\n", ref.Mask, ref.Target.Name)
		}
	}
	return text.String()
}

func checkStored(t *testing.T, c *capture.Capture) {
	got := walkCapture(c)
	rest := got
	for _, want := range []string{
		"first WAITING\n  waits for java.util.concurrent.locks.ReentrantLock$NonfairSync\n  jdk.internal.misc.Unsafe.park Unsafe.java 0 ",
		"  Stored.bottom Stored.java 35 c1 true\n  Stored.inner Stored.java 28 c1 true\n  Stored.outer Stored.java 23 c1 false\n" +
			"    holds java.lang.StringBuilder\n  Stored.run Stored.java 46 interpreted false\n",
		"second BLOCKED\n  waits for java.lang.StringBuilder\n  Stored.run Stored.java 42 interpreted false\n",
		"parked WAITING\n", "  Stored$Sleeper.run Stored.java 59 interpreted false\n", "  jdk.internal.vm.Continuation.enter ",
		"deadlock of 2 from first\n",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("want %q in its place in:\n%s", want, got)
		}
	}
}

func FuzzCapture(f *testing.F) { capture.Fuzz(f, "jdk25", func(c *capture.Capture) { walkCapture(c) }) }

func FuzzCaptureOfARM64(f *testing.F) {
	capture.Fuzz(f, "jdk25-arm64", func(c *capture.Capture) { walkCapture(c); linkCapture(c) })
}
