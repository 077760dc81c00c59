//go:build amd64 || arm64

package probe_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/probe"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/stack"
)

func hard(t *testing.T, flags ...string) string {
	return testbed.Compile(t, "gcc", "hard", append(flags, "-O1", "-g", "-pthread", testbed.Workload(t, "probe", "hard.c"))...)
}

func (s *subject) expectRefusal(cause string) {
	s.t.Helper()
	before := footprint(s.t, s.PID)
	if _, err := s.process.Trace(probe.Options{Functions: []string{"work"}}); err == nil || !strings.Contains(err.Error(), cause) {
		s.t.Fatalf("got %v, want a refusal that names %q", err, cause)
	}
	expectFootprint(s.t, s.PID, before)
}

func (s *subject) expectTraceable() {
	s.t.Helper()
	trace := s.attach(probe.Options{Functions: []string{"work"}})
	s.Ask("")
	detach(s.t, trace).expect(s.t, "work", 1, 1)
}

func TestHardProcesses(t *testing.T) {
	exe := hard(t)
	t.Run("syscall user dispatch", func(t *testing.T) {
		program := testbed.Launch(t, exec.Command(exe, "dispatch"))
		if has := program.Await("ready") == "with"; !has && runtime.GOARCH == "arm64" {
			testbed.Inapplicable(t, "this kernel has none for arm64")
		} else if !has {
			testbed.Missing(t, "Linux 5.11")
		}
		s := open(t, program)
		s.expectRefusal("syscall user dispatch")
		s.Signal(syscall.SIGUSR1)
		if how := s.Await("survived"); how != "well" {
			t.Errorf("it saw %s", how)
		}
	})
	t.Run("preempted coroutines", func(t *testing.T) {
		for _, flags := range [][]string{{"-DPREEMPT"}, {"-DPREEMPT", "-static"}} {
			startBuilt(t, hard(t, flags...), "idle").expectRefusal("preempt coroutines")
		}
	})
	t.Run("its one thread has a timeout running", func(t *testing.T) {
		s := startBuilt(t, exe, "epoll")
		s.Settle()
		switches := inject.Status(s.PID, "voluntary_ctxt_switches")
		s.expectRefusal(map[string]string{"amd64": "epoll_wait", "arm64": "epoll_pwait"}[runtime.GOARCH])
		if now := inject.Status(s.PID, "voluntary_ctxt_switches"); now != switches {
			t.Errorf("it was woken: %s switches, and then %s", switches, now)
		}
		// If it wakes while sonde waits, it is caught.
		time.AfterFunc(100*time.Millisecond, func() { fmt.Fprintln(s.Stdin) })
		detach(t, s.attach(probe.Options{Functions: []string{"work"}}))
		if result := s.Await("woken"); result != "1" {
			t.Errorf("epoll_wait returned %s", result)
		}
	})
	t.Run("its one thread sleeps", func(t *testing.T) {
		s := startBuilt(t, exe, "sleep")
		s.Settle()
		trace := s.attach(probe.Options{Functions: []string{"work"}})
		// It is that call which keeps the deadline.
		testbed.Eventually(t, "it sleeps on in restart_syscall", func() bool {
			return strings.HasPrefix(string(testbed.Read(t, "/proc/"+s.Arg()+"/syscall")), fmt.Sprint(syscall.SYS_RESTART_SYSCALL, " "))
		})
		detach(t, trace)
		// A signal that comes after sonde's calls, while the thread is still held, must end the sleep.
		helper := new(ptrace.Helper)
		defer helper.Close()
		if _, err := inject.Do(s.process.Live, helper, time.Minute, func(h *inject.Halt) error {
			_, err := h.Call(inject.Call{Number: syscall.SYS_GETPID})
			s.Signal(syscall.SIGUSR1)
			return err
		}); err != nil {
			t.Fatal(err)
		}
		if result := s.Await("slept"); result != "-1" {
			t.Errorf("nanosleep returned %s", result)
		}
	})
	t.Run("its one thread computes", func(t *testing.T) {
		s := startBuilt(t, exe, "registers")
		for range 3 {
			detach(t, s.attach(probe.Options{Functions: []string{"work"}}))
		}
		if s.Signal(syscall.SIGUSR1); s.Await("kept") != "1" {
			t.Error("its registers have changed")
		}
	})
	t.Run("stacks fill the space below the libraries", func(t *testing.T) {
		s := startBuilt(t, exe, "threads")
		s.Settle()
		before, woken := switchCounts(s.PID), 0
		trace := s.attach(probe.Options{Functions: []string{"pthread_*", "fgets"}})
		o := detach(t, trace)
		for i, count := range switchCounts(s.PID) {
			if count != before[i] {
				woken++
			}
		}
		if len(o.Functions) < 100 || woken > 1 {
			t.Errorf("%d functions were traced, and %d threads woken", len(o.Functions), woken)
		}
		s.expectTraceable()
	})
	t.Run("one module has no room near it", func(t *testing.T) {
		s := startBuilt(t, hard(t, "-fPIE", "-pie", "-U_FORTIFY_SOURCE"), "crowded")
		s.Settle()
		s.expectRefusal("no free address space")
		trace := s.attach(probe.Options{Functions: []string{"work", "printf"}})
		s.Ask("")
		s.Settle()
		o := detach(t, trace)
		if o.expect(t, "printf", 1, 1); !strings.Contains(o.refused["work"], "no free address space") {
			t.Errorf("work is refused with %q", o.refused["work"])
		}
	})
	t.Run("a timed lock keeps its owner", func(t *testing.T) {
		s := startBuilt(t, exe, "lock")
		s.Settle()
		s.expectTraceable()
		d, err := s.process.Stack(time.Minute)
		if err != nil || !slices.ContainsFunc(d.Threads, func(t *stack.Thread) bool { return t.WaitingOn != nil && t.Syscall.Name == "futex" }) {
			t.Errorf("no thread waits in futex for a lock: %v", err)
		}
	})
}

