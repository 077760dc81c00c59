package ptrace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/process/arch"
)

// This file has a thread make system calls for sonde, in a stub of a few instructions. The tracer
// stops it after the first, and puts everything back itself. The rest does that if the tracer is killed.

// A stub is the part of a loan that differs by architecture.
type stub interface {
	// place writes the stub.
	place() error
	// aim readies the thread for a call, and returns how many system-call stops lie ahead.
	aim(Call) (stops int, err error)
	// restore gives a stopped thread its registers and its signal mask back.
	restore() error
}

func (t *tracee) stubAt(addr, mask uint64) stub {
	if Host() == arch.ARM64 {
		return &arm64Stub{tracee: t, addr: addr, mask: mask}
	}
	return &amd64Stub{t, addr, mask}
}

// The stub's layout.
const (
	stubPC     = 128
	StubMask   = 136
	StubString = 144
	stubMagic  = 184
	StubSize   = 192
	// StubMagic ends a stub.
	StubMagic = "sonde\x00\x00\x01"
)

// A loan is the thread that makes a hold's calls.
type loan struct {
	thread *tracee
	stub   uint64
	// placed is set while the thread is in the stub.
	placed stub
	// closing are the descriptors that the calls have opened.
	closing []Call
}

// borrow picks the thread. If all sleep in calls that a stop would harm, it waits for one to return.
func (tr *tracer) borrow(patience time.Duration) (*tracee, error) {
	var waiting *tracee
	for start := time.Now(); time.Since(start) < patience || waiting != nil && time.Since(start) < stepPatience; nap(start) {
		for _, t := range tr.traced {
			t.poll()
		}
		i := slices.IndexFunc(tr.traced, func(t *tracee) bool { return t.state == stopped && t.signal == 0 })
		if i < 0 {
			i = slices.IndexFunc(tr.traced, func(t *tracee) bool { return t.state == stopped })
		}
		switch {
		case i >= 0:
			tr.loan.thread = tr.traced[i]
			return tr.loan.thread, tr.loan.thread.checkDispatch()
		case tr.ownerAway():
			return nil, ErrLapsed
		case !slices.ContainsFunc(tr.traced, func(t *tracee) bool { return t.state != dead && t.state != free }):
			return nil, ErrGone
		case waiting == nil || waiting.state != interrupted:
			tr.began = time.Now() // no thread has been kept waiting
			if waiting = tr.wakeable(); waiting != nil {
				waiting.interrupt()
			}
		}
	}
	where := "a call"
	if i := slices.IndexFunc(tr.traced, func(t *tracee) bool { return t.wasGated }); i >= 0 {
		where = tr.traced[i].asleep.String()
	}
	return nil, advice.Errorf("sonde needs one thread of process %d to make system calls, but for %v each has waited in a call that a stop could end early, such as %s with a timeout or half done; try again while the process is active",
		tr.pid, patience, where)
}

func (tr *tracer) wakeable() *tracee {
	for _, t := range tr.traced {
		if t.state == seized && (t.spins() || t.look().mayWake()) {
			return t
		}
	}
	return nil
}

func (tr *tracer) dispatchError() error {
	return fmt.Errorf("process %d uses syscall user dispatch, as Wine does, which would turn the system calls that sonde has it make into SIGSYS", tr.pid)
}

// checkDispatch needs Linux 6.4. Before that, makeCall finds out.
func (t *tracee) checkDispatch() error {
	var config struct{ mode, _, _, _ uint64 }
	if t.request(unix.PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG, unsafe.Sizeof(config), unsafe.Pointer(&config)) == nil && config.mode != 0 {
		return t.tracer.dispatchError()
	}
	return nil
}

// filters reads a stopped thread's seccomp programs, as far as the tracer may.
func (t *tracee) filters() (programs [][]byte, whole bool) {
	if procfs.Field(t.read("status"), "Seccomp") != "2" {
		return nil, true
	}
	for {
		program := make([]byte, unix.BPF_MAXINSNS*unix.SizeofSockFilter)
		var n uintptr
		var errno unix.Errno
		t.watcher.do(func() {
			n, _, errno = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SECCOMP_GET_FILTER, uintptr(t.tid), uintptr(len(programs)), uintptr(unsafe.Pointer(&program[0])), 0, 0)
		})
		if errno != 0 {
			return programs, errno == unix.ENOENT
		}
		programs = append(programs, program[:n*unix.SizeofSockFilter])
	}
}

