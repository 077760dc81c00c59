package ptrace

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/procfs"
)

// Under Yama's ptrace_scope 1 a process may trace only its descendants, and a command that sonde
// starts is the helper's sibling. So there the helper starts the command, and stays as its parent.
// Sonde sends it a socket for each process to trace, and it sends back the command's PID and status.

// parentFlag follows helperName, and is followed by the command's path and arguments. The socket is parentSocket.
const (
	parentFlag   = "--"
	parentSocket = 3
)

// yamaScope returns the ptrace_scope that binds this process. CAP_SYS_PTRACE overrides all but 3.
func yamaScope() int {
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	scope, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if scope == 1 || scope == 2 {
		if status, _ := os.ReadFile("/proc/self/status"); procfs.Number(status, "CapEff", 16)&(1<<unix.CAP_SYS_PTRACE) != 0 {
			return 0
		}
	}
	return scope
}

func onlyDescendants() bool { return yamaScope() == 1 }

// explainTraceMe returns nil unless Yama is why a command could not be started as a tracee.
func explainTraceMe(err error) error {
	switch scope := yamaScope(); {
	case !errors.Is(err, unix.EPERM) || scope < 2:
		return nil
	case scope == 2:
		return advice.Errorf("Yama restricts tracing (kernel.yama.ptrace_scope is 2); run sonde with sudo, or give it CAP_SYS_PTRACE")
	}
	return errors.New("all tracing is forbidden until the next boot (kernel.yama.ptrace_scope is 3)")
}

// gainedPrivileges reports whether this binary has capabilities or a set-ID bit, which it must not lend to whoever starts it.
func gainedPrivileges() bool {
	const atSecure = 23
	vector, _ := unix.Auxv()
	return !slices.Contains(vector, [2]uintptr{atSecure, 0})
}

// NeedsParent reports whether the threads of a command can be stopped only if StartBelowHelper starts it.
func NeedsParent() bool { return onlyDescendants() && !gainedPrivileges() }

// A Parent is a helper that has started a command.
type Parent struct {
	// PID is the command's, until Close.
	PID    int
	socket *os.File
}

// parent is the latest, to which a Helper turns if its own process is refused.
var parent atomic.Pointer[Parent]

// StartBelowHelper starts a command as a helper's child. Its standard streams must be files, and it can have no others.
func StartBelowHelper(cmd *exec.Cmd) (*Parent, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err = cmp.Or(cmd.Err, err); err != nil {
		return nil, err
	}
	p, theirs := &Parent{socket: os.NewFile(uintptr(ends[0]), helperName)}, os.NewFile(uintptr(ends[1]), helperName)
	helper := &exec.Cmd{
		Path: "/proc/self/exe", Args: slices.Concat([]string{helperName, parentFlag, cmd.Path}, cmd.Args),
		Env: cmd.Env, Dir: cmd.Dir, Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, ExtraFiles: []*os.File{theirs},
	}
	err = helper.Start()
	if theirs.Close(); err == nil {
		go collectHelper(helper.Process.Pid)
		p.PID, err = p.receive()
	}
	if p.PID < 0 {
		err = &os.PathError{Op: "exec", Path: cmd.Path, Err: unix.Errno(-p.PID)}
	}
	if err != nil {
		p.socket.Close()
		return nil, err
	}
	parent.Store(p)
	return p, nil
}

func (p *Parent) receive() (int, error) {
	var word [4]byte
	if _, err := io.ReadFull(p.socket, word[:]); err != nil {
		return 0, errHelperLost
	}
	return int(int32(binary.LittleEndian.Uint32(word[:]))), nil
}

// Wait returns the command's exit code as a shell gives it. If the helper has been killed, it gives that for the command's end.
func (p *Parent) Wait() int {
	code, err := p.receive()
	if err != nil {
		return bySignal + int(unix.SIGKILL)
	}
	return code
}

const bySignal = 128

// Close lets the helper collect the command, and end.
func (p *Parent) Close() {
	parent.CompareAndSwap(p, nil)
	p.socket.Close()
}

// lend has the helper serve a socket.
func (p *Parent) lend(socket, pid int) error {
	return unix.Sendmsg(int(p.socket.Fd()), binary.LittleEndian.AppendUint32(nil, uint32(pid)), unix.UnixRights(socket), nil, unix.MSG_NOSIGNAL)
}

// ownCommand is the child of a helper that is a Parent.
var ownCommand int

// beParent is the helper's side.
func beParent(path string, argv []string) {
	send := func(n int) {
		_ = unix.Send(parentSocket, binary.LittleEndian.AppendUint32(nil, uint32(n)), unix.MSG_NOSIGNAL) // sonde may be gone
	}
	unix.CloseOnExec(parentSocket)
	owner := os.Getppid()
	command, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if errno, failed := errors.AsType[unix.Errno](err); failed {
		send(-int(errno))
		return
	}
	// The command stays in sonde's group, where job control reaches it, and has the signals and streams to itself.
	ownCommand = command
	_ = unix.Setpgid(0, 0)
	standApart()
	if null, err := unix.Open(os.DevNull, unix.O_RDWR, 0); err == nil {
		for fd := range 3 {
			_ = unix.Dup3(null, fd, 0)
		}
	}
	send(command)
	go func() { send(AwaitExit(command)) }()

	var servers sync.WaitGroup
	for {
		word, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4))
		_, used, _, _, err := unix.Recvmsg(parentSocket, word, control, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || used < unix.CmsgLen(4) {
			break
		}
		socket := int(binary.LittleEndian.Uint32(control[unix.CmsgLen(0):]))
		servers.Add(1)
		onDisposableThread(func() {
			defer servers.Done()
			serve(socket, owner, int(binary.LittleEndian.Uint32(word)))
		})
	}
	servers.Wait()
	_, _ = unix.Wait4(command, nil, unix.WNOHANG, nil)
}

// AwaitExit returns a child's exit code as a shell gives it, and leaves it to be collected.
// A plain wait would also return for, and swallow, the stops of this process's own ptrace.
func AwaitExit(pid int) int {
	const cldExited = 1
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGCHLD)
	defer signal.Stop(signals)
	for {
		switch e, err := peek(pid, unix.WEXITED); {
		case err != nil, e.exited() && e.code == cldExited:
			return int(e.status)
		case e.exited():
			return bySignal + int(e.status)
		}
		<-signals
	}
}

// admitHelper has a command from Start let this process's descendants trace it.
func (t *tracee) admitHelper() error {
	tr, stub, code := t.tracer, t.regs.PC()&^uint64(os.Getpagesize()-1), make([]byte, StubSize)
	if err := tr.read(stub, code); err != nil {
		return err
	}
	tr.loan = loan{thread: t, stub: stub}
	defer tr.endLoan()
	_, err := tr.makeCalls([]Call{{Number: unix.SYS_PRCTL, Args: [6]uint64{unix.PR_SET_PTRACER, uint64(os.Getpid())}}})
	return cmp.Or(err, tr.write(stub, code))
}
