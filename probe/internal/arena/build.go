// Package arena builds and reads the mappings that sonde leaves in a traced
// process. An arena holds the trampolines of one module, followed by a
// description from which any sonde can walk through them or remove them. The
// arenas of one trace share their Counters.
package arena

import (
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process/arch"
)

// A Config is what the arenas of one trace have in common.
type Config struct {
	Arch *arch.Arch
	Counters
	CountersAddr uint64
	TickScale    uint64
	// NoTLS says that an x86-64 thread's pointer cannot be loaded from its TLS, as in a
	// static program that has not set that up. rdfsbase works always, but takes 5 ns.
	NoTLS bool
	// Atomics says that an arm64 processor has the atomic instructions of Armv8.1.
	Atomics bool
}

// scaleBits is the binary point of Config.TickScale.
const scaleBits = 24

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

// Size returns the length of an arena. That depends on no address, and does not grow with NoTLS or Threads.
func Size(config Config, probes []Probe) (int, error) {
	image, err := Build(config, probes[0].Plan.Parts[0].Addr&^31, 0, probes)
	return len(image.Bytes), err
}

// Build makes the arena at base for a module loaded with the given bias.
func Build(config Config, base, bias uint64, probes []Probe) (*Image, error) {
	b := &builder{
		Config: config, base: base, bias: bias, code: make([]byte, headerSize),
		image: &Image{Description: Description{Arch: config.Arch}, Moves: map[uint64]uint64{}},
	}
	b.writer = machineOf(config.Arch).writer(b)
	b.bind(&b.entry)
	b.writer.entryRoutine()
	if config.Timed {
		b.writer.align()
		b.bind(&b.exit)
		b.writer.exitRoutine()
	}
	for _, probe := range probes {
		b.function(probe)
	}
	b.image.Bytes = b.image.appendTo(b.code)
	return b.image, b.err
}

// A builder writes code for a known address, and a Row for each instruction.
type builder struct {
	Config
	writer     writer
	base, bias uint64
	image      *Image
	code       []byte
	// state is the row of the next instruction, but for its address.
	state       Row
	entry, exit label
	err         error

	// These belong to the function being built.
	index  int
	plan   *plan.Function
	copies map[uint64]*label
}

func (b *builder) pc() uint64 { return b.base + uint64(len(b.code)) }

// raw writes one whole instruction.
func (b *builder) raw(code ...byte) {
	b.state.At = b.pc()
	b.image.Rows = append(b.image.Rows, b.state)
	b.code = append(b.code, code...)
}

// A label is a place that instructions can name before it is known.
type label struct {
	addr    uint64
	waiting []int // the ends of the instructions that wait for it
}

func fixed(addr uint64) *label { return &label{addr: addr} }

// refer makes the last instruction name a label.
func (b *builder) refer(to *label) {
	if to.addr == 0 {
		to.waiting = append(to.waiting, len(b.code))
	} else {
		b.writer.link(len(b.code), to.addr)
	}
}

func (b *builder) bind(l *label) {
	l.addr = b.pc()
	for _, end := range l.waiting {
		b.writer.link(end, l.addr)
	}
}

func (b *builder) function(probe Probe) {
	b.index, b.plan, b.copies = probe.Index, probe.Plan, map[uint64]*label{}
	for _, w := range probe.Plan.Windows {
		for _, in := range w.Insts {
			b.copies[in.Addr] = new(label)
		}
	}
	entered := false
	for i := range probe.Plan.Windows {
		w := &probe.Plan.Windows[i]
		b.writer.align()
		b.state = Row{Function: uint32(len(b.image.Functions)), Exit: !w.ForEntry, Resume: w.Start + b.bias}
		if !w.Kept {
			if b.writer.patch(w); !entered {
				b.writer.stub(&b.entry)
			}
			entered = true
		}
		b.window(w)
	}
	b.writer.align()
	b.image.Functions = append(b.image.Functions, probe.Name)
}

// addPatch records a jump that is to be written over the function's code.
func (b *builder) addPatch(addr uint64, phase uint8, code ...byte) *Patch {
	p := Patch{Addr: addr + b.bias, Len: uint8(len(code)), Phase: phase}
	copy(p.New[:], code)
	copy(p.Old[:p.Len], b.plan.CodeAt(addr))
	b.image.Patches = append(b.image.Patches, p)
	return &b.image.Patches[len(b.image.Patches)-1]
}

// copyOf is where a branch to an address of the module now goes.
func (b *builder) copyOf(addr uint64) *label {
	if l := b.copies[addr]; l != nil {
		return l
	}
	return fixed(addr + b.bias)
}

func (b *builder) window(w *plan.Window) {
	goesOn := false
	for i := range w.Insts {
		in := &w.Insts[i]
		b.state.Resume, b.state.Exit = in.Addr+b.bias, in.Exit || !w.ForEntry
		b.bind(b.copies[in.Addr])
		if i > 0 {
			b.image.Moves[in.Addr+b.bias] = b.pc()
		}
		goesOn = b.writer.relocate(in)
	}
	if last := &w.Insts[len(w.Insts)-1]; goesOn {
		b.state.Resume = last.End() + b.bias
		b.writer.jump(b.copyOf(last.End()))
	}
}

func (b *builder) probeExit(in *plan.Inst) {
	if in.Exit {
		b.writer.stub(&b.exit)
	}
}
