package x86

import (
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// modernize turns x86asm's spelling, which is that of old binutils, into
// today's. It returns no name for what x86asm is known to decode wrongly.
func (b *builder) modernize(name string, args []x86asm.Arg) (string, []x86asm.Arg) {
	in := &b.in
	wide := in.REX&REXW != 0
	if in.Flow != Next && in.Width() == 2 {
		return "", nil // Intel and AMD disagree on what these do
	}
	switch b.decoded.Op {
	case x86asm.CALL, x86asm.JMP, x86asm.RET, x86asm.XBEGIN, x86asm.LCALL, x86asm.LJMP, x86asm.SGDT, x86asm.SIDT, x86asm.LGDT, x86asm.LIDT:
		name = strings.ToLower(b.decoded.Op.String())
		if in.Flow != Next {
			b.used &^= OperandSize
			name += pick(wide && !in.Relative && !in.isNearBranch(), "q", "")
		}
	case x86asm.PUSH, x86asm.POP, x86asm.LEAVE, x86asm.ENTER, x86asm.PUSHFQ, x86asm.POPFQ:
		name = strings.TrimSuffix(name, "q")
	case x86asm.LRET:
		name = pick(wide, "lretq", "lret")
	case x86asm.SYSRET, x86asm.SYSEXIT:
		name = strings.ToLower(b.decoded.Op.String()) + pick(wide, "q", "l")
	case x86asm.PCMPESTRI, x86asm.PCMPESTRM, x86asm.VPCMPESTRI64, x86asm.VPCMPESTRM64:
		name = strings.TrimSuffix(name, "64") + pick(wide, "q", "")
	case x86asm.VPCMPISTRI64:
		name = "vpcmpistri"
	case x86asm.RDFSBASE, x86asm.RDGSBASE, x86asm.WRFSBASE, x86asm.WRGSBASE:
		name = pick(in.RM() == NoReg, "", name)
	case x86asm.MOVMSKPS, x86asm.MOVMSKPD, x86asm.PMOVMSKB, x86asm.LSL, x86asm.FRSTOR, x86asm.FLDENV, x86asm.FNSAVE, x86asm.FNSTENV:
		name = pick(wide, "", name)
	case x86asm.MWAIT:
		return name, []x86asm.Arg{x86asm.ECX, x86asm.EAX}
	case x86asm.VPEXTRW_C5:
		name = "vpextrw"
	case x86asm.ICEBP:
		name = "int1"
	case x86asm.CDQE:
		name = "cltq"
	case x86asm.MOVSXD:
		name = pick(in.Prefixes&OperandSize != 0, "", pick(wide, "movslq", name))
	case x86asm.CRC32:
		name = pick(in.RM() == NoReg, name, "crc32")
	case x86asm.MOV:
		if in.Map == Map0F && in.Reg() > R8 || in.Is(Map0F, 0x21|in.Opcode&2) && in.Reg() == R8 {
			return "", nil // no such control or debug register
		}
		name = pick(in.ImmLen == 8 || in.DispLen == 8, "movabs", name)
	case x86asm.NOP:
		if in.Len == 2 && in.Prefixes == OperandSize {
			b.used |= OperandSize
			return "xchg", []x86asm.Arg{x86asm.AX, x86asm.AX}
		}
	case x86asm.VPCLMULQDQ:
		if imm := b.code[in.ImmOff]; imm&^0x11 == 0 {
			return "vpclmul" + pick(imm&1 == 0, "lq", "hq") + pick(imm&0x10 == 0, "lq", "hq") + "dq", args[:len(args)-1]
		}
	case x86asm.VPCMPB, x86asm.VPCMPW, x86asm.VPCMPD, x86asm.VPCMPQ, x86asm.VPCMPUB, x86asm.VPCMPUW, x86asm.VPCMPUD, x86asm.VPCMPUQ:
		if imm := b.code[in.ImmOff]; imm < 8 && imm&3 != 3 {
			return "vpcmp" + [8]string{"eq", "lt", "le", "", "neq", "nlt", "nle"}[imm] + name[len("vpcmp"):], args[:len(args)-1]
		}
	}
	if strings.HasPrefix(name, "fi") && b.decoded.MemBytes == 2 {
		name += "s"
	}
	return name, args
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
