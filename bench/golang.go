package main

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("go", func(b *bench) {
		exe := testbed.GoTarget(b, testbed.ThisGo, nil) // Delve needs its DWARF
		b.part(func(b *bench) { goAgainstDelve(b, exe, 100, 2) })
		b.part(func(b *bench) { goAgainstDelve(b, exe, 10000, 100) })
		b.part(func(b *bench) { goAgainstItself(b, exe, 100000) })
		b.part(func(b *bench) {
			b.stackMemory("100,000 goroutines, each on a channel of its own", testbed.Start(b, exe, "leak"))
		})
		b.part(func(b *bench) {
			b.stackMemory("200 goroutines, 20,000 to 20,199 calls deep", testbed.Start(b, exe, "ladder"))
		})
	})
}

func goAgainstDelve(b *bench, exe string, goroutines int, goal float64) {
	dlv := filepath.Join(testbed.Toolchain(b, "delve"), "bin", "dlv")
	delve := func(command string, args ...string) runner {
		const script = `printf 'goroutines -t 50\nexit\nn\n' | "$@" --allow-non-terminal-interactive --check-go-version=false` // n: do not kill it
		return runner{name: "dlv " + command, goal: goal, argv: append([]string{"sh", "-c", script, "sh", dlv, command}, args...)}
	}
	p := testbed.Start(b, exe, strconv.Itoa(goroutines), "10")
	job := fmt.Sprintf("stack, %d goroutines", goroutines)
	b.compare(job+", live", b.stacks(p.Arg(), false), delve("attach", p.Arg()))
	core := p.Gcore()
	ofCore := delve("core", exe, core)
	ofCore.goal = 2
	b.compare(job+", core", b.stacks(core, false), ofCore)
}

// goAgainstItself compares with runtime.Stack, which stops the program for all of its time.
func goAgainstItself(b *bench, exe string, goroutines int) {
	p := testbed.Start(b, exe, strconv.Itoa(goroutines), "10")
	var own result
	own.wall, _ = b.repeat(runner{}, func(bool) time.Duration {
		fmt.Fprintln(p.Stdin, "time")
		nanoseconds, _, _ := strings.Cut(p.Await(""), " ")
		took, _ := time.ParseDuration(nanoseconds + "ns")
		return took
	})
	own.pause = own.wall
	job := fmt.Sprintf("%d goroutines, live", goroutines)
	b.row("stack, "+job, b.measure(b.stacks(p.Arg(), false)), "runtime.Stack", own, 2)
	b.row("stack --json, "+job, b.measure(b.self("stack", "--json", p.Arg())), "runtime.Stack", own, 0)
}
