package typedb

import "github.com/sonde-tools/sonde/internal/isa/x86"

func (z *initializer) followAMD64(pc uint64, budget *int) {
	var in x86.Inst
	for code := z.image.file.From(pc); *budget > 0 && len(code) > 0 && in.Scan(code) && in.Flow.FallsThrough(); *budget-- {
		z.stepAMD64(&in, code, pc)
		code, pc = code[in.Len:], pc+uint64(in.Len)
	}
}

func (z *initializer) stepAMD64(in *x86.Inst, code []byte, pc uint64) {
	at := z.address(in, code, pc)
	switch op := in.Opcode; {
	case in.Flow.IsCall():
		z.regs = [32]constant{}
	case in.Is(x86.Map1Byte, 0xc7): // mov r/m, imm
		z.move(in, at, constant{uint64(in.Imm(code)), true})
	case in.Is(x86.Map1Byte, 0x89): // mov r/m, reg
		z.move(in, at, z.regs[in.Reg()])
	case in.Is(x86.Map1Byte, op) && op&^7 == 0xb8: // mov reg, imm
		z.regs[in.OpcodeReg()] = constant{uint64(in.Imm(code)), true}.sized(in)
	case in.Is(x86.Map1Byte, 0x8d): // lea
		z.regs[in.Reg()] = at.sized(in)
	case in.Is(x86.Map1Byte, 0x8b) && in.RIPRelative:
		z.regs[in.Reg()] = z.loadSlot(at.value)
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

// move is for a destination that may be a register.
func (z *initializer) move(in *x86.Inst, at, c constant) {
	if in.RM() != x86.NoReg {
		z.regs[in.RM()] = c.sized(in)
	} else {
		z.store(at, c, uint64(in.Width()))
	}
}
