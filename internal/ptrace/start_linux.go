package ptrace

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Command is a process that has yet to run any code of its own. Only its parent
// can trace it from the start, so no helper does; it has no call that a stop could cut.
type Command struct {
	*Hold
	thread *tracee
}

// Start starts a command, and calls fn with it stopped before its first instruction.
// If fn fails, the command is killed. The caller must not wait for it until Start has returned.
func Start(cmd *exec.Cmd, fn func(*Command) error) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Ptrace = true
	done := make(chan error)
	onDisposableThread(func() {
		if err := cmd.Start(); err != nil {
			done <- fmt.Errorf("cannot run %s: %w", cmd.Args[0], cmp.Or(explainTraceMe(err), errors.Unwrap(err), err))
			return
		}
		hurry()
		done <- follow(cmd.Process.Pid, fn)
	})
	return <-done
}

func follow(pid int, fn func(*Command) error) error {
	// Collecting the stop, rather than looking at it, discards its SIGTRAP.
	var status unix.WaitStatus
	_, err := unix.Wait4(pid, &status, unix.WALL, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, unix.WALL, nil)
	}
	if err != nil || !status.Stopped() {
		return ErrGone
	}
	tr, err := newTracer(pid)
	if err != nil {
		return err
	}
	defer tr.close()
	t := tr.thread(pid)
	t.state, tr.holding = stopped, true
	tr.track(t)
	command := &Command{&Hold{ask: (&server{tracer: tr}).obey, pid: pid}, t}
	_, err = command.run(func(*Hold) (err error) {
		if t.regs, err = t.load(); err == nil {
			err = t.command(unix.PTRACE_SETOPTIONS, unix.PTRACE_O_TRACESYSGOOD)
		}
		if err == nil && onlyDescendants() {
			err = t.admitHelper()
		}
		if err == nil {
			err = fn(command)
		}
		if err != nil {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		return err
	})
	return err
}

// Thread returns the command's one thread as it is now.
func (c *Command) Thread() Thread { return reports([]*tracee{c.thread})[0] }

// NextSyscall runs the command until it enters or leaves a system call.
func (c *Command) NextSyscall() (err error) {
	if err = c.thread.runUntil(unix.PTRACE_SYSCALL, time.Minute, stop.atSyscall); err == nil {
		c.thread.regs, err = c.thread.load()
	}
	return err
}
