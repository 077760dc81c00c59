package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// Leak has six objects for each session, and a chain of a million.
func init() {
	register("heap", func(b *bench) {
		for _, sessions := range []int{200_000, 3_000_000} {
			b.part(func(b *bench) { javaHeap(b, testbed.DebianJava(b), sessions) })
		}
		for _, sessions := range []int{400_000, 6_000_000} {
			b.part(func(b *bench) { dotnetHeap(b, sessions) })
		}
		b.part(func(b *bench) {
			p := testbed.DebianJava(b).StartLeak("16500000", "-Xmx6g", "-XX:+UseG1GC")
			b.compare("heap, Java, live, 100 million objects", b.liveHeap(p))
		})
	})
}

func (b *bench) liveHeap(p *testbed.Program) runner {
	var pause time.Duration
	r := b.self("heap", p.Arg(), "--pause")
	r.pause = func() time.Duration { return pause }
	return r.and(func() error {
		report, err := sonde.Heap(context.Background(), p.Arg(), sonde.Options{}, sonde.HeapOptions{Pause: true})
		if err == nil {
			pause = report.Pause
		}
		return err
	})
}

// dotnetHeap has no peer. Its program has three objects for each session, so that the rows compare with Java's.
func dotnetHeap(b *bench, sessions int) {
	d, objects := testbed.NeedDotnet(b, 10), 3*sessions+1_000_000
	leak := d.Program(b, filepath.Join(b.TempDir(), "Leak.dll"), testbed.Workload(b, "heap", "Leak.cs"))
	p := testbed.Launch(b, d.Command(leak, strconv.Itoa(sessions)))
	p.Await("ready")
	b.compare(fmt.Sprintf("heap, .NET, live, %.2g million objects", float64(objects)/1e6), b.liveHeap(p))
}

func javaHeap(b *bench, jdk testbed.JDK, sessions int) {
	dir, objects := b.TempDir(), 6*sessions+1_000_000
	dump, log := filepath.Join(dir, "heap.hprof"), filepath.Join(dir, "safepoints")
	p := jdk.StartLeak(strconv.Itoa(sessions), "-Xmx2g", "-XX:+UseG1GC", "-Xlog:safepoint:file="+log)
	size := fmt.Sprintf(", %.2g million objects", float64(objects)/1e6)
	ours := b.measure(b.liveHeap(p))
	fmt.Printf("| heap, Java, live%s: %d bytes an object, where the goal is 60 | | | | | | | | |\n", size, ours.peakKB<<10/objects)

	// The JVM logs how long it stood still.
	jcmd := jdkTool(jdk, "", 0, "jcmd", p.Arg(), "GC.heap_dump", dump)
	jcmd.before = func() { _, _ = os.RemoveAll(dump), os.RemoveAll(dump+".hwcache") }
	jcmd.pause = func() time.Duration {
		dumps := regexp.MustCompile(`"HeapDumper".* Total: (\d+) ns`).FindAllSubmatch(testbed.Read(b, log), -1)
		nanoseconds, _ := strconv.Atoi(string(dumps[len(dumps)-1][1]))
		return time.Duration(nanoseconds)
	}
	b.row("heap, Java, the pause alone"+size, result{wall: ours.pause}, "jcmd GC.heap_dump", result{wall: b.measure(jcmd).pause}, 2)
	b.part(func(b *bench) {
		both := shell("", 0, `jcmd=$1 pid=$2 dump=$3; shift 3; "$jcmd" "$pid" GC.heap_dump "$dump" && "$@" "$dump"`,
			append([]string{jdk.Tool("jcmd"), p.Arg(), dump}, testbed.DebianJava(b).VisualVM()...)...)
		both.before, both.pause = jcmd.before, jcmd.pause
		b.row("heap, Java, live"+size, ours, "jcmd GC.heap_dump, then VisualVM", b.measure(both), 15)
	})

	core := p.Crash(syscall.SIGABRT)
	b.compare("heap, Java, core"+size, b.self("heap", core))
	var peers []runner
	if sessions < 1_000_000 { // it would take a quarter of an hour
		peers = append(peers, jdkTool(jdk, "jhsdb jmap --binaryheap", 100, "jhsdb", "jmap", "--binaryheap", "--dumpfile", dump, "--exe", jdk.Tool("java"), "--core", core))
	}
	b.compare("heap --hprof, core"+size, b.self("heap", core, "--hprof", dump), peers...)
}
