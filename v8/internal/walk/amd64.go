package walk

import (
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

func machineAMD64() machine {
	sp := home{in: onStack}
	return machine{route{top: sp, sp: sp, popped: arch.RSP}, advanceAMD64, x86.EndsInCall}
}

func advanceAMD64(r *route, code []byte, in *site) verdict {
	var inst x86.Inst
	if !inst.Scan(code) {
		return deadEnd
	}
	target, _ := inst.Target(code, uint64(r.pc))
	r.pc += process.Addr(inst.Len)
	switch inst.Flow {
	case x86.Return:
		return hasNoFrame
	case x86.Trap:
		return deadEnd
	case x86.Call, x86.IndirectCall:
		if in.builtin == "" { // a builtin may call a write barrier without a frame
			return deadEnd
		}
	case x86.IndirectJump:
		return jumpsAway
	case x86.Jump:
		if r.pc = process.Addr(target); !in.Contains(r.pc) {
			return jumpsAway
		}
	case x86.CondJump:
		r.branch = process.Addr(target)
	}
	return r.apply(inst.Effect(code))
}

// apply follows the return address, which V8's code pops and pushes again to put arguments under it or to drop them.
func (r *route) apply(e x86.Effect) verdict {
	switch e.Op {
	case x86.NoEffect, x86.Store:
		return undecided
	case x86.Leave:
		return hasFrame
	case x86.Push, x86.PushMemory:
		if e.Op == x86.Push && e.From == x86.RBP {
			return hasNoFrame
		}
		r.sp.offset -= 8
		r.top = home{}
		if e.Op == x86.Push && e.From != x86.NoReg {
			r.top = r.homeOf(e.From.DWARF())
		}
		return undecided
	}
	switch {
	case e.Op == x86.Add && e.To == x86.RBP && e.From == x86.RSP: // just after the push
		r.top = r.sp
		r.top.offset += 8
		return hasNoFrame
	case e.To == x86.RBP, e.Op == x86.Add && e.To == x86.RSP && e.From == x86.RBP:
		return hasFrame
	case e.Op == x86.Pop:
		if e.To != x86.NoReg {
			r.popped, r.poppedFrom = e.To.DWARF(), r.top
		}
		r.sp.offset += 8
	case e.To != x86.RSP:
		return undecided
	case e.Op == x86.Add && e.From == x86.RSP:
		r.sp.offset += e.N
	default:
		r.sp = home{}
	}
	r.top = r.sp
	return undecided
}

func (r *route) homeOf(reg arch.Reg) home {
	if reg == r.popped {
		return r.poppedFrom
	}
	return home{in: inRegister, reg: reg}
}

// precedesFirstCall is for baseline code, which starts by calling a builtin to make its frame.
func (s *stepper) precedesFirstCall(pc process.Addr, in *site) bool {
	const longestPrologue = 64
	if pc-in.Start > longestPrologue {
		return false
	}
	for inst := range x86.Each(s.heap.Bytes(in.Start, int(pc-in.Start)), 0) {
		if inst.Flow.IsCall() {
			return false
		}
	}
	return true
}
