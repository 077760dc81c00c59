// Package perf samples a process's threads through perf_event_open(2): the
// kernel copies registers and stack at each tick, and the target never stops.
package perf

import (
	"bytes"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/process/arch"
)

// MaxStack is the most stack that the kernel copies. A record's size has 16 bits.
const MaxStack = 1<<16 - 8

// A Kind is a PERF_RECORD type.
type Kind uint32

// The kinds of record that a Session returns.
const (
	Mapped  Kind = 1 // code was mapped
	Lost    Kind = 2
	Named   Kind = 3
	Exited  Kind = 4
	Forked  Kind = 7 // a thread or a process began
	Sampled Kind = 9
	// Replaced is a Named record that execve caused.
	Replaced Kind = 1 << 16
)

// A Record is one thing that happened to a thread.
type Record struct {
	Kind     Kind
	PID, TID int
	Time     uint64

	Name   string // of Named and Replaced
	Parent int    // of Forked: the thread that made this one
	Count  int    // of Lost

	// Of Sampled. Regs are laid out as Registers says, and are those of user
	// space even InKernel. They are nil if the thread has none, or is 32-bit.
	InKernel    bool
	Regs, Stack []byte
	// Chain is the PC, and the return addresses that frame pointers lead to.
	Chain []uint64
	// KernelChain is the same within the kernel, if that was asked for.
	KernelChain []uint64

	event uint64
}

// Registers returns the layout of a sample's registers, and the mask that asks
// for them (asm/perf_regs.h).
func Registers(a *arch.Arch) (arch.Layout, uint64) {
	if a == arch.ARM64 {
		return a.Sigcontext, 1<<33 - 1
	}
	return arch.Layout{Words: 17, PC: 8, Regs: []uint8{0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16}}, 0xff01ff
}

const headerSize = 8

// parse decodes a record of an event that samples TID, TIME, ID, CALLCHAIN,
// REGS_USER and STACK_USER. It copies what it keeps, and returns false for other kinds.
func parse(data []byte, registerWords int) (Record, bool) {
	const (
		modeMask, modeKernel = 7, 1
		byExec               = 1 << 13
		firstMark            = 1<<64 - 4095 // PERF_CONTEXT_MAX: what is above says whose addresses follow
		kernelMark           = 1<<64 - 128
		abi64                = 2
		trailerSize          = 24 // the IDs and time that end every record but a sample
	)
	r := binread.New("perf record", data)
	record := Record{Kind: Kind(r.U32())}
	misc := r.U16()
	r.U16() // the size
	switch record.Kind {
	case Sampled:
		record.PID, record.TID, record.Time, record.event = int(r.U32()), int(r.U32()), r.U64(), r.U64()
		record.InKernel = misc&modeMask == modeKernel
		chain := &record.Chain
		for range r.Count(r.U64(), 8) {
			switch address := r.U64(); {
			case address < firstMark:
				*chain = append(*chain, address)
			case address == kernelMark:
				chain = &record.KernelChain
			default:
				chain = &record.Chain
			}
		}
		if r.U64() == abi64 {
			record.Regs = bytes.Clone(r.Bytes(8 * uint64(registerWords)))
			if stack := r.Bytes(r.U64()); len(stack) > 0 {
				record.Stack = bytes.Clone(stack[:min(uint64(len(stack)), r.U64())])
			}
		}
		return record, r.Err() == nil
	case Mapped:
		record.PID, record.TID = int(r.U32()), int(r.U32())
	case Named:
		record.PID, record.TID, record.Name = int(r.U32()), int(r.U32()), r.CString()
		if misc&byExec != 0 {
			record.Kind = Replaced
		}
	case Forked, Exited:
		record.PID = int(r.U32())
		r.U32() // the parent's PID
		record.TID, record.Parent = int(r.U32()), int(r.U32())
	case Lost:
		record.event, record.Count = r.U64(), int(r.U64())
	default:
		return record, false
	}
	r.Seek(uint64(len(data)) - trailerSize + 8)
	record.Time = r.U64()
	return record, r.Err() == nil
}
