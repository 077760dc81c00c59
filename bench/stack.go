package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("stack", func(b *bench) {
		exe := testbed.NativeTarget(b, "g++")
		for _, size := range []struct {
			threads             int
			sameWork, namesOnly float64
		}{{0, 2, 2}, {200, 10, 2}, {2000, 40, 5}} {
			b.part(func(b *bench) { stackTarget(b, exe, size.threads, size.sameWork, size.namesOnly) })
		}
		b.part(func(b *bench) { stackPause(b, exe) })
		b.part(func(b *bench) { stackTenfold(b, exe) })
		b.part(stackDeep)
		b.part(stackRepeated)
		b.part(stackLargeProgram)
		b.part(stackLargeCore)
	})
}

func euStack(goal float64, flags string, source ...string) runner {
	return peer(goal, strings.TrimSpace("eu-stack "+flags), source...)
}

func gdbBacktraces(source ...string) runner {
	return runner{name: "gdb", goal: 2, argv: append([]string{"gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt"}, source...)}
}

// stacks dumps a process or a core. The library tells how long it was paused.
func (b *bench) stacks(target string, namesOnly bool, flags ...string) runner {
	if namesOnly {
		flags = append(flags, "--names-only")
	}
	var pause time.Duration
	r := b.self(append([]string{"stack", target}, flags...)...)
	r.pause = func() time.Duration { return pause }
	return r.and(func() error {
		dumps, err := sonde.Stacks(context.Background(), target, sonde.Options{NamesOnly: namesOnly}, sonde.StackOptions{})
		if err == nil {
			pause = dumps[0].Pause
		}
		return err
	})
}

// againstEUStack compares with lines and inlined calls, and without.
func (b *bench) againstEUStack(job, target string, full, namesOnly float64, source ...string) {
	b.compare("stack, "+job, b.stacks(target, false), euStack(full, "-i -s", source...))
	b.compare("stack --names-only, "+job, b.stacks(target, true), euStack(namesOnly, "", source...))
}

func stackTarget(b *bench, exe string, workers int, sameWork, namesOnly float64) {
	p := testbed.Start(b, exe, strconv.Itoa(workers), "30")
	job := fmt.Sprintf("%d threads", workers+8)
	b.againstEUStack(job+", live", p.Arg(), sameWork, namesOnly, "-p", p.Arg())
	if workers > 0 { // where even all that sonde gives is to beat bare names
		b.compare("stack --json, "+job+", live", b.self("stack", "--json", p.Arg()), euStack(namesOnly, "", "-p", p.Arg()))
	}
	core := p.Crash(syscall.SIGABRT)
	b.againstEUStack(job+", core", core, sameWork, namesOnly, "--core", core)
}

// stackPause measures the longest gap in a spinning thread's clock readings.
// That thread and the tool get a core each, or the gap would show the scheduler.
func stackPause(b *bench, exe string) {
	p := testbed.Start(b, testbed.Need(b, "taskset"), "-c", "0", exe, "200", "30", "heartbeat")
	threads, _ := filepath.Glob("/proc/" + p.Arg() + "/task/*")
	for _, thread := range threads {
		if string(testbed.Read(b, thread+"/comm")) == "heartbeat\n" {
			testbed.Run(b, "taskset", "-cp", "1", filepath.Base(thread))
		}
	}
	gap := func() time.Duration {
		p.Signal(gapSignal)
		gap, _ := time.ParseDuration(p.Await("gap_ms") + "ms")
		return gap
	}
	pinned := func(r runner) runner {
		testbed.Need(b, r.argv[0])
		r.argv, r.before, r.pause = append([]string{"taskset", "-c", "0"}, r.argv...), func() { gap() }, gap
		return r
	}
	b.compare("stack, 209 threads, one running; tool on one core", pinned(b.self("stack", p.Arg())),
		pinned(euStack(2, "", "-p", p.Arg())), pinned(gdbBacktraces("-p", p.Arg())))
}

// gapSignal is SIGUSR2, by a number since not every system that builds this has the name.
const gapSignal = syscall.Signal(12)

func stackTenfold(b *bench, exe string) {
	p := testbed.Start(b, exe, "20000", "30")
	b.compare("stack, 20008 threads, live", b.stacks(p.Arg(), false), euStack(5, "", "-p", p.Arg()))
	b.stackMemory("20008 threads", p)
}

// stackMemory holds the peak of a large dump, as text and as JSON, against its goal.
func (b *bench) stackMemory(job string, p *testbed.Program) {
	const goalMB = 150
	for _, command := range []string{"stack", "stack --json"} {
		m := b.measure(b.self(append(strings.Fields(command), p.Arg())...))
		verdict := fmt.Sprint(goalMB, " MB")
		if m.peakKB >= goalMB<<10 {
			verdict += " **missed**"
		}
		fmt.Printf("| %s, memory for %s | %s | | | | | %s | %d | |\n", command, job, duration(m.wall), verdict, (m.peakKB+512)>>10)
	}
}

// stackRepeated shows what the cache saves. The first run fills it.
func stackRepeated(b *bench) {
	p := testbed.Start(b, testbed.Need(b, "python3"), "-c", "print('ready', flush=True); input()").Settle()
	first := b.self("stack", "--json", p.Arg())
	again := runner{argv: append([]string{"env", "SONDE_CACHE=" + b.TempDir()}, first.argv...)}
	first.name = "a first look"
	b.compare("stack --json, python3 with its debug file, again", again, first, euStack(2, "-i -s", "-p", p.Arg()))
}

func stackDeep(b *bench) {
	exe := testbed.Compile(b, "gcc", "running", "-O2", "-g", "-pthread", testbed.Workload(b, "native", "running.c"))
	for _, c := range [][2]string{{"pool", "20 threads, each 5,000 deep"}, {"deep", "a running thread 100,000 deep"}} {
		p := testbed.Start(b, exe, c[0])
		b.compare("stack --names-only, "+c[1], b.stacks(p.Arg(), true), euStack(2, "-n 0", "-p", p.Arg()))
		p.Kill()
	}
	b.stackMemory("200 threads, 20,000 to 20,199 calls deep", testbed.Start(b, exe, "ladder", "200", "20000").Settle())
}

func stackLargeProgram(b *bench) {
	p := testbed.Start(b, testbed.Need(b, "node"), "-e", "setInterval(() => {}, 1e6); console.log('ready')")
	b.againstEUStack("node", p.Arg(), 2, 2, "-p", p.Arg())
	p.Kill()

	// The compiler waits, deep in its libraries, for a header that is a pipe.
	dir := b.TempDir()
	testbed.Run(b, "mkfifo", filepath.Join(dir, "late.h"))
	source := testbed.Write(b, dir, "main.cc", "#include <vector>\n#include \"late.h\"\n")
	p = testbed.Launch(b, exec.Command(testbed.Need(b, "clang++-19"), "-c", source)).Settle()
	b.againstEUStack("clang", p.Arg(), 2, 2, "-p", p.Arg())
}

func stackLargeCore(b *bench) {
	const script = "import threading, time\nheld = b'x' * (4 << 30)\nfor _ in range(50): threading.Thread(target=time.sleep, args=[1e4]).start()\nprint('ready', flush=True)"
	core := testbed.Start(b, testbed.Need(b, "python3"), "-c", script).Settle().Crash(syscall.SIGABRT)
	b.againstEUStack("4 GB core of python3, 51 threads", core, 2, 2, "--core", core)
}
