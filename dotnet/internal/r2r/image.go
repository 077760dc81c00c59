// Package r2r reads the machine code that a ReadyToRun image holds beside its
// IL: which method each function belongs to, what its import slots stand for,
// and where its exception and debug info are.
//
// The format is that of readytorun.h and readytorun-format.md in dotnet/runtime.
// Every position here is an RVA.
package r2r

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sort"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// ErrNoCode means that an image holds only IL, or code of another format.
var ErrNoCode = errors.New("not a ReadyToRun image")

// A SectionType names one part of the ReadyToRun data.
type SectionType uint32

// The sections.
const (
	ImportSections            SectionType = 101
	RuntimeFunctions          SectionType = 102
	MethodDefEntryPoints      SectionType = 103
	ExceptionInfo             SectionType = 104
	DebugInfo                 SectionType = 105
	DelayLoadMethodCallThunks SectionType = 106
	InstanceMethodEntryPoints SectionType = 109
	ManifestMetadata          SectionType = 112
	HotColdMap                SectionType = 120
)

// Component flags an image whose machine code is in a composite image.
const Component = 0x20

// The processors, as the PE machine field names them on Windows.
const (
	X86   = 0x014c
	ARM   = 0x01c4
	AMD64 = 0x8664
	ARM64 = 0xaa64
)

// Processor undoes the XOR by which a machine field also names an operating system.
func Processor(machine uint16) (processor uint16, system string) {
	for _, os := range [...]struct {
		mask uint16
		name string
	}{{0, "windows"}, {0x7b79, "linux"}, {0x4644, "osx"}, {0xadc4, "freebsd"}, {0x1993, "netbsd"}, {0x1992, "sunos"}} {
		switch m := machine ^ os.mask; m {
		case X86, ARM, AMD64, ARM64:
			return m, os.name
		}
	}
	return machine, ""
}

// An Image is the ReadyToRun part of an assembly. It is safe for concurrent use.
type Image struct {
	File         *pe.File
	Processor    uint16
	Major, Minor uint16
	Flags        uint32
	Sections     map[SectionType]pe.Range
	Imports      []ImportSection

	functions    []byte
	functionSize int
}

// Open reads the ReadyToRun header of an assembly.
func Open(f *pe.File) (*Image, error) {
	cli, err := f.CLIHeader()
	if err != nil {
		return nil, err
	}
	data, err := f.Bytes(cli.NativeHeader)
	if err != nil {
		return nil, fmt.Errorf("ReadyToRun header: %w", err)
	}
	in := binread.New("ReadyToRun header", data)
	if string(in.Bytes(4)) != "RTR\x00" {
		return nil, ErrNoCode
	}
	m := &Image{File: f, Major: in.U16(), Minor: in.U16(), Flags: in.U32(), Sections: map[SectionType]pe.Range{}, functionSize: 8}
	for range in.Count(uint64(in.U32()), 12) {
		kind := SectionType(in.U32())
		m.Sections[kind] = pe.ReadRange(&in)
	}
	if in.Err() != nil {
		return nil, in.Err()
	}
	if m.Processor, _ = Processor(f.Machine); m.Processor == AMD64 {
		m.functionSize = 12
	}
	if m.functions, err = f.Bytes(m.Sections[RuntimeFunctions]); err != nil {
		return nil, fmt.Errorf("runtime functions: %w", err)
	}
	return m, m.readImportSections()
}

// pointerSize returns the size of a pointer on the image's processor.
func (m *Image) pointerSize() uint32 {
	if m.File.Is64 {
		return 8
	}
	return 4
}

// A Function is a RUNTIME_FUNCTION: a method's body, one of its funclets, or a
// cold part.
type Function struct {
	Begin  uint32
	End    uint32 // on x86-64; elsewhere the unwind info has the length
	Unwind uint32
}

// Functions returns the number of runtime functions.
func (m *Image) Functions() int { return len(m.functions) / m.functionSize }

// Function returns a runtime function. They are sorted by address.
func (m *Image) Function(i int) Function {
	entry, le := m.functions[i*m.functionSize:], binary.LittleEndian
	if m.Processor == AMD64 {
		return Function{le.Uint32(entry), le.Uint32(entry[4:]), le.Uint32(entry[8:])}
	}
	return Function{Begin: le.Uint32(entry), Unwind: le.Uint32(entry[4:])}
}

// FindFunction returns the index of the runtime function that holds rva.
func (m *Image) FindFunction(rva uint32) (int, bool) {
	i := sort.Search(m.Functions(), func(i int) bool { return m.Function(i).Begin > rva }) - 1
	return i, i >= 0 && (m.Processor != AMD64 || rva < m.Function(i).End)
}

// A Clause is one exception handler. Offsets are from the start of the method.
type Clause struct {
	Flags                    uint32 // the kind of an IL clause, in the low three bits
	TryStart, TryEnd         uint32
	HandlerStart, HandlerEnd uint32
	ClassOrFilter            uint32 // a token, or the offset of a filter
}

// ClauseRange returns where the handlers of the method that begins at rva are.
func (m *Image) ClauseRange(rva uint32) (pe.Range, error) {
	table, err := m.File.Bytes(m.Sections[ExceptionInfo])
	word := func(entry, i int) uint32 { return binary.LittleEndian.Uint32(table[entry*8+i*4:]) }
	methods := len(table)/8 - 1 // the last entry only ends the one before it
	i := sort.Search(methods, func(i int) bool { return word(i, 0) >= rva })
	if i >= methods || word(i, 0) != rva {
		return pe.Range{}, err
	}
	return pe.Range{RVA: word(i, 1), Size: word(i+1, 1) - word(i, 1)}, nil
}

// Clauses returns the handlers of the method that begins at rva.
func (m *Image) Clauses(rva uint32) ([]Clause, error) {
	at, err := m.ClauseRange(rva)
	if err != nil || at.Size == 0 {
		return nil, err
	}
	data, err := m.File.Bytes(at)
	in := binread.New("exception clauses", data)
	clauses := make([]Clause, len(data)/24)
	for i := range clauses {
		clauses[i] = Clause{in.U32(), in.U32(), in.U32(), in.U32(), in.U32(), in.U32()}
	}
	return clauses, err
}

// DebugInfo returns the bytes from the start of a method's debug info on, by the
// index of its first runtime function. They are nil if it has none.
func (m *Image) DebugInfo(function int) ([]byte, error) {
	section, ok := m.Sections[DebugInfo]
	if !ok {
		return nil, nil
	}
	c := m.cursorAt("debug info", section.RVA)
	if !c.array().seek(&c, uint32(function)) {
		return nil, c.Err()
	}
	// Methods whose info is equal share it.
	if at, back := c.rva(), c.unsigned(); back != 0 {
		c.jump(at - back)
	}
	return c.Rest(), c.Err()
}
