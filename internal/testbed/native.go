package testbed

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// NativeTarget builds target.cc, whose stacks are known in advance, optimised and without frame pointers.
func NativeTarget(t T, compiler string, flags ...string) string {
	t.Helper()
	args := []string{"-O2", "-g", "-fomit-frame-pointer", "-pthread", Workload(t, "native", "target.cc")}
	return Compile(t, compiler, "target", append(args, flags...)...)
}

// NativeCases builds cases.c, whose first argument picks a situation.
func NativeCases(t T, compiler string, flags ...string) string {
	t.Helper()
	return Compile(t, compiler, "cases", append([]string{"-O2", "-g", "-pthread", Workload(t, "native", "cases.c")}, flags...)...)
}

// States returns the scheduler's letter for each thread, such as "SSR", the main thread's first.
func (p *Program) States() (states string) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID))
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		end := bytes.LastIndexByte(stat, ')')
		switch {
		case end < 0:
		case filepath.Base(filepath.Dir(file)) == p.Arg():
			states = string(stat[end+2]) + states
		default:
			states += string(stat[end+2])
		}
	}
	return states
}

// Traced reports whether any thread has a tracer.
func (p *Program) Traced() bool {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID))
	return slices.ContainsFunc(files, func(file string) bool {
		status, err := os.ReadFile(file)
		return err == nil && !strings.Contains(string(status), "TracerPid:\t0\n")
	})
}

// Helper returns the process through which a sonde stops the program's threads, or 0.
func (p *Program) Helper() int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if command, _ := os.ReadFile(file); string(command) == "sonde-helper\x00"+p.Arg()+"\x00" {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			return pid
		}
	}
	return 0
}

// AwaitHelpersEnd is for after a sonde's death. That no thread is traced proves
// nothing until then, since the helper may be about to carry out its last order.
func (p *Program) AwaitHelpersEnd(t T) {
	t.Helper()
	Eventually(t, "the helper ends, and lets go", func() bool { return p.Helper() == 0 && !p.Traced() })
}

// Settle waits until every thread has been asleep in a few looks in a row.
func (p *Program) Settle() *Program {
	p.t.Helper()
	quiet := 0
	Eventually(p.t, "every thread sleeps", func() bool {
		if quiet++; strings.Trim(p.States(), "SZ") != "" {
			quiet = 0
		}
		return quiet == 3
	})
	return p
}
