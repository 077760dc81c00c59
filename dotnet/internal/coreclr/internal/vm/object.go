package vm

import (
	"golang.org/x/text/encoding/unicode"
)

// TypeOf returns the type of an object.
func (v *View) TypeOf(object Addr) *Type {
	return v.Type(v.Pointer(object) &^ 7) // the collector marks objects in the low bits
}

// DecodeUTF16 converts little-endian text.
func DecodeUTF16(units []byte) string {
	text, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(units)
	return string(text)
}

// Chars returns the UTF-16 of up to limit characters of a string object, and its whole length.
func (v *View) Chars(object Addr, limit int) (units []byte, length int) {
	if v.Pointer(object)&^7 != v.Pointer(v.l.Global.StringMethodTable) {
		v.notA("string", object)
	}
	length = int(v.U32(object + 8))
	return v.Bytes(object+12, 2*min(length, limit)), length
}

// InHeap reports whether addr is within the bounds of the collected heap.
func (v *View) InHeap(addr Addr) bool {
	return addr >= v.Pointer(v.l.Global.LowestHeapAddress) && addr < v.Pointer(v.l.Global.HighestHeapAddress)
}

// Collecting reports whether managed threads are suspended, so that objects may be on the move.
func (v *View) Collecting() bool { return v.Pointer(v.l.Global.GCThread) != 0 }

// ObjectAround returns the object that holds addr, and its type, by looking for the
// nearest type pointer before it. It suits only heaps whose objects never move.
func (v *View) ObjectAround(addr Addr) (Addr, *Type) {
	const furthest = 1024
	for object := addr &^ 7; addr-object < furthest && v.Err == nil; object -= 8 {
		// The first half of an object's header is unused.
		table := v.Pointer(object)
		if table%8 != 0 || table < 1<<32 || v.U32(object-8) != 0 {
			continue
		}
		try := v.Fork()
		if t := try.Type(table); try.Err == nil {
			if addr >= object+try.ObjectSize(object, t) {
				break
			}
			return object, t
		}
	}
	return 0, nil
}

// ObjectSize returns the size of an object from its type pointer on.
func (v *View) ObjectSize(object Addr, t *Type) Addr {
	const header = 8
	size := Addr(v.U32(t.Addr+v.l.MethodTable.BaseSize)) - header
	if t.flags&hasComponentSize != 0 {
		size += Addr(uint16(t.flags)) * Addr(v.U32(object+8))
	}
	return size
}

// Reflected returns the type that a RuntimeType object stands for.
func (v *View) Reflected(object Addr) *Type {
	return v.Type(v.Pointer(v.Member(object, "System.RuntimeType", "m_handle")))
}
