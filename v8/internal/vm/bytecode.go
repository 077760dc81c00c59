package vm

import (
	"bytes"
	"encoding/binary"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/process"
)

// A Bytecode is the BytecodeArray of a function, which the interpreter and baseline code both run by.
type Bytecode struct {
	function  *Function
	length    int
	positions []byte
	// What it was read from, to tell whether that is still there.
	array, shared, scope, table Value
}

// Bytecode reads a frame's BytecodeArray. That does not say whose it is. The frame's closure
// does, but closures die young and their memory is soon reused; so a function is believed only if
// it has this very bytecode. If recall is set, earlier frames, the frame's feedback vector and the array's neighbours are tried too.
func (h *Heap) Bytecode(array, closure, vector Value, recall bool) *Bytecode {
	if !recall {
		return h.readBytecode(array, closure, vector, false)
	}
	b, known := h.recalled[array]
	if !known {
		b = h.readBytecode(array, closure, vector, true)
		h.recalled[array] = b
	}
	return b
}

func (h *Heap) readBytecode(array, closure, vector Value, recall bool) *Bytecode {
	array = h.forwarded(array)
	if h.typeOf(array) != h.types.bytecode {
		return nil
	}
	known := h.bytecodes.get(array)
	if recall && h.isCurrent(known) {
		return known
	}
	shared := h.sharedOf(h.forwarded(closure))
	if recall && h.bytecodeOf(shared) != array {
		shared = h.forwarded(h.field(h.forwarded(vector), vectorShared))
	}
	if recall && h.bytecodeOf(shared) != array {
		shared = h.sharedNear(array)
	}
	if h.bytecodeOf(shared) != array {
		return nil
	}
	b := &Bytecode{
		function: h.function(shared), length: h.length(array),
		array: array, shared: shared, scope: h.field(shared, h.shared.nameOrScope), table: h.field(array, h.bytecode.positions),
	}
	if b.function == nil {
		return nil
	}
	h.sharedMap.Store(uint64(h.field(shared, 0)))
	var hasPositions bool
	if b.positions, hasPositions = h.byteArray(b.table); hasPositions && b.function.lines != nil {
		h.bytecodes.put(array, b)
	}
	return b
}

// sharedNear looks for the function of some bytecode in the chunk that holds that. It is for
// versions whose interpreted frames have no feedback vector, which also keep the two in one space.
func (h *Heap) sharedNear(array Value) Value {
	if h.Slots.Vector != h.Slots.Offset {
		return 0
	}
	chunk, sharedMap := array&^(chunkSize-1), h.sharedMap.Load()
	words := make([]byte, chunkSize)
	if h.target.Read(words, process.Addr(chunk)) != nil {
		return 0
	}
	for at := 0; at < chunkSize; at += wordSize {
		if shared := chunk + Value(at) + objectTag; binary.LittleEndian.Uint64(words[at:]) == sharedMap && h.bytecodeOf(shared) == array {
			return shared
		}
	}
	return 0
}

func (h *Heap) isCurrent(b *Bytecode) bool {
	return b != nil && h.bytecodeOf(b.shared) == b.array &&
		h.field(b.shared, h.shared.nameOrScope) == b.scope && h.field(b.array, h.bytecode.positions) == b.table
}

func (h *Heap) sharedOf(closure Value) Value {
	if t := h.typeOf(closure); t < h.types.function || t == noType { // constructors have types after it
		return 0
	}
	return h.forwarded(h.field(closure, h.functionShared))
}

// bytecodeOf returns the bytecode of a SharedFunctionInfo, or something that is no bytecode.
func (h *Heap) bytecodeOf(shared Value) Value {
	if h.typeOf(shared) != h.types.shared {
		return 0
	}
	data := h.forwarded(h.field(shared, h.shared.data))
	if h.typeOf(data) == h.types.code { // baseline code has its bytecode where other code has deoptimisation data
		data = h.forwarded(h.field(data, h.code.deoptimization))
	}
	if h.typeOf(data) == h.types.interpreterData {
		data = h.forwarded(h.field(data, interpreterDataRef))
	}
	return data
}

// NoOffset is an offset that no bytecode has.
const NoOffset = functionEntry - 1

// Offset converts what the interpreter counts, from the tagged pointer, to an offset in the bytecode, or to NoOffset.
func (h *Heap) Offset(b *Bytecode, counted int) int {
	if offset := counted + objectTag - h.bytecode.data; offset >= functionEntry && offset < b.length {
		return offset
	}
	return NoOffset
}

// At returns the place of a bytecode.
func (h *Heap) At(b *Bytecode, offset int) Call {
	return b.function.at(h.positionAt(b.positions, offset).inSource())
}

// BaselineOffset returns the offset of the bytecode that an instruction of baseline code is
// for, or NoOffset. The code's table has the size of its prologue, and of the code for each bytecode.
func (h *Heap) BaselineOffset(b *Bytecode, c *Code, instruction int) int {
	sizes, bytecode := h.bytecodeSizes(), h.Bytes(b.array.at(h.bytecode.data), b.length)
	table := binread.New("baseline offsets", c.positions)
	found, end := NoOffset, table.ULEB()
	if uint64(instruction) < end {
		return functionEntry
	}
	offset := 0
	for table.Len() > 0 && table.Err() == nil && offset < len(bytecode) {
		if end += table.ULEB(); found == NoOffset && uint64(instruction) < end {
			found = offset
		}
		offset += sizes.of(bytecode[offset:])
	}
	if offset != len(bytecode) || table.Len() > 0 { // the sizes are not this V8's
		return NoOffset
	}
	return found
}

// bytecodeSizes has three rows, by opcode: for operands of normal, double and fourfold width.
type bytecodeSizes []byte

func (vm *VM) findBytecodeSizes() bytecodeSizes {
	const fewest, most = 150, 256 // opcodes
	for _, p := range vm.constantsNamed("Bytecodes14kBytecodeSizes", 3*fewest, 3*most) {
		for data := p.data; ; data = data[1:] {
			at := bytes.Index(data, []byte(firstBytecodeSizes))
			if at < 0 {
				break
			}
			data = data[at:]
			if n := bytes.Index(data[:min(len(data), 2*most)], []byte(firstWideSizes)); n >= fewest && 3*n <= len(data) {
				return bytes.Clone(data[:3*n])
			}
		}
	}
	return nil
}

// of returns the size of the first bytecode, with its prefix. That of one which it does not know runs past the end.
func (s bytecodeSizes) of(code []byte) int {
	const prefixes = 4 // Wide and ExtraWide, and the debugger's two
	row, prefix, opcodes := 0, 0, len(s)/3
	if code[0] < prefixes {
		row, prefix = 1+int(code[0]%2), 1
	}
	if prefix >= len(code) || int(code[prefix]) >= opcodes {
		return len(code) + 1
	}
	return prefix + int(s[row*opcodes+int(code[prefix])])
}
