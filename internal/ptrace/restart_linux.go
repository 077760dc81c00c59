package ptrace

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/process/arch"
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

// noteCall records what the kernel shows of a thread's call before it is
// interrupted. On arm64 the result then overwrites the first argument, for good.
func (t *Tracee) noteCall() {
	if Host() == arch.ARM64 {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", t.TID))
		t.call = strings.Fields(string(line))
	}
}

// firstArgumentARM64 recovers the first argument of the call that failed, if it is one to restart.
func (t *Tracee) firstArgumentARM64() (first uint64, ok bool) {
	const svc, numberRegister = "\x01\x00\x00\xd4", 8
	pc, number := t.Word(arch.ARM64.PRStatus.PC), int(int32(t.Word(numberRegister)))
	name, instruction := arch.ARM64.SyscallName(number), make([]byte, len(svc))
	if _, err := unix.PtracePeekText(t.TID, uintptr(pc-4), instruction); err != nil || string(instruction) != svc || !failsOnStop(name) {
		return 0, false
	}
	rest := fmt.Sprintf("%#x %#x %#x %#x %#x %#x %#x", t.Word(1), t.Word(2), t.Word(3), t.Word(4), t.Word(5), t.Word(int(arch.XSP)), pc)
	if len(t.call) > 2 && t.call[0] == strconv.Itoa(number) && strings.Join(t.call[2:], " ") == rest {
		first, err := strconv.ParseUint(t.call[1], 0, 64)
		return first, err == nil
	}
	if !strings.HasPrefix(name, "epoll_") {
		return 0, false
	}
	// It was still running at that look. Its descriptor is certain only if there is no other.
	const mostFiles = 1024
	dir, err := os.Open(fmt.Sprintf("/proc/%d/fd/", t.TID))
	if err != nil {
		return 0, false
	}
	defer dir.Close()
	fds, _ := dir.Readdirnames(mostFiles)
	whole := len(fds) < mostFiles
	fds = slices.DeleteFunc(fds, func(fd string) bool {
		file, _ := os.Readlink(dir.Name() + fd)
		return file != "anon_inode:[eventpoll]"
	})
	if !whole || len(fds) != 1 {
		return 0, false
	}
	first, err = strconv.ParseUint(fds[0], 10, 64)
	return first, err == nil
}
