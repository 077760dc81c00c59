// Package arena builds and reads the mappings that sonde leaves in a traced
// process. An arena holds the trampolines of one module, followed by a
// description from which any sonde can walk through them or remove them. The
// arenas of one trace share their Counters.
package arena

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/probe/internal/plan"
)

// A Config is what the arenas of one trace have in common.
type Config struct {
	Counters
	CountersAddr uint64
	TickScale    uint64
	// NoTLS says that a thread's pointer cannot be loaded from its TLS, as in a
	// static program that has not set that up. rdfsbase works always, but takes 5 ns.
	NoTLS bool
}

// TickScale turns a tick's length into the Config's fixed-point form.
func TickScale(nanoseconds float64) uint64 { return uint64(nanoseconds * (1 << scaleBits)) }

// A Probe is a function to instrument.
type Probe struct {
	Name string
	// Index is its number among the Counters' functions.
	Index int
	Plan  *plan.Function
}

// An Image is an arena, ready to be written.
type Image struct {
	Description
	Bytes []byte
	// Moves leads from each displaced instruction, but a window's first, to its copy.
	Moves map[uint64]uint64
}

// Build makes the arena at base for a module loaded with the given bias. Its
// size does not depend on any address, and does not grow with NoTLS.
func Build(config Config, base, bias uint64, probes []Probe) (*Image, error) {
	b := &builder{
		assembler: assembler{base: base, code: make([]byte, headerSize)},
		image:     &Image{Moves: map[uint64]uint64{}},
		bias:      bias,
	}
	b.bind(&b.entry)
	(&routine{assembler: &b.assembler, Config: config}).entry()
	if config.Timed {
		b.align()
		b.bind(&b.exit)
		(&routine{assembler: &b.assembler, Config: config}).exit()
	}
	for _, probe := range probes {
		b.function(probe)
	}
	b.image.Rows = b.rows
	b.image.Bytes = b.image.appendTo(b.code)
	return b.image, b.err
}

type builder struct {
	assembler
	image       *Image
	bias        uint64
	entry, exit label

	// These belong to the function being built.
	index  int
	copies map[uint64]*label
}

func (b *builder) align() {
	for len(b.code)%32 != 0 {
		b.code = append(b.code, 0xcc)
	}
}

func (b *builder) function(probe Probe) {
	b.index, b.copies = probe.Index, map[uint64]*label{}
	for _, w := range probe.Plan.Windows {
		for _, in := range w.Insts {
			b.copies[in.Addr] = new(label)
		}
	}
	for i := range probe.Plan.Windows {
		w := &probe.Plan.Windows[i]
		b.align()
		b.state = Row{Function: uint32(len(b.image.Functions)), Exit: !w.ForEntry, Resume: w.Start + b.bias}
		b.patch(probe.Plan, w)
		if i == 0 {
			b.callRoutine(&b.entry, b.index)
		}
		b.window(w)
	}
	b.image.Functions = append(b.image.Functions, probe.Name)
}

// patch records the jumps that lead from a window to the next instruction.
func (b *builder) patch(f *plan.Function, w *plan.Window) {
	add := func(addr uint64, phase uint8, code ...byte) *Patch {
		p := Patch{Addr: addr + b.bias, Len: uint8(len(code)), Phase: phase}
		copy(p.New[:], code)
		copy(p.Old[:p.Len], f.CodeAt(addr))
		b.image.Patches = append(b.image.Patches, p)
		return &b.image.Patches[len(b.image.Patches)-1]
	}
	long := func(addr uint64, phase uint8) *Patch {
		p := add(addr, phase, 0xe9, 0, 0, 0, 0)
		b.aim(p.New[1:], p.Addr+plan.JumpLen, b.pc())
		return p
	}
	if w.Hop == 0 {
		long(w.Start, w.Phase)
		return
	}
	long(w.Hop, w.HopPhase).Hop = true
	add(w.Start, w.Phase, 0xeb, byte(w.Hop-w.Start-plan.ShortJumpLen))
}

// copyOf is where a branch to an address of the module now goes.
func (b *builder) copyOf(addr uint64) *label {
	if l := b.copies[addr]; l != nil {
		return l
	}
	return fixed(addr + b.bias)
}

func (b *builder) window(w *plan.Window) {
	for i := range w.Insts {
		in := &w.Insts[i]
		b.state.Resume, b.state.Exit = in.Addr+b.bias, in.Exit || !w.ForEntry
		b.bind(b.copies[in.Addr])
		if i > 0 {
			b.image.Moves[in.Addr+b.bias] = b.pc()
		}
		b.relocate(in)
	}
	if last := &w.Insts[len(w.Insts)-1]; last.Flow == x86.Next || last.Flow == x86.CondJump {
		b.state.Resume = last.End() + b.bias
		b.jump(b.copyOf(last.End()))
	}
}

func (b *builder) probeExit(in *plan.Inst) {
	if in.Exit {
		b.callRoutine(&b.exit, b.index)
	}
}

func (b *builder) relocate(in *plan.Inst) {
	target, _ := in.Target()
	switch in.Flow {
	case x86.CondJump:
		b.relocateConditional(in, target)
	case x86.Jump:
		b.probeExit(in)
		b.jump(b.copyOf(target))
	case x86.Call, x86.IndirectCall:
		b.relocateCall(in, target)
	default:
		b.probeExit(in)
		b.copyInstruction(in, in.Code)
	}
}

func (b *builder) copyInstruction(in *plan.Inst, code []byte) {
	b.raw(code...)
	if target, ok := in.Target(); ok {
		b.aim(b.code[len(b.code)-len(code)+int(in.DispOff):], b.pc(), target+b.bias)
	}
}

func (b *builder) relocateConditional(in *plan.Inst, target uint64) {
	var notTaken label
	cc, hasLongForm := in.Condition()
	switch {
	case hasLongForm && !in.Exit:
		b.jumpIf(cc, b.copyOf(target))
		return
	case hasLongForm:
		b.jumpIf(cc^1, &notTaken)
	default: // loop or jrcxz, which then skips one jump; it has had its effect on rcx
		b.raw(append(slices.Clone(in.Code[:in.ImmOff]), plan.JumpLen)...)
		b.state.Resume = in.End() + b.bias
		b.jump(&notTaken)
		b.state.Resume = target + b.bias
	}
	b.probeExit(in)
	b.jump(b.copyOf(target))
	b.bind(&notTaken)
}

// relocateCall pushes the original return address and jumps, so that no
// unwinder ever meets an address in the arena, and no callee returns to it.
func (b *builder) relocateCall(in *plan.Inst, target uint64) {
	var returnAddress label
	b.branch(&returnAddress, 0xff, 0x35) // push through RIP
	b.state.Depth = 8
	if in.Flow == x86.Call {
		b.jump(fixed(target + b.bias))
	} else {
		code := slices.Clone(in.Code)
		code[bytes.IndexByte(code, 0xff)+1] ^= (2 ^ 4) << 3 // ModRM, from call to jmp
		b.copyInstruction(in, code)
	}
	b.state.Depth = 0
	b.bind(&returnAddress)
	b.code = binary.LittleEndian.AppendUint64(b.code, in.End()+b.bias)
}
