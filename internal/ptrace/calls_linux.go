package ptrace

import "golang.org/x/sys/unix"

// A rule says what a stop does to a system call. The zero rule is that of an
// unknown call: a thread that sleeps in it must not be woken.
type rule struct {
	// mayWake reports whether a thread that sleeps in the call can be stopped, and
	// go back to it with nothing lost: no partial count, and no time that has run.
	mayWake func(*call) bool
	// rest gives the next step of a call that a stop has ended early with a count.
	rest func(*call) *step
	// timeout is for a call that forgets how long it has waited.
	timeout func(*call) timeout
}

// ruleFor is the table, by the names that x86-64 and arm64 share. Each row names
// the functions of Linux 6.12 that look for a pending signal.
//
// Any call that a stop ends with EINTR has done nothing yet, and is made again;
// see undoEINTR. That starts a relative timeout over, so a thread is stopped only if
// it can have but just entered the call. For one that a signal wakes, see keepDeadline.
func ruleFor(name string) rule {
	switch name {
	// The kernel resumes these with the same deadline: it keeps a restart block
	// (futex_wait, do_nanosleep, do_sys_poll), writes back the time that is left
	// (poll_select_finish), or the deadline is absolute or absent.
	case "futex", "futex_wait", "futex_waitv", "nanosleep", "clock_nanosleep", "restart_syscall",
		"poll", "ppoll", "select", "pselect6", "pause", "rt_sigsuspend", "wait4", "waitid",
		"flock", "msgsnd", "msgrcv", "mq_timedsend", "mq_timedreceive", "semop":
		return rule{mayWake: always}

	// These fail with EINTR, and forget how long they have waited (ep_poll, do_sigtimedwait, __do_semtimedop).
	case "epoll_wait", "epoll_pwait":
		return rule{mayWake: func(c *call) bool { return int32(c.args[3]) < 0 }, timeout: epollTimeout}
	case "epoll_pwait2":
		return rule{mayWake: func(c *call) bool { return c.args[3] == 0 }, timeout: timespecIn(3, 0)}
	case "semtimedop":
		return rule{mayWake: func(c *call) bool { return c.args[3] == 0 }, timeout: timespecIn(3, failure(unix.EAGAIN))}
	case "rt_sigtimedwait":
		return rule{mayWake: func(c *call) bool { return c.args[2] == 0 }, timeout: timespecIn(2, failure(unix.EAGAIN))}

	// A socket's calls do the same if it has a timeout (sock_intr_errno). A second
	// connect reports its timeout by another number (__inet_stream_connect).
	case "accept", "accept4":
		return rule{mayWake: reads{}.takesFirstByte, timeout: readTimeout}
	case "connect":
		return rule{rest: restOfConnect, timeout: connectTimeout}

	// A read returns what it has. That is too little if it was to wait for more:
	// MSG_WAITALL and SO_RCVLOWAT (tcp_recvmsg_locked, unix_stream_read_generic), a
	// terminal's VMIN (n_tty_read), and the endless devices (read_zero, get_random_bytes_user).
	case "read", "pread64":
		return reads{data: buffer}.rule()
	case "readv", "preadv":
		return reads{data: vector}.rule()
	case "preadv2":
		return reads{data: vector, flags: rwFlags}.rule()
	case "recvfrom":
		return reads{data: buffer, flags: messageFlags(3)}.rule()
	case "recvmsg":
		return reads{data: message, flags: messageFlags(2)}.rule()
	case "getrandom":
		return rule{rest: func(c *call) *step { return c.restOfBuffer(0, c.args[1]) }}

	// A blocking write to a pipe, a stream or a terminal returns what it has
	// written (pipe_write, sk_stream_wait_memory, sock_alloc_send_pskb,
	// iterate_tty_write). One to a file heeds only fatal signals (generic_perform_write).
	case "write", "pwrite64":
		return writes{data: buffer}.rule()
	case "writev", "pwritev":
		return writes{data: vector}.rule()
	case "pwritev2":
		return writes{data: vector, flags: rwFlags}.rule()
	case "sendto":
		return writes{data: buffer, flags: messageFlags(3)}.rule()
	case "sendmsg":
		return writes{data: message, flags: messageFlags(2)}.rule()

	// These return the number of messages so far. The last one sent may be partial
	// (__sys_sendmmsg), and do_recvmmsg leaves the interruption as the socket's next error.
	case "sendmmsg":
		return rule{rest: restOfSendmmsg, timeout: writeTimeout}
	case "recvmmsg":
		return rule{rest: restOfRecvmmsg, timeout: readTimeout}

	// These return what they have moved (splice_from_pipe_next, splice_to_socket).
	// Into a pipe they wait only before the first byte, as tee and vmsplice always do.
	case "sendfile":
		return rule{rest: func(c *call) *step { return c.restOfCopy(0, 3) }, timeout: writeTimeout}
	case "copy_file_range":
		return rule{rest: func(c *call) *step { return c.restOfCopy(2, 4) }}
	case "splice":
		return rule{rest: restOfSplice, timeout: spliceTimeout}

	// These return before enough has completed (read_events, io_cqring_wait).
	case "io_getevents", "io_pgetevents":
		return rule{rest: restOfGetevents, timeout: timespecIn(4, 0)}
	case "io_uring_enter":
		return rule{rest: restOfUringEnter, timeout: uringTimeout}
	}
	return rule{}
}

func always(*call) bool { return true }

// mayRepeat reports whether a call that failed with EINTR has left all as it was. close has freed its descriptor.
func mayRepeat(name string) bool { return name != "close" && name != "rt_sigreturn" }

// restartsItsTimeout reports whether the kernel is about to make a call again by itself, with the whole of any timeout.
func (c *call) restartsItsTimeout() bool {
	switch c.name() {
	case "io_pgetevents":
		return c.result == restartUnlessHandled
	case "read", "readv", "preadv2": // with VTIME and no VMIN (n_tty_read)
		return c.result == restartSys && c.file(0).kind == terminal && c.file(0).least == 0
	}
	return false
}

// copiesCode reports whether a call gives the process's memory to another, or
// replaces it. A gate is no use there, and no stop ends such a call.
func copiesCode(name string) bool {
	switch name {
	case "clone", "clone3", "fork", "vfork", "execve", "execveat", "exit", "exit_group":
		return true
	}
	return false
}

// awaitsVfork reports whether a call waits for a child that shares its memory.
func (c *call) awaitsVfork() bool {
	switch c.name() {
	case "clone":
		return c.args[0]&unix.CLONE_VFORK != 0
	case "clone3":
		return c.thread.words(c.args[0], 1)[0]&unix.CLONE_VFORK != 0
	}
	return c.name() == "vfork"
}

// A flagSource finds a call's flags, as MSG_ bits.
type flagSource func(*call) uint64

func (f flagSource) of(c *call) uint64 {
	if f == nil {
		return 0
	}
	return f(c)
}

func messageFlags(arg int) flagSource { return func(c *call) uint64 { return c.args[arg] } }

func rwFlags(c *call) uint64 {
	if c.args[5]&unix.RWF_NOWAIT != 0 {
		return unix.MSG_DONTWAIT
	}
	return 0
}
