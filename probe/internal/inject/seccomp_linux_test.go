//go:build amd64 || arm64

package inject

import (
	"encoding/binary"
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
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: auditArch, Jf: 5},
			{Code: unix.BPF_LD | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_MMAP, Jf: 4},
			{Code: unix.BPF_LD | unix.BPF_ABS, K: thirdArgument},
			{Code: unix.BPF_ALU | unix.BPF_AND, K: writeExecute},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: writeExecute, Jf: 1},
			{Code: unix.BPF_RET, K: action},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		}}}
		mmap := func(protection uint64) bool {
			return f.allows(Call{Number: unix.SYS_MMAP, Args: [6]uint64{2: protection}}, 0)
		}
		if !mmap(unix.PROT_READ|unix.PROT_EXEC) || mmap(writeExecute|unix.PROT_READ) != allowed {
			t.Errorf("wrong for the action %#x", action)
		}
	}
}

// FuzzFilter checks that any program ends, and that one with no return allows nothing.
func FuzzFilter(f *testing.F) {
	f.Add([]byte("\x20\x00\x00\x00\x04\x00\x00\x00" + "\x15\x00\x00\x01\x3e\x00\x00\xc0" + "\x06\x00\x00\x00\x00\x00\xff\x7f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		program := make([]unix.SockFilter, len(data)/unix.SizeofSockFilter)
		if _, err := binary.Decode(data, binary.LittleEndian, program); err != nil {
			t.Fatal(err)
		}
		returns := false
		for _, in := range program {
			returns = returns || in.Code&7 == unix.BPF_RET
		}
		if (&Filter{programs: [][]unix.SockFilter{program}}).allows(Call{Number: unix.SYS_MMAP}, 0) && !returns {
			t.Error("it allows a call without returning")
		}
	})
}
