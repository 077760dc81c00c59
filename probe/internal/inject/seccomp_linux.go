//go:build amd64 || arm64

package inject

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/internal/ptrace"
)

// A Filter is the seccomp programs of a thread.
type Filter struct{ programs [][]unix.SockFilter }

// Status returns a field of a thread's status file in /proc, or nothing.
func Status(tid int, field string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	return procfs.Field(status, field)
}

func filterOf(thread *ptrace.Caller) (*Filter, error) {
	switch {
	case Status(thread.TID, "Seccomp") == "1":
		return nil, errors.New("it is in seccomp's strict mode, where the system calls that sonde would have it make are fatal")
	case !thread.AllFilters && (len(thread.Filters) > 0 || !sharesOurFilter(thread.TID)):
		return nil, errors.New("it has a seccomp filter, which might kill it for the system calls that sonde would have it make; " +
			"to read the filter sonde needs CAP_SYS_ADMIN, and no filter of its own")
	}
	f := new(Filter)
	for _, data := range thread.Filters {
		program := make([]unix.SockFilter, len(data)/unix.SizeofSockFilter)
		if _, err := binary.Decode(data, binary.LittleEndian, program); err != nil {
			return nil, err
		}
		f.programs = append(f.programs, program)
	}
	return f, nil
}

// sharesOurFilter reports whether a thread is in sonde's container with as many
// filters as sonde. Those are then the container's, which must suit any program.
func sharesOurFilter(tid int) bool {
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", tid))
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	count := Status(tid, "Seccomp_filters")
	return err == nil && theirs == ours && count != "" && count == Status(os.Getpid(), "Seccomp_filters")
}

// allows reports whether every program lets a call through, made at pc.
func (f *Filter) allows(c Call, pc uint64) bool {
	data := binary.LittleEndian.AppendUint32(nil, uint32(c.Number)) // struct seccomp_data
	data = binary.LittleEndian.AppendUint32(data, auditArch)
	for _, word := range append([]uint64{pc}, c.Args[:]...) {
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	for _, program := range f.programs {
		if action := evaluate(program, data) & unix.SECCOMP_RET_ACTION_FULL; action != unix.SECCOMP_RET_ALLOW && action != unix.SECCOMP_RET_LOG {
			return false
		}
	}
	return true
}

// evaluate runs the subset of classic BPF that seccomp accepts. What it does not understand kills.
func evaluate(program []unix.SockFilter, data []byte) uint32 {
	const classMask, operationMask, kill = 0x07, 0xf0, unix.SECCOMP_RET_KILL_THREAD
	var a, x uint32
	var scratch [unix.BPF_MEMWORDS]uint32
	for pc := 0; pc < len(program); pc++ {
		in := program[pc]
		operand, cell := in.K, &scratch[in.K%unix.BPF_MEMWORDS]
		if in.Code&unix.BPF_X != 0 {
			operand = x
		}
		switch in.Code & classMask {
		case unix.BPF_LD:
			a = load(in, data, *cell)
		case unix.BPF_LDX:
			x = load(in, data, *cell)
		case unix.BPF_ST:
			*cell = a
		case unix.BPF_STX:
			*cell = x
		case unix.BPF_ALU:
			var ok bool
			if a, ok = compute(in.Code&operationMask, a, operand); !ok {
				return kill
			}
		case unix.BPF_JMP:
			taken := map[uint16]bool{unix.BPF_JEQ: a == operand, unix.BPF_JGT: a > operand, unix.BPF_JGE: a >= operand, unix.BPF_JSET: a&operand != 0}
			switch operation := in.Code & operationMask; {
			case operation == unix.BPF_JA:
				pc += int(in.K)
			case taken[operation]:
				pc += int(in.Jt)
			default:
				pc += int(in.Jf)
			}
		case unix.BPF_RET:
			if in.Code&unix.BPF_A != 0 {
				return a
			}
			return in.K
		case unix.BPF_MISC:
			if in.Code&unix.BPF_TXA != 0 {
				a = x
			} else {
				x = a
			}
		}
	}
	return kill
}

func load(in unix.SockFilter, data []byte, cell uint32) uint32 {
	const modeMask = 0xe0
	switch in.Code & modeMask {
	case unix.BPF_ABS:
		return binary.LittleEndian.Uint32(data[min(int(in.K), len(data)-4):])
	case unix.BPF_LEN:
		return uint32(len(data))
	case unix.BPF_MEM:
		return cell
	}
	return in.K
}

func compute(operation uint16, a, operand uint32) (uint32, bool) {
	if operation == unix.BPF_DIV && operand != 0 {
		return a / operand, true
	}
	result, ok := map[uint16]uint32{
		unix.BPF_ADD: a + operand, unix.BPF_SUB: a - operand, unix.BPF_MUL: a * operand, unix.BPF_NEG: -a,
		unix.BPF_AND: a & operand, unix.BPF_OR: a | operand, unix.BPF_XOR: a ^ operand,
		unix.BPF_LSH: a << (operand & 31), unix.BPF_RSH: a >> (operand & 31),
	}[operation]
	return result, ok
}
