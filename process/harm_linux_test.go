package process_test

import (
	"errors"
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

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// TestMain makes this binary, when asked, a sonde that dumps one process over and over until it is killed.
func TestMain(m *testing.M) {
	if pid, err := strconv.Atoi(os.Getenv(freezeVariable)); err == nil {
		freezeUntilInput(pid)
		return
	}
	pid, err := strconv.Atoi(os.Getenv("SONDE_TEST_DUMP_FOREVER"))
	if err != nil {
		os.Exit(m.Run())
	}
	live, err := process.OpenLive(pid)
	for first := true; err == nil; first = false {
		if _, err = live.Capture(process.Plan{Stop: process.StopHarmless}); first {
			fmt.Println("ready")
		}
	}
	fmt.Println(err)
}

func dump(t *testing.T, source string, options ...sonde.Options) *stack.Dump {
	t.Helper()
	dumps, err := sonde.Stacks(t.Context(), source, append(options, sonde.Options{})[0], sonde.StackOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return dumps[0]
}

func in(d *stack.Dump, function string) *stack.Thread {
	for _, thread := range d.Threads {
		if slices.ContainsFunc(thread.Frames, func(f stack.Frame) bool { return f.Function == function }) {
			return thread
		}
	}
	return nil
}

// wantWhole returns a thread that is in a function, and was walked to its bottom.
func wantWhole(t *testing.T, d *stack.Dump, function string) *stack.Thread {
	t.Helper()
	thread := in(d, function)
	if thread == nil || thread.Truncated != "" {
		for _, thread := range d.Threads {
			t.Logf("%d: %d frames, %s", thread.TID, len(thread.Frames), thread.Truncated)
		}
		t.Fatalf("no whole stack has %s; warnings: %q", function, d.Warnings)
	}
	return thread
}

func wantRunsOn(t *testing.T, p *testbed.Program) {
	t.Helper()
	if states := p.States(); states == "" || strings.ContainsAny(states, "TtZ") {
		t.Fatalf("the target's threads are in the states %q", states)
	}
	if p.Traced() {
		t.Fatal("a thread is still traced")
	}
}

func wantSignalsMatch(t *testing.T, p *testbed.Program) {
	t.Helper()
	fmt.Fprintln(p.Stdin)
	if result := p.Await("signals"); !strings.HasPrefix(result, "match") {
		t.Error("signals " + result)
	}
}

func TestNeverHarms(t *testing.T) {
	kills := 200
	if testbed.Emulated() {
		kills = 20
	}
	exe := testbed.NativeCases(t, "gcc")
	withFP := testbed.NativeCases(t, "gcc", "-O0")

	t.Run("killed at random moments under a signal storm", func(t *testing.T) {
		p := testbed.Start(t, exe, "storm")
		random := rand.New(rand.NewPCG(1, 2))
		self, err := os.Executable()
		check(t, err)
		for range kills {
			cmd := exec.Command(self)
			cmd.Env = append(os.Environ(), "SONDE_TEST_DUMP_FOREVER="+p.Arg())
			tool := testbed.Launch(t, cmd)
			tool.Await("ready")
			time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
			tool.Kill()
			p.AwaitHelpersEnd(t)
			wantRunsOn(t, p)
		}
		wantSignalsMatch(t, p)
	})
	t.Run("no signal is lost or doubled", func(t *testing.T) {
		p := testbed.Start(t, exe, "storm")
		testbed.Eventually(t, "the storm starts", func() bool { return in(dump(t, p.Arg()), "storm_main") != nil })
		target, err := sonde.OpenPID(p.PID, sonde.Options{})
		check(t, err)
		defer target.Close()
		for range testbed.Rounds(300, 20000) {
			d, err := target.Stack(time.Minute)
			check(t, err)
			wantWhole(t, d, "storm_main")
		}
		wantSignalsMatch(t, p)
	})
	t.Run("a stopped target stays stopped", func(t *testing.T) {
		p := testbed.Start(t, exe, "sleep_in_alloca").Settle() // whose frame takes a ptrace stop
		p.Signal(syscall.SIGSTOP)
		testbed.Eventually(t, "it stops", func() bool { return p.States() == "T" })
		if thread := wantWhole(t, dump(t, p.Arg()), "main"); thread.State != process.Stopped {
			t.Errorf("its state is given as %s", thread.State)
		}
		testbed.Eventually(t, "it is back in its stop", func() bool { return p.States() != "R" })
		if states := p.States(); states != "T" {
			t.Errorf("it is now in the state %s", states)
		}
		p.Signal(syscall.SIGCONT)
		wantRunsOn(t, p.Settle())
	})
	for _, c := range [][2]string{{exe, "epoll"}, {withFP, "epoll"}, {exe, "epoll_alloca"}, {withFP, "epoll_alloca"}} {
		t.Run("epoll_wait is not interrupted: "+c[1], func(t *testing.T) {
			p := testbed.Start(t, c[0], c[1]).Settle()
			d := dump(t, p.Arg())
			if thread := wantWhole(t, d, "main"); in(d, c[1]) == nil || !strings.HasPrefix(thread.Syscall.Name, "epoll_") || d.Pause != 0 {
				t.Errorf("it is in %s, and was stopped for %v", thread.Syscall.Name, d.Pause)
			}
			wantRunsOn(t, p.Settle())
		})
	}
	t.Run("nor is a loop that keeps entering it", func(t *testing.T) {
		p := testbed.Start(t, exe, "event_loop")
		live, err := process.OpenLive(p.PID)
		check(t, err)
		defer live.Close()
		for range testbed.Rounds(1000, 50000) {
			_, err := live.Capture(process.Plan{})
			check(t, err)
		}
		wantRunsOn(t, p)
	})
	t.Run("nor is it woken by a freeze", func(t *testing.T) {
		p := testbed.Start(t, exe, "epoll").Settle()
		live, err := process.OpenLive(p.PID)
		check(t, err)
		defer live.Close()
		_, err = live.Freeze(time.Minute, func() error {
			if states := p.States(); states != "S" {
				return errors.New("its state in the freeze is " + states)
			}
			return nil
		})
		check(t, err)
		wantRunsOn(t, p.Settle())
	})
	t.Run("threads start and exit", func(t *testing.T) {
		p := testbed.Start(t, exe, "churn")
		for range testbed.Rounds(40, 2000) {
			d := dump(t, p.Arg())
			wantWhole(t, d, "churn")
			for _, thread := range d.Threads {
				if thread.Truncated != "" && len(thread.Frames) > 0 && strings.Contains(thread.Frames[0].Function, "clone") && thread.State == process.Running && runtime.GOARCH == "amd64" {
					t.Errorf("a new thread's walk ended with: %s", thread.Truncated)
				}
			}
		}
		if tracer, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID)); !strings.Contains(string(tracer), "TracerPid:\t0\n") || strings.ContainsAny(p.States(), "Tt") {
			t.Error("it is still traced or stopped")
		}
	})
	t.Run("a thread in uninterruptible sleep", func(t *testing.T) {
		p := testbed.Start(t, exe, "in_vfork")
		testbed.Eventually(t, "it waits for its child", func() bool { return strings.HasPrefix(p.States(), "D") && in(dump(t, p.Arg()), "spin_main") != nil })
		d := dump(t, p.Arg())
		wantWhole(t, d, "spin_main")
		if runtime.GOARCH != "arm64" { // where the return address is in a register that the kernel does not show
			wantWhole(t, d, "in_vfork")
		}
		if main := d.Threads[0]; len(main.Frames) == 0 || main.State != process.Uninterruptible || main.Syscall.Name != "vfork" && main.Syscall.Name != "clone" {
			t.Errorf("the main thread is %s in %+v", main.State, main.Syscall)
		}
		live, err := process.OpenLive(p.PID)
		check(t, err)
		defer live.Close()
		_, err = live.Freeze(200*time.Millisecond, func() error { return nil })
		check(t, err)
		wantRunsOn(t, p)
		fmt.Fprintln(p.Stdin)
		p.Await("resumed")
	})
	t.Run("the main thread has exited", func(t *testing.T) {
		p := testbed.Start(t, exe, "main_exits")
		testbed.Eventually(t, "it exits", func() bool { return p.States() == "ZS" })
		d := dump(t, p.Arg())
		wantWhole(t, d, "orphan_main")
		if d.Threads[0].State != process.Zombie || d.Target.Command[1] != "main_exits" {
			t.Errorf("the main thread is %s, in %q", d.Threads[0].State, d.Target.Command)
		}
	})
	t.Run("the target exits midway", func(t *testing.T) {
		for round := range testbed.Rounds(30, 1000) {
			p := testbed.Start(t, exe, "exits_soon", strconv.Itoa(round%30*100))
			for {
				_, err := sonde.Stacks(t.Context(), p.Arg(), sonde.Options{}, sonde.StackOptions{})
				if errors.Is(err, process.ErrExited) {
					break
				}
				check(t, err)
			}
			if _ = p.Cmd.Wait(); p.Cmd.ProcessState.ExitCode() != 7 {
				t.Fatalf("it ended with %v, want the exit code 7", p.Cmd.ProcessState)
			}
		}
	})
}
