package ptrace

import (
	"cmp"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// TestStubLeadsBack lets go of a thread just before its borrowed call, as a killed tracer would.
func TestStubLeadsBack(t *testing.T) {
	testbed.NeedTracing(t)
	exe := testbed.Compile(t, "gcc", "hard", "-O1", "-pthread", testbed.Workload(t, "probe", "hard.c"))
	for mode, want := range map[string]string{"registers": "kept 1", "sleep": "slept -1"} {
		target := testbed.Launch(t, exec.Command(exe, mode))
		spare, done := number(target.Await("ready")), make(chan error)
		if time.Sleep(20 * time.Millisecond); mode == "sleep" {
			target.Settle()
		}
		onDisposableThread(func() { done <- abandonCall(target.PID, spare) })
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		testbed.Eventually(t, "it has its own mask back", func() bool {
			return signalSet(testbed.Read(t, "/proc/"+target.Arg()+"/status"), "SigBlk") == 0
		})
		if mode == "sleep" {
			target.Settle()
		}
		if target.Signal(unix.SIGUSR1); target.Await("") != want {
			t.Errorf("%s: the target does not say %q", mode, want)
		}
	}
}

func abandonCall(pid int, addr uint64) error {
	tr, err := newTracer(pid)
	if err != nil {
		return err
	}
	defer tr.close()
	t := tr.thread(pid)
	for t.interrupt(); t.state == interrupted; t.poll() {
		time.Sleep(time.Millisecond)
	}
	s := t.stubAt(addr, 0)
	if err := s.place(); err != nil {
		return err
	}
	_, err = s.aim(Call{Number: unix.SYS_GETPID})
	return cmp.Or(err, t.setMask(^uint64(0)), t.resume(unix.PTRACE_DETACH))
}
