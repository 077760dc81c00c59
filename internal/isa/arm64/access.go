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
