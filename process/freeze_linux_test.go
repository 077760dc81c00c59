package process_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/process"
)

const freezeVariable = "SONDE_TEST_FREEZE"

// freezeUntilInput makes this binary a sonde that holds a process until it reads a line.
func freezeUntilInput(pid int) {
	live, err := process.OpenLive(pid)
	if err == nil {
		_, err = live.Freeze(0, func() error {
			fmt.Println("ready")
			_, err := bufio.NewReader(os.Stdin).ReadString('\n')
			return err
		})
	}
	fmt.Println("result", err)
}

func TestFreezeEndsWithoutSonde(t *testing.T) {
	self, err := os.Executable()
	check(t, err)
	exe := testbed.CallsTarget(t)
	for _, c := range []struct {
		name   string
		signal syscall.Signal
		helper bool
		result string
	}{
		{"suspended", syscall.SIGTSTP, false, "suspended"},
		{"stopped", syscall.SIGSTOP, false, "suspended"},
		{"killed", syscall.SIGKILL, false, ""},
		{"its helper is killed", syscall.SIGKILL, true, "helper"},
	} {
		t.Run(c.name, func(t *testing.T) {
			scenes := []string{"1000", "spin", "uring_worker"}
			if !c.helper { // whose death leaves no one to finish a call
				scenes = append(scenes, "write", "tcp", "urandom", "epoll")
			}
			target := testbed.LaunchCalls(t, exec.Command(exe, scenes...))
			cmd := exec.Command(self)
			cmd.Env = append(os.Environ(), freezeVariable+"="+target.Arg())
			sonde := testbed.Launch(t, cmd)
			sonde.Await("ready")
			if c.helper {
				helper := target.Helper()
				if helper == 0 || !target.Traced() {
					t.Fatal("no helper holds the target")
				}
				check(t, syscall.Kill(helper, c.signal))
			} else {
				check(t, syscall.Kill(-sonde.PID, c.signal))
				target.WantUnharmed()
			}
			if c.result != "" {
				sonde.Signal(syscall.SIGCONT)
				fmt.Fprintln(sonde.Stdin)
				if result := sonde.Await("result"); !strings.Contains(result, c.result) {
					t.Errorf("Freeze returned %s", result)
				}
			}
			testbed.Eventually(t, "it is let go", func() bool { return !target.Traced() })
			if c.helper {
				target.WantUnharmed()
			}
		})
	}
}

// TestFreezeHoldsAThreadThatWakes gives input to a thread that was asleep, and left so, when the freeze began.
func TestFreezeHoldsAThreadThatWakes(t *testing.T) {
	p := testbed.Launch(t, exec.Command(testbed.Need(t, "cat"))).Settle()
	live, err := process.OpenLive(p.PID)
	check(t, err)
	defer live.Close()
	written := func() int {
		_, rest, _ := strings.Cut(string(testbed.Read(t, "/proc/"+p.Arg()+"/io")), "wchar: ")
		n, _ := strconv.Atoi(strings.Fields(rest)[0])
		return n
	}
	_, err = live.Freeze(0, func() error {
		if states := p.States(); states != "S" {
			t.Errorf("it is in the state %s", states)
		}
		fmt.Fprintln(p.Stdin, "echo")
		testbed.Eventually(t, "it is caught", func() bool { return p.States() == "t" })
		if n := written(); n != 0 {
			t.Errorf("it has written %d bytes", n)
		}
		snapshot, err := live.Capture(process.Plan{Stop: process.StopHarmless})
		if err == nil && snapshot.Threads[0].Stack == nil {
			t.Errorf("a capture within the freeze says: %s", snapshot.Threads[0].Problem)
		}
		return err
	})
	check(t, err)
	p.Await("echo")
}
