//go:build linux

package hotspot_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// endsOrAll gives eachJDK the oldest and the newest release, or in a soak all of them.
func endsOrAll() []int {
	if all := testbed.JDKReleases; testbed.Rounds(0, 1) == 0 {
		return []int{all[0], all[len(all)-1]}
	}
	return nil
}

// TestOwnErrors compares the crash finding with the JVM's own report.
func TestOwnErrors(t *testing.T) {
	classes := classes(t)
	eachJDK(t, func(t *testing.T, jdk testbed.JDK) {
		library := jdk.CompileC("fatal.c", "libfatal.so", "-shared", "-fPIC")
		start := func(options ...string) *testbed.Program {
			return jdk.Start(classes, append(options, "-Xint", "-Xms4m", "-XX:+UseSerialGC", "Fatal", library)...)
		}
		crash := func(program *testbed.Program, input string) *process.Target {
			fmt.Fprintln(program.Stdin, input)
			return open(t, program.Crash(nil)).Target
		}
		want := func(d *stack.Dump, text string) {
			t.Helper()
			finding := d.Findings[0]
			expect(t, finding.Kind == stack.Crashed && len(finding.Details) > 0 && strings.HasPrefix(finding.Details[0], text), "want %q in %q", text, finding)
		}
		find := func(program *testbed.Program, pattern string) string {
			t.Helper()
			report := testbed.Read(t, filepath.Join(program.Cmd.Dir, "hs_err_pid"+program.Arg()+".log"))
			match := regexp.MustCompile(pattern).FindSubmatch(report)
			if match == nil {
				t.Fatalf("no %q in %.1000s", pattern, report)
			}
			return string(match[1])
		}

		program := start("-Xmx8m", "-XX:+CrashOnOutOfMemoryError")
		core := crash(program, "allocate")
		const lackOfHeap = "OutOfMemory encountered: Java heap space"
		want(dump(t, core), "the JVM stopped itself: fatal error: "+lackOfHeap+" (debug.cpp:")
		if jdk.Release > 8 {
			want(dump(t, stripped(t, core)), "the JVM stopped itself: "+lackOfHeap)
		}

		// For a lack of native memory it leaves no core, but it can be made to wait.
		// Without UseMembar, 8 would spin on a page that it can no longer make writable.
		program = start("-XX:+ShowMessageBoxOnError", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UseMembar")
		check(t, unix.Prlimit(program.PID, unix.RLIMIT_DATA, &unix.Rlimit{Cur: 4096, Max: 4096}, nil))
		fmt.Fprintln(program.Stdin, "allocate")
		live := open(t, program.Arg()).Target
		testbed.Eventually(t, "the JVM asks what to do", func() bool {
			return slices.ContainsFunc(dump(t, live).Threads, func(thread *stack.Thread) bool { return strings.Contains(show(thread), "os::message_box") })
		})
		dumps := []*stack.Dump{dump(t, live), dump(t, open(t, program.Gcore()).Target)}
		fmt.Fprintln(program.Stdin, "no")
		_ = program.Cmd.Wait()
		for _, d := range dumps {
			want(d, fmt.Sprintf("the JVM ran out of native memory: %s failed for %s bytes: ", find(program, `allocation \((\w+)\)`), find(program, `failed to \w+ (\d+) bytes`)))
			place := `\w+\.cpp:\d+` // the report of 8 lacks it
			if jdk.Release > 8 {
				place = find(program, `Error \((?:.*/)?(\w+\.[ch]pp:\d+)\)`)
			}
			expect(t, regexp.MustCompile(` \(`+place+`\)$`).MatchString(d.Findings[0].Details[0]), "want %s in %q", place, d.Findings[0])
		}

		program = start()
		var function process.Addr
		for _, m := range open(t, program.Arg()).Modules() {
			for _, name := range []string{"_Z15report_vm_errorPKciS0_S0_z", "_Z15report_vm_errorPKciS0_S0_"} {
				if addr, ok := m.Lookup(name); ok {
					function = addr
				}
			}
		}
		core = crash(program, fmt.Sprintf("call %x", uint64(function)))
		want(dump(t, core), "the JVM stopped itself: guarantee(1 + 1 == 3) failed: bad sum (sums.cpp:42)")
		want(dump(t, stripped(t, core)), "libjvm.so is stripped, so look for the JVM's own error in its output, or in hs_err_pid"+program.Arg()+".log")
	}, endsOrAll()...)
}

// stripped opens a core again, with a libjvm.so that has no symbol table.
func stripped(t *testing.T, core *process.Target) *process.Target {
	root := t.TempDir()
	for _, m := range core.Modules() {
		if !filepath.IsAbs(m.Path) {
			continue
		}
		copied := filepath.Join(root, m.Path)
		check(t, os.MkdirAll(filepath.Dir(copied), 0o777))
		if filepath.Base(m.Path) == "libjvm.so" {
			testbed.Run(t, "strip", "-o", copied, m.Path)
		} else {
			check(t, os.WriteFile(copied, testbed.Read(t, m.Path), 0o666))
		}
	}
	again, err := process.OpenCore(core.Core, process.CoreOptions{Sysroot: root})
	check(t, err)
	t.Cleanup(func() { _ = again.Close() })
	return again
}
