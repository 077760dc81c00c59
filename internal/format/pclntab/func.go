package pclntab

import (
	"encoding/binary"
	"iter"

	"github.com/sonde-tools/sonde/internal/binread"
)

// Indexes for Func.PCData and Func.FuncData, from internal/abi/symtab.go.
const (
	PCDataUnsafePoint = 0
	PCDataStackMap    = 1
	PCDataInlineIndex = 2

	FuncDataArgumentMaps = 0
	FuncDataLocalMaps    = 1
	FuncDataStackObjects = 2
	FuncDataInlineTree   = 3
)

const (
	flagTopFrame = 1 << iota
	flagWritesSP
)

// A Func is the runtime's record of one function.
type Func struct {
	Entry uint64
	End   uint64 // the next function's entry, so it includes padding
	// ID marks the runtime's special functions, and is 0 for all others. Its
	// numbering changes between releases.
	ID uint8
	// ArgumentSize is the size of the arguments and results on the stack.
	ArgumentSize int32

	table               *Table
	flags               uint8
	nameOffset, unit    uint32
	sp, file, line      uint32 // offsets of value tables
	pcData, dataOffsets []byte
}

// function decodes record i. C functions that Go's own linker placed have
// records without tables, and are left out.
func (t *Table) function(i int) (Func, bool) {
	f := Func{table: t, Entry: t.entry(i), End: t.entry(i + 1)}
	r := binread.At(tableName, t.funcs, uint64(binary.LittleEndian.Uint32(t.funcs[8*i+4:])))
	r.Skip(4) // the entry again
	f.nameOffset, f.ArgumentSize = r.U32(), int32(r.U32())
	r.Skip(4) // deferreturn
	f.sp, f.file, f.line = r.U32(), r.U32(), r.U32()
	pcDataCount := uint64(r.U32())
	f.unit = r.U32()
	if t.magic != magicGo118 {
		r.Skip(4) // startLine
	}
	f.ID, f.flags = r.U8(), r.U8()
	r.Skip(1)
	funcDataCount := uint64(r.U8())
	f.pcData, f.dataOffsets = r.Bytes(4*pcDataCount), r.Bytes(4*funcDataCount)
	return f, r.Err() == nil && f.sp != 0 && f.Entry < f.End
}

// Name returns the function's name with its package path.
func (f Func) Name() string { return f.table.name(f.nameOffset) }

// TopFrame reports whether the function starts a stack, and so has no caller.
func (f Func) TopFrame() bool { return f.flags&flagTopFrame != 0 }

// WritesSP reports whether the function switches stacks, so that SPDelta does
// not lead to its caller.
func (f Func) WritesSP() bool { return f.flags&flagWritesSP != 0 }

// Size returns the size of the function's code, without padding.
func (f Func) Size() (size uint64) {
	for run := range f.SPDeltas() {
		size = run.End - f.Entry
	}
	return min(size, f.End-f.Entry)
}

// SPDelta returns how far the stack pointer is below its value at the entry,
// before the instruction at address runs.
func (f Func) SPDelta(address uint64) (int, bool) {
	delta, ok := valueAt(f.SPDeltas(), address)
	return int(delta), ok && delta >= 0
}

// A Run is the value that a table has for the addresses from Start up to End.
type Run struct {
	Start, End uint64
	Value      int32
}

// SPDeltas yields the values of SPDelta.
func (f Func) SPDeltas() iter.Seq[Run] { return f.runs(f.sp) }

// Lines yields line numbers. In inlined code they are the callee's.
func (f Func) Lines() iter.Seq[Run] { return f.runs(f.line) }

// PCData yields one of the function's optional tables.
func (f Func) PCData(index int) iter.Seq[Run] {
	r := binread.At(tableName, f.pcData, 4*uint64(index))
	return f.runs(r.U32())
}

// runs decodes pairs of a zigzag change of value and a distance. Each run must
// advance, so that a corrupt table costs no more than the function is long.
func (f Func) runs(offset uint32) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		r := binread.At(tableName, f.table.values, uint64(offset))
		for run := (Run{End: f.Entry, Value: -1}); offset != 0 && run.End < f.End; {
			change := uint32(r.ULEB())
			if change == 0 && run.End != f.Entry {
				return
			}
			run.Value += int32(-(change & 1) ^ change>>1)
			run.Start, run.End = run.End, run.End+uint64(uint32(r.ULEB()))*f.table.quantum
			if r.Err() != nil || run.End <= run.Start || !yield(run) {
				return
			}
		}
	}
}

func valueAt(runs iter.Seq[Run], address uint64) (int32, bool) {
	for run := range runs {
		if address < run.End {
			return run.Value, address >= run.Start
		}
	}
	return -1, false
}

func (f Func) funcDataOffset(index int) (uint64, bool) {
	r := binread.At(tableName, f.dataOffsets, 4*uint64(index))
	offset := r.U32()
	return uint64(offset), r.Err() == nil && offset != ^uint32(0)
}

// FuncData returns the address of one of the function's optional records.
func (f Func) FuncData(index int) (uint64, bool) {
	offset, ok := f.funcDataOffset(index)
	if !ok || f.table.funcData() == 0 {
		return 0, false
	}
	return f.table.funcData() + offset, true
}

// StackMaps holds a bitmap for each value of PCDataStackMap. A set bit marks a
// word of the frame that holds a live pointer.
type StackMaps struct {
	Count, Bits int
	Data        []byte // the bitmaps, each padded to whole bytes
}

// StackMaps returns FuncDataArgumentMaps or FuncDataLocalMaps.
func (f Func) StackMaps(index int) (StackMaps, bool) {
	address, ok := f.FuncData(index)
	if !ok {
		return StackMaps{}, false
	}
	r := binread.New(tableName, f.table.file.From(address))
	count, bits := uint64(r.U32()), uint64(r.U32())
	maps := StackMaps{int(count), int(bits), r.Bytes(count * ((bits + 7) / 8))}
	return maps, r.Err() == nil
}
