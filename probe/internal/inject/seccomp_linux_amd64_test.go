package inject

import (
	"testing"

	"golang.org/x/sys/unix"
)

// The filter is what systemd's MemoryDenyWriteExecute makes of mmap, with an action to try.
func TestFilterSeesArguments(t *testing.T) {
	const writeExecute, thirdArgument = unix.PROT_WRITE | unix.PROT_EXEC, 32
	for action, allowed := range map[uint32]bool{
		unix.SECCOMP_RET_KILL_PROCESS: false, unix.SECCOMP_RET_TRAP: false, unix.SECCOMP_RET_ERRNO | 1: false, unix.SECCOMP_RET_LOG: true,
	} {
		f := &Filter{programs: [][]unix.SockFilter{{
			{Code: unix.BPF_LD | unix.BPF_ABS, K: 4},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.AUDIT_ARCH_X86_64, Jf: 5},
			{Code: unix.BPF_LD | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_MMAP, Jf: 4},
			{Code: unix.BPF_LD | unix.BPF_ABS, K: thirdArgument},
			{Code: unix.BPF_ALU | unix.BPF_AND, K: writeExecute},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: writeExecute, Jf: 1},
			{Code: unix.BPF_RET, K: action},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		}}}
		mmap := func(protection uint64) bool {
			return f.Allows(Call{Number: unix.SYS_MMAP, Args: [6]uint64{2: protection}}, 0)
		}
		if !mmap(unix.PROT_READ|unix.PROT_EXEC) || mmap(writeExecute|unix.PROT_READ) != allowed {
			t.Errorf("wrong for the action %#x", action)
		}
	}
}
