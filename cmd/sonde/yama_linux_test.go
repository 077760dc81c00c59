package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

// TestYama changes a setting of the whole system, at last for good, so it needs a throwaway one to itself.
func TestYama(t *testing.T) {
	const scope = "/proc/sys/kernel/yama/ptrace_scope"
	if _, err := os.Stat(scope); err != nil || !testbed.Emulated() {
		testbed.Inapplicable(t, "it runs in .ci/guest, on a kernel that has Yama")
	}
	dir := harmTools(t)
	root, user := &setting{dir: dir}, &setting{dir: dir, user: &syscall.Credential{Uid: 65534, Gid: 65534}}
	want := func(s *setting, code int, text string, args ...string) {
		t.Helper()
		out, err := s.command(filepath.Join(dir, "sonde"), args...).CombinedOutput()
		if exitCode(err) != code || !strings.Contains(string(out), text) {
			t.Errorf("%q: want the exit code %d and %q, got %v:\n%s", args, code, text, err, out)
		}
	}
	sibling := testbed.Launch(t, user.command(testbed.Need(t, "cat"))).Settle()

	testbed.Write(t, filepath.Dir(scope), filepath.Base(scope), "1")
	want(user, 2, "ptrace_scope is 1", "stack", sibling.Arg())
	want(root, 0, "read", "stack", sibling.Arg())
	want(user, 125, "cannot run ./absent", "profile", "--", "./absent")
	want(user, 7, "", "stack", "--after", "1m", "--", "sh", "-c", "exit 7")
	want(user, 124, " deep ", "stack", "--after", "10s", "--kill", "--", "sh", "-c", "./awkward deep; :") // a grandchild that spins
	for _, command := range []string{"profile --method pause --rate 1000", "trace work"} {
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			sonde := testbed.LaunchCalls(t, user.command(filepath.Join(dir, "sonde"), strings.Fields(command+" -- ./calls 0 spin write")...))
			target := &testbed.Program{PID: descendant(t, sonde.PID, "./calls")}
			if strings.HasPrefix(command, "profile") {
				testbed.Eventually(t, "a thread is traced", target.Traced)
			}
			sonde.Signal(signal)
			testbed.Eventually(t, "it is let go", func() bool { return !target.Traced() })
			sonde.WantUnharmed() // they share their streams
			if signal == syscall.SIGSTOP {
				sonde.Signal(syscall.SIGCONT)
			}
			sonde.Stdin.Close()
			if err := sonde.Cmd.Wait(); err != nil && signal != syscall.SIGKILL {
				t.Errorf("%s: %v", command, err)
			}
		}
	}
	// To take its probes out again, sonde needs the helper.
	want(user, 0, "", "trace", "write", "--duration", "1s", "-o", "/dev/null", "--", "sleep", "10")

	testbed.Write(t, filepath.Dir(scope), filepath.Base(scope), "2")
	want(user, 2, "ptrace_scope is 2", "stack", sibling.Arg())
	want(user, 125, "ptrace_scope is 2", "profile", "--", "sleep", "5")
	want(user, 125, "ptrace_scope is 2", "trace", "work", "--", "./calls", "list")
	want(root, 0, "read", "stack", sibling.Arg())

	testbed.Write(t, filepath.Dir(scope), filepath.Base(scope), "3")
	want(user, 2, "ptrace_scope is 3", "stack", sibling.Arg())
	want(root, 2, "ptrace_scope is 3", "stack", sibling.Arg())
	want(root, 125, "ptrace_scope is 3", "trace", "work", "--", "./calls", "list")
}

// descendant returns the process below another that runs a program.
func descendant(t *testing.T, ancestor int, program string) int {
	all, err := process.List()
	if err != nil {
		t.Fatal(err)
	}
	below := map[int]bool{ancestor: true}
	for _, p := range all {
		if below[p.PID] = below[p.PID] || below[p.Parent]; below[p.PID] && p.Command[0] == program {
			return p.PID
		}
	}
	t.Fatalf("%s does not run", program)
	return 0
}