// makeCalls makes calls until one fails. The thread stays in the stub for any more: to give it back costs as much as several calls.
func (tr *tracer) makeCalls(calls []Call) (results []uint64, err error) {
	l := &tr.loan
	t := l.thread
	if t == nil || t.state != stopped {
		return nil, ErrGone
	}
	t.watcher.do(func() {
		if l.placed == nil {
			l.placed, err = t.placeStub(l.stub)
		}
		for i := 0; i < len(calls) && err == nil; i++ {
			var result uint64
			if result, err = t.makeCall(calls[i], l.placed, l.stub); err != nil {
				break
			}
			if results = append(results, result); calls[i].Opens {
				l.closing = append(l.closing, Call{Number: unix.SYS_CLOSE, Args: [6]uint64{result}})
			}
		}
	})
	if t.state != stopped {
		l.placed = nil // a thread that is stuck finds its own way back through the stub
	}
	return results, err
}

func (t *tracee) placeStub(addr uint64) (stub, error) {
	var mask uint64
	if err := cmp.Or(t.abortRestartableSequence(), t.request(unix.PTRACE_GETSIGMASK, 8, unsafe.Pointer(&mask))); err != nil {
		return nil, err
	}
	s := t.stubAt(addr, mask)
	if err := s.place(); err != nil {
		return nil, err
	}
	return s, nil
}

// leaveStub gives the thread back as it was, if it is in the stub.
func (l *loan) leaveStub() (err error) {
	if l.placed != nil {
		l.thread.watcher.do(func() { err = l.thread.giveBack(l.placed, l.stub) })
		l.placed = nil
	}
	return err
}

func (t *tracee) makeCall(c Call, s stub, addr uint64) (uint64, error) {
	if c.String != "" {
		if err := t.write(addr+StubString, append([]byte(c.String), 0)); err != nil {
			return 0, err
		}
	}
	stops, err := s.aim(c)
	// A blocked SIGSYS would lose its handler if syscall user dispatch raised it.
	err = cmp.Or(err, t.setMask(^signalBit(unix.SIGSYS)))
	const sysUserDispatch = 2
	for ; stops > 0 && err == nil; stops-- { // in, and out
		err = t.runUntil(unix.PTRACE_SYSCALL, stepPatience, func(s stop) bool { return s.atSyscall() || t.signal == unix.SIGSYS && s == sysUserDispatch })
		if t.signal == unix.SIGSYS {
			t.signal = 0
			return 0, t.tracer.dispatchError()
		}
	}
	regs := t.regs
	if err == nil {
		regs, err = t.load()
	}
	const mostErrno = 4095
	result := regs.Word(resultWord())
	if err == nil && -result-1 < mostErrno {
		err = unix.Errno(-result)
	}
	if err != nil {
		return 0, fmt.Errorf("process %d: %s: %w", t.tracer.pid, c.Name(), err)
	}
	return result, nil
}

func (t *tracee) giveBack(s stub, addr uint64) error {
	// Only from a stop like the first is an interrupted call restarted. A command from Start is not seized, and has none.
	err := t.command(unix.PTRACE_INTERRUPT, 0)
	if err == nil {
		err = t.runUntil(unix.PTRACE_CONT, stepPatience, func(s stop) bool { return s.event() == unix.PTRACE_EVENT_STOP })
	}
	if err != nil && !errors.Is(err, unix.EIO) {
		return err
	}
	if err := s.restore(); err != nil {
		return err
	}
	return t.write(addr, make([]byte, StubSize))
}

func (tr *tracer) endLoan() {
	if len(tr.loan.closing) > 0 {
		_, _ = tr.makeCalls(tr.loan.closing) // it fails only if the thread is gone or stuck
	}
	_ = tr.loan.leaveStub() // and so does this
	tr.loan = loan{}
}

func (t *tracee) setMask(mask uint64) error {
	return t.request(unix.PTRACE_SETSIGMASK, 8, unsafe.Pointer(&mask))
}

// abortRestartableSequence does for a thread stopped in an rseq critical section
// what the kernel would do on resuming it there, and will not once it has run elsewhere.
func (t *tracee) abortRestartableSequence() error {
	var config struct {
		area uint64
		_    [4]uint32
	}
	if t.request(unix.PTRACE_GET_RSEQ_CONFIGURATION, unsafe.Sizeof(config), unsafe.Pointer(&config)) != nil || config.area == 0 {
		return nil //nolint:nilerr // a kernel before 5.13 cannot tell
	}
	section := t.words(t.words(config.area+8, 1)[0], 4)
	start, length, abort := section[1], section[2], section[3]
	if t.regs.PC()-start >= length {
		return nil
	}
	t.regs.Jump(abort)
	return t.store(t.regs)
}
