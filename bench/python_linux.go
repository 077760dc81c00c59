package main

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("python", func(b *bench) {
		b.part(func(b *bench) { pythonWorkers(b, 8, 2) })
		b.part(func(b *bench) { pythonWorkers(b, 200, 5) })
		b.part(func(b *bench) {
			b.stackMemory("200 Python threads, 20,000 calls deep", testbed.StartPython(b, "3.15", "target.py", "200", "20000").Settle())
		})
		b.part(func(b *bench) { benchSlowdown(b, "Python", testbed.StartPython(b, "3.15", "stalls.py")) })
		b.part(func(b *bench) {
			// 3.14's own tool misses a loop outside the main thread.
			p := testbed.StartPython(b, "3.15", "target.py", "0", "1", "10000").Settle()
			own := runner{name: "python -m asyncio ps", goal: 5, argv: []string{testbed.Python(b, "3.15"), "-m", "asyncio", "ps", p.Arg()}}
			b.compare("stack, 10,000 asyncio tasks", b.self("stack", p.Arg()), own)
			b.compare("stack --json, 10,000 asyncio tasks", b.self("stack", "--json", p.Arg()), own)
		})
	})
}

// pythonPeer is peer for a program in the environment whose Python all the peers can read.
func pythonPeer(b *bench, goal float64, command string, args ...string) runner {
	r := peer(goal, command, args...)
	r.argv[0] = filepath.Join(testbed.Toolchain(b, "python-peers"), "bin", r.argv[0])
	return r
}

func pythonWorkers(b *bench, workers int, againstPySpy float64) {
	// py-spy gives up on a thread whose Python was called back through ctypes.
	pid := testbed.StartPython(b, "-peers", "target.py", strconv.Itoa(workers), "30", "plain").Settle().Arg()
	job := fmt.Sprintf(", Python, %d workers", workers)
	b.compare("stack"+job, b.self("stack", pid),
		pythonPeer(b, againstPySpy, "py-spy dump --native", "-p", pid), pythonPeer(b, 20, "pystack remote --native", pid))
	if workers < 200 {
		return
	}
	b.compare("stack --names-only"+job, b.stacks(pid, true), pythonPeer(b, 5, "py-spy dump", "-p", pid), pythonPeer(b, 1, "austin -w", pid))
	b.compare("stack --vars"+job, b.self("stack", "--vars", pid), pythonPeer(b, 5, "py-spy dump --locals", "-p", pid))
}
