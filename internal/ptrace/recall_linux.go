package ptrace

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file tells which call an arm64 thread has been stopped on its way out of.
//
// x86-64 shows that in the registers. arm64's do_signal forgets the call's number before
// the stop, and the result has overwritten the first argument. A call that the kernel
// restarts by itself is wound back already, and needs nothing. Of any other there remain the
// svc before the PC, x8, and the kernel's orig_x0, which is x0 at the thread's latest svc.
//
// That svc may have been the rt_sigreturn of a handler whose signal had ended the call.
// orig_x0 is then rubbish, and the short count or EINTR is the program's to see.

// recall fills in a call's first argument, and reports whether it is that of the svc before the PC.
func (t *tracee) recall(c *call) (ok bool) {
	if ruleFor(c.name()).rest == nil && c.result != -int64(unix.EINTR) || t.leftHandler() {
		return false
	}
	c.args[0], ok = t.firstArgument(c.number)
	return ok
}

// firstArgument reads orig_x0. PTRACE_GET_SYSCALL_INFO shows it at a stop for seccomp, which it tells by the siginfo alone.
func (t *tracee) firstArgument(number int) (uint64, bool) {
	var info unix.Siginfo
	if t.request(unix.PTRACE_GETSIGINFO, 0, unsafe.Pointer(&info)) != nil {
		return 0, false
	}
	var shown struct {
		op   uint8
		_    [3]uint64 // the PC, SP and number
		args [6]uint64
	}
	var err error
	t.watcher.do(func() {
		seccomp := unix.Siginfo{Signo: int32(unix.SIGTRAP), Code: int32(unix.SIGTRAP) | unix.PTRACE_EVENT_SECCOMP<<8}
		if t.request(unix.PTRACE_SETSIGINFO, 0, unsafe.Pointer(&seccomp)) == nil {
			err = t.request(unix.PTRACE_GET_SYSCALL_INFO, unsafe.Sizeof(shown), unsafe.Pointer(&shown))
			_ = t.request(unix.PTRACE_SETSIGINFO, 0, unsafe.Pointer(&info)) // fails only if the thread was killed
		}
	})
	if errors.Is(err, unix.EIO) {
		return t.firstArgumentInProc(number)
	}
	return shown.args[0], shown.op == unix.PTRACE_SYSCALL_INFO_SECCOMP
}

// firstArgumentInProc is for Linux before 5.3. /proc shows orig_x0 for as long as a call's
// number is set. Later kernels overwrite it when the number is (update_syscall_orig_x0_after_ptrace).
func (t *tracee) firstArgumentInProc(number int) (uint64, bool) {
	const ntSystemCall = 0x404
	setNumber := func(number int) error {
		return t.regset(unix.PTRACE_SETREGSET, ntSystemCall, binary.LittleEndian.AppendUint32(nil, uint32(number)))
	}
	if setNumber(number) != nil {
		return 0, false
	}
	shown := t.look().call
	if setNumber(-1) != nil || shown == nil {
		return 0, false
	}
	return shown.args[0], true
}

// leftHandler reports whether a signal that has a handler has been unblocked since isPastSigreturn, as the handler's return does.
func (t *tracee) leftHandler() bool {
	if t.seized.inHandlers == 0 {
		return false
	}
	return t.seized.inHandlers&^signalSet(t.read("status"), "SigBlk") != 0
}

// isPastSigreturn reports whether a running thread may be stopped, in that leftHandler will be right.
//
// Once the thread is seized, no handler starts. One that has started shows in the signal
// mask, but for the end of its rt_sigreturn. So the thread must have run a little with one mask.
func (t *tracee) isPastSigreturn() bool {
	const little = 20 * time.Microsecond
	if t.state == free {
		if t.tracer.watchAlone(t); t.state == free {
			return true // interrupt will be refused too
		}
	}
	now, first := t.activity(), &t.seized
	sameSwitches := now.sleeps == first.sleeps && now.preemptions == first.preemptions
	switch {
	case first.at.IsZero() || now.inHandlers != first.inHandlers:
	case now.sleeps != first.sleeps:
		return true
	case first.onProcessor && sameSwitches:
		return now.at.Sub(first.at) > little
	case first.onProcessor: // its time was not up to date
	case now.nanoseconds-first.nanoseconds > uint64(little):
		return true
	case !now.onProcessor:
		return false
	}
	*first = now
	return false
}
