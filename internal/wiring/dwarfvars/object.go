package dwarfvars

import (
	"errors"
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
)

// An object is a value of a type, in memory or in pieces. Nothing of it is read until it is needed.
type object struct {
	*dwarf.Type
	storage *dwarf.Storage
	offset  uint64 // in bits
}

// errShape says that a library's type is not laid out as expected. It is then shown as a plain structure.
var errShape = errors.New("its type has an unknown layout")

func at(t *dwarf.Type, addr uint64) object { return object{t, &dwarf.Storage{Addr: addr}, 0} }

func (o object) field(f dwarf.Field) object { return object{f.Type, o.storage, o.offset + f.Offset} }

// index returns an element of the array that starts with o.
func (o object) index(i int) object {
	return object{o.Type, o.storage, o.offset + 8*uint64(i)*o.Size}
}

// find searches a structure, and those within it, for the first field that fits.
func (o object) find(fits func(dwarf.Field) bool) (object, bool) {
	const mostFields = 256
	for queue, seen := []object{o}, 0; len(queue) > 0 && seen < mostFields; queue = queue[1:] {
		for _, f := range queue[0].Layout().Fields {
			if fits(f) {
				return queue[0].field(f), true
			}
			if seen++; f.Type.Kind == dwarf.Structure {
				queue = append(queue, queue[0].field(f))
			}
		}
	}
	return object{}, false
}

// pointerNamed finds a pointer to data by its field's name.
func (o object) pointerNamed(name string) (object, bool) {
	return o.find(func(f dwarf.Field) bool {
		return f.Name == name && f.Type.Kind == dwarf.Pointer && f.Type.Elem().Kind != dwarf.Subroutine
	})
}

// bits returns the bytes that hold the first n bits of an object.
func (w *writer) bits(o object, n uint64) ([]byte, error) {
	start, size := o.offset/8, (o.offset%8+n+7)/8
	if o.storage.Bytes == nil {
		return w.Bytes(o.storage.Addr+start, int(size))
	}
	holes := o.storage.Holes
	if i := slices.IndexFunc(holes, func(h dwarf.Hole) bool { return h.Low < o.offset+n && o.offset < h.High }); i >= 0 {
		return nil, holes[i].Why
	}
	data, ok := binread.Slice(o.storage.Bytes, start, size)
	if !ok {
		return nil, dwarf.ErrOptimizedAway
	}
	return data, nil
}

// bitField reads up to 64 bits at an object's start.
func (w *writer) bitField(o object, n uint64) (value uint64, err error) {
	data, err := w.bits(o, n)
	if err != nil || n == 0 {
		return 0, err
	}
	r, shift := binread.New("", data), o.offset%8
	value = r.Uint(min(len(data), 8)) >> shift
	if r.Len() > 0 {
		value |= uint64(r.U8()) << (64 - shift)
	}
	return value << (64 - n) >> (64 - n), nil
}

// word reads an object of up to eight bytes, without a sign.
func (w *writer) word(o object) (uint64, error) {
	if o.Size == 0 || o.Size > 8 {
		return 0, errShape
	}
	return w.bitField(o, 8*o.Size)
}

// wordNamed reads the field with a name, which may lie in a structure within.
func (w *writer) wordNamed(o object, name string) (uint64, error) {
	if f, ok := o.find(func(f dwarf.Field) bool { return f.Name == name }); ok {
		return w.word(f)
	}
	return 0, errShape
}

// wordAt reads one of the words that an object consists of.
func (w *writer) wordAt(o object, index uint64) (uint64, error) {
	o.offset += 64 * index
	return w.bitField(o, 64)
}
