package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// A setting is a way to run sonde and its target.
type setting struct {
	name    string
	user    *syscall.Credential
	noPerf  bool
	dir     string // readable by that user
	random  *rand.Rand
	longest map[string]time.Duration // of each command's undisturbed runs
}

// harmTools returns a directory in which any user finds sonde and the workloads.
func harmTools(t *testing.T) string {
	dir, err := os.MkdirTemp("", "sonde-harm")
	if err == nil {
		t.Cleanup(func() { os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	for name, path := range map[string]string{
		"sonde":   testbed.Need(t, "sonde"),
		"calls":   testbed.CallsTarget(t),
		"awkward": testbed.Compile(t, "gcc", "awkward", "-pthread", testbed.Workload(t, "profile", "awkward.c")),
	} {
		testbed.Write(t, dir, name, string(testbed.Read(t, path)))
	}
	return dir
}

// eachSetting runs a test as the caller, with perf events denied, and for root also as an ordinary user.
func eachSetting(t *testing.T, test func(*testing.T, *setting)) {
	dir := harmTools(t)
	settings := []*setting{{name: "caller"}, {name: "no perf", noPerf: true}}
	if nobody := (&syscall.Credential{Uid: 65534, Gid: 65534}); os.Getuid() == 0 {
		settings[0].name = "root"
		settings = append(settings, &setting{name: "user", user: nobody})
		if testbed.Rounds(0, 1) > 0 {
			settings = append(settings, &setting{name: "user with no perf", user: nobody, noPerf: true})
		}
	}
	for i, s := range settings {
		s.dir, s.random, s.longest = dir, rand.New(rand.NewPCG(uint64(i), 1)), map[string]time.Duration{}
		t.Run(s.name, func(t *testing.T) {
			if !testbed.Emulated() {
				t.Parallel()
			}
			test(t, s)
		})
	}
}

func (s *setting) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.user, Setpgid: true}
	return cmd
}

// liveCommands are all the ways to look at a process. One of the traces has its probes right where calls return.
func liveCommands(function string) []string {
	return []string{
		"stack PID", "profile PID --duration 30ms", "profile PID --duration 30ms --method pause --rate 1000 --wall",
		"trace PID read write recv send epoll_wait --duration 5ms", "trace PID " + function + " --stacks 3 --duration 20ms",
	}
}

// look runs a command. With a signal it sends that to sonde's group at a random
// moment, and after a stop signal wants the target to be let go while sonde stays suspended.
func (s *setting) look(t *testing.T, command string, target *testbed.Program, signal syscall.Signal) error {
	args := append([]string{filepath.Join(s.dir, "sonde")}, strings.Fields(strings.Replace(command, "PID", target.Arg(), 1))...)
	if s.noPerf {
		args = append([]string{filepath.Join(s.dir, "awkward"), "noperf"}, args...)
	}
	var stderr bytes.Buffer
	cmd, began := s.command(args[0], args[1:]...), time.Now()
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if signal != 0 {
		// Half of the signals come while a thread is traced.
		time.Sleep(time.Duration(s.random.Int64N(int64(s.longest[command]) + 1)))
		for aim := s.random.IntN(2) == 0; aim && !target.Traced() && time.Since(began) < s.longest[command]; {
			time.Sleep(500 * time.Microsecond)
		}
		_ = syscall.Kill(-cmd.Process.Pid, signal)
		testbed.Eventually(t, command+" lets go", func() bool { return !target.Traced() })
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGCONT)
	}
	err := cmd.Wait()
	if target.AwaitHelpersEnd(t); signal == 0 {
		s.longest[command] = time.Since(began)
	}
	// So short a profile may find no thread on a processor, and says so.
	if err == nil || signal == syscall.SIGKILL || strings.Contains(stderr.String(), "no samples") {
		return nil
	}
	return fmt.Errorf("%s, with signal %d: %w\n%s", command, signal, err, &stderr)
}

// signalFor leaves the first round undisturbed, to learn how long a command takes.
func signalFor(round int) syscall.Signal {
	return [...]syscall.Signal{0, syscall.SIGKILL, syscall.SIGTSTP, syscall.SIGKILL, syscall.SIGSTOP}[round%5]
}

func TestNoCommandHarmsAnyCall(t *testing.T) {
	eachSetting(t, func(t *testing.T, s *setting) {
		target := testbed.LaunchCalls(t, s.command(filepath.Join(s.dir, "calls"), fmt.Sprint((testbed.LongWait()/15).Microseconds())))
		for round := range testbed.Rounds(5, 200) {
			for _, command := range liveCommands("work") {
				if err := s.look(t, command, target, signalFor(round)); err != nil {
					t.Error(err)
				}
			}
			if round%20 == 19 {
				target.WantUnharmed()
				t.Logf("no harm in %d rounds", round+1)
			}
		}
		target.WantUnharmed()
	})
}

// TestOthersProgramsLoseNoByte uses two programs that take a short count for a whole one.
func TestOthersProgramsLoseNoByte(t *testing.T) {
	const block, blocks = 4 << 20, 25
	programs := [][]string{
		{testbed.Need(t, "dd"), "if=/dev/urandom", fmt.Sprint("bs=", block), fmt.Sprint("count=", blocks)},
		{testbed.NeedFile(t, "/usr/bin/python3", "python3"), "-u", "-c", fmt.Sprintf("import sys\nfor _ in range(%d): sum(range(100000)); sys.stdout.write('x' * %d)", blocks, block)},
	}
	eachSetting(t, func(t *testing.T, s *setting) {
		commands, looks := liveCommands("write"), 0
		for run := 0; run < len(programs) || looks < testbed.Rounds(10, 300); run++ {
			program := programs[run%len(programs)]
			cmd := s.command(program[0], program[1:]...)
			out, err := cmd.StdoutPipe()
			if err == nil {
				err = cmd.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			arrived := make(chan int64, 1)
			go func() {
				n, _ := io.Copy(io.Discard, out)
				arrived <- n
			}()
			// A look fails if the program ends meanwhile.
			for target := (&testbed.Program{PID: cmd.Process.Pid}); len(arrived) == 0; looks++ {
				if err := s.look(t, commands[looks%len(commands)], target, signalFor(looks/len(commands))); err != nil {
					t.Log(err)
				}
			}
			if n, err := <-arrived, cmd.Wait(); n != block*blocks || err != nil {
				t.Fatalf("%s wrote %d bytes of %d: %v", program[0], n, block*blocks, err)
			}
		}
	})
}
