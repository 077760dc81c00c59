package ptrace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file runs a stopped thread from one system call to the next. Unlike a
// breakpoint or a single step, that leaves nothing behind if the tracer dies.

// syscallTrap is how a system-call stop shows under PTRACE_O_TRACESYSGOOD. It is
// not a valid signal, so the kernel drops it if the tracer dies during the stop.
const syscallTrap = int32(unix.SIGTRAP) | 0x80

// Start starts a command, and returns it stopped before its first instruction.
// The caller must not wait for it until Run has returned.
func (t *Tracer) Start(cmd *exec.Cmd) (*Tracee, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Ptrace = true
	// The command must not inherit the haste that Run has given this thread.
	if priority, err := unix.Getpriority(unix.PRIO_PROCESS, os.Getpid()); err == nil {
		const bias = 20 // the call returns 20 minus the nice value
		_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), bias-priority)
	}
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", cmd.Args[0], cmp.Or(errors.Unwrap(err), err))
	}
	// Collecting the stop, rather than looking at it, discards its SIGTRAP.
	tracee := &Tracee{TID: cmd.Process.Pid, tracer: t}
	var status unix.WaitStatus
	_, err := unix.Wait4(tracee.TID, &status, unix.WALL, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(tracee.TID, &status, unix.WALL, nil)
	}
	if err != nil || !status.Stopped() {
		return nil, ErrGone
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tracees = append(t.tracees, tracee)
	tracee.Regs = tracee.regs[:8*Host().PRStatus.Words]
	return tracee, tracee.Regset(unix.PTRACE_GETREGSET, ntPRStatus, tracee.Regs)
}

// NextSyscall runs the thread until it enters or leaves a system call, and
// reloads Regs. The thread is given its Signal, and any that arrive meanwhile.
func (t *Tracee) NextSyscall() error {
	if err := Request(unix.PTRACE_SETOPTIONS, t.TID, 0, unix.PTRACE_O_TRACESYSGOOD); err != nil {
		return ErrGone
	}
	if err := t.runUntil(unix.PTRACE_SYSCALL, func(code int32) bool { return code == syscallTrap }); err != nil {
		return err
	}
	return t.Regset(unix.PTRACE_GETREGSET, ntPRStatus, t.Regs)
}

// StopAgain takes a thread from a system-call stop to one like that of Stop,
// with no instruction run. Only from there is an interrupted call restarted.
func (t *Tracee) StopAgain() error {
	switch err := Request(unix.PTRACE_INTERRUPT, t.TID, 0, 0); {
	case errors.Is(err, unix.EIO): // from Start: not seized, and no call of its own was interrupted
		return nil
	case err != nil:
		return ErrGone
	}
	return t.runUntil(unix.PTRACE_CONT, func(code int32) bool { return code>>8 == unix.PTRACE_EVENT_STOP })
}

func (t *Tracee) runUntil(request int, wanted func(code int32) bool) error {
	for {
		err := Request(request, t.TID, 0, uintptr(t.Signal))
		if t.Signal = 0; err != nil {
			return ErrGone
		}
		info, err := t.awaitStop()
		switch {
		case err != nil:
			return err
		case wanted(info.Code):
			return nil
		case info.Code>>8 != unix.PTRACE_EVENT_STOP:
			t.Signal = unix.Signal(info.Signo)
		}
	}
}

// awaitStop asks as poll does, and for the same reason. The group stop of a
// thread that was not seized has no siginfo, and comes back as zero.
func (t *Tracee) awaitStop() (info unix.Siginfo, err error) {
	for start := time.Now(); ; {
		_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(t.TID), 0, uintptr(unsafe.Pointer(&info)), 0, 0)
		if errno != unix.ESRCH {
			return info, nil
		}
		if e, err := peek(t.TID, unix.WEXITED); err != nil || e.exited() {
			t.Err = ErrGone
			return info, ErrGone
		}
		// The thread is often woken on our own processor, so sleeping beats spinning.
		nap := unix.NsecToTimespec(int64(min(time.Since(start)/4+2*time.Microsecond, time.Millisecond)))
		_ = unix.Nanosleep(&nap, nil)
	}
}
