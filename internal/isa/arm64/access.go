package arm64

// Access tells a load from a store of one register or a pair. Op is 0 for any other instruction.
func (in Inst) Access() Op {
	const (
		pairMask, pair     = 0x3a000000, 0x28000000
		singleMask, single = 0x3a000000, 0x38000000
		atomicMask, atomic = 0x3b200c00, 0x38200000
	)
	var loads bool
	switch vector := in.bits(26, 1) != 0; {
	case in&atomicMask == atomic:
		return 0
	case in&pairMask == pair, in&singleMask == single && vector:
		loads = in.bits(22, 1) != 0
	case in&singleMask == single:
		loads = in.bits(22, 2) != 0
	default:
		return 0
	}
	if loads {
		return Load
	}
	return Store
}

// Address returns the first address that a load or store reaches through registers, given the values of X0 to SP.
func (in Inst) Address(value func(Reg) uint64) (uint64, bool) {
	const postIndex, registerOffset, uxtw, sxtw = 1, 2, 2, 6
	if !in.isMemory() || in&0x3b000000 == 0x18000000 { // a literal
		return 0, false
	}
	base, scale := value(in.Rn()), in.bits(30, 2)
	isSingle, isPair := in&0x3b000000 == 0x38000000, in&0x3a000000 == 0x28000000
	switch offset, hasOffset := in.Offset(); {
	case hasOffset:
		return base + uint64(offset.Value), true
	case isPair && in.bits(23, 2) != postIndex:
		if !in.isVector() {
			scale >>= 1
		}
		return base + uint64(in.signedBits(15, 7)<<(2+scale)), true
	case isSingle && in.bits(21, 1) == 0 && in.bits(10, 2) != postIndex:
		return base + uint64(in.signedBits(12, 9)), true
	case isSingle && in.bits(21, 1) == 1 && in.bits(10, 2) == registerOffset && in.Rm() != SP:
		index := value(in.Rm())
		switch in.bits(13, 3) {
		case uxtw:
			index = uint64(uint32(index))
		case sxtw:
			index = uint64(int32(index))
		}
		if in.isVector() {
			scale |= in.bits(23, 1) << 2
		}
		return base + index<<(scale*in.bits(12, 1)), true
	}
	return base, true
}
