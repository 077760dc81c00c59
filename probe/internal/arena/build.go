// Package arena builds and reads the mappings that sonde leaves in a traced
// process. An arena holds the trampolines of one module, followed by a
// description from which any sonde can walk through them or remove them. The
// arenas of one trace share their Counters.
package arena

import (
	"cmp"
	"errors"
	"slices"
	"sort"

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
	// Code is the header, but for its magic, and the trampolines. Description follows it.
	Code, Description []byte
	Patches           []Patch
	// Moves lead from each displaced instruction, but a window's first, to its copy.
	Moves []Move
}

// A Move leads from one instruction to another that does the same.
type Move struct{ From, To uint64 }

// A bound is the most that an arena can need.
type bound struct{ code, rows, patches, names, insts int }

// boundOf counts what the longest forms take on either machine.
func boundOf(probes []Probe) bound {
	const (
		routinesCode, routinesRows = 1024, 192
		stubCode, stubRows         = 28, 7
		instCode, instRows         = 24, 4 // in bytes beyond its own
		windowCode, windowRows     = 36, 1 // the jump back, and alignment
	)
	var most bound
	stubs, windows := len(probes), 0
	for _, p := range probes {
		most.names, windows = most.names+len(p.Name)+1, windows+len(p.Plan.Windows)
		for i := range p.Plan.Windows {
			w := &p.Plan.Windows[i]
			most.code, most.insts = most.code+int(w.End-w.Start), most.insts+len(w.Insts)
			for j := range w.Insts {
				if w.Insts[j].Exit {
					stubs++
				}
			}
		}
	}
	most.code += headerSize + routinesCode + stubs*stubCode + most.insts*instCode + windows*windowCode
	most.rows, most.patches = routinesRows+stubs*stubRows+most.insts*instRows+windows*windowRows, 2*windows
	return most
}

func (b bound) description() int { return 3*countSize + b.names + b.rows*rowSize + b.patches*patchSize }

// Size bounds the length of the arena for some probes.
func Size(probes []Probe) int {
	most := boundOf(probes)
	return most.code + most.description()
}

// Build makes the arena at base for a module loaded with the given bias.
func Build(config Config, base, bias uint64, probes []Probe) (*Image, error) {
	most := boundOf(probes)
	b := &builder{
		Config: config, base: base, bias: bias, code: make([]byte, headerSize, most.code),
		image: &Image{Patches: make([]Patch, 0, most.patches), Moves: make([]Move, 0, most.insts)},
	}
	b.writer = machineOf(config.Arch).writer(b)
	b.description.begin(most.description(), probes)
	b.bind(&b.entry)
	b.writer.entryRoutine()
	if config.Timed {
		b.writer.align()
		b.bind(&b.exit)
		b.writer.exitRoutine()
	}
	for i, probe := range probes {
		b.function(i, probe)
	}
	b.writer.align()
	b.image.Code, b.image.Description = b.code, b.description.end(b.code, b.image.Patches)
	if len(b.image.Code) > most.code || len(b.image.Description) > most.description() {
		return nil, errors.New("its trampolines are longer than sonde has made room for")
	}
	return b.image, b.err
}

// A builder writes code for a known address, and a Row for each instruction.
type builder struct {
	Config
	writer      writer
	base, bias  uint64
	image       *Image
	code        []byte
	description describer
	// state is the row of the next instruction, but for its address.
	state       Row
	entry, exit label
	err         error

	// These belong to the function being built.
	index   int
	plan    *plan.Function
	copies  []displaced // in order
	outside label
}

func (b *builder) pc() uint64 { return b.base + uint64(len(b.code)) }

// raw starts an instruction.
func (b *builder) raw(code ...byte) {
	b.state.At = b.pc()
	b.description.add(&b.state)
	b.code = append(b.code, code...)
}

// A label is a place that instructions can name before it is known.
type label struct {
	addr    uint64
	waiting []int // the ends of the instructions that wait for it
}

type displaced struct {
	original uint64
	label
}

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

func (b *builder) function(number int, probe Probe) {
	b.index, b.plan, b.copies = probe.Index, probe.Plan, b.copies[:0]
	for i := range probe.Plan.Windows {
		for _, in := range probe.Plan.Windows[i].Insts {
			b.copies = append(b.copies, displaced{original: in.Addr})
		}
	}
	slices.SortFunc(b.copies, func(x, y displaced) int { return cmp.Compare(x.original, y.original) })
	entered := false
	for i := range probe.Plan.Windows {
		w := &probe.Plan.Windows[i]
		b.writer.align()
		b.state = Row{Function: uint32(number), Exit: !w.ForEntry, Resume: w.Start + b.bias}
		if !w.Kept {
			if b.writer.patch(w); !entered {
				b.writer.stub(&b.entry)
			}
			entered = true
		}
		b.window(w)
	}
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
	i := sort.Search(len(b.copies), func(i int) bool { return b.copies[i].original >= addr })
	if i < len(b.copies) && b.copies[i].original == addr {
		return &b.copies[i].label
	}
	return b.original(addr)
}

// original is an address of the module. The label is good until the next.
func (b *builder) original(addr uint64) *label {
	b.outside.addr = addr + b.bias
	return &b.outside
}

func (b *builder) window(w *plan.Window) {
	goesOn := false
	for i := range w.Insts {
		in := &w.Insts[i]
		b.state.Resume, b.state.Exit = in.Addr+b.bias, in.Exit || !w.ForEntry
		b.bind(b.copyOf(in.Addr))
		if i > 0 {
			b.image.Moves = append(b.image.Moves, Move{in.Addr + b.bias, b.pc()})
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
