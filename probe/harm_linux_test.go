//go:build amd64 || arm64

package probe_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/probe"
	"github.com/sonde-tools/sonde/probe/internal/inject"
)

func (s *subject) expectProgress() {
	s.t.Helper()
	if masked := s.Ask("progress"); masked != "1" {
		s.t.Fatal("the main thread's signal mask has changed")
	}
}

func (s *subject) clean() int {
	s.t.Helper()
	n, err := probe.Clean(s.process.Live)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

func TestAttachAndDetachUnderLoad(t *testing.T) {
	s := start(t)
	s.Ask("spin 3")
	before := footprint(t, s.PID)
	var pauses []time.Duration
	for i := range testbed.Rounds(100, 1000) {
		options := inTarget(sites...)
		options.CountOnly = i%4 == 3
		trace := s.attach(options)
		time.Sleep(time.Millisecond)
		pauses = append(pauses, detach(t, trace).Pause)
	}
	s.expectProgress()
	expectFootprint(t, s.PID, before)
	slices.Sort(pauses)
	t.Logf("the median of the longest pauses is %v", pauses[len(pauses)/2])
}

// TestKilledAtAnyMoment kills a process that does nothing but attach and detach.
func TestKilledAtAnyMoment(t *testing.T) {
	s := start(t)
	s.Ask("spin 1")
	before, random, left := footprint(t, s.PID), rand.New(rand.NewPCG(1, 2)), map[string]int{}
	began := time.Now()
	detach(t, s.attach(inTarget(sites...)))
	cycle := max(time.Since(began), 15*time.Millisecond)
	for i := range testbed.Rounds(30, 300) {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), cycleVariable+"="+s.Arg())
		tracer := testbed.Launch(t, cmd)
		tracer.Await("ready")
		if i%4 != 0 { // on a slow machine a tracer would otherwise seldom get to change anything
			testbed.Eventually(t, "the tracer maps memory", func() bool {
				return strings.Contains(string(testbed.Read(t, "/proc/"+s.Arg()+"/maps")), fmt.Sprint("sonde-probes-", tracer.PID))
			})
		}
		time.Sleep(time.Duration(random.Int64N(int64(cycle))))
		if tracer.Kill(); cmd.ProcessState.Exited() {
			t.Fatalf("the tracer failed: %s", tracer.Await(""))
		}
		s.expectProgress()
		s.AwaitHelpersEnd(t)
		now := footprint(t, s.PID)
		left[fmt.Sprintf("open files and mappings %.6s, stub %v", now, strings.Contains(string(now), "sonde\x00\x00\x01"))]++
		if i%3 != 0 { // otherwise the next tracer meets what is left
			s.clean()
			expectFootprint(t, s.PID, before)
		}
	}
	t.Log(left)
}

func TestBlockedCallsGoOn(t *testing.T) {
	s := start(t)
	s.Ask("epoll")
	testbed.Eventually(t, "it sleeps", func() bool { return strings.HasPrefix(inject.Status(s.PID, "State"), "S") })
	for range 5 {
		detach(t, s.attach(probe.Options{Functions: []string{"step", "epoll_wait"}}))
	}
	s.Ask("sites 1") // the answer to "epoll"
	s.Await("done")
}

func TestStoppedProcessStaysStopped(t *testing.T) {
	s := start(t)
	stopped := func() bool { return strings.HasPrefix(inject.Status(s.PID, "State"), "T") }
	s.Signal(syscall.SIGSTOP)
	testbed.Eventually(t, "it stops", stopped)
	trace := s.attach(inTarget("step"))
	testbed.Eventually(t, "it stops again", stopped)
	s.Signal(syscall.SIGCONT)
	s.Ask("sites 5")
	detach(t, trace).expect(t, "step", 5, 5)
}

func TestHandlerReturnsIntoDisplacedCode(t *testing.T) {
	if runtime.GOARCH == "arm64" {
		testbed.Inapplicable(t, "a jump covers no second instruction")
	}
	s := start(t)
	s.Ask("park_entry")
	trace := s.attach(inTarget(sites...))
	s.Ask("release")
	detach(t, trace).expect(t, "site_branch", 7, 7)
}

