package ptrace

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"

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
	const origRAX, restartUnlessHandled = 15, 1<<64 - 514
	switch {
	case host == arch.AMD64 && failsOnStop(host.SyscallName(int(int32(t.Word(origRAX))))):
		t.SetWord(result, restartUnlessHandled) // ERESTARTNOHAND: a real signal's handler still gives EINTR
	case host == arch.ARM64 && t.Signal == 0:
		// arm64 has already decided against a restart, so wind the call back by hand.
		first, ok := t.firstArgumentARM64()
		if !ok {
			return
		}
		t.SetWord(result, first)
		t.SetWord(host.PRStatus.PC, t.Word(host.PRStatus.PC)-4)
	default:
		return
	}
	_ = t.StoreRegs() // fails only if the thread was killed
}

// firstArgumentARM64 recovers the argument that a failed call's result has
// replaced in x0. The kernel keeps it, and shows it in /proc for as long as the
// thread is marked as being in a call.
func (t *Tracee) firstArgumentARM64() (first uint64, ok bool) {
	const svc, numberRegister, ntARMSystemCall, noCall = "\x01\x00\x00\xd4", 8, 0x404, 1<<32 - 1
	number := uint32(t.Word(numberRegister))
	name := arch.ARM64.SyscallName(int(number))
	instruction := make([]byte, len(svc))
	if _, err := unix.PtracePeekText(t.TID, uintptr(t.Word(arch.ARM64.PRStatus.PC)-4), instruction); err != nil || string(instruction) != svc || !failsOnStop(name) {
		return 0, false
	}
	mark := func(number uint32) {
		_ = t.Regset(unix.PTRACE_SETREGSET, ntARMSystemCall, binary.LittleEndian.AppendUint32(nil, number))
	}
	mark(number)
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", t.TID))
	mark(noCall)
	if _, err := fmt.Sscanf(string(line), "%d %v", &number, &first); err != nil {
		return 0, false
	}
	if name == "rt_sigtimedwait" || strings.HasPrefix(name, "sem") || name == "io_getevents" {
		return first, true
	}
	// A thread that is just back from a real signal's handler looks the same, but has another call's argument kept.
	file, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", t.TID, uint32(first)))
	return first, strings.HasPrefix(file, "anon_inode:") || strings.HasPrefix(file, "socket:")
}
