package testbed

import (
	"fmt"
	"runtime"
	"strings"
)

// NeedTracing skips a test where sonde cannot trace.
func NeedTracing(t T) {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skipf("needs Linux on x86-64 or arm64")
	}
}

// ProbeTarget builds the program that tests of tracing give commands to.
func ProbeTarget(t T, compiler string, flags ...string) string {
	t.Helper()
	NeedTracing(t)
	return ProbeTargetFor(t, runtime.GOARCH, compiler, flags...)
}

// ProbeTargetFor is ProbeTarget with a compiler for some GOARCH.
func ProbeTargetFor(t T, goarch, compiler string, flags ...string) string {
	t.Helper()
	args := []string{"-O2", "-g", "-pthread", Workload(t, "probe", "target.cc"), Workload(t, "probe", "sites-"+goarch+".S")}
	if goarch == "arm64" {
		args = append(args, "-mbranch-protection=standard")
	}
	return Compile(t, compiler, "target", append(args, flags...)...)
}

// ProbeSites are the functions that a ProbeTarget's "sites" command calls once in each round, and that can be timed.
func ProbeSites(goarch string) []string {
	own := "site_rip site_call site_call_memory site_hop site_jrcxz site_data site_pages"
	if goarch == "arm64" {
		own = "site_page site_address site_literal site_vector site_return site_signed site_signed_late site_exclusive site_veneer"
	}
	return strings.Fields(own + " site_branch site_tail site_loop site_switch keeps step")
}

// Ask gives a ProbeTarget a command, and returns its answer.
func (p *Program) Ask(format string, args ...any) string {
	p.t.Helper()
	fmt.Fprintf(p.Stdin, format+"\n", args...)
	return p.Await("done")
}
