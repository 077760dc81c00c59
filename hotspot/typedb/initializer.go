package typedb

import "github.com/sonde-tools/sonde/internal/isa/x86"

// maxSteps bounds the instructions followed in all of a file's initialisers.
const maxSteps = 1 << 22

// An initializer follows the straight path of one static initialiser and notes
// what it stores. It understands moves of constants and addresses, which is all
// that filling in an offsetof takes; any other value is unknown.
type initializer struct {
	image    *image
	regs     [32]constant
	words    map[uint64]uint64
	computed map[uint64]bool
}

type constant struct {
	value uint64
	known bool
}

func (z *initializer) follow(pc uint64, budget *int) {
	var in x86.Inst
	for code := z.image.file.From(pc); *budget > 0 && len(code) > 0 && in.Scan(code) && in.Flow.FallsThrough(); *budget-- {
		z.step(&in, code, pc)
		code, pc = code[in.Len:], pc+uint64(in.Len)
	}
}

func (z *initializer) step(in *x86.Inst, code []byte, pc uint64) {
	at := z.address(in, code, pc)
	switch op := in.Opcode; {
	case in.Flow.IsCall():
		z.regs = [32]constant{}
	case in.Is(x86.Map1Byte, 0xc7): // mov r/m, imm
		z.store(in, at, constant{uint64(in.Imm(code)), true})
	case in.Is(x86.Map1Byte, 0x89): // mov r/m, reg
		z.store(in, at, z.regs[in.Reg()])
	case in.Is(x86.Map1Byte, op) && op&^7 == 0xb8: // mov reg, imm
		z.regs[in.OpcodeReg()] = constant{uint64(in.Imm(code)), true}.sized(in)
	case in.Is(x86.Map1Byte, 0x8d): // lea
		z.regs[in.Reg()] = at.sized(in)
	case in.Is(x86.Map1Byte, 0x8b) && in.RIPRelative:
		// A relocated word is a GOT slot. Other variables may have been
		// assigned by the time this initialiser runs.
		value, relocated := z.image.words[at.value]
		z.regs[in.Reg()] = constant{value, relocated || z.inGOT(at.value)}
		if !relocated {
			z.regs[in.Reg()].value = z.image.word(at.value)
		}
	case in.Map == x86.Map0F && (op == 0x11 || op == 0x29 || op == 0x7f || op == 0xd6) && at.known: // vector stores
		z.computed[at.value] = true
		if op != 0xd6 {
			z.computed[at.value+8] = true
		}
	case in.HasModRM:
		z.regs[in.Reg()] = constant{}
		if rm := in.RM(); rm != x86.NoReg {
			z.regs[rm] = constant{}
		}
	case in.Is(x86.Map1Byte, op) && op&^7 == 0x50: // push
	default:
		z.regs = [32]constant{}
	}
}

func (z *initializer) inGOT(addr uint64) bool {
	got := z.image.file.Section(".got")
	return got != nil && addr-got.Addr < got.Size && !z.image.computed[addr]
}

func (c constant) sized(in *x86.Inst) constant {
	if in.Width() < 8 {
		c.value &= 1<<(8*in.Width()) - 1
	}
	return c
}

// address evaluates the memory operand.
func (z *initializer) address(in *x86.Inst, code []byte, pc uint64) constant {
	operand, ok := in.Memory()
	switch {
	case !ok || operand.Index != x86.NoReg || operand.Base == x86.NoReg:
		return constant{}
	case operand.Base == x86.RIP:
		addr, _ := in.Target(code, pc)
		return constant{addr, true}
	}
	base := z.regs[operand.Base]
	return constant{base.value + uint64(in.Disp(code)), base.known}
}

func (z *initializer) store(in *x86.Inst, at, c constant) {
	c = c.sized(in)
	width, shift := uint64(in.Width()), at.value%8
	switch {
	case in.RM() != x86.NoReg:
		z.regs[in.RM()] = c
	case !at.known:
	case !c.known || shift+width > 8:
		z.computed[at.value] = true
	default:
		word, ok := z.words[at.value-shift]
		if !ok {
			word = z.image.word(at.value - shift)
		}
		mask := (uint64(1)<<(8*width) - 1) << (8 * shift)
		z.words[at.value-shift] = word&^mask | c.value<<(8*shift)
	}
}
