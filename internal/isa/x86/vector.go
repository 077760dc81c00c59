package x86

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// vectorPayload is the bytes from the VEX or EVEX escape on.
func (b *builder) vectorPayload() []byte {
	return bytes.TrimLeft(b.code, "\x26\x2e\x36\x3e\x64\x65\x67")
}

// vvvv is the register that a VEX prefix names.
func (b *builder) vvvv() Reg {
	p := b.vectorPayload()
	if p[0] == 0xc5 {
		return Reg(^p[1] >> 3 & 15)
	}
	return Reg(^p[2] >> 3 & 15)
}

// describeVector is describe for VEX and EVEX.
func (b *builder) describeVector() (string, []string) {
	payload := b.vectorPayload()
	if oneByte[payload[0]] != es || b.in.REX&(rexB4|rexX4) != 0 {
		return "", nil
	}
	b.used |= OperandSize | Rep | RepNE
	name, args := b.mnemonic()
	if name == "" {
		return "", nil
	}
	name = b.sizeConversion(name)
	if b.in.Encoding == VEX {
		return name, b.operands(args)
	}

	p2 := payload[3] // z L'L b V' aaa
	mask := p2 & 7
	if mask != 0 {
		if len(args) < 2 || args[1] != x86asm.K0+x86asm.Reg(mask) {
			return "", nil
		}
		args = slices.Delete(args, 1, 2)
	}
	operands := b.operands(args)
	if p2&0x60 == 0 && !b.decoded.SAE {
		for i := range operands { // x86asm widens half of a 128-bit conversion
			operands[i] = strings.Replace(operands[i], "%ymm", "%xmm", 1)
		}
	}
	last := &operands[len(operands)-1]
	if mask != 0 {
		*last += fmt.Sprintf("{%%k%d}", mask)
	}
	if p2&0x80 != 0 {
		*last += "{z}"
	}
	if p2&0x10 == 0 {
		return name, operands
	}
	if b.in.RM() == NoReg {
		return b.broadcast(name, operands)
	}
	control := "{sae}"
	if hasRounding(name) {
		control = "{" + [4]string{"rn", "rd", "ru", "rz"}[p2>>5&3] + "-sae}"
	}
	at := slices.IndexFunc(operands, func(s string) bool { return strings.Contains(s, "mm") })
	return name, slices.Insert(operands, max(at, 0), control)
}

// sizeConversion adds the suffix of a conversion whose registers do not tell
// how much memory it reads.
func (b *builder) sizeConversion(name string) string {
	plain := strings.ToLower(b.decoded.Op.String())
	if b.in.RM() != NoReg {
		return name
	}
	switch plain {
	case "vcvtusi2ss", "vcvtusi2sd":
		return plain + pick(b.in.REX&REXW != 0, "q", "l")
	case "vcvtpd2ps", "vcvtpd2dq", "vcvtpd2udq", "vcvttpd2dq", "vcvttpd2udq", "vcvtqq2ps", "vcvtuqq2ps", "vcvtneps2bf16":
		if b.decoded.Broadcast {
			return plain
		}
		return plain + map[int]string{16: "x", 32: "y"}[b.decoded.MemBytes]
	case "vcvtpd2qq", "vcvtpd2uqq", "vcvttpd2qq", "vcvttpd2uqq":
		return plain
	}
	return name
}

// broadcast marks the memory operand with the number of copies made of it: the
// size of the same operand without broadcast, over the size of an element.
func (b *builder) broadcast(name string, operands []string) (string, []string) {
	plain := slices.Clone(b.code)
	plain[len(plain)-len(b.vectorPayload())+3] &^= 0x10
	whole, err := x86asm.Decode(plain, 64)
	at := slices.IndexFunc(operands, func(s string) bool { return strings.ContainsAny(s, "("+dispMark) })
	if err != nil || !b.decoded.Broadcast || at < 0 {
		return "", nil
	}
	operands[at] += fmt.Sprintf("{1to%d}", whole.MemBytes/b.decoded.MemBytes)
	return name, operands
}

// hasRounding tells the instructions that round from those that can only
// suppress exceptions.
func hasRounding(name string) bool {
	for _, exact := range []string{
		"vcmp", "vcomi", "vucomi", "vcvtt", "vcvtph2ps", "vcvtps2ph", "vcvtps2pd", "vcvtss2sd", "vexp2",
		"vfixupimm", "vget", "vmax", "vmin", "vrange", "vrcp28", "vreduce", "vrndscale", "vrsqrt28",
	} {
		if strings.HasPrefix(name, exact) {
			return false
		}
	}
	return true
}
