package ptrace

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/arch"
)

// failsOnStop reports whether the kernel ends this call with EINTR after a
// mere stop, having done nothing (signal(7)); the socket calls do so when they have a timeout.
func failsOnStop(call string) bool {
	switch call {
	case "epoll_wait", "epoll_pwait", "epoll_pwait2", "rt_sigtimedwait", "semop", "semtimedop", "io_getevents", "io_uring_enter",
		"accept", "accept4", "connect", "read", "readv", "recvfrom", "recvmsg", "recvmmsg", "write", "writev", "sendto", "sendmsg", "sendmmsg":
		return true
	}
	return false
}

// undoEINTR restarts a call that the stop itself broke off. sonde avoids
// stopping a thread in such a call, but a running thread can enter one in the
// microseconds before the interrupt reaches it.
func (t *Tracee) undoEINTR() {
	host := Host()
	result := int(host.PRStatus.Regs[0]) // rax or x0
	if int64(t.Word(result)) != -int64(unix.EINTR) {
		return
	}
	// The kernel shows the call's number and first argument here on both architectures.
	var number int
	var firstArgument uint64
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", t.TID))
	if _, err := fmt.Sscanf(string(line), "%d %v", &number, &firstArgument); err != nil || !failsOnStop(host.SyscallName(number)) {
		return
	}
	if host == arch.AMD64 {
		// ERESTARTNOHAND: restart, unless a real signal's handler runs first.
		const restartUnlessHandled = 1<<64 - 514
		t.SetWord(result, restartUnlessHandled)
	} else if t.Signal == 0 {
		// arm64 has already decided against a restart, so wind the call back by hand.
		t.SetWord(result, firstArgument)
		t.SetWord(host.PRStatus.PC, t.Word(host.PRStatus.PC)-4)
	}
	_ = t.StoreRegs() // fails only if the thread was killed
}
