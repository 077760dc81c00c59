package testbed

import (
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// LongWait is a timeout of which a pause, even on a busy machine, is well under half.
func LongWait() time.Duration {
	if Emulated() {
		return 20 * time.Second
	}
	return 1500 * time.Millisecond
}

// CallsTarget builds calls.c, which makes every kind of blocking and bulk system call, and checks each.
func CallsTarget(t T) string {
	t.Helper()
	return Compile(t, "gcc", "calls", fmt.Sprint("-DLONG_MS=", LongWait().Milliseconds()), "-O2", "-g", "-pthread", Workload(t, "native", "calls.c"))
}

// LaunchCalls starts a CallsTarget and waits until it runs.
func LaunchCalls(t T, cmd *exec.Cmd) *Program {
	t.Helper()
	p := Launch(t, cmd)
	t.Cleanup(func() { // it has a semaphore to remove
		p.Stdin.Close()
		_ = p.Cmd.Wait()
	})
	p.Await("ready")
	return p
}

// WantUnharmed waits for each thread of a CallsTarget to get through another round, and fails if any has ever seen a fault.
func (p *Program) WantUnharmed() {
	p.t.Helper()
	fmt.Fprintln(p.Stdin)
	var faults []string
	line := p.Await("")
	for ; !strings.HasPrefix(line, "score"); line = p.Await("") {
		faults = append(faults, line)
	}
	if line != "score 0" {
		p.t.Fatalf("%s\n%s", line, strings.Join(faults, "\n"))
	}
}
