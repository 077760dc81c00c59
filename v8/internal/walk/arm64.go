package walk

import (
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// entrySavesARM64 is what JSEntry pushes before its frame record: x19 to x28, and d8 to d15.
const entrySavesARM64 = 18 * 8

func machineARM64() machine {
	return machine{route{top: home{in: inRegister, reg: arch.X30}}, advanceARM64, arm64.EndsInCall}
}

func advanceARM64(r *route, code []byte, in *site) verdict {
	inst := arm64.At(code)
	_, target := inst.Relative(uint64(r.pc))
	r.pc += arm64.Len
	switch inst.Flow() {
	case arm64.Return:
		return hasNoFrame
	case arm64.Trap, arm64.Call, arm64.IndirectCall:
		return deadEnd
	case arm64.IndirectJump:
		return jumpsAway
	case arm64.Jump:
		if r.pc = process.Addr(target); !in.Contains(r.pc) {
			return jumpsAway
		}
	case arm64.CondJump:
		r.branch = process.Addr(target)
	}
	setsFP := inst.Writes().Has(arm64.FP)
	switch {
	case setsFP && inst.Access() == arm64.Load:
		return hasFrame
	case inst.Stores(arm64.FP) && inst.Stores(arm64.LR), setsFP && inst.Rd() == arm64.FP && inst.Rn() == arm64.SP:
		return hasNoFrame
	}
	return undecided
}
