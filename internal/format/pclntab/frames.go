package pclntab

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Frame is a function, and the place in its source that an address is at.
type Frame struct {
	Function, File string
	Line           int
}

// Frames returns the functions that address is in, innermost first; all but the
// last were inlined. It returns none for the padding after f. With an error, it
// returns f alone, without a position.
func (f Func) Frames(address uint64) ([]Frame, error) {
	const maxDepth = 1000
	if _, ok := valueAt(f.SPDeltas(), address); !ok {
		return nil, nil
	}
	var frames []Frame
	for range maxDepth {
		frame := Frame{}
		frame.File, frame.Line = f.Position(address)
		index, _ := valueAt(f.PCData(PCDataInlineIndex), address)
		if index < 0 {
			frame.Function = f.Name()
			return append(frames, frame), nil
		}
		name, callSite, ok := f.inlinedCall(f.table.funcData(), index)
		if !ok {
			break
		}
		frame.Function, address = f.table.name(name), callSite
		frames = append(frames, frame)
	}
	return []Frame{{Function: f.Name()}}, fmt.Errorf("cannot read the inlined calls of %s", f.Name())
}

// Position returns the innermost file and line of an address.
func (f Func) Position(address uint64) (file string, line int) {
	number, _ := valueAt(f.Lines(), address)
	index, ok := valueAt(f.runs(f.file), address)
	r := binread.At(tableName, f.table.units, 4*(uint64(f.unit)+uint64(uint32(index))))
	if offset := r.U32(); ok && r.Err() == nil {
		file = string(binread.StringAt(f.table.files, uint64(offset)))
	}
	return file, max(0, int(number))
}

// inlinedCall reads a node of the function's inline tree, given the address
// of go:func.*. The call site is an instruction whose position is that of the call.
func (f Func) inlinedCall(base uint64, index int32) (name uint32, callSite uint64, ok bool) {
	size, nameAt := uint64(16), uint64(4)
	if f.table.magic == magicGo118 {
		size, nameAt = 20, 12
	}
	tree, ok := f.funcDataOffset(FuncDataInlineTree)
	r := binread.At(tableName, f.table.file.From(base+tree), uint64(index)*size+nameAt)
	name, callSite = r.U32(), f.Entry+uint64(r.U32())
	names := f.table.names
	startsName := uint64(name) < uint64(len(names)) && names[name] != 0 && (name == 0 || names[name-1] == 0)
	return name, callSite, ok && base != 0 && r.Err() == nil && startsName && callSite < f.End
}
