package main

import (
	"syscall"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("vars", func(b *bench) {
		b.part(func(b *bench) {
			exe := testbed.Compile(b, "gcc", "vars", "-O2", "-g", "-pthread", testbed.Workload(b, "native", "vars.c"))
			varsAgainstGDB(b, "200 threads", exe, "196")
		})
		b.part(func(b *bench) {
			const script = "import threading, time\nfor _ in range(50): threading.Thread(target=time.sleep, args=[1e4]).start()\nprint('ready', flush=True)"
			varsAgainstGDB(b, "python3-dbg, 51 threads", testbed.Need(b, "python3-dbg"), "-c", script)
		})
	})
}

// varsAgainstGDB has both show every frame of every thread, and gdb load no scripts.
func varsAgainstGDB(b *bench, job, exe string, args ...string) {
	core := testbed.Start(b, exe, args...).Settle().Crash(syscall.SIGABRT)
	gdb := runner{name: "gdb bt full", goal: 10, argv: []string{
		"gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off", "-ex", "thread apply all bt full", exe, core,
	}}
	b.compare("stack --vars --full, core of "+job, b.self("stack", "--vars", "--full", core), gdb)
	b.compare("stack --vars, core of "+job, b.self("stack", "--vars", core), gdb)
}
