package arm64

// What decides whether an instruction can run at another address, or give way to a branch.

// IsBTI reports whether the instruction is a bti of any kind.
func (in Inst) IsBTI() bool { return in&^0xc0 == 0xd503241f }

// IsLandingPad reports whether an indirect branch may lead to the instruction
// in a guarded page: it is a bti, paciasp or pacibsp.
func (in Inst) IsLandingPad() bool { return in.IsBTI() || in&^0x40 == 0xd503233f }

// RaisesException reports whether the instruction is svc, brk or another of their group.
func (in Inst) RaisesException() bool { return in>>24 == 0xd4 }

// Exclusive tells a load-exclusive from a store-exclusive, of one register or a pair. Op is 0 for any other instruction.
func (in Inst) Exclusive() Op {
	switch isSingle, isPair := in&0x3fa00000 == 0x08000000, in&0xbfa00000 == 0x88200000; {
	case !isSingle && !isPair:
		return 0
	case in.bits(22, 1) != 0:
		return Load
	}
	return Store
}

// IsMemoryCopy reports whether the instruction is one of the three that make up a
// cpy or set of Armv8.8. The kernel restarts those by counting back from the PC.
func (in Inst) IsMemoryCopy() bool { return in&0xfb200c00 == 0x19000400 }

// RaisesSP reports whether the instruction gives stack back, as an epilogue does:
// an add to SP, or a load from it that then adds.
func (in Inst) RaisesSP() bool {
	switch {
	case in&0xff800000 == 0x91000000:
		return in.Rd() == SP && in.Rn() == SP
	case in&0x3bc00000 == 0x28c00000, in&0x3b600c00 == 0x38400400: // ldp and ldr, post-indexed
		return in.Rn() == SP
	}
	return false
}

// AddsRegisters reports whether the instruction is a 64-bit add of a register, shifted or extended, to another.
func (in Inst) AddsRegisters() bool { return in>>24 == 0x8b }
