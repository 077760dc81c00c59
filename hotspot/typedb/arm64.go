package typedb

import "github.com/sonde-tools/sonde/internal/isa/arm64"

func (z *initializer) followARM64(pc uint64, budget *int) {
	for code := z.image.file.From(pc); *budget > 0 && len(code) >= arm64.Len && arm64.At(code).Flow().FallsThrough(); *budget-- {
		z.stepARM64(arm64.At(code), pc)
		code, pc = code[arm64.Len:], pc+arm64.Len
	}
}

func (z *initializer) stepARM64(in arm64.Inst, pc uint64) {
	get := func(r arm64.Reg, plus int64) constant {
		if r == arm64.Zero {
			return constant{uint64(plus), true}
		}
		return constant{z.regs[r].value + uint64(plus), z.regs[r].known}
	}
	if in.Flow().IsCall() {
		for r := range arm64.SP {
			z.regs[r].known = z.regs[r].known && !arm64.CallerSaved.Has(r)
		}
	}
	effects := in.AppendEffects(make([]arm64.Effect, 0, 4), pc)
	if base := get(in.Rn(), 0); in.Access() == arm64.Store && base.known && len(effects) == 0 { // of other than whole general registers
		var c constant
		offset, ok := in.Offset()
		if in.Stores(in.Rd()) {
			c = get(in.Source(), 0)
		}
		z.store(get(in.Rn(), int64(offset.Value)), c, uint64(offset.Size))
		z.lost = z.lost || !ok
	}
	for _, e := range effects {
		var result constant
		switch from := get(e.From, e.N); {
		case e.Op == arm64.Store:
			z.store(get(e.To, e.N), get(e.From, 0), 8)
			continue
		case e.Op == arm64.Add:
			result = from
		case e.Op == arm64.And:
			result = constant{get(e.From, 0).value & uint64(e.N), from.known}
		case e.Op == arm64.Load && from.known && z.inGOT(from.value):
			result = z.loadSlot(from.value)
		}
		if e.To != arm64.Zero {
			z.regs[e.To] = result
		}
	}
}
