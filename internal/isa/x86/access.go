package x86

// An Access is what an instruction does to its explicit memory operand.
type Access uint8

// The kinds of access.
const (
	// UnknownAccess also stands for an instruction that has no such operand, or that touches the stack too.
	UnknownAccess Access = iota
	Reads
	// Writes includes reading and then writing.
	Writes
)

// Access tells loads from stores among the general, SSE and AVX instructions (Intel SDM, volume 2, appendix A).
func (in *Inst) Access() Access {
	if _, ok := in.Memory(); !ok || in.Encoding == XOP {
		return UnknownAccess
	}
	writesIf := func(stores bool) Access {
		if stores {
			return Writes
		}
		return Reads
	}
	op := in.Opcode
	switch in.Map {
	case Map1Byte:
		switch {
		case op < 0x40: // arithmetic, and last cmp
			return writesIf(op&2 == 0 && op < 0x38)
		case op >= 0x80 && op <= 0x83:
			return writesIf(in.Digit() != 7)
		case op == 0x63, op == 0x69, op == 0x6b, op == 0x84, op == 0x85, op == 0x8a, op == 0x8b, op == 0xa0, op == 0xa1:
			return Reads
		case op >= 0x86 && op <= 0x89, op == 0xa2, op == 0xa3, op == 0xc0, op == 0xc1, op == 0xc6, op == 0xc7, op >= 0xd0 && op <= 0xd3:
			return Writes
		case op == 0xf6, op == 0xf7: // not and neg store
			return writesIf(in.Digit() == 2 || in.Digit() == 3)
		case (op == 0xfe || op == 0xff) && in.Digit() <= 1: // inc, dec
			return Writes
		}
	case Map0F:
		switch {
		case op == 0x7e: // movq loads with F3, and movd stores otherwise
			return writesIf(in.Prefixes&Rep == 0)
		case op == 0x11, op == 0x13, op == 0x17, op == 0x29, op == 0x2b, op == 0x7f, op == 0xd6, op == 0xe7, op == 0xc3:
			return Writes
		case in.Encoding == Legacy && (op >= 0x90 && op <= 0x9f || op == 0xb0 || op == 0xb1 || op == 0xc0 || op == 0xc1): // setcc, cmpxchg, xadd
			return Writes
		case op >= 0x10 && op <= 0x16, op >= 0x28 && op <= 0x2f, op >= 0x40 && op <= 0x76, op >= 0xd0:
			return Reads
		case op == 0xaf, op >= 0xb6 && op <= 0xb8, op >= 0xbc && op <= 0xbf: // imul, movzx, popcnt, bit scans, movsx
			return Reads
		}
	}
	return UnknownAccess
}
