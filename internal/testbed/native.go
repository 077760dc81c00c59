package testbed

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
