package ptrace

import (
	"encoding/binary"
	"runtime"

	"github.com/sonde-tools/sonde/process/arch"
)

// Host returns the architecture that sonde runs on, or nil if it reads no process there.
func Host() *arch.Arch {
	switch runtime.GOARCH {
	case "amd64":
		return arch.AMD64
	case "arm64":
		return arch.ARM64
	}
	return nil
}

// Regs is a thread's NT_PRSTATUS.
type Regs []byte

// WordOrigRAX is where x86-64 keeps the number of the call that a thread is in, or -1.
const WordOrigRAX = 15

// Word returns a word by its place.
func (r Regs) Word(index int) uint64 { return binary.LittleEndian.Uint64(r[8*index:]) }

// SetWord changes a word of this copy.
func (r Regs) SetWord(index int, value uint64) { binary.LittleEndian.PutUint64(r[8*index:], value) }

// Get returns a general register.
func (r Regs) Get(reg arch.Reg) uint64 { return r.Word(int(Host().PRStatus.Regs[reg])) }

func (r Regs) set(reg arch.Reg, value uint64) { r.SetWord(int(Host().PRStatus.Regs[reg]), value) }

// PC returns the next instruction to run.
func (r Regs) PC() uint64 { return r.Word(Host().PRStatus.PC) }

// Jump makes pc the next instruction, in this copy.
func (r Regs) Jump(pc uint64) {
	if r.SetWord(Host().PRStatus.PC, pc); Host() == arch.ARM64 {
		// PSTATE.BTYPE remembers an indirect branch, after which a guarded page wants a landing pad.
		const pstate, branchType = 33, 3 << 10
		r.SetWord(pstate, r.Word(pstate)&^branchType)
	}
}

// SP returns the stack pointer.
func (r Regs) SP() uint64 { return r.Get(Host().SP) }

// callNumber returns the number of the system call that the thread is at. On x86-64 it is -1 if there is none.
func (r Regs) callNumber() int {
	const x8 = 8
	if Host() == arch.ARM64 {
		return int(int32(r.Get(x8)))
	}
	return int(int32(r.Word(WordOrigRAX)))
}

// setCall loads the registers for a system call. On arm64 the number is in place already.
func (r Regs) setCall(number int, args [6]uint64) {
	for i, reg := range Host().SyscallArgs {
		r.set(reg, args[i])
	}
	if Host() == arch.AMD64 {
		r.set(arch.RAX, uint64(number))
		r.SetWord(WordOrigRAX, ^uint64(0)) // nothing to restart
	}
}

// resultWord is the place of rax or x0.
func resultWord() int { return int(Host().PRStatus.Regs[0]) }

func syscallInstruction() string {
	if Host() == arch.ARM64 {
		return "\x01\x00\x00\xd4" // svc #0
	}
	return "\x0f\x05"
}
