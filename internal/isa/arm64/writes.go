package arm64

// RegSet is a set of the registers x0 to x30, one bit each.
type RegSet uint32

// CallerSaved is what a callee may overwrite under the procedure call standard:
// x0 to x18, and the link register.
const CallerSaved RegSet = 1<<19 - 1 | 1<<LR

// Has reports whether r is in the set.
func (s RegSet) Has(r Reg) bool { return s>>r&1 != 0 }

func only(r Reg) RegSet { return 1 << r }

// Writes returns the general registers that the instruction itself may change.
// It errs towards too many. For a call it is the link register alone: add
// CallerSaved for the callee's work.
func (in Inst) Writes() RegSet {
	var set RegSet
	switch group := in.bits(25, 4); {
	case group&0b1110 == 0b1000: // data processing, immediate
		set = only(in.Rd())
	case group&0b0101 == 0b0100:
		set = in.memoryWrites()
	case group&0b1110 == 0b1010:
		set = in.systemWrites()
	case group&0b0111 == 0b0101: // data processing, register
		if in&0x1fe00000 != 0x1a400000 { // ccmp and ccmn keep flags where Rd would be
			set = only(in.Rd())
		}
	case group&0b0111 == 0b0111:
		if in.leavesVectorUnit() {
			set = only(in.Rd())
		}
	case group == 0b0010:
		if in.isScalarSVE() {
			set = only(in.Rd())
		}
	}
	return set &^ only(SP)
}

func (in Inst) memoryWrites() RegSet {
	var loaded, base RegSet
	isLoad := in&(1<<22) != 0
	switch in.bits(27, 3) {
	case 0b001:
		switch {
		case in.isVector(): // structures, post-indexed or not
			if in&(1<<23) != 0 {
				base = only(in.Rn())
			}
		case in&0xbfa07c00 == 0x08207c00: // casp
			loaded = only(in.Rm()) | only(in.Rm()+1)
		case in&0x3fa00000 == 0x08a00000: // cas
			loaded = only(in.Rm())
		case isLoad: // exclusive and ordered; an unused field holds 31
			loaded = only(in.Rd()) | only(in.Rt2())
		default:
			loaded = only(in.Rm())
		}
	case 0b011:
		if in&(1<<24) != 0 { // RCpc, memory tags, and memory copy and set
			return only(in.Rd()) | only(in.Rn()) | only(in.Rm())
		}
		if in>>30 != 3 { // a literal, and not prfm
			loaded = only(in.Rd())
		}
	case 0b101: // pairs
		if isLoad {
			loaded = only(in.Rd()) | only(in.Rt2())
		}
		if in&(1<<23) != 0 {
			base = only(in.Rn())
		}
	default: // single registers
		mode := in & 0x01200c00
		isAtomic, isAuthenticated := mode == 0x00200000, mode&^0x800 == 0x00200400
		isPrefetch := in&0xc0c00000 == 0xc0800000
		if isAtomic || isAuthenticated || in.bits(22, 2) != 0 && !isPrefetch {
			loaded = only(in.Rd())
		}
		if mode&^0x800 == 0x400 || mode == 0x00200c00 {
			base = only(in.Rn())
		}
	}
	if in.isVector() {
		return base
	}
	return loaded | base
}

func (in Inst) systemWrites() RegSet {
	switch flow := in.Flow(); {
	case flow == Call || flow == IndirectCall:
		return only(LR)
	case in&0xffe00000 == 0xd5200000: // mrs and sysl
		return only(in.Rd())
	case in&0xffe0001f == 0xd4000001: // svc
		return only(0)
	case in&0xffffff1f == 0xd503231f, in == 0xd50320ff: // paciasp and its kin, xpaclri
		return only(LR)
	case in&0xffffff3f == 0xd503211f: // pacia1716 and its kin
		return only(17)
	}
	return 0
}

// leavesVectorUnit reports whether a SIMD or floating-point instruction has a
// general register as its destination.
func (in Inst) leavesVectorUnit() bool {
	isConversion := in&0x5f20fc00 == 0x1e200000 || in&0x5f200000 == 0x1e000000
	if isConversion {
		opcode := in.bits(16, 3)
		return opcode != 2 && opcode != 3 && opcode != 7 // scvtf, ucvtf and fmov into the unit
	}
	return in&0xbfe0ec00 == 0x0e002c00 // smov and umov
}

// isScalarSVE reports whether an SVE instruction may have a general register as
// its destination.
func (in Inst) isScalarSVE() bool {
	return in&0xff20e000 == 0x0420e000 || // element counts
		in&0xff20f000 == 0x04205000 || // addvl, addpl, rdvl and their streaming forms
		in&0xff2ee000 == 0x0520a000 || // lasta, lastb, clasta and clastb
		in&0xff30c000 == 0x25208000 // predicate counts
}
