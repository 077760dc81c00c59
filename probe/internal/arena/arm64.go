package arena

import (
	"encoding/binary"
	"fmt"

	"github.com/sonde-tools/sonde/internal/isa"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// An arena is mapped without PROT_BTI, so its own indirect branches need no landing pads. One
// that leaves it, a displaced tail call, suits every pad that it suited in a guarded page.
type arm64Machine struct{}

func (arm64Machine) writer(b *builder) writer { return &arm64Writer{builder: b} }
func (arm64Machine) magic() string            { return "sonde probes A\n\x00" }

func (arm64Machine) reach(module process.Range, mappings []process.Mapping) (process.Range, process.Addr) {
	code := process.Range{Start: module.End}
	for _, m := range mappings {
		if m.Executable && module.Contains(m.Start) {
			code = process.Range{Start: min(code.Start, m.Start), End: m.End}
		}
	}
	return code, 1<<27 - 1<<16
}

// The registers that the routines use. The procedure call standard lets a veneer overwrite x16
// and x17, but a compiler that sees the callee may count on them, as TLS descriptors do.
const x0, x1, x2, x3, x16, x17 arm64.Reg = 0, 1, 2, 3, 16, 17

// A probe's frame. Linux has no red zone on arm64.
const (
	frameLink = 16 // where the stub goes on
	frameSize = 64
)

// arm64Saved is what a probe saves, in order, and where. A Row tells how much of it is there.
var arm64Saved = [mostSaved]struct {
	reg arm64.Reg
	at  int
}{{x16, 0}, {x17, 8}, {x0, 32}, {x1, 40}, {x2, 48}, {x3, 56}}

func (arm64Machine) unwind(row Row, sp uint64, stack *process.Reader) (stubSP, stubPC uint64, saved []Saved) {
	for _, s := range arm64Saved[:row.Saved] {
		saved = append(saved, Saved{Reg: arch.Reg(s.reg), Value: stack.U64(process.Addr(sp) + process.Addr(s.at))})
	}
	if row.Resume == 0 {
		stubPC = stack.U64(process.Addr(sp + frameLink))
	}
	return sp, stubPC, saved
}

// An arm64Writer writes A64 code.
type arm64Writer struct {
	*builder
	// constants wait for a place after the code that loads them.
	constants []constant
}

type constant struct {
	label
	value uint64
}

func (a *arm64Writer) emit(insts ...arm64.Inst) {
	var code [arm64.Len]byte
	for _, in := range insts {
		a.raw(in.Append(code[:0])...)
	}
}

// aimed writes a Relative instruction that names a label.
func (a *arm64Writer) aimed(in arm64.Inst, to *label) {
	a.emit(in)
	a.refer(to)
}

func (a *arm64Writer) jump(to *label) { a.aimed(arm64.Jump26, to) }

func (a *arm64Writer) link(end int, to uint64) {
	at := end - arm64.Len
	a.aim(a.code[at:], a.base+uint64(at), to)
}

func (a *arm64Writer) aim(code []byte, pc, to uint64) {
	in, reaches := arm64.At(code).WithOffset(int64(to - pc))
	if !reaches {
		a.err = fmt.Errorf("%#x is more than 128 MB from its trampoline", to)
	}
	in.Append(code[:0])
}

// load sets a register with one instruction, whatever the value.
func (a *arm64Writer) load(r arm64.Reg, value uint64) {
	a.constants = append(a.constants, constant{value: value})
	a.aimed(arm64.LoadLiteral(r), &a.constants[len(a.constants)-1].label)
}

func (a *arm64Writer) align() {
	pad := func(to int) { a.code = append(a.code, make([]byte, -len(a.code)&(to-1))...) } // udf
	for i := range a.constants {
		pad(8)
		a.bind(&a.constants[i].label)
		a.code = binary.LittleEndian.AppendUint64(a.code, a.constants[i].value)
	}
	pad(16)
	a.constants = a.constants[:0]
}

func (a *arm64Writer) patch(w *plan.Window) {
	p := a.addPatch(w.Start, w.Phase, arm64.Jump26.Append(nil)...)
	a.aim(p.New[:], p.Addr, a.pc())
}

// withFrame writes code that may use x16 and x17.
func (a *arm64Writer) withFrame(write func()) {
	a.emit(arm64.PushPair(x16, x17, frameSize))
	a.state.Depth, a.state.Saved = frameSize, 2
	write()
	a.emit(arm64.PopPair(x16, x17, frameSize))
	a.state.Depth, a.state.Saved = 0, 0
}

// stub passes the function's index in x17. It makes no call, so the link register stays as it
// is, signed or not, and a thread can be taken out of a routine even if it has a guarded control stack.
func (a *arm64Writer) stub(routine *label) {
	a.withFrame(func() {
		var back label
		a.aimed(arm64.Address(x16), &back)
		a.emit(arm64.StoreWord(x16, arm64.SP, frameLink), arm64.Set(x17, uint16(a.index)))
		if high := uint16(a.index >> 16); high != 0 {
			a.emit(arm64.SetSecondHalfword(x17, high))
		}
		a.jump(routine)
		a.bind(&back)
	})
}

// relocate keeps the row of the original for all that it writes: to start any of these over does no harm.
func (a *arm64Writer) relocate(in *plan.Inst) (goesOn bool) {
	word := arm64.At(in.Code)
	switch form, target := word.Relative(in.Addr); {
	case in.Flow == isa.CondJump: // which reaches as little as 32 KB
		var taken label
		a.aimed(word, &taken)
		a.jump(a.copyOf(in.End()))
		a.bind(&taken)
		fallthrough
	case in.Flow == isa.Jump:
		a.probeExit(in)
		a.jump(a.copyOf(target))
	case form == arm64.ADR, form == arm64.ADRP:
		a.load(word.Rd(), target+a.bias)
	case form == arm64.Literal && word.LoadsGeneral():
		a.load(word.Rd(), target+a.bias)
		a.emit(word.FromRegister(word.Rd()))
	case form == arm64.Literal:
		a.withFrame(func() {
			a.load(x16, target+a.bias)
			a.emit(word.FromRegister(x16))
		})
	default:
		a.probeExit(in)
		a.emit(word)
	}
	return in.Flow == isa.Next
}
