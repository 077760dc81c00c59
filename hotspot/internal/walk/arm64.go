package walk

import (
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// The registers are those of assembler_aarch64.hpp. The interpreter keeps SP below the
// whole of a frame's operand stack, whose top is in x20. An interpreted callee's frame starts
// at that top, and so may lie above its caller's SP.
func processorARM64(release int, signature process.Addr) *processor {
	p := &processor{
		Arch: arch.ARM64, method: 12, bcp: 22, senderSP: 19, operands: 20, throwingPC: 3,
		kept: arch.ARM64.CalleeSaved &^ (1 << arch.X29), scratch: uint32(arm64.CallerSaved),
		fpPlace: 2 * uint32(arm64.FP), hasLink: true, callSlack: 2 * word, signature: signature | 0xffff<<48,
		step: stepARM64, atCall: atCallARM64, readMarks: marksARM64,
	}
	if release < 20 {
		p.senderSP = 13
	}
	p.readShape = func(s *codeletShape) { shapeARM64(s, arm64.Reg(p.senderSP)) }
	return p
}

func atCallARM64(m *machine) (caller, bool) {
	pc, sp := m.get(arch.X30), m.sp()
	return caller{pc: pc.n &^ m.cpu.signature, sp: sp.n, fp: m.fp()}, pc.known && sp.known
}

func stepARM64(m *machine, code []byte, offset int) (outcome, value) {
	if len(code)-offset < arm64.Len {
		return trapped, value{}
	}
	in, pc := arm64.At(code[offset:]), uint64(m.pc)
	_, target := in.Relative(pc)
	switch in.Flow() {
	case arm64.Trap:
		return trapped, value{}
	case arm64.Return:
		return returned, value{}
	case arm64.IndirectJump:
		to := m.get(in.Rn().DWARF()).and(^m.cpu.signature)
		if !to.known || offset < arm64.Len || !in.IsFarJump(arm64.At(code[offset-arm64.Len:])) {
			return jumpedToSlot, to
		}
		m.pc = to.n
	case arm64.Jump:
		m.pc = process.Addr(target)
	case arm64.CondJump:
		m.pc += arm64.Len
		return branched, value{process.Addr(target), true}
	case arm64.Call, arm64.IndirectCall:
		m.pc += arm64.Len
		m.call()
	default:
		m.pc += arm64.Len
		for _, e := range in.AppendEffects(make([]arm64.Effect, 0, 4), pc) {
			applyARM64(m, e)
		}
	}
	return wentOn, value{}
}

func applyARM64(m *machine, e arm64.Effect) {
	get := func(r arm64.Reg) value {
		if r == arm64.Zero {
			return value{0, true}
		}
		return m.get(r.DWARF())
	}
	switch to := e.To.DWARF(); e.Op {
	case arm64.Add:
		m.set(to, get(e.From).plus(process.Addr(e.N)))
	case arm64.AddRegister:
		from, other := get(e.From), get(e.Other)
		m.set(to, value{from.n + process.Addr(e.N)*other.n, from.known && other.known})
	case arm64.And:
		m.set(to, get(e.From).and(process.Addr(e.N)))
	case arm64.Load:
		m.set(to, m.load(m.onStack(e.From.DWARF(), e.N)))
	case arm64.Store:
		m.store(m.onStack(to, e.N), get(e.From))
	default:
		m.set(to, value{})
	}
}

func marksARM64(before, after []byte) marks {
	const thread, scratch = 28, 8
	var this, next arm64.Inst
	if len(after) >= arm64.Len {
		this = arm64.At(after)
	}
	if len(after) >= 2*arm64.Len {
		next = arm64.At(after[arm64.Len:])
	}
	previous := arm64.At(before[marksWithin-arm64.Len:])
	access, _ := this.WordAccess()
	return marks{
		followsCall:  arm64.EndsInCall(before),
		dropsSlack:   this.Does(arm64.Effect{Op: arm64.Add, To: arm64.SP, From: arm64.SP, N: 2 * word}),
		loadsEntry:   access.IsLoad && this.Rn() == thread && this.Rd() == scratch && next.Does(arm64.Effect{Op: arm64.Add, To: arm64.SP, From: scratch}),
		inTrampoline: this.LoadsTargetOf(next) || previous.LoadsTargetOf(this),
	}
}

// shapeARM64 goes by the instructions of enter and leave (macroAssembler_aarch64.hpp), and of
// generate_fixed_frame. That makes room for all the fixed slots before it sets the frame pointer.
func shapeARM64(s *codeletShape, senderSP arm64.Reg) {
	popRecord := arm64.PopPair(arm64.FP, arm64.LR, 2*word)
	var entered, left process.Addr
	for offset := 0; offset+arm64.Len <= len(s.code); offset += arm64.Len {
		in, pc := arm64.At(s.code[offset:]), s.Code.Start+process.Addr(offset)
		sum, _ := in.Offset()
		setsFP, next := sum.Op == arm64.Add && in.Rd() == arm64.FP && sum.Base == arm64.SP, pc+arm64.Len
		switch flow := in.Flow(); {
		case setsFP && sum.Value == 0:
			entered = next
		case setsFP && s.isEntry() && s.built == 0:
			s.built, s.filled = next, s.Code.End
		case s.filled == s.Code.End && in.Stores(senderSP):
			s.filled = next
		case in == popRecord && entered != 0:
			s.nested, entered = append(s.nested, process.Range{Start: entered, End: next}), 0
		case in == popRecord:
			left = pc // the frame's slots are below SP already
		case left != 0 && (flow == arm64.Return || flow == arm64.IndirectJump):
			s.gone, left = append(s.gone, process.Range{Start: left, End: next}), 0
		}
	}
}
