package testbed

import (
	"fmt"
	"runtime"
)

// NeedTracing skips a test where sonde cannot trace.
func NeedTracing(t T) {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skipf("needs Linux on x86-64")
	}
}

// ProbeTarget builds the program that tests of tracing give commands to.
func ProbeTarget(t T, compiler string, flags ...string) string {
	t.Helper()
	NeedTracing(t)
	return Compile(t, compiler, "target", append([]string{
		"-O2", "-g", "-pthread", Workload(t, "probe", "target.cc"), Workload(t, "probe", "sites.S"),
	}, flags...)...)
}

// Ask gives a ProbeTarget a command, and returns its answer.
func (p *Program) Ask(format string, args ...any) string {
	p.t.Helper()
	fmt.Fprintf(p.Stdin, format+"\n", args...)
	return p.Await("done")
}