func switchCounts(pid int) (counts []string) {
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, task := range tasks {
		tid, _ := strconv.Atoi(task.Name())
		counts = append(counts, inject.Status(tid, "voluntary_ctxt_switches"))
	}
	return counts
}

func TestFrozenCgroupIsRefused(t *testing.T) {
	exe, tried := hard(t), 0
	for _, v := range []struct{ root, control, frozen, thawed, state, done string }{
		{"/sys/fs/cgroup", "cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"},
		{"/sys/fs/cgroup/unified", "cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"},
		{"/sys/fs/cgroup/freezer", "freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN"},
	} {
		dir := filepath.Join(v.root, fmt.Sprint("sonde-test-", os.Getpid()))
		if _, err := os.Stat(v.root + "/cgroup.procs"); err != nil || os.Mkdir(dir, 0o755) != nil {
			continue
		}
		tried++
		t.Cleanup(func() { os.Remove(dir) })
		s := startBuilt(t, exe, "idle")
		t.Cleanup(func() { testbed.Write(t, dir, v.control, v.thawed) })
		testbed.Write(t, dir, "cgroup.procs", s.Arg())
		testbed.Write(t, dir, v.control, v.frozen)
		testbed.Eventually(t, "it is frozen", func() bool { return strings.Contains(string(testbed.Read(t, dir+"/"+v.state)), v.done) })
		s.expectRefusal("frozen by its cgroup")
		testbed.Write(t, dir, v.control, v.thawed)
		s.expectTraceable()
	}
	if tried == 0 {
		testbed.Missing(t, "the right to make a cgroup")
	}
}

func TestEveryFunctionOfIdleDotnet(t *testing.T) {
	dotnet, dir := testbed.NeedDotnet(t, 10), t.TempDir()
	source := testbed.Write(t, dir, "Idle.cs", `for (System.Console.WriteLine("ready"); System.Console.ReadLine() != null;) System.Console.WriteLine("done");`)
	program := testbed.Launch(t, dotnet.Command(dotnet.Program(t, filepath.Join(dir, "Idle.dll"), source)))
	program.Await("ready")
	s := open(t, program)
	trace := s.attach(probe.Options{Functions: []string{"*"}, CountOnly: true})
	s.Ask("")
	if o := detach(t, trace); o.of["write"].Calls == 0 {
		t.Errorf("write was not called, among %d functions", len(o.Functions))
	}
	s.Ask("")
}
