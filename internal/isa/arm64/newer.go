package arm64

import "fmt"

// describeNewer prints what compilers emit and arm64asm lacks: branch
// protection and the atomics of Armv8.1 and 8.3.
func (in Inst) describeNewer() string {
	switch in {
	case 0xd503233f:
		return "paciasp"
	case 0xd503237f:
		return "pacibsp"
	case 0xd50323bf:
		return "autiasp"
	case 0xd50323ff:
		return "autibsp"
	case 0xd503219f:
		return "autia1716"
	case 0xd50321df:
		return "autib1716"
	case 0xd50320ff:
		return "xpaclri"
	case 0xd65f0bff:
		return "retaa"
	case 0xd65f0fff:
		return "retab"
	}
	size := [4]string{"b", "h", "", ""}[in>>30]
	base := "sp"
	if in.Rn() != SP {
		base = fmt.Sprint("x", in.Rn())
	}
	switch {
	case in>>16 == 0:
		return fmt.Sprint("udf #", uint32(in))
	case in&^0xc0 == 0xd503241f:
		return "bti" + [4]string{"", " c", " j", " jc"}[in.bits(6, 2)]
	case in&0x3ffffc00 == 0x38bfc000:
		return fmt.Sprintf("ldapr%s %s, [%s]", size, in.sized(in.Rd()), base)
	case in&0x3fa07c00 == 0x08a07c00:
		return fmt.Sprintf("cas%s%s %s, %s, [%s]", in.ordering(22, 15), size, in.sized(in.Rm()), in.sized(in.Rd()), base)
	case in&0x3f200c00 == 0x38200000 && in.bits(12, 4) <= 8:
		op := [9]string{"ldadd", "ldclr", "ldeor", "ldset", "ldsmax", "ldsmin", "ldumax", "ldumin", "swp"}[in.bits(12, 4)]
		if in.Rd() == 31 && in.bits(23, 1) == 0 && op != "swp" { // the old value is not wanted
			return fmt.Sprintf("st%s%s%s %s, [%s]", op[2:], in.ordering(23, 22), size, in.sized(in.Rm()), base)
		}
		return fmt.Sprintf("%s%s%s %s, %s, [%s]", op, in.ordering(23, 22), size, in.sized(in.Rm()), in.sized(in.Rd()), base)
	}
	return ""
}

func (in Inst) ordering(acquireBit, releaseBit uint) string {
	return [4]string{"", "l", "a", "al"}[in.bits(acquireBit, 1)<<1|in.bits(releaseBit, 1)]
}

// sized names a data register of an atomic instruction.
func (in Inst) sized(r Reg) string {
	width := "w"
	if in>>30 == 3 {
		width = "x"
	}
	if r == 31 {
		return width + "zr"
	}
	return fmt.Sprint(width, r)
}
