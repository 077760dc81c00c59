package vm

// accStatic is ACC_STATIC (JVMS 4.5).
const accStatic = 0x8

// JavaField finds a field in a class or its superclasses. The fields that the VM
// injects are found from 21 on.
func (r *Reader) JavaField(c *Class, name string) (JavaField, bool) {
	for c := range r.hierarchy(c) {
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

func (r *Reader) readFieldArray(class uint64, into map[string]JavaField) {
	l := &r.class
	pool, entries := r.Get(class, l.Pool), r.Get(class, l.Fields)+l.Shorts.At
	for i := range r.Get(class, l.FieldCount) {
		slot := func(n uint64) uint64 { return entries + 2*(i*l.FieldSlots+n) }
		into[r.poolSymbol(pool, r.Uint(slot(l.NameSlot), 2))] = JavaField{
			Offset: r.Uint(slot(l.OffsetSlot), 4) >> l.TagBits,
			Static: r.Uint(slot(l.FlagsSlot), 2)&accStatic != 0,
		}
	}
}

// readFieldStream decodes a FieldInfoStream (fieldInfo.hpp).
func (r *Reader) readFieldStream(class uint64, into map[string]JavaField) {
	l := &r.class
	pool, array := r.Get(class, l.Pool), r.Get(class, l.FieldStream)
	s := r.stream("field stream", r.Bytes(array+l.Bytes.At, r.Get(array, l.ArrayLength)), 0)
	for range s.count() + s.count() { // declared and injected
		name, _, offset, access, flags := uint64(s.uint()), s.uint(), s.uint(), s.uint(), s.uint()
		for _, extra := range [...]uint64{l.Initial, l.Generic, l.Contended} {
			if flags&(1<<extra) != 0 {
				s.uint()
			}
		}
		f := JavaField{Offset: uint64(offset), Static: access&accStatic != 0}
		if flags&(1<<l.Injected) == 0 {
			into[r.poolSymbol(pool, name)] = f
		} else if l.VMSymbols.OK {
			into[r.Symbol(r.Word(l.VMSymbols.At+name*Word))] = f
		}
	}
	r.Fail(s.Err())
}
