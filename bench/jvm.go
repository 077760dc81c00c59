package main

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/hotspot"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// Debian's JDK is used because its jhsdb works.
func init() {
	register("jvm", func(b *bench) {
		jdk := testbed.DebianJava(b)
		classes := jdk.Compile("Target", "Compile")
		for _, threads := range []int{20, 200, 2000} {
			b.part(func(b *bench) { jvmStacks(b, testbed.DebianJava(b), classes, threads) })
		}
		b.part(func(b *bench) {
			jdk := testbed.DebianJava(b)
			b.stackMemory("200 Java threads, 20,000 calls deep", jdk.Start(jdk.Compile("Deep"), "Deep", "200", "20000"))
		})
		b.part(func(b *bench) {
			jdk := testbed.Java(b, 21)
			b.stackMemory("100,000 virtual threads", jdk.Start(jdk.Compile("Crowd"), "-Xmx1g", "Crowd", "100000"))
		})
		b.part(func(b *bench) { jvmBusy(b, testbed.DebianJava(b), classes) })
		for _, objects := range []int{200_000, 2_000_000, 20_000_000} {
			b.part(func(b *bench) { jvmViews(b, testbed.DebianJava(b), classes, objects) })
		}
		b.part(func(b *bench) { jvmCode(b, testbed.DebianJava(b), classes) })
	})
}

func jdkTool(jdk testbed.JDK, name string, goal float64, tool string, args ...string) runner {
	return runner{name: name, goal: goal, argv: append([]string{jdk.Tool(tool)}, args...)}
}

func jvmStacks(b *bench, jdk testbed.JDK, classes string, threads int) {
	p := jdk.Start(classes, "-Xbatch", "-Xss256k", "Target", strconv.Itoa(threads), "30")
	job := fmt.Sprintf("stack, Java, %d threads", threads)
	peers := []runner{jdkTool(jdk, "jstack", 3, "jstack", p.Arg())}
	if threads == 200 { // it takes long, and the core's rows show the rest
		peers = append(peers, jdkTool(jdk, "jhsdb jstack", 30, "jhsdb", "jstack", "--pid", p.Arg()))
	}
	b.compare(job+", live", b.stacks(p.Arg(), false), peers...)
	core := p.Crash(syscall.SIGABRT)
	b.compare(job+", core", b.stacks(core, false), jdkTool(jdk, "jhsdb jstack", 30, "jhsdb", "jstack", "--exe", jdk.Tool("java"), "--core", core))
}

// jvmBusy has threads that must be stopped to be read.
func jvmBusy(b *bench, jdk testbed.JDK, classes string) {
	p := jdk.Start(classes, "-Xmx256m", "-XX:ReservedCodeCacheSize=240m", "Compile", testbed.Workload(b, "hotspot", "Target.java"))
	b.compare("stack, Java, javac at work", b.stacks(p.Arg(), false), jdkTool(jdk, "jstack", 3, "jstack", p.Arg()))
}

// jvmView runs one of the jvm commands.
func (b *bench) jvmView(name, target string, view func(*sonde.Process, *hotspot.JVM) error, flags ...string) runner {
	return b.self(append([]string{"jvm", name, target}, flags...)...).and(func() error {
		p, err := sonde.Open(target, sonde.Options{})
		if err != nil {
			return err
		}
		defer p.Close()
		jvm, err := p.JVM()
		if err != nil {
			return err
		}
		return view(p, jvm)
	})
}

func jvmViews(b *bench, jdk testbed.JDK, classes string, objects int) {
	const usual = 2_000_000
	p := jdk.Start(classes, "-Xbatch", fmt.Sprintf("-Xmx%dm", max(256, objects>>14)), "Target", "200", "30", strconv.Itoa(objects))
	pid, heap := p.Arg(), fmt.Sprintf(", %g million objects", float64(objects)/1e6)
	jcmd := func(goal float64, command ...string) runner {
		return jdkTool(jdk, "jcmd "+command[0], goal, "jcmd", append([]string{pid}, command...)...)
	}
	histogram := func(p *sonde.Process, jvm *hotspot.JVM) error { return failure(jvm.Histogram(p.Live)) }
	b.compare("jvm histo, live"+heap, b.jvmView("histo", pid, histogram, "--pause"), jcmd(2, "GC.class_histogram"))
	if objects < usual {
		return
	}
	b.compare("jvm flags"+heap, b.jvmView("flags", pid, func(_ *sonde.Process, jvm *hotspot.JVM) error { return failure(jvm.Flags()) }), jcmd(5, "VM.flags", "-all"))
	b.compare("jvm props"+heap, b.jvmView("props", pid, func(_ *sonde.Process, jvm *hotspot.JVM) error { return failure(jvm.Properties()) }), jcmd(2, "VM.system_properties"))
	b.compare("jvm info"+heap, b.jvmView("info", pid, func(_ *sonde.Process, jvm *hotspot.JVM) error { jvm.Info(); return nil }), jcmd(2, "GC.heap_info"))
	b.compare("jvm types"+heap, b.self("jvm", "types", pid).and(func() error { return failure(sonde.JVMTypes(pid, sonde.Options{})) }),
		shell("jhsdb clhsdb, vmstructsdump", 2, `echo vmstructsdump | "$1" clhsdb --pid "$2"`, jdk.Tool("jhsdb"), pid))
	if objects == usual {
		core := p.Crash(syscall.SIGABRT)
		b.compare("jvm histo, core"+heap, b.jvmView("histo", core, histogram),
			jdkTool(jdk, "jhsdb jmap --histo", 100, "jhsdb", "jmap", "--histo", "--exe", jdk.Tool("java"), "--core", core))
	}
}

// jvmCode has every method that javac runs compiled, with all its checks on, and
// then stops the JVM so that it does not compete for the processors.
func jvmCode(b *bench, jdk testbed.JDK, classes string) {
	sources := []string{testbed.Workload(b, "hotspot", "Compile.java"), testbed.Workload(b, "hotspot", "Target.java")}
	dir := b.TempDir()
	arguments := testbed.Write(b, dir, "arguments", "-g -parameters -Xlint:all -Xdoclint:all,-missing --release 11 "+strings.Join(sources, " "))
	p := testbed.Start(b, jdk.Tool("java"), "-cp", classes, "-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-Xmx256m", "-XX:+PerfDisableSharedMem", "Compile", "@"+arguments)
	testbed.Run(b, "sh", "-c", "kill -STOP "+p.Arg())
	b.jitCode("Java", p.Arg(), runner{name: "gcore (writes a core only)", goal: 2, argv: []string{"gcore", "-o", filepath.Join(dir, "core"), p.Arg()}})
}