func TestHandlerReturnsIntoTrampoline(t *testing.T) {
	s := start(t)
	before := footprint(t, s.PID)
	trace := s.attach(inTarget("step"))
	s.parkInRoutine()
	if o := detach(t, trace); len(o.Warnings) != 1 || !strings.Contains(o.Warnings[0], "probe.Clean") {
		t.Errorf("the warnings are %q", o.Warnings)
	}
	s.Ask("release")
	if n := s.clean(); n != 1 {
		t.Errorf("%d traces are removed", n)
	}
	expectFootprint(t, s.PID, before)
}

// parkInRoutine leaves a thread in a signal handler that has interrupted the entry routine.
func (s *subject) parkInRoutine() {
	for _, m := range s.process.Mappings() {
		if m.Executable && strings.Contains(m.Path, "sonde-probes") {
			s.Ask("park %d %d", m.Start+80, m.Start+100)
		}
	}
}

func TestFork(t *testing.T) {
	s := start(t)
	before := footprint(t, s.PID)
	trace := s.attach(inTarget(sites...))
	fmt.Fprintln(s.Stdin, "fork")
	child := 0
	for range 2 { // the parent's answer and the child's, in any order
		if answer, ok := strings.CutPrefix(s.Await(""), "done "); ok {
			child, _ = strconv.Atoi(answer)
		}
	}
	s.Ask("sites 3")
	detach(t, trace).expect(t, "step", 3, 3)
	expectFootprint(t, child, before)
	if status := s.Ask("reap"); status != "0" {
		t.Errorf("the child's status is %s", status)
	}
}

func TestExec(t *testing.T) {
	s := start(t)
	trace := s.attach(inTarget("step"))
	want := s.Ask("sites 3")
	fmt.Fprintln(s.Stdin, "exec")
	s.Await("ready")
	trace.Wait(context.Background())
	o := detach(t, trace)
	if o.expect(t, "step", 3, 3); s.Ask("sites 3") != want || !strings.Contains(fmt.Sprint(o.Warnings), "exec") {
		t.Errorf("the warnings are %q", o.Warnings)
	}
}

func TestDlclose(t *testing.T) {
	plugin := testbed.Compile(t, "gcc", "libplugin.so", "-O2", "-shared", "-fPIC", testbed.Workload(t, "probe", "plugin.c"))
	for _, reload := range []bool{false, true} {
		s := start(t, plugin)
		s.Ask("dlopen") // after the process was opened
		trace := s.attach(probe.Options{Functions: []string{"plugin_step"}})
		want := s.Ask("plugin 5")
		if s.Ask("dlclose"); reload {
			s.Ask("dlopen")
		}
		o := detach(t, trace)
		o.expect(t, "plugin_step", 1, 1)
		if s.Ask("dlopen"); s.Ask("plugin 5") != want || !strings.Contains(fmt.Sprint(o.Warnings), "libplugin.so was unloaded") {
			t.Errorf("the warnings are %q", o.Warnings)
		}
	}
}

func TestSeccomp(t *testing.T) {
	for _, number := range []int{unix.SYS_MEMFD_CREATE, unix.SYS_MADVISE, unix.SYS_MUNMAP, unix.SYS_SOCKET} {
		s := start(t)
		before := footprint(t, s.PID)
		s.Ask("forbid %d", number)
		trace, err := s.process.Trace(inTarget("step"))
		if s.Ask("sites 2"); err == nil {
			detach(t, trace).expect(t, "step", 2, 2)
		}
		// A filter that sonde may not read is refused too.
		harmless := number == unix.SYS_SOCKET
		if err == nil && !harmless || err != nil && !strings.Contains(err.Error(), map[bool]string{true: "CAP_SYS_ADMIN", false: "seccomp"}[harmless]) {
			t.Errorf("with call %d forbidden: %v", number, err)
		}
		expectFootprint(t, s.PID, before)
	}
}

func TestTwoTracesAtOnce(t *testing.T) {
	s := start(t)
	before := footprint(t, s.PID)
	first := s.attach(inTarget("step"))
	second := open(t, s.Program).attach(inTarget("step", "keeps"))
	s.Ask("sites 4")
	detach(t, first).expect(t, "step", 4, 4)
	s.Ask("sites 1")
	o := detach(t, second)
	if o.expect(t, "keeps", 5, 5); !strings.Contains(o.refused["step"], "another trace") {
		t.Errorf("step is refused with %q", o.refused["step"])
	}
	expectFootprint(t, s.PID, before)
}
