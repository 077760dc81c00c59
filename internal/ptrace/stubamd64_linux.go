package ptrace

import (
	"cmp"
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/process/arch"
)

// An amd64Stub uses no stack and changes no flag:
//
//	syscall                    the one that sonde asks for
//	rt_sigprocmask             back to the thread's own mask
//	movabs ...                 back to its own registers
//	jmp                        back to its own code
type amd64Stub struct {
	*tracee
	addr, mask uint64
}

func (s *amd64Stub) place() error { return s.write(s.addr, stubFor(s.regs, s.mask)) }

func (s *amd64Stub) aim(c Call) (stops int, err error) {
	regs := slices.Clone(s.regs)
	regs.setCall(int(c.Number), c.Args)
	regs.Jump(s.addr)
	return 2, s.store(regs)
}

func (s *amd64Stub) restore() error { return cmp.Or(s.setMask(s.mask), s.store(s.regs)) }

func stubFor(regs Regs, mask uint64) []byte {
	le, regs := binary.LittleEndian, slices.Clone(regs)
	// Do what the kernel would have done about a call that the stop interrupted.
	const syscallLen, sysRestartSyscall, sysRTSigprocmask = 2, 219, 14
	pc := regs.PC()
	switch result := int64(regs.Get(arch.RAX)); {
	case int32(regs.Word(WordOrigRAX)) < 0:
	case restartUnlessHandled <= result && result <= restartSys:
		pc -= syscallLen
		regs.set(arch.RAX, regs.Word(WordOrigRAX))
	case result == restartBlock:
		pc -= syscallLen
		regs.set(arch.RAX, sysRestartSyscall)
	}

	code := []byte{
		0x0f, 0x05, // syscall
		0xb8, sysRTSigprocmask, 0, 0, 0, // mov to eax
		0xbf, unix.SIG_SETMASK, 0, 0, 0, // mov to edi
		0xba, 0, 0, 0, 0, // mov to edx
		0x41, 0xba, 8, 0, 0, 0, // mov to r10d
		0x48, 0x8d, 0x35, // lea to rsi
	}
	code = append(le.AppendUint32(code, uint32(StubMask-len(code)-4)), 0x0f, 0x05)
	encodings := [...]byte{arch.RAX: 0, arch.RCX: 1, arch.RDX: 2, arch.RSI: 6, arch.RDI: 7, arch.R8: 8, arch.R9: 9, arch.R10: 10, arch.R11: 11}
	for _, reg := range append(arch.AMD64.SyscallArgs[:], arch.RCX, arch.R11, arch.RAX) {
		code = le.AppendUint64(append(code, 0x48|encodings[reg]>>3, 0xb8|encodings[reg]&7), regs.Get(reg)) // movabs
	}
	code = le.AppendUint32(append(code, 0xff, 0x25), uint32(stubPC-len(code)-6)) // jmp through RIP

	stub := make([]byte, StubSize)
	copy(stub, code)
	le.PutUint64(stub[stubPC:], pc)
	le.PutUint64(stub[StubMask:], mask)
	copy(stub[stubMagic:], StubMagic)
	return stub
}
