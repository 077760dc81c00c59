package process

import (
	"time"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/process/arch"
)

// A Thread is one thread at one moment.
type Thread struct {
	// TID is the thread's number as the caller sees it, and NSTID as the
	// process itself does. They differ in another PID namespace.
	TID, NSTID int
	// Name is the kernel's name for the thread, at most 15 bytes. A core has it only for the main thread.
	Name  string
	State State
	// CPU is the time it has run for, or 0 if that is not known.
	CPU time.Duration
	// Syscall is the system call it is in, or nil.
	Syscall *Syscall
	// Signal is set on the thread that crashed into a core.
	Signal *Signal
	// WaitChannel is the kernel function that an uninterruptible thread sleeps in.
	WaitChannel string

	// PC is the next instruction to run.
	PC Addr
	// Regs is partly known for a thread that was read without stopping it, and nil for one that was not read.
	// Copies of the Thread share it.
	Regs *Regs
	// Vectors has 16 bytes for each vector register. Only a core has them.
	Vectors []byte
	// TLS is the thread pointer, or 0 if that is not known.
	TLS Addr
	// Stack holds the stack and the Plan's extra ranges, as they were at the
	// moment of Regs. It is nil if the thread could not be read, and Problem says
	// why. It is not safe for concurrent use.
	Stack   Memory
	Problem string
	// Copied is when Regs and Stack were taken, or a moment before. What the
	// target has freed since may be what they point to. Zero is long ago.
	Copied time.Time
	// NoStop says why the thread must not be stopped for its other registers, if it must not.
	NoStop string
	// Spared says that Stack is nil only because a stop might have harmed the thread.
	Spared bool
	// Sample is set if the thread was read from a perf sample, and so never stood still.
	Sample *Sample

	activity string // the scheduler's counters when it was read, if it was blocked
}

// Asleep reports whether the thread was copied where it slept, with neither a stop nor a sample.
func (t *Thread) Asleep() bool { return t.activity != "" }

// A State is what the scheduler is doing with a thread. A core does not record it.
type State string

// The states of a live thread.
const (
	Running         State = "running"
	Sleeping        State = "sleeping"
	Uninterruptible State = "uninterruptible"
	Stopped         State = "stopped"
	Traced          State = "traced"
	Zombie          State = "zombie"
)

// A Syscall is a system call in progress.
type Syscall struct {
	Name string
	Args [6]uint64
}

// IsTimedFutex reports whether the call is a wait on a futex that has a timeout. It may be nil.
func (s *Syscall) IsTimedFutex() bool {
	return s != nil && (s.Name == "futex" && s.Args[3] != 0 || s.Name == "restart_syscall")
}

// A Signal is the signal that ended a process.
type Signal struct {
	Number int
	Name   string // such as "SIGSEGV"
	// Cause words si_code, such as "address not mapped" or "sent by process 4121".
	Cause string
	// Sender is the process that sent it, as the target numbers it, or 0.
	Sender int
	// FromProcessor says that an instruction raised it. PastEnd says that a SIGBUS found no page behind its address.
	FromProcessor, PastEnd bool
	// Fault says that the processor also gave Addr.
	Fault bool
	Addr  Addr
}

// Regs is a set of general registers, each of which may be unknown. They are numbered as in DWARF.
type Regs struct {
	values [arch.NumRegs]uint64
	known  uint32
}

// Get returns a register, and whether it is known. Nothing is in a nil Regs.
func (r *Regs) Get(reg arch.Reg) (uint64, bool) {
	if r == nil || reg >= arch.NumRegs || r.known&(1<<reg) == 0 {
		return 0, false
	}
	return r.values[reg], true
}

// Set makes a register known.
func (r *Regs) Set(reg arch.Reg, value uint64) {
	r.values[reg] = value
	r.known |= 1 << reg
}

// Keep forgets every register that has no bit in mask.
func (r *Regs) Keep(mask uint32) { r.known &= mask }

// Load sets all registers from an array of words, and returns the PC among them.
func (r *Regs) Load(layout arch.Layout, words []byte) (pc Addr) {
	for reg, word := range layout.Regs {
		r.Set(arch.Reg(reg), wordAt(words, int(word)))
	}
	return Addr(wordAt(words, layout.PC))
}

func wordAt(words []byte, index int) uint64 {
	r := binread.At("", words, 8*uint64(index))
	return r.U64()
}

// newSyscall takes a call's arguments from their registers, which the kernel preserves.
func newSyscall(a *arch.Arch, number int, regs *Regs) *Syscall {
	call := &Syscall{Name: a.SyscallName(number)}
	for i, reg := range a.SyscallArgs {
		call.Args[i], _ = regs.Get(reg)
	}
	return call
}

// loadPRStatus takes the registers of a ptrace stop or a core, and the system call that they show.
func (t *Thread) loadPRStatus(a *arch.Arch, words []byte) {
	t.Regs = new(Regs)
	t.PC = t.Regs.Load(a.PRStatus, words)
	t.Syscall = nil
	if a != arch.AMD64 {
		return
	}
	const origRAX, fsBase = 15, 21
	t.TLS = Addr(wordAt(words, fsBase))
	// A call that is still in progress has one of the kernel's "try again" results, or none yet.
	const eintr, enosys, restartFirst, restartLast = -4, -38, -516, -512
	rax, _ := t.Regs.Get(arch.RAX)
	result, number := int64(rax), int32(wordAt(words, origRAX))
	if number >= 0 && (result == eintr || result == enosys || restartFirst <= result && result <= restartLast) {
		t.Syscall = newSyscall(a, int(number), t.Regs)
	}
}

// failedWithEINTR reports whether an arm64 thread's x0 holds that error.
func (t *Thread) failedWithEINTR() bool {
	const eintr = -4
	x0, _ := t.Regs.Get(0)
	return int64(x0) == eintr
}
