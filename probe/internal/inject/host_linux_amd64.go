package inject

import (
	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/ptrace"
)

const auditArch, syscallLen = unix.AUDIT_ARCH_X86_64, 2

// callNumber is that of the system call which a thread has entered.
func callNumber(regs ptrace.Regs) int { return int(regs.Word(ptrace.WordOrigRAX)) }

// wayBack is the call that the stub makes if the tracer is killed.
func wayBack(stub uint64) Call {
	return Call{Number: unix.SYS_RT_SIGPROCMASK, Args: [6]uint64{unix.SIG_SETMASK, stub + ptrace.StubMask, 0, 8}}
}

// The words of a signalFrame.
const (
	frameRegisters   = 6
	frameSP, framePC = frameRegisters + 15, frameRegisters + 16
	frameSegments    = frameRegisters + 18
	frameFPState     = frameRegisters + 23

	// In bytes: how much is looked at, and how far below a multiple of 16 it starts, as after a call.
	frameSize, frameSkew = 8*frameFPState + 8, 8
)

func (f signalFrame) isAt(addr uint64) bool {
	const userCS = 0x33
	return uint16(f.word(frameSegments)) == userCS && f.word(frameFPState)-addr <= 1024
}
