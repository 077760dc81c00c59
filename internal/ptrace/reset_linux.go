package ptrace

import (
	"time"

	"golang.org/x/sys/unix"
)

// A TCP socket tells of a broken connection once, to the first call that moves nothing. When
// that is a step, the program's next call would find EPIPE and SIGPIPE, or the end of the
// stream. This file follows the thread into that call, and gives it the error instead.

// A takenError is one that a step has taken from a socket. Its zero value is none.
type takenError struct {
	fd     uint64
	result int64
	at     time.Time
	stage  stage
}

// A stage is where a thread is that is owed an error.
type stage int

const (
	inOwnCode stage = iota
	inOtherCall
	inOwedCall
)

// noteError takes the result of a step that failed.
func (t *tracee) noteError(result int64) {
	if t.cut.result <= 0 || result == failure(unix.EPIPE) || result == failure(unix.EAGAIN) {
		return
	}
	for fd, f := range t.cut.files {
		if f.kind == stream && !f.local {
			t.taken = takenError{fd: fd, result: result}
		}
	}
}

// errorPatience is how long a thread is followed that does not come back to the socket.
const errorPatience = 100 * time.Millisecond

// trail lets a stopped thread run from call to call, and reports whether it is owed an error.
func (t *tracee) trail() bool {
	if t.taken.result == 0 {
		return false
	}
	if t.taken.at.IsZero() {
		t.taken.at = time.Now()
	}
	if time.Since(t.taken.at) > errorPatience || t.resume(unix.PTRACE_SYSCALL) != nil {
		t.taken = takenError{}
		return false
	}
	t.state, t.cut, t.wasGated, t.taken.stage = seized, nil, false, inOwnCode
	return true
}

// giveError takes a trailed thread's stop on its way into a call, or out.
func (t *tracee) giveError() {
	regs, err := t.load()
	if err != nil {
		return // it was killed
	}
	c, taken := call{number: regs.callNumber()}, &t.taken
	switch stage := taken.stage; {
	case stage == inOtherCall:
		taken.stage = inOwnCode
	case stage == inOwedCall:
		if result := int64(regs.Word(resultWord())); result == 0 || result == failure(unix.EPIPE) {
			regs.SetWord(resultWord(), uint64(taken.result))
			_ = t.store(regs)
			t.dropSIGPIPE(result)
		}
		*taken = takenError{}
	case ruleFor(c.name()).rest != nil && uint64(uint32(regs.Get(Host().SyscallArgs[0]))) == taken.fd:
		taken.stage = inOwedCall
	case mayComeBetween(c.name()):
		taken.stage = inOtherCall
	default:
		*taken = takenError{}
	}
	// This stop has used up any order to stop. A detach from here would end a call that has just begun, with no one to finish it.
	if t.state != seized || taken.result == 0 {
		t.state = seized
		t.interrupt()
	}
	if taken.result == 0 {
		_ = t.resume(unix.PTRACE_CONT)
	} else {
		_ = t.resume(unix.PTRACE_SYSCALL)
	}
}

// mayComeBetween names what runtimes do between two transfers. No stop harms these.
func mayComeBetween(name string) bool {
	switch name {
	case "futex", "poll", "ppoll", "select", "pselect6", "brk", "mmap", "munmap", "mprotect", "madvise", "clock_gettime":
		return true
	}
	return false
}
