package elfcode

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// An element is the type of number that an instruction takes its memory operand for.
type element uint8

const (
	untyped element = iota // it is an integer, or it is only moved
	float32Element
	float64Element
	float80Element
)

// constantName returns the name of a constant of some size that is read as an element, or "" if it may be text.
func (e element) constantName(size int) string {
	switch {
	case e != untyped:
		return [...]string{float32Element: code.Float32, float64Element: code.Float64, float80Element: code.Float80}[e]
	case size <= 8:
		return code.Bits
	}
	return ""
}

// elementARM64 goes by the register, as in "ldr d1".
func elementARM64(in arm64.Inst, size uint8) element {
	switch {
	case !in.AccessesVector():
	case size == 4:
		return float32Element
	case size == 8:
		return float64Element
	}
	return untyped
}

// elementAMD64 goes by the instruction. If that only loads an SSE register, as movq and
// movaps do, it goes by the next that computes with the register. rest is the code after it.
func elementAMD64(in *x86.Inst, rest []byte) element {
	const window = 8
	if e := computesAs(in); e != untyped || !loadsSSE(in) {
		return e
	}
	var next x86.Inst
	for n := 0; n < window && len(rest) > 0; n, rest = n+1, rest[next.Len:] {
		if next.Scan(rest); next.Flow != x86.Next {
			break
		}
		if next.Map != x86.Map1Byte && next.HasModRM && (next.Reg() == in.Reg() || next.RM() == in.Reg()) {
			return computesAs(&next)
		}
	}
	return untyped
}

// loadsSSE recognises movups, movaps, movd, movdqa and movq.
func loadsSSE(in *x86.Inst) bool {
	op := in.Opcode
	return in.Map == x86.Map0F && (op == 0x10 || op == 0x28 || op == 0x6e || op == 0x6f || op == 0x7e)
}

func computesAs(in *x86.Inst) element {
	switch op := in.Opcode; in.Map {
	case x86.Map1Byte:
		return elementX87(op, in.Digit())
	case x86.Map0F:
		return elementSSE(op, in.Prefixes)
	case x86.Map0F38:
		isFused := op >= 0x96 && op <= 0xbf && op&0xf >= 6
		if op == 0x19 || isFused && in.REX&x86.REXW != 0 { // vbroadcastsd
			return float64Element
		}
		if op == 0x18 || isFused { // vbroadcastss
			return float32Element
		}
	}
	return untyped
}

func elementX87(op, digit byte) element {
	switch {
	case op == 0xd8, op == 0xd9 && digit == 0:
		return float32Element
	case op == 0xdc, op == 0xdd && digit == 0:
		return float64Element
	case op == 0xdb && digit == 5:
		return float80Element
	}
	return untyped
}

// elementSSE reads the type from the prefix, which tells addps, addpd, addss and addsd apart.
func elementSSE(op byte, prefixes x86.Prefix) element {
	isMove := op == 0x10 || op == 0x12 || op == 0x16 || op == 0x28
	isBitwise := op >= 0x54 && op <= 0x57
	isArithmetic := op >= 0x2c && op <= 0x2f || op >= 0x51 && op <= 0x5f && op != 0x5b || op == 0xc2
	switch {
	case !isMove && !isArithmetic, isBitwise:
		return untyped
	case prefixes&(x86.RepNE|x86.OperandSize) != 0:
		return float64Element
	case prefixes&x86.Rep != 0 || isArithmetic:
		return float32Element
	}
	return untyped // compilers use movaps for everything
}
