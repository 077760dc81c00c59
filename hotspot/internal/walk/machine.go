package walk

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A value is the content of a register or a stack word, if that is known.
type value struct {
	n     process.Addr
	known bool
}

func (v value) plus(n process.Addr) value { return value{v.n + n, v.known} }

func (v value) and(mask process.Addr) value { return value{v.n & mask, v.known} }

// register gives zero for one that is not known.
func register(regs *process.Regs, reg arch.Reg) value {
	n, known := regs.Get(reg)
	return value{process.Addr(n), known}
}

// noReg is never known, and takes any value.
const noReg = arch.NumRegs

// A machine applies the effects of instructions to a copy of a thread's registers, to follow
// the stack pointer, the frame pointer and a return address. It never writes to the target.
type machine struct {
	cpu    *processor
	pc     process.Addr
	regs   process.Regs
	stack  process.Memory
	stores []store
}

type store struct {
	addr process.Addr
	value
}

// fork returns a machine that goes on by itself from pc.
func (m *machine) fork(pc process.Addr) machine {
	other := *m
	other.pc, other.stores = pc, slices.Clip(m.stores)
	return other
}

func (m *machine) load(addr value) value {
	if !addr.known {
		return value{}
	}
	for _, s := range slices.Backward(m.stores) {
		if s.addr == addr.n {
			return s.value
		}
	}
	r := process.Reader{Memory: m.stack}
	n := r.Pointer(addr.n)
	return value{n, r.Err == nil}
}

func (m *machine) store(addr, v value) {
	if addr.known {
		m.stores = append(m.stores, store{addr.n, v})
	}
}

func (m *machine) get(r arch.Reg) value { return register(&m.regs, r) }

func (m *machine) sp() value { return m.get(m.cpu.SP) }

func (m *machine) fp() value { return m.get(m.cpu.FP) }

func (m *machine) set(r arch.Reg, v value) {
	switch {
	case r >= noReg:
	case v.known:
		m.regs.Set(r, uint64(v.n))
	default:
		m.regs.Keep(^uint32(1 << r))
	}
}

// onStack returns the address of an operand that lies in the frames near SP. What
// else the code reads or writes is of no concern, and was not copied.
func (m *machine) onStack(base arch.Reg, offset int64) value {
	const reach = 64 << 10
	addr := m.get(base).plus(process.Addr(offset))
	if base != m.cpu.SP && base != m.cpu.FP || addr.n-m.sp().n > reach {
		return value{}
	}
	return addr
}

// call stands for a call that returns: it forgets what a callee may change.
func (m *machine) call() { m.regs.Keep(^m.cpu.scratch) }
