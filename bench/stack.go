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
		}{{0, 2, 0}, {200, 10, 2}, {2000, 40, 5}} {
			b.part(func(b *bench) { stackTarget(b, exe, size.threads, size.sameWork, size.namesOnly) })
		}
		b.part(func(b *bench) { stackPause(b, exe) })
		b.part(func(b *bench) { stackTenfold(b, exe) })
		b.part(stackLargeProgram)
		b.part(stackLargeCore)
		b.compare("ps", b.self("ps"), runner{name: "ps -e (no runtimes)", argv: []string{"ps", "-eo", "pid,nlwp,args"}})
	})
}

func euStack(goal float64, flags string, source ...string) runner {
	return runner{name: strings.TrimSpace("eu-stack " + flags), goal: goal, argv: append(append([]string{"eu-stack"}, strings.Fields(flags)...), source...)}
}

func gdbBacktraces(source ...string) runner {
	return runner{name: "gdb", argv: append([]string{"gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "thread apply all bt"}, source...)}
}

func stackTarget(b *bench, exe string, workers int, sameWork, namesOnly float64) {
	p := testbed.Start(b, exe, strconv.Itoa(workers), "30")
	job := fmt.Sprintf("stack, %d threads", workers+8)
	peers := func(source ...string) []runner {
		return []runner{euStack(sameWork, "-i -s", source...), euStack(namesOnly, "", source...)}
	}
	b.compare(job+", live", b.self("stack", p.Arg()), append(peers("-p", p.Arg()), gdbBacktraces("-p", p.Arg()))...)
	b.compare(job+", live, `--json`", b.self("stack", "--json", p.Arg()), euStack(namesOnly, "", "-p", p.Arg()))
	b.compare(job+", live, `sonde.Stacks`", runner{call: func() {
		if _, err := sonde.Stacks(context.Background(), p.Arg(), sonde.Options{}, sonde.StackOptions{}); err != nil {
			b.Fatalf("%v", err)
		}
	}})
	core := p.Crash(syscall.SIGABRT)
	b.compare(job+", core", b.self("stack", core), append(peers("--core", core), gdbBacktraces(exe, core))...)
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
		pinned(euStack(0, "", "-p", p.Arg())), pinned(gdbBacktraces("-p", p.Arg())))
}

// gapSignal is SIGUSR2, by a number since not every system that builds this has the name.
const gapSignal = syscall.Signal(12)

func stackTenfold(b *bench, exe string) {
	p := testbed.Start(b, exe, "20000", "30")
	b.compare("stack, 20008 threads, live", b.self("stack", p.Arg()), euStack(5, "", "-p", p.Arg()))
}

func stackLargeProgram(b *bench) {
	p := testbed.Start(b, testbed.Need(b, "node"), "-e", "setInterval(() => {}, 1e6); console.log('ready')")
	b.compare("stack, node", b.self("stack", p.Arg()), euStack(2, "-i -s", "-p", p.Arg()), euStack(0, "", "-p", p.Arg()))
	p.Kill()

	// The compiler waits, deep in its libraries, for a header that is a pipe.
	dir := b.TempDir()
	testbed.Run(b, "mkfifo", filepath.Join(dir, "late.h"))
	source := testbed.Write(b, dir, "main.cc", "#include <vector>\n#include \"late.h\"\n")
	p = testbed.Launch(b, exec.Command(testbed.Need(b, "clang++-19"), "-c", source)).Settle()
	b.compare("stack, clang", b.self("stack", p.Arg()), euStack(2, "-i -s", "-p", p.Arg()), euStack(0, "", "-p", p.Arg()))
}

func stackLargeCore(b *bench) {
	const script = "import threading, time\nheld = b'x' * (4 << 30)\nfor _ in range(50): threading.Thread(target=time.sleep, args=[1e4]).start()\nprint('ready', flush=True)"
	core := testbed.Start(b, testbed.Need(b, "python3"), "-c", script).Settle().Crash(syscall.SIGABRT)
	b.compare("stack, 4 GB core of python3, 51 threads", b.self("stack", core), euStack(2, "-i -s", "--core", core), euStack(0, "", "--core", core))
}
