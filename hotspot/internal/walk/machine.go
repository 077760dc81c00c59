package walk

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A value is the content of a register or a stack word, if that is known.
type value struct {
	n     process.Addr
	known bool
}

func (v value) plus(n process.Addr) value { return value{v.n + n, v.known} }

// A machine runs just enough of x86-64 to follow the stack pointer, the frame
// pointer and a return address: moves, pushes, pops and address arithmetic.
// It never writes to the target.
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

// dwarfNumbers maps a register's encoding to its number in process.Regs.
var dwarfNumbers = [16]arch.Reg{
	arch.RAX, arch.RCX, arch.RDX, arch.RBX, arch.RSP, arch.RBP, arch.RSI, arch.RDI,
	arch.R8, arch.R9, arch.R10, arch.R11, arch.R12, arch.R13, arch.R14, arch.R15,
}

func newMachine(pc process.Addr, regs *process.Regs, stack process.Memory) machine {
	m := machine{pc: pc, stack: stack}
	for i, reg := range dwarfNumbers {
		n, known := regs.Get(reg)
		m.regs[i] = value{process.Addr(n), known}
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

// address evaluates a memory operand that has no index.
func (m *machine) address(in *x86.Inst, code []byte) value {
	operand, ok := in.Memory()
	if !ok || operand.Index != x86.NoReg {
		return value{}
	}
	return m.get(operand.Base).plus(process.Addr(in.Disp(code)))
}

// onStack is address for an operand that lies in the frames near SP. What else
// the code reads or writes is of no concern, and was not copied.
func (m *machine) onStack(in *x86.Inst, code []byte) value {
	const reach = 64 << 10
	operand, _ := in.Memory()
	addr := m.address(in, code)
	if operand.Base != x86.RSP && operand.Base != x86.RBP || addr.n-m.regs[x86.RSP].n > reach {
		return value{}
	}
	return addr
}

// execute applies an instruction that is not a branch. It leaves alone the
// registers that other instructions write: generated code does not compute a
// stack address or a return address with those.
func (m *machine) execute(in *x86.Inst, code []byte) {
	if in.Encoding != x86.Legacy || in.Map != x86.Map1Byte {
		return
	}
	wide, rm := in.Width() == word, in.RM()
	switch op := in.Opcode; {
	case op&^7 == 0x50:
		m.push(m.get(in.OpcodeReg()))
	case op&^7 == 0x58:
		m.set(in.OpcodeReg(), m.pop())
	case op&^7 == 0xb8:
		m.set(in.OpcodeReg(), value{})
	case op == 0x68 || op == 0x6a || op == 0x9c: // push imm, pushf
		m.push(value{})
	case op == 0xff && in.Digit() == 6:
		m.push(m.load(m.onStack(in, code)))
	case op == 0x8f || op == 0x9d: // pop r/m, popf
		m.pop()
	case op == 0xc9: // leave
		m.regs[x86.RSP] = m.regs[x86.RBP]
		m.regs[x86.RBP] = m.pop()
	case !wide && (op == 0x8b || op == 0x8d):
		m.set(in.Reg(), value{})
	case !wide:
	case op == 0x8d:
		m.set(in.Reg(), m.address(in, code))
	case op == 0x8b && rm != x86.NoReg:
		m.set(in.Reg(), m.get(rm))
	case op == 0x8b:
		m.set(in.Reg(), m.load(m.onStack(in, code)))
	case op == 0x89 && rm != x86.NoReg:
		m.set(rm, m.get(in.Reg()))
	case op == 0x89:
		m.store(m.onStack(in, code), m.get(in.Reg()))
	case (op == 0x81 || op == 0x83) && rm != x86.NoReg:
		m.set(rm, arithmetic(in.Digit(), m.get(rm), process.Addr(in.Imm(code))))
	case op == 0x03 || op == 0x2b: // add or sub, by an amount that is not followed
		m.set(in.Reg(), value{})
	case op == 0x01 || op == 0x29:
		m.set(rm, value{})
	}
}

// arithmetic applies an operation of opcode group 1.
func arithmetic(digit byte, v value, imm process.Addr) value {
	const add, and, sub, cmp = 0, 4, 5, 7
	switch digit {
	case add:
		return v.plus(imm)
	case and:
		return value{v.n & imm, v.known}
	case sub:
		return v.plus(-imm)
	case cmp:
		return v
	}
	return value{}
}

// call stands for a call that returns: it forgets what a callee may change.
func (m *machine) call() {
	for _, r := range [...]x86.Reg{x86.RAX, x86.RCX, x86.RDX, x86.RSI, x86.RDI, x86.R8, x86.R9, x86.R10, x86.R11} {
		m.regs[r] = value{}
	}
}
