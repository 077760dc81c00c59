package arena

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
)

type amd64Machine struct{}

// wordFlags is where NT_PRSTATUS has the flags.
const wordFlags = 18

func (amd64Machine) writer(b *builder) writer { return amd64Writer{b} }
func (amd64Machine) magic() string            { return "sonde probes 1\n\x00" }

// reach covers the module's data too, which displaced instructions name by its distance.
func (amd64Machine) reach(module process.Range, _ []process.Mapping) (process.Range, process.Addr) {
	return module, 1<<31 - 1<<20
}

func (amd64Machine) unwind(row Row, sp uint64, stack *process.Reader) (stubSP, stubPC uint64, saved []Saved) {
	if row.Resume != 0 {
		return sp, 0, nil
	}
	const fromAH, overflowBit = 0xd5, 11 // SF, ZF, AF, PF and CF
	sp += 8 * uint64(row.Saved)
	for i, register := range amd64Saved[:row.Saved] {
		if value := stack.U64(process.Addr(sp) - process.Addr(8+8*i)); register == flags {
			saved = append(saved, Saved{FlagMask: fromAH | 1<<overflowBit, Value: value>>8&fromAH | value&1<<overflowBit})
		} else {
			saved = append(saved, Saved{Reg: register.DWARF(), Value: value})
		}
	}
	return sp + 8, stack.U64(process.Addr(sp)), saved
}

// Target is where a long jump of x86-64 goes.
func (p *Patch) Target() uint64 {
	return p.Addr + plan.JumpLen + uint64(int32(binary.LittleEndian.Uint32(p.New[1:])))
}

func (a amd64Writer) align() {
	for len(a.code)%32 != 0 {
		a.code = append(a.code, 0xcc)
	}
}

func (a amd64Writer) patch(w *plan.Window) {
	long := func(addr uint64, phase uint8) *Patch {
		p := a.addPatch(addr, phase, 0xe9, 0, 0, 0, 0)
		a.aim(p.New[1:], p.Addr+plan.JumpLen, a.pc())
		return p
	}
	if w.Hop == 0 {
		long(w.Start, w.Phase)
		return
	}
	long(w.Hop, w.HopPhase).Hop = true
	a.addPatch(w.Start, w.Phase, 0xeb, byte(w.Hop-w.Start-plan.ShortJumpLen))
}

type amd64Inst struct {
	*plan.Inst
	shape x86.Inst
}

func (a amd64Writer) relocate(original *plan.Inst) (goesOn bool) {
	in := &amd64Inst{Inst: original}
	in.shape.Scan(in.Code)
	target, _ := in.shape.Target(in.Code, in.Addr)
	switch in.Flow {
	case x86.CondJump:
		a.relocateConditional(in, target)
	case x86.Jump:
		a.probeExit(in.Inst)
		a.jump(a.copyOf(target))
	case x86.Call, x86.IndirectCall:
		a.relocateCall(in, target)
	default:
		a.probeExit(in.Inst)
		a.copyInstruction(in, in.Code)
	}
	return in.Flow == x86.Next || in.Flow == x86.CondJump
}

func (a amd64Writer) copyInstruction(in *amd64Inst, code []byte) {
	a.raw(code...)
	if target, ok := in.shape.Target(in.Code, in.Addr); ok {
		a.aim(a.code[len(a.code)-len(code)+int(in.shape.DispOff):], a.pc(), target+a.bias)
	}
}

func (a amd64Writer) relocateConditional(in *amd64Inst, target uint64) {
	var notTaken label
	cc, hasLongForm := in.shape.Condition()
	switch {
	case hasLongForm && !in.Exit:
		a.jumpIf(cc, a.copyOf(target))
		return
	case hasLongForm:
		a.jumpIf(cc^1, &notTaken)
	default: // loop or jrcxz, which then skips one jump; it has had its effect on rcx
		a.raw(append(slices.Clone(in.Code[:in.shape.ImmOff]), plan.JumpLen)...)
		a.state.Resume = in.End() + a.bias
		a.jump(&notTaken)
		a.state.Resume = target + a.bias
	}
	a.probeExit(in.Inst)
	a.jump(a.copyOf(target))
	a.bind(&notTaken)
}

// relocateCall pushes the original return address and jumps, so that no
// unwinder ever meets an address in the arena, and no callee returns to it.
func (a amd64Writer) relocateCall(in *amd64Inst, target uint64) {
	var returnAddress label
	a.branch(&returnAddress, 0xff, 0x35) // push through RIP
	a.state.Depth = 8
	if in.Flow == x86.Call {
		a.jump(a.original(target))
	} else {
		code := slices.Clone(in.Code)
		code[bytes.IndexByte(code, 0xff)+1] ^= (2 ^ 4) << 3 // ModRM, from call to jmp
		a.copyInstruction(in, code)
	}
	a.state.Depth = 0
	a.bind(&returnAddress)
	a.code = binary.LittleEndian.AppendUint64(a.code, in.End()+a.bias)
}
