// Package pclntab reads the tables that the Go runtime keeps about its own
// code, for Go 1.18 and later. They survive stripping.
//
// The standard debug/gosym has neither frame sizes nor inlined calls. The
// layouts are those of runtime/symtab.go in the Go distribution.
package pclntab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"sort"
	"sync"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

// The first word of the table.
const (
	magicGo12  = 0xfffffffb
	magicGo116 = 0xfffffffa
	magicGo118 = 0xfffffff0
	magicGo120 = 0xfffffff1
)

const (
	tableName  = "Go function table"
	headerSize = 72
)

// ErrUnknownFormat is wrapped by the error for a table that no known release of Go writes.
var ErrUnknownFormat = errors.New("an unknown format")

// A Table describes the Go functions of one file. It is safe for concurrent use.
type Table struct {
	file    *elf.File
	magic   uint32
	quantum uint64 // the unit that distances between instructions count in
	text    uint64 // the address that entries count from
	count   int
	module  module

	names, units, files, values, funcs []byte

	// funcData returns the address of go:func.*, or 0 if it cannot be found.
	funcData func() uint64
}

// Open returns the table of f, or nil and no error if f has no Go code.
func Open(f *elf.File) (*Table, error) {
	if !IsGo(f) {
		return nil, nil
	}
	t, err := open(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	return t, nil
}

func open(f *elf.File) (*Table, error) {
	address, err := findTable(f)
	if err != nil {
		return nil, err
	}
	data := f.From(address)
	r := binread.New(tableName, data)
	t := &Table{file: f, magic: r.U32()}
	r.Skip(2)
	t.quantum = uint64(r.U8())
	switch pointerSize := r.U8(); {
	case t.magic == magicGo12 || t.magic == magicGo116:
		return nil, fmt.Errorf("the %s is from before Go 1.18, which sonde does not read", tableName)
	case t.magic != magicGo118 && t.magic != magicGo120 || pointerSize != 8 || t.quantum != 1 && t.quantum != 4:
		return nil, fmt.Errorf("the %s has %w (%#x, %d-byte pointers, instructions in units of %d)", tableName, ErrUnknownFormat, t.magic, pointerSize, t.quantum)
	}
	count := r.U64()
	r.Skip(16) // the number of files, and a text address that Go 1.26 leaves out
	for _, part := range []*[]byte{&t.names, &t.units, &t.files, &t.values, &t.funcs} {
		if offset := r.U64(); offset <= uint64(len(data)) {
			*part = data[offset:]
		} else {
			r.Failf("a part starts at %#x, past the end (%w)", offset, advice.ErrDamaged)
		}
	}
	if count >= uint64(len(t.funcs)/8) {
		r.Failf("%d functions do not fit (%w)", count, advice.ErrDamaged)
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	t.count = int(count)

	module, ok := findModule(f, address, address+uint64(len(data)-len(t.names)))
	if !ok {
		return nil, fmt.Errorf("cannot find the module data that goes with the %s", tableName)
	}
	t.module, t.text = module, module[moduleText]
	if t.entry(t.count) != module[moduleMaxPC] {
		return nil, advice.Damagedf("the %s does not end where the code does (corrupt, or split into several text sections)", tableName)
	}
	t.funcData = sync.OnceValue(func() uint64 { return t.findFuncData(module) })
	return t, nil
}

// entry returns the start of function i, or the end of the last for t.count.
func (t *Table) entry(i int) uint64 {
	return t.text + uint64(binary.LittleEndian.Uint32(t.funcs[8*i:]))
}

// Find returns the Go function that holds an address.
func (t *Table) Find(address uint64) (Func, bool) {
	i := sort.Search(t.count+1, func(i int) bool { return t.entry(i) > address }) - 1
	if i < 0 || i == t.count {
		return Func{}, false
	}
	return t.function(i)
}

// Funcs yields the Go functions in the order of their addresses.
func (t *Table) Funcs() iter.Seq[Func] {
	return func(yield func(Func) bool) {
		for i := range t.count {
			if f, ok := t.function(i); ok && !yield(f) {
				return
			}
		}
	}
}

func (t *Table) name(offset uint32) string {
	return string(binread.StringAt(t.names, uint64(offset)))
}
