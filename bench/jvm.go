package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// Debian's JDK is used because its jhsdb works.
func init() {
	register("jvm", func(b *bench) {
		jdk := testbed.DebianJava(b)
		classes := jdk.Compile("Target", "Compile")
		for _, threads := range []int{200, 2000} {
			b.part(func(b *bench) { jvmStacks(b, testbed.DebianJava(b), classes, threads) })
		}
		b.part(func(b *bench) { jvmBusy(b, testbed.DebianJava(b), classes) })
		b.part(func(b *bench) { jvmViews(b, testbed.DebianJava(b), classes) })
		b.part(func(b *bench) { jvmCode(b, testbed.DebianJava(b), classes) })
	})
}

func jdkTool(jdk testbed.JDK, name string, goal float64, tool string, args ...string) runner {
	return runner{name: name, goal: goal, argv: append([]string{jdk.Tool(tool)}, args...)}
}

// stackCall dumps through the library, which tells how long the target was paused.
func stackCall(b *bench, pid string) runner {
	var pause time.Duration
	return runner{pause: func() time.Duration { return pause }, call: func() {
		dumps, err := sonde.Stacks(context.Background(), pid, sonde.Options{}, sonde.StackOptions{})
		if err != nil {
			b.Fatalf("%v", err)
		}
		pause = dumps[0].Pause
	}}
}

func jvmStacks(b *bench, jdk testbed.JDK, classes string, threads int) {
	p := jdk.Start(classes, "-Xbatch", "-Xss256k", "Target", strconv.Itoa(threads), "30")
	job := fmt.Sprintf("Java stacks, %d threads", threads)
	peers := []runner{jdkTool(jdk, "jstack", 3, "jstack", p.Arg())}
	if threads <= 200 { // with more it takes long, and the core's row shows the same
		peers = append(peers, jdkTool(jdk, "jhsdb jstack", 30, "jhsdb", "jstack", "--pid", p.Arg()))
	}
	b.compare(job+", live", b.self("stack", p.Arg()), peers...)
	core := p.Crash(syscall.SIGABRT)
	b.compare(job+", core", b.self("stack", core), jdkTool(jdk, "jhsdb jstack", 30, "jhsdb", "jstack", "--exe", jdk.Tool("java"), "--core", core))
}

// jvmBusy has threads that must be stopped to be read.
func jvmBusy(b *bench, jdk testbed.JDK, classes string) {
	p := jdk.Start(classes, "-Xmx256m", "-XX:ReservedCodeCacheSize=240m", "Compile", testbed.Workload(b, "hotspot", "Target.java"))
	b.compare("Java stacks, javac at work", b.self("stack", p.Arg()), jdkTool(jdk, "jstack", 3, "jstack", p.Arg()))
	b.compare("Java stacks, javac at work, `sonde.Stacks`", stackCall(b, p.Arg()))
}

func jvmViews(b *bench, jdk testbed.JDK, classes string) {
	p := jdk.Start(classes, "-Xbatch", "-Xmx256m", "Target", "200", "30", "2000000")
	jcmd := func(goal float64, command ...string) runner {
		return jdkTool(jdk, "jcmd "+command[0], goal, "jcmd", append([]string{p.Arg()}, command...)...)
	}
	b.compare("jvm flags", b.self("jvm", "flags", p.Arg()), jcmd(5, "VM.flags", "-all"))
	b.compare("jvm props", b.self("jvm", "props", p.Arg()), jcmd(2, "VM.system_properties"))
	b.compare("jvm info", b.self("jvm", "info", p.Arg()), jcmd(2, "GC.heap_info"))
	b.compare("jvm histo, 2 million objects, live", b.self("jvm", "histo", "--pause", p.Arg()), jcmd(1, "GC.class_histogram"))
	core := p.Crash(syscall.SIGABRT)
	b.compare("jvm histo, 2 million objects, core", b.self("jvm", "histo", core),
		jdkTool(jdk, "jhsdb jmap --histo", 100, "jhsdb", "jmap", "--histo", "--exe", jdk.Tool("java"), "--core", core))
}

// jvmCode has every method that javac runs compiled, and then stops the JVM so
// that it does not compete for the processors.
func jvmCode(b *bench, jdk testbed.JDK, classes string) {
	p := testbed.Start(b, jdk.Tool("java"), "-cp", classes, "-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-Xmx256m", "-XX:+PerfDisableSharedMem", "Compile", testbed.Workload(b, "hotspot", "Target.java"))
	testbed.Run(b, "sh", "-c", "kill -STOP "+p.Arg())
	source, err := sonde.OpenSource(p.Arg(), sonde.Options{})
	if err != nil {
		b.Fatalf("%v", err)
	}
	defer source.Close()
	dir, job := b.TempDir(), fmt.Sprintf("%d compiled Java methods", len(source.Symbols))
	snapshot := filepath.Join(dir, "snapshot")
	b.compare("snapshot of "+job, b.self("snapshot", p.Arg(), "-o", snapshot),
		runner{name: "gcore", goal: 2, argv: []string{"gcore", "-o", filepath.Join(dir, "core"), p.Arg()}})
	b.compare("diff of "+job+" with their snapshot", b.self("diff", snapshot, p.Arg()))
}
