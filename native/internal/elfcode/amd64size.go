package elfcode

import "github.com/sonde-tools/sonde/internal/isa/x86"

// accessSize returns how many bytes an instruction reads or writes, or zero if
// it is not one of the common ones. A constant is then taken to reach to the
// next, which is as sound but less quiet.
func accessSize(in *x86.Inst, b []byte) uint8 {
	vector, element := uint8(16), uint8(4)
	if in.REX&x86.REXW != 0 {
		element = 8
	}
	switch {
	case in.Encoding == x86.Legacy:
	case b[0] == 0xc5:
		vector <<= b[1] >> 2 & 1
	case b[0] == 0xc4:
		vector <<= b[2] >> 2 & 1
	case b[0] == 0x62 && b[3]&0x10 != 0: // one element, broadcast
		return element
	case b[0] == 0x62:
		vector <<= b[3] >> 5 & 3
	default:
		return 0
	}
	switch in.Map {
	case x86.Map1Byte:
		return integerAccessSize(in)
	case x86.Map0F:
		return accessSize0F(in, vector, element)
	case x86.Map0F38:
		return accessSize0F38(in.Opcode, vector, element)
	}
	return 0
}

func integerAccessSize(in *x86.Inst) uint8 {
	switch op, digit := in.Opcode, in.Digit(); {
	case op < 0x40, op >= 0x80 && op <= 0x8b, op == 0xc6, op == 0xc7, op == 0xf6, op == 0xf7, op == 0xfe, op == 0xff && digit < 2:
		if op&1 == 0 {
			return 1
		}
		return uint8(in.Width())
	case op == 0x69, op == 0x6b:
		return uint8(in.Width())
	case op == 0x63, op == 0xd8, op == 0xd9 && digit == 0:
		return 4
	case op == 0xdc, op == 0xdd && digit == 0, op == 0xff:
		return 8
	case op == 0xdb && digit == 5:
		return 10
	}
	return 0
}

func accessSize0F(in *x86.Inst, vector, element uint8) uint8 {
	single, double, packed := in.Prefixes&x86.Rep != 0, in.Prefixes&x86.RepNE != 0, in.Prefixes&x86.OperandSize != 0
	isArithmetic := func(op byte) bool {
		return op == 0x10 || op == 0x11 || op == 0xc2 || op >= 0x51 && op <= 0x5f && op != 0x5b
	}
	switch op := in.Opcode; {
	case op == 0xb6, op == 0xbe, op == 0xb0:
		return 1
	case op == 0xb7, op == 0xbf:
		return 2
	case op&0xf0 == 0x40 && in.Encoding == x86.Legacy, op == 0xaf, op == 0xb1, op == 0xc1:
		return uint8(in.Width())
	case isArithmetic(op) && single, (op == 0x2e || op == 0x2f) && !packed:
		return 4
	case isArithmetic(op) && double, op == 0x2e, op == 0x2f, op == 0x7e && single, op == 0xd6,
		(op == 0x12 || op == 0x16) && !single && vector == 16:
		return 8
	case op == 0x6e, op == 0x7e:
		return element
	case isArithmetic(op) && op != 0x5a, op == 0x28, op == 0x29, op == 0x14, op == 0x15, op == 0xc6:
		return vector
	case (op == 0x6f || op == 0x7f) && (packed || single || double):
		return vector
	case packed && (op >= 0x60 && op <= 0x70 || op >= 0x74 && op <= 0x76 || op >= 0xd4 && op != 0xe6 && op&0xf > 3):
		return vector
	}
	return 0
}

func accessSize0F38(op byte, vector, element uint8) uint8 {
	switch {
	case op == 0x78: // broadcasts
		return 1
	case op == 0x79:
		return 2
	case op == 0x18, op == 0x58:
		return 4
	case op == 0x19, op == 0x59:
		return 8
	case op >= 0x96 && op <= 0xbf && op&0xf >= 9 && op&1 == 1: // scalar fused multiply-add
		return element
	case op <= 0x0d, op == 0x17, op == 0x28, op == 0x29, op == 0x2b, op >= 0x36 && op <= 0x40, op >= 0x96 && op <= 0xbf && op&0xf >= 6:
		return vector
	}
	return 0
}
