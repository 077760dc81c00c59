package walk

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// A value is the content of a register or a stack word, if that is known.
type value struct {
	n     process.Addr
	known bool
}

func (v value) plus(n process.Addr) value { return value{v.n + n, v.known} }

// A machine applies the effects of instructions to a copy of a thread's registers, to follow
// the stack pointer, the frame pointer and a return address. It never writes to the target.
type machine struct {
	pc     process.Addr
	regs   [16]value // by their number in the encoding
	stack  process.Memory
	stores []store
}

type store struct {
	addr process.Addr
	value
}

func newMachine(pc process.Addr, regs *process.Regs, stack process.Memory) machine {
	m := machine{pc: pc, stack: stack}
	for r := range x86.Reg(len(m.regs)) {
		n, known := regs.Get(r.DWARF())
		m.regs[r] = value{process.Addr(n), known}
	}
	return m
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

func (m *machine) push(v value) {
	m.regs[x86.RSP] = m.regs[x86.RSP].plus(^process.Addr(word - 1))
	m.store(m.regs[x86.RSP], v)
}

func (m *machine) pop() value {
	v := m.load(m.regs[x86.RSP])
	m.regs[x86.RSP] = m.regs[x86.RSP].plus(word)
	return v
}

func (m *machine) get(r x86.Reg) value {
	if int(r) >= len(m.regs) {
		return value{}
	}
	return m.regs[r]
}

func (m *machine) set(r x86.Reg, v value) {
	if int(r) < len(m.regs) {
		m.regs[r] = v
	}
}

// onStack returns the address of an operand that lies in the frames near SP. What
// else the code reads or writes is of no concern, and was not copied.
func (m *machine) onStack(base x86.Reg, offset int64) value {
	const reach = 64 << 10
	addr := m.get(base).plus(process.Addr(offset))
	if base != x86.RSP && base != x86.RBP || addr.n-m.regs[x86.RSP].n > reach {
		return value{}
	}
	return addr
}

func (m *machine) apply(e x86.Effect) {
	switch e.Op {
	case x86.Push:
		m.push(m.get(e.From))
	case x86.PushMemory:
		m.push(m.load(m.onStack(e.From, e.N)))
	case x86.Pop:
		m.set(e.To, m.pop())
	case x86.Leave:
		m.regs[x86.RSP] = m.regs[x86.RBP]
		m.regs[x86.RBP] = m.pop()
	case x86.Add:
		m.set(e.To, m.get(e.From).plus(process.Addr(e.N)))
	case x86.And:
		v := m.get(e.To)
		m.set(e.To, value{v.n & process.Addr(e.N), v.known})
	case x86.Load:
		m.set(e.To, m.load(m.onStack(e.From, e.N)))
	case x86.Store:
		m.store(m.onStack(e.To, e.N), m.get(e.From))
	case x86.Clear, x86.Overwrite:
		m.set(e.To, value{})
	}
}

// call stands for a call that returns: it forgets what a callee may change.
func (m *machine) call() {
	for _, r := range [...]x86.Reg{x86.RAX, x86.RCX, x86.RDX, x86.RSI, x86.RDI, x86.R8, x86.R9, x86.R10, x86.R11} {
		m.regs[r] = value{}
	}
}
