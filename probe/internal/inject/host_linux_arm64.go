package inject

import (
	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/ptrace"
)

const auditArch, syscallLen = unix.AUDIT_ARCH_AARCH64, 4

// callNumber is that of the system call which a thread has entered.
func callNumber(regs ptrace.Regs) int { return int(regs.Get(8)) }

// wayBack is the call that the stub makes if the tracer is killed.
func wayBack(uint64) Call { return Call{Number: unix.SYS_RT_SIGRETURN} }

// The words of a signalFrame.
const (
	frameFlags, frameLink = 16, 17
	frameRegisters        = 39
	frameSP, framePC      = frameRegisters + 31, frameRegisters + 32
	frameRecords          = frameRegisters + 35

	// In bytes: how much is looked at, and how far below a multiple of 16 it starts.
	frameSize, frameSkew = 8*frameRecords + 8, 0
)

// isAt goes by the first record, which the kernel always makes the FPSIMD one.
func (f signalFrame) isAt(uint64) bool {
	const fpsimdHeader = 528<<32 | 0x46508001
	return f.word(frameRecords) == fpsimdHeader && f.word(frameFlags)|f.word(frameLink) == 0
}
