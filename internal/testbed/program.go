package testbed

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// patience bounds every wait. It only ends a test that is failing anyway.
func patience() time.Duration {
	if Emulated() {
		return 15 * time.Minute
	}
	return 2 * time.Minute
}

// A Program is a running test program. It is killed when its test ends.
type Program struct {
	Cmd   *exec.Cmd
	PID   int
	Stdin io.WriteCloser

	t      T
	stdout *os.File
	lines  *bufio.Reader
	stderr string // a file
}

// Start runs a program and waits until it prints "ready".
func Start(t T, program string, args ...string) *Program {
	t.Helper()
	p := Launch(t, exec.Command(program, args...))
	p.Await("ready")
	return p
}

// Launch starts a command without waiting for it. Unless cmd has a directory,
// it runs in an empty one, with core dumps allowed.
func Launch(t T, cmd *exec.Cmd) *Program {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skipf("needs Linux")
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%s: %v", cmd, err)
		}
	}
	if cmd.Dir == "" {
		cmd.Dir = t.TempDir()
	}
	p := &Program{Cmd: cmd, t: t, stderr: filepath.Join(t.TempDir(), "stderr")}
	stderr, err := os.Create(p.stderr)
	check(err)
	defer stderr.Close()
	stdout, childStdout, err := os.Pipe()
	check(err)
	defer childStdout.Close()
	cmd.Stdout, cmd.Stderr = childStdout, stderr
	p.Stdin, err = cmd.StdinPipe()
	check(err)
	ownGroup(cmd)
	avoidWrap()
	check(cmd.Start())
	p.PID, p.stdout, p.lines = cmd.Process.Pid, stdout, bufio.NewReader(stdout)
	t.Cleanup(p.Kill)
	return p
}

// Arg returns the PID as a command-line argument.
func (p *Program) Arg() string { return strconv.Itoa(p.PID) }

// Await reads standard output up to a line that starts with prefix, and returns the rest of that line.
func (p *Program) Await(prefix string) string {
	p.t.Helper()
	_ = p.stdout.SetReadDeadline(time.Now().Add(patience()))
	var seen strings.Builder
	for {
		line, err := p.lines.ReadString('\n')
		if rest, ok := strings.CutPrefix(line, prefix); ok && err == nil {
			return strings.TrimSpace(rest)
		}
		seen.WriteString(line)
		if err != nil {
			p.t.Fatalf("%s: waiting for %q: %v\n%s%s", p.Cmd, prefix, err, &seen, Read(p.t, p.stderr))
		}
	}
}

// Signal sends the program a signal.
func (p *Program) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.Cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("%s: %v", p.Cmd, err)
	}
}

// Kill ends the program and its descendants now.
func (p *Program) Kill() {
	if p.Cmd.ProcessState == nil {
		killGroup(p.PID)
		_ = p.Cmd.Wait()
	}
	p.stdout.Close()
}

// Gcore dumps the program with gdb, leaves it running, and returns the core's path.
func (p *Program) Gcore() string {
	p.t.Helper()
	core := filepath.Join(p.t.TempDir(), "core")
	Run(p.t, "gdb", "-nx", "-batch", "--readnever", "-iex", "set auto-solib-add off", "-p", p.Arg(), "-ex", "gcore "+core)
	return core
}

// Crash sends a fatal signal, or with nil awaits the program's own crash, and
// returns the path of the core that the kernel writes.
func (p *Program) Crash(signal os.Signal) string {
	p.t.Helper()
	pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern")
	if len(pattern) > 0 && !strings.HasPrefix(string(pattern), "core") { // which is also the default of a kernel without sysctl
		Missing(p.t, "kernel.core_pattern=core")
	}
	if signal != nil {
		p.Signal(signal)
	}
	_ = p.Cmd.Wait()
	cores, _ := filepath.Glob(filepath.Join(p.Cmd.Dir, "core*"))
	if len(cores) == 0 {
		Missing(p.t, "a hard limit that allows core dumps (ulimit -Hc)")
	}
	return cores[0]
}

// Eventually waits until a condition holds.
func Eventually(t T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience()); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
