package typedb

import (
	stdelf "debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// ReadFile builds the database from an x86-64 or arm64 libjvm.so on disk.
//
// The file alone does not hold the tables: relocations fill in their pointers,
// and a static initialiser most of their offsets. ReadFile applies the first
// and follows the second as far as it stores constants. What only a running VM
// computes is marked by [Field.Unknown] and [DB.UnknownConstants].
func ReadFile(path string) (db *DB, err error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	err = mapfile.Guard(func() error {
		db, err = readELF(file)
		return err
	})
	if errors.Is(err, ErrNotInitialized) {
		err = advice.Errorf("%w, and this build's initialiser cannot be followed; read a process or a core instead", err)
	}
	return db, err
}

func readELF(file *elf.File) (*DB, error) {
	m := &image{file: file, words: map[uint64]uint64{}, computed: map[uint64]bool{}}
	if stride, ok := m.Symbol("", "gHotSpotVMStructEntryArrayStride"); ok {
		if file.Machine != elf.MachineAMD64 && file.Machine != elf.MachineARM64 {
			return nil, fmt.Errorf("%s is for %s, whose tables can be read only from a process or a core", file.Name, file.MachineName())
		}
		m.relocate()
		m.initialize(stride)
	}
	return Read(m, file.Name)
}

// An image is a library as it would be in memory at address zero.
type image struct {
	file *elf.File
	// words holds the aligned words that differ from the file's.
	words map[uint64]uint64
	// computed holds the addresses at which an unknown value was stored.
	computed map[uint64]bool
}

func (m *image) Symbol(_, name string) (uint64, bool) {
	table := m.file.DynamicSymbols()
	symbol, ok := table.Find(name)
	return symbol.Value, ok
}

// Read reads whole aligned words, as the table reader does. What the file does
// not hold is zero, like .bss.
func (m *image) Read(addr uint64, buf []byte) error {
	for i := 0; i+8 <= len(buf); i += 8 {
		binary.LittleEndian.PutUint64(buf[i:], m.word(addr+uint64(i)))
	}
	return nil
}

func (m *image) word(addr uint64) uint64 {
	if v, ok := m.words[addr]; ok {
		return v
	}
	var word [8]byte
	copy(word[:], m.file.From(addr))
	return binary.LittleEndian.Uint64(word[:])
}

// relocate applies the RELA entries. Packed (RELR) ones need nothing, since
// their addends are in place and the load address is zero.
func (m *image) relocate() {
	const entrySize = 24
	symbols := m.file.DynamicSymbols()
	section := m.file.Section(".rela.dyn")
	if section == nil {
		return
	}
	m.words = make(map[uint64]uint64, len(section.Data)/entrySize)
	for r := binread.New(section.Name, section.Data); r.Len() >= entrySize; {
		at, kind, index, addend := r.U64(), r.U32(), int(r.U32()), r.U64()
		switch {
		case kind == uint32(stdelf.R_X86_64_RELATIVE), kind == uint32(stdelf.R_AARCH64_RELATIVE):
			m.words[at] = addend
		case index < symbols.Len() && symbols.At(index).Defined():
			m.words[at] = symbols.At(index).Value + addend
		default:
			m.computed[at] = true
		}
	}
}

// initialize applies the stores of the static initialiser that sets the given
// stride, which is that of vmStructs.cpp.
func (m *image) initialize(stride uint64) {
	section := m.file.SectionOfType(stdelf.SHT_INIT_ARRAY)
	if section == nil {
		return
	}
	budget, follow := maxSteps, (*initializer).followAMD64
	if m.file.Machine == elf.MachineARM64 {
		follow = (*initializer).followARM64
	}
	for offset := uint64(0); offset+8 <= uint64(len(section.Data)); offset += 8 {
		run := initializer{image: m, words: map[uint64]uint64{}, computed: map[uint64]bool{}}
		follow(&run, m.word(section.Addr+offset), &budget)
		if run.words[stride] != 0 && !run.lost {
			maps.Copy(m.words, run.words)
			maps.Copy(m.computed, run.computed)
			return
		}
	}
}
