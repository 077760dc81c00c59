package vm

import (
	"encoding/binary"

	"github.com/sonde-tools/sonde/process"
)

// A Value is a tagged word: a small integer (Smi), or a pointer to an object on the heap.
type Value uint64

const (
	smiShift  = 32
	objectTag = 1
	weakTag   = 2
	wordSize  = 8
)

// Smi returns the value as a small integer, if it is one.
func (v Value) Smi() (int, bool) { return int(int32(v >> smiShift)), uint32(v) == 0 }

// IsObject reports whether the value looks like a pointer to an object.
func (v Value) IsObject() bool { return v%wordSize == objectTag && v>>48 == 0 }

func (v Value) at(offset int) process.Addr { return process.Addr(v) - objectTag + process.Addr(offset) }

// A Heap is the VM's objects as of about one moment. What cannot be read is zero, which no check of a type lets pass.
// It is not safe for concurrent use.
type Heap struct {
	*VM
	memory process.Memory
	// recalled saves a deep recursion from reading its bytecode for each frame, or from failing to.
	recalled map[Value]*Bytecode
}

// Heap reads objects from memory.
func (vm *VM) Heap(memory process.Memory) *Heap { return &Heap{vm, memory, map[Value]*Bytecode{}} }

// Bytes returns nil if the memory cannot be read.
func (h *Heap) Bytes(addr process.Addr, n int) []byte {
	r := process.Reader{Memory: h.memory}
	return r.Bytes(addr, n)
}

func (h *Heap) field(object Value, offset int) Value {
	if !object.IsObject() {
		return 0
	}
	r := process.Reader{Memory: h.memory}
	return Value(r.U64(object.at(offset)))
}

func (h *Heap) int32(object Value, offset int) int {
	r := process.Reader{Memory: h.memory}
	return int(int32(r.U32(object.at(offset))))
}

// noType is that of a Smi, and of anything that is not a whole object.
const noType = 1 << 16

// typeOf returns an object's InstanceType.
func (h *Heap) typeOf(object Value) int {
	shape := h.field(object, 0)
	if meta := h.field(shape, 0); !meta.IsObject() || h.field(meta, 0) == 0 { // a map has a map too
		return noType
	}
	if b := h.Bytes(shape.at(h.mapType), 2); b != nil {
		return int(binary.LittleEndian.Uint16(b))
	}
	return noType
}

// forwarded follows the address that the collector leaves in place of the map of an object which it has moved.
func (h *Heap) forwarded(object Value) Value {
	if word := h.field(object, 0); word != 0 && word%wordSize == 0 {
		return word + objectTag
	}
	return object
}

// length returns that of any kind of array, or 0.
func (h *Heap) length(array Value) int {
	if n, ok := h.field(array, h.array.length).Smi(); ok && n > 0 {
		return n
	}
	return 0
}

// element returns one of an array of values, with a weak reference made strong.
func (h *Heap) element(array Value, i int) Value {
	if i < 0 || i >= h.length(array) {
		return 0
	}
	return h.forwarded(h.field(array, h.array.data+i*wordSize) &^ weakTag)
}

// byteArray returns a copy of the content of a ByteArray, and whether the value is one.
func (h *Heap) byteArray(array Value) ([]byte, bool) {
	const largest = 16 << 20
	array = h.forwarded(array)
	t, n := h.typeOf(array), h.length(array)
	if t != h.types.byteArray && t != h.types.trustedByteArray || n > largest {
		return nil, false
	}
	data := h.Bytes(array.at(h.array.data), n)
	return append([]byte(nil), data...), len(data) == n
}
