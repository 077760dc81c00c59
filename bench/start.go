package main

import (
	"fmt"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() {
	register("start", benchStart)
	register("ps", benchPS)
}

// benchStart shows the floor under the smallest jobs.
func benchStart(b *bench) {
	empty := testbed.Write(b, b.TempDir(), "empty.go", "package main\n\nfunc main() {}\n")
	testbed.Run(b, "go", "build", "-o", empty+".exe", empty)
	b.compare("start-up: sonde --version", b.self("--version"), runner{name: "an empty Go program", argv: []string{empty + ".exe"}})
}

func benchPS(b *bench) {
	jdk := testbed.DebianJava(b)
	jdk.Start(jdk.Compile("Target"), "Target", "1", "1")
	started := 0
	for _, count := range []int{10, 100, 1000} {
		testbed.Start(b, "sh", "-c", `for i in $(seq $0); do sleep 1000 & done; echo ready; wait`, fmt.Sprint(count-started))
		started = count
		ours := b.self("ps").and(func() error {
			_, _, err := sonde.Processes()
			return err
		})
		b.compare(fmt.Sprintf("ps, a JVM and %d more processes", count), ours, runner{name: "ps (no runtimes)", argv: []string{"ps", "-eo", "pid,nlwp,args"}}, jdkTool(jdk, "jps (JVMs only)", 2, "jps", "-l"))
	}
}
