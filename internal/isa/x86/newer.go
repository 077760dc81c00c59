package x86

import "golang.org/x/arch/x86/x86asm"

// A newer is an instruction that compilers emit and x86asm lacks.
type newer struct {
	encoding Encoding
	space    Map
	prefix   Prefix
	opcode   byte
	// ModRM must equal modRM in the bits of mask.
	mask, modRM byte
	name        string
	// operands, in AT&T order: r the reg field, e the r/m field, v the vvvv
	// field, m memory only, i the immediate; X and E are r and e as XMM
	// registers, q is e as a 64-bit register, and 0 is %xmm0.
	operands string
}

const (
	anyModRM  = 0x00
	digitMask = 0x38
	digitReg  = 0xf8 // a /digit with a register
	wholeByte = 0xff
)

var newerInstructions = [...]newer{
	{Legacy, Map0F, Rep, 0x1e, wholeByte, 0xfa, "endbr64", ""},
	{Legacy, Map0F, Rep, 0x1e, wholeByte, 0xfb, "endbr32", ""},
	{Legacy, Map0F, Rep, 0x1e, digitReg, 0xc8, "rdssp?", "e"},
	{Legacy, Map0F, Rep, 0xae, digitReg, 0xe8, "incssp?", "e"},
	{Legacy, Map0F, Rep, 0x01, wholeByte, 0xea, "saveprevssp", ""},
	{Legacy, Map0F, Rep, 0x01, digitMask, 0x28, "rstorssp", "m"},
	{Legacy, Map0F, 0, 0x01, wholeByte, 0xe8, "serialize", ""},
	{Legacy, Map0F, 0, 0x01, wholeByte, 0xee, "rdpkru", ""},
	{Legacy, Map0F, 0, 0x01, wholeByte, 0xef, "wrpkru", ""},
	{Legacy, Map0F, 0, 0x0d, digitMask, 0x00, "prefetch", "m"},
	{Legacy, Map0F, 0, 0xb9, anyModRM, 0, "ud1", "er"},
	{Legacy, Map0F, 0, 0xc7, digitReg, 0xf0, "rdrand", "e"},
	{Legacy, Map0F, 0, 0xc7, digitReg, 0xf8, "rdseed", "e"},
	{Legacy, Map0F, Rep, 0xc7, digitReg, 0xf8, "rdpid", "q"},
	{Legacy, Map0F, OperandSize, 0xae, digitMask, 0x30, "clwb", "m"},
	{Legacy, Map0F, OperandSize, 0xae, digitMask, 0x38, "clflushopt", "m"},
	{Legacy, Map0F38, OperandSize, 0xf6, anyModRM, 0, "adcx", "er"},
	{Legacy, Map0F38, Rep, 0xf6, anyModRM, 0, "adox", "er"},
	{Legacy, Map0F38, 0, 0xc8, anyModRM, 0, "sha1nexte", "EX"},
	{Legacy, Map0F38, 0, 0xc9, anyModRM, 0, "sha1msg1", "EX"},
	{Legacy, Map0F38, 0, 0xca, anyModRM, 0, "sha1msg2", "EX"},
	{Legacy, Map0F38, 0, 0xcb, anyModRM, 0, "sha256rnds2", "0EX"},
	{Legacy, Map0F38, 0, 0xcc, anyModRM, 0, "sha256msg1", "EX"},
	{Legacy, Map0F38, 0, 0xcd, anyModRM, 0, "sha256msg2", "EX"},
	{Legacy, Map0F3A, 0, 0xcc, anyModRM, 0, "sha1rnds4", "iEX"},
	{Legacy, Map0F38, OperandSize, 0xcf, anyModRM, 0, "gf2p8mulb", "EX"},
	{Legacy, Map0F3A, OperandSize, 0xce, anyModRM, 0, "gf2p8affineqb", "iEX"},
	{Legacy, Map0F3A, OperandSize, 0xcf, anyModRM, 0, "gf2p8affineinvqb", "iEX"},
	{VEX, Map0F38, 0, 0xf2, anyModRM, 0, "andn", "evr"},
	{VEX, Map0F38, 0, 0xf3, digitMask, 0x08, "blsr", "ev"},
	{VEX, Map0F38, 0, 0xf3, digitMask, 0x10, "blsmsk", "ev"},
	{VEX, Map0F38, 0, 0xf3, digitMask, 0x18, "blsi", "ev"},
	{VEX, Map0F38, 0, 0xf5, anyModRM, 0, "bzhi", "ver"},
	{VEX, Map0F38, Rep, 0xf5, anyModRM, 0, "pext", "evr"},
	{VEX, Map0F38, RepNE, 0xf5, anyModRM, 0, "pdep", "evr"},
	{VEX, Map0F38, RepNE, 0xf6, anyModRM, 0, "mulx", "evr"},
	{VEX, Map0F38, 0, 0xf7, anyModRM, 0, "bextr", "ver"},
	{VEX, Map0F38, OperandSize, 0xf7, anyModRM, 0, "shlx", "ver"},
	{VEX, Map0F38, Rep, 0xf7, anyModRM, 0, "sarx", "ver"},
	{VEX, Map0F38, RepNE, 0xf7, anyModRM, 0, "shrx", "ver"},
	{VEX, Map0F3A, RepNE, 0xf0, anyModRM, 0, "rorx", "ier"},
}

// describeNewer is describe for the instructions in the table.
func (b *builder) describeNewer() (string, []string) {
	in := &b.in
	for i := range newerInstructions {
		n := &newerInstructions[i]
		if n.opcode != in.Opcode || n.space != in.Map || n.encoding != in.Encoding || in.REX >= rexB4 ||
			n.prefix != in.Prefixes&(OperandSize|Rep|RepNE) || in.ModRM&n.mask != n.modRM ||
			n.operands == "m" && in.RM() != NoReg {
			continue
		}
		b.used |= n.prefix
		width, suffix := 4, "d"
		if in.REX&REXW != 0 {
			width, suffix = 8, "q"
		}
		var operands []string
		for _, kind := range n.operands {
			operands = append(operands, b.newerOperand(kind, width))
		}
		if last := len(n.name) - 1; n.name[last] == '?' {
			return n.name[:last] + suffix, operands
		}
		return n.name, operands
	}
	return "", nil
}

func (b *builder) newerOperand(kind rune, width int) string {
	rm := b.in.RM()
	switch {
	case kind == 'i':
		return "$" + immMark
	case kind == '0':
		return "%xmm0"
	case kind == 'r':
		return generalRegister(b.in.Reg(), width)
	case kind == 'v':
		return generalRegister(b.vvvv(), width)
	case kind == 'X':
		return registerName(x86asm.X0 + x86asm.Reg(b.in.Reg()))
	case rm == NoReg:
		return b.memory(x86asm.Mem{})
	case kind == 'E':
		return registerName(x86asm.X0 + x86asm.Reg(rm))
	case kind == 'q':
		return generalRegister(rm, 8)
	}
	return generalRegister(rm, width)
}
