// Package arch describes the processors whose processes sonde reads. An
// architecture is a value taken from the target, never a build tag.
package arch

import (
	"fmt"
)

// A Reg is a general register, by its DWARF number.
type Reg uint8

// NumRegs bounds the registers of every architecture.
const NumRegs = 32

// The x86-64 registers (System V psABI, figure 3.36).
const (
	RAX Reg = iota
	RDX
	RCX
	RBX
	RSI
	RDI
	RBP
	RSP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
)

// The arm64 registers with a role; X0 to X28 are Reg(0) to Reg(28).
const (
	X29 Reg = 29 + iota // frame pointer
	X30                 // link register
	XSP
)

// An Arch is a processor under Linux. Compare the pointers.
type Arch struct {
	Name   string
	SP, FP Reg
	// RegNames are by Reg.
	RegNames []string
	// CalleeSaved has a bit for each register that a call preserves.
	CalleeSaved uint32
	// FirstVector is the DWARF number of the first vector register.
	FirstVector uint16
	// SyscallArgs are the registers that hold a system call's arguments.
	SyscallArgs [6]Reg
	// RedZone is the number of bytes below SP that a function may use.
	RedZone uint64
	// PRStatus is the layout of NT_PRSTATUS registers, and Sigcontext that of a signal frame's.
	PRStatus, Sigcontext Layout

	syscalls *[maxSyscall]string
}

// A Layout says where an array of 64-bit words keeps each register.
type Layout struct {
	Words int
	PC    int
	Regs  []uint8 // the word for each Reg
}

// The supported architectures.
var (
	AMD64 = &Arch{
		Name: "x86-64", SP: RSP, FP: RBP, RedZone: 128, FirstVector: 17,
		RegNames:    []string{"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"},
		CalleeSaved: 1<<RBX | 1<<RBP | 1<<R12 | 1<<R13 | 1<<R14 | 1<<R15,
		SyscallArgs: [6]Reg{RDI, RSI, RDX, R10, R8, R9},
		PRStatus:    Layout{27, 16, []uint8{10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0}},
		Sigcontext:  Layout{17, 16, []uint8{13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7}},
		syscalls:    &syscallsAMD64,
	}
	ARM64 = &Arch{
		Name: "arm64", SP: XSP, FP: X29, FirstVector: 64,
		RegNames: []string{
			"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
			"x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",
		},
		CalleeSaved: 1<<30 - 1<<19,
		SyscallArgs: [6]Reg{0, 1, 2, 3, 4, 5},
		PRStatus:    Layout{34, 32, inOrder},
		Sigcontext:  Layout{33, 32, inOrder},
		syscalls:    &syscallsARM64,
	}
	inOrder = []uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31}
)

// SyscallName names a system call, or gives its number.
func (a *Arch) SyscallName(number int) string {
	if number >= 0 && number < maxSyscall && a.syscalls[number] != "" {
		return a.syscalls[number]
	}
	return fmt.Sprintf("syscall_%d", number)
}
