package plan

import (
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// A Module is what must be known of a whole file to plan for one of its
// functions: who else reaches into it. It is safe for concurrent use.
type Module struct {
	machine machine
	traits
	file   *elf.File
	unwind *cfi.Table
	// text is the executable segments.
	text []span
	// starts are where functions and their parts begin, in order.
	starts []uint64
	// cold tells, for the start of each symbol, whether it is a cold part.
	cold map[uint64]bool
	// refs lead from one function to the inside of another, in order of target.
	refs []ref
	// data are the addresses outside code that code refers to, in order.
	data []uint64
	// sequences are the critical sections of restartable sequences, which the kernel knows by address.
	sequences []Part
	// indirect leads from an IFUNC's resolver to a slot that the loader fills with its choice.
	indirect map[uint64]uint64
	// morestack is the routine of -fsplit-stack, which comes back one byte past its return address.
	morestack uint64
}

type span struct{ start, size uint64 }

// A ref is a reference to code. One from 0 is a pointer in data.
type ref struct{ to, from uint64 }

// NewModule reads all the code of a file, whose functions are given.
func NewModule(file *elf.File, functions []symbols.Symbol) (*Module, error) {
	if len(file.Sections) == 0 {
		return nil, errors.New("its module's file cannot be read, or has no sections")
	}
	machine, traits, err := machineOf(file)
	if err != nil {
		return nil, err
	}
	m := &Module{machine: machine, traits: traits, file: file, unwind: cfi.Loaded(file), cold: make(map[uint64]bool, len(functions)), indirect: map[uint64]uint64{}}
	for _, s := range file.Segments {
		if s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_X != 0 {
			m.text = append(m.text, span{s.Addr, s.Size})
		}
	}
	for _, f := range functions {
		m.starts, m.cold[f.Start] = append(m.starts, f.Start), IsColdPart(f.Name)
		if f.Name == "__morestack" {
			m.morestack = f.Start
		}
	}
	if m.unwind != nil {
		for fde, err := range m.unwind.FDEs() {
			if err == nil {
				m.starts = append(m.starts, fde.Start)
			}
		}
	}
	var code []Part
	for _, s := range file.Sections {
		if s.Flags&stdelf.SHF_EXECINSTR != 0 {
			code, m.starts = append(code, Part{s.Addr, s.Data}), append(m.starts, s.Addr, s.Addr+s.Size)
		}
	}
	slices.Sort(m.starts)
	m.starts = slices.Compact(m.starts)
	if err := cmp.Or(m.sweep(code), m.readRelocations()); err != nil {
		return nil, err
	}
	return m, parallel.Do(
		func() error {
			slices.SortFunc(m.refs, func(a, b ref) int { return cmp.Compare(a.to, b.to) })
			return nil
		},
		func() error { slices.Sort(m.data); m.data = slices.Compact(m.data); return nil },
	)
}

// IsColdPart reports whether a symbol names the part of a function that gcc or LLVM has set aside.
func IsColdPart(name string) bool {
	return strings.HasSuffix(name, ".cold") || strings.Contains(name, ".cold.")
}

// Choice returns the address of a slot for what an IFUNC's resolver chooses, and what it holds until then.
func (m *Module) Choice(resolver uint64) (slot, unset uint64, ok bool) {
	slot, ok = m.indirect[resolver]
	return slot, m.word(slot), ok
}

func (m *Module) isCode(addr uint64) bool {
	for _, s := range m.text {
		if addr-s.start < s.size {
			return true
		}
	}
	return false
}

func (m *Module) isStart(addr uint64) bool {
	_, found := slices.BinarySearch(m.starts, addr)
	return found
}

// sweep scans from each start to the next, so that data between functions derails nothing after it.
func (m *Module) sweep(sections []Part) error {
	const startsPerTask = 512
	type findings struct {
		refs []ref
		data []uint64
	}
	all := make([]findings, (len(m.starts)+startsPerTask-1)/startsPerTask)
	err := parallel.For(len(all), func(task int) error {
		found := &all[task]
		var start, end uint64
		var seen [1024]uint64 // most of what a stretch of code calls or loads, it names many times
		note := func(target, from uint64) {
			switch last := &seen[target/8%uint64(len(seen))]; {
			case start <= target && target < end, *last == target:
			case !m.isCode(target):
				found.data, *last = append(found.data, target), target
			case m.isStart(target):
				*last = target
			default:
				found.refs = append(found.refs, ref{target, from})
			}
		}
		for i := task * startsPerTask; i < min((task+1)*startsPerTask, len(m.starts)-1); i++ {
			start, end = m.starts[i], m.starts[i+1]
			m.machine.sweep(codeAt(sections, start), start, end, note)
		}
		slices.Sort(found.data)
		found.data = slices.Compact(found.data)
		return nil
	})
	for _, found := range all {
		m.refs, m.data = append(m.refs, found.refs...), append(m.data, found.data...)
	}
	return err
}

func (m *Module) readRelocations() error {
	// A descriptor of a critical section is 32 bytes: version, start, length and abort address.
	var descriptors elf.Section
	if s := m.file.Section("__rseq_cs"); s != nil {
		descriptors = *s
	}
	pointer := func(at, value uint64) {
		if offset := at - descriptors.Addr; offset < descriptors.Size && offset%32 == 8 {
			code := m.file.From(value)
			m.sequences = append(m.sequences, Part{value, code[:min(m.word(at+8), uint64(len(code)))]})
		}
		if m.isCode(value) && !m.isStart(value) {
			m.refs = append(m.refs, ref{to: value})
		}
	}
	for at := descriptors.Addr + 8; m.file.Type == stdelf.ET_EXEC && at < descriptors.Addr+uint64(len(descriptors.Data)); at += 32 {
		pointer(at, m.word(at))
	}
	for i := range m.file.Sections {
		switch s := &m.file.Sections[i]; {
		case s.Flags&stdelf.SHF_ALLOC == 0:
		case s.Type == elf.SectionRELR:
			for at := range elf.PackedRelocations(s) {
				pointer(at, m.word(at))
			}
		case s.Type == stdelf.SHT_RELA:
			for r := range elf.Relocations(s) {
				switch {
				case m.isCode(r.Offset) && m.file.Segment(stdelf.PT_DYNAMIC) != nil:
					return errors.New("the loader rewrites its module's code (text relocations)")
				case r.Type == m.relative:
					pointer(r.Offset, uint64(r.Addend))
				case r.Type == m.irelative:
					m.indirect[uint64(r.Addend)] = r.Offset
				}
			}
		}
	}
	return nil
}

func (m *Module) word(addr uint64) uint64 {
	if data := m.file.From(addr); len(data) >= 8 {
		return binary.LittleEndian.Uint64(data)
	}
	return 0
}

// refsInto returns the references to the code from start up to end.
func (m *Module) refsInto(start, end uint64) []ref {
	byTarget := func(r ref, addr uint64) int { return cmp.Compare(r.to, addr) }
	low, _ := slices.BinarySearchFunc(m.refs, start, byTarget)
	high, _ := slices.BinarySearchFunc(m.refs, end, byTarget)
	return m.refs[low:high]
}

// next returns the first of some sorted addresses that is above addr.
func next(sorted []uint64, addr uint64) uint64 {
	if i, _ := slices.BinarySearch(sorted, addr+1); i < len(sorted) {
		return sorted[i]
	}
	return ^uint64(0)
}
