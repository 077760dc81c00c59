package vm

import "github.com/sonde-tools/sonde/process"

// Access flags of a field (JVMS 4.5).
const (
	accStatic = 0x8
	accFinal  = 0x10
)

// A JavaField is a field of a Java class.
type JavaField struct {
	Offset        process.Addr // in an instance, or in the class's mirror if Static
	Static, Final bool

	pool       process.Addr // zero for an injected field
	descriptor uint64
}

func newJavaField(offset, access uint64, pool process.Addr, descriptor uint64) JavaField {
	return JavaField{process.Addr(offset), access&accStatic != 0, access&accFinal != 0, pool, descriptor}
}

// Descriptor returns a field's type (JVMS 4.3.2), or "" for an injected field.
func (r *Reader) Descriptor(f JavaField) string {
	if f.pool == 0 {
		return ""
	}
	return r.poolSymbol(f.pool, f.descriptor)
}

// JavaField finds a field in a class or its superclasses. The fields that the VM
// injects are found from 21 on.
func (r *Reader) JavaField(c *Class, name string) (JavaField, bool) {
	for c := range r.Hierarchy(c) {
		if f, ok := r.DeclaredFields(c)[name]; ok {
			return f, true
		}
	}
	return JavaField{}, false
}

// DeclaredFields returns the fields that a class itself declares.
func (r *Reader) DeclaredFields(c *Class) map[string]JavaField {
	if c.fields != nil || c.Layout.IsArray() {
		return c.fields
	}
	fields := map[string]JavaField{}
	if r.class.FieldStream.OK {
		r.readFieldStream(c.Addr, fields)
	} else {
		r.readFieldArray(c.Addr, fields)
	}
	if r.OK() {
		c.fields = fields
	}
	return fields
}

func (r *Reader) readFieldArray(class process.Addr, into map[string]JavaField) {
	l := &r.class
	pool, entries := r.Addr(class, l.Pool), r.Addr(class, l.Fields)+l.Shorts.At
	for i := range r.Get(class, l.FieldCount) {
		slot := func(n uint64, size int) uint64 { return r.Uint(entries+2*process.Addr(i*l.FieldSlots+n), size) }
		into[r.poolSymbol(pool, slot(l.NameSlot, 2))] = newJavaField(slot(l.OffsetSlot, 4)>>l.TagBits, slot(l.FlagsSlot, 2), pool, slot(l.TypeSlot, 2))
	}
}

// readFieldStream decodes a FieldInfoStream (fieldInfo.hpp).
func (r *Reader) readFieldStream(class process.Addr, into map[string]JavaField) {
	l := &r.class
	pool, array := r.Addr(class, l.Pool), r.Addr(class, l.FieldStream)
	s := r.stream("field stream", r.Bytes(array+l.Bytes.At, r.Get(array, l.ArrayLength)), 0)
	for range s.count() + s.count() { // declared and injected
		name, descriptor, offset, access, flags := uint64(s.uint()), uint64(s.uint()), uint64(s.uint()), uint64(s.uint()), s.uint()
		for _, extra := range [...]uint64{l.Initial, l.Generic, l.Contended} {
			if flags&(1<<extra) != 0 {
				s.uint()
			}
		}
		if flags&(1<<l.Injected) == 0 {
			into[r.poolSymbol(pool, name)] = newJavaField(offset, access, pool, descriptor)
		} else if l.VMSymbols.OK {
			into[r.Symbol(r.Pointer(l.VMSymbols.At+process.Addr(name)*Word))] = newJavaField(offset, access, 0, 0)
		}
	}
	r.Fail(s.Err())
}
