package ptrace

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// helperName is argv[0] of the helper. Its argument is the process to trace, and its standard input the socket.
const helperName = "sonde-helper"

// init turns this program into the helper, if that is what it was started as.
// So any program that imports sonde has one, and neither its main nor any package that imports this one runs there.
func init() {
	if len(os.Args) > 3 && os.Args[0] == helperName && os.Args[1] == parentFlag {
		if gainedPrivileges() {
			os.Exit(2)
		}
		beParent(os.Args[2], os.Args[3:])
		syscall.Exit(0)
	}
	if len(os.Args) != 2 || os.Args[0] != helperName {
		return
	}
	// A binary with file capabilities must not lend them to whoever starts it so.
	pid, err := strconv.Atoi(os.Args[1])
	if noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); err != nil || noNewPrivileges != 1 {
		os.Exit(2)
	}
	standApart()
	serve(0, os.Getppid(), pid) // on the main thread, to which init is locked
	syscall.Exit(0)
}

// standApart is for the helper, which ends by itself when sonde has, and it has finished what it began.
func standApart() {
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGTSTP)
	if unix.Getpgrp() == os.Getpid() {
		_ = unix.Setpriority(unix.PRIO_PGRP, 0, -20) // as hurry does, for the threads of Go's scheduler too
	}
	// With the privilege, it is also spared when its cgroup runs out of memory and is killed whole.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
}

// A Helper is the process that traces one target for sonde. The zero Helper starts at its first use.
type Helper struct {
	mu     sync.Mutex
	socket *os.File
	in     []byte
}

// Close lets the helper end, once it has finished any call that it cut.
func (h *Helper) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hangUp()
}

func (h *Helper) hangUp() {
	if h.socket != nil {
		h.socket.Close()
		h.socket, h.in = nil, nil
	}
}

// Start starts the helper, unless it runs.
func (h *Helper) Start(pid int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.start(pid)
}

func (h *Helper) start(pid int) error {
	if h.socket != nil {
		return nil
	}
	allowed, err := h.connect(func(socket int) error { return spawn(socket, pid) })
	if p := parent.Load(); err == nil && !allowed && p != nil {
		h.hangUp()
		_, err = h.connect(func(socket int) error { return p.lend(socket, pid) })
	}
	if err != nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return ErrGone
	} else if err != nil {
		return fmt.Errorf("cannot start the helper process without which no thread is stopped: %w", err)
	}
	return nil
}

// connect gives one end of a socket to start, and reports whether what answers may trace the process.
func (h *Helper) connect(start func(socket int) error) (allowed bool, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	h.socket = os.NewFile(uintptr(ends[0]), helperName)
	err = start(ends[1])
	if _ = unix.Close(ends[1]); err != nil {
		h.hangUp()
		return false, err
	}
	a := h.ask(&order{op: opHello})
	return a.flag, a.err
}

func spawn(socket, pid int) error {
	if info, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie"
	}) {
		return errors.New("sonde is loaded into another program, which cannot be run as the helper")
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	started := make(chan error)
	onDisposableThread(func() {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // the helper checks
		child, err := syscall.ForkExec("/proc/self/exe", []string{helperName, strconv.Itoa(pid)}, &syscall.ProcAttr{
			Dir: "/", Env: os.Environ(), Files: []uintptr{uintptr(socket), null.Fd(), null.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
		if started <- err; err == nil {
			go collectHelper(child)
		}
	})
	return <-started
}

func collectHelper(pid int) {
	if child, err := os.FindProcess(pid); err == nil {
		_, _ = child.Wait()
	}
}

// errHelperLost is why an order has no answer.
var errHelperLost = errors.New("sonde's helper process has ended, or does not answer")

// ask gives an order and waits for the answer. After errHelperLost, the next hold starts another helper.
func (h *Helper) ask(o *order) *answer {
	const slack = time.Minute // beyond any wait of the helper's own
	if h.socket == nil {
		return &answer{err: errHelperLost}
	}
	fd, a := int(h.socket.Fd()), new(answer)
	var err error
	for out := appendFrame(nil, o); len(out) > 0 && (err == nil || errors.Is(err, unix.EINTR)); {
		var n int
		n, err = unix.SendmsgN(fd, out, nil, nil, unix.MSG_NOSIGNAL)
		out = out[max(n, 0):]
	}
	for err == nil || errors.Is(err, unix.EINTR) {
		var n int
		if n, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int((o.patience + slack).Milliseconds())); n > 0 {
			h.in = slices.Grow(h.in, 16<<10)
			n, err = unix.Read(fd, h.in[len(h.in):cap(h.in)])
		}
		if n == 0 && err == nil {
			break
		}
		h.in = h.in[:len(h.in)+max(n, 0)]
		if _, ok := cutFrame(h.in, a); ok {
			h.in = h.in[:0]
			return a
		}
	}
	h.hangUp()
	return &answer{err: errHelperLost}
}

// Guard has a word of one of this process's files zeroed whenever this process is
// suspended or dead, so that threads which wait on the word go on.
func (h *Helper) Guard(file *os.File, offset int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// If this fails, the threads have a deadline of their own.
	h.ask(&order{op: opGuard, addr: uint64(offset), path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())})
}
