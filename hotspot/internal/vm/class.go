package vm

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/sonde-tools/sonde/process"
)

type classLayout struct {
	SymbolLength Field `vm:"Symbol::_length"`
	SymbolBody   Field `vm:"Symbol::_body"`
	VMSymbols    Field `vm:"?Symbol::_vm_symbols[0]"`

	Object       Field  `vm:"vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]|SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]"`
	Name         Field  `vm:"Klass::_name"`
	Super        Field  `vm:"Klass::_super"`
	Subclass     Field  `vm:"Klass::_subklass"`
	Sibling      Field  `vm:"Klass::_next_sibling"`
	Layout       Field  `vm:"Klass::_layout_helper"`
	Mirror       Field  `vm:"Klass::_java_mirror"`
	MirrorKlass  Field  `vm:"java_lang_Class::_klass_offset"`
	LoaderData   Field  `vm:"InstanceKlass::_class_loader_data"`
	Loader       Field  `vm:"ClassLoaderData::_class_loader"`
	Anonymous    Field  `vm:"?ClassLoaderData::_is_anonymous"`
	State        Field  `vm:"InstanceKlass::_init_state"`
	Initialized  uint64 `vm:"InstanceKlass::fully_initialized"`
	Initializing uint64 `vm:"InstanceKlass::being_initialized"`
	InitThread   Field  `vm:"?InstanceKlass::_init_thread"`

	Pool     Field        `vm:"InstanceKlass::_constants"`
	PoolSize process.Addr `vm:"sizeof ConstantPool"`
	PoolLen  Field        `vm:"ConstantPool::_length"`

	// Fields are described by an array of shorts up to 20, and a stream after.
	ArrayLength Field  `vm:"Array<int>::_length"`
	Shorts      Field  `vm:"Array<u2>::_data"`
	Bytes       Field  `vm:"Array<u1>::_data"`
	Fields      Field  `vm:"?InstanceKlass::_fields"`
	FieldCount  Field  `vm:"?InstanceKlass::_java_fields_count"`
	FieldSlots  uint64 `vm:"?FieldInfo::field_slots"`
	NameSlot    uint64 `vm:"?FieldInfo::name_index_offset"`
	TypeSlot    uint64 `vm:"?FieldInfo::signature_index_offset"`
	OffsetSlot  uint64 `vm:"?FieldInfo::low_packed_offset"`
	FlagsSlot   uint64 `vm:"?FieldInfo::access_flags_offset"`
	TagBits     uint64 `vm:"?FIELDINFO_TAG_SIZE"`
	FieldStream Field  `vm:"?InstanceKlass::_fieldinfo_stream"`
	Initial     uint64 `vm:"?FieldInfo::FieldFlags::_ff_initialized"`
	Injected    uint64 `vm:"?FieldInfo::FieldFlags::_ff_injected"`
	Generic     uint64 `vm:"?FieldInfo::FieldFlags::_ff_generic"`
	Contended   uint64 `vm:"?FieldInfo::FieldFlags::_ff_contended"`
}

func (l *classLayout) check() error {
	return oneOf("InstanceKlass::_fieldinfo_stream", l.FieldStream, l.Fields)
}

// maxHierarchy bounds the superclasses of a class.
const maxHierarchy = 1000

// A Class is a Klass: an instance class or an array class.
type Class struct {
	Addr process.Addr
	// Name is as in Java source, but with $ for nesting: "java.util.Map$Entry[]".
	Name   string
	Layout LayoutHelper

	super  process.Addr
	fields map[string]JavaField
}

// Hidden reports whether the class was made at run time and has no name that
// another class could refer to. JDK 8 shows that only by the names it uses.
func (c *Class) Hidden() bool {
	return strings.Contains(c.Name, "/") || strings.Contains(c.Name, "$$Lambda$") ||
		slices.Contains([]string{"MH", "DMH", "BMH", "NFI"}, strings.TrimPrefix(c.Name, "java.lang.invoke.LambdaForm$")) && strings.Contains(c.Name, ".")
}

// A LayoutHelper gives the size of a class's objects (Klass::_layout_helper).
type LayoutHelper int32

// IsArray reports whether the objects are arrays.
func (h LayoutHelper) IsArray() bool { return h < 0 }

// InstanceSize is the size of an instance, less any variable part.
func (h LayoutHelper) InstanceSize() process.Addr { return process.Addr(h) &^ (Word - 1) }

// ArrayHeader is the offset of an array's first element.
func (h LayoutHelper) ArrayHeader() process.Addr { return process.Addr(h>>16) & 0xff }

// ElementType is the BasicType of an array's elements.
func (h LayoutHelper) ElementType() uint8 { return uint8(h >> 8) }

// ElementShift is the logarithm of an array element's size.
func (h LayoutHelper) ElementShift() uint64 { return uint64(h) & 0x3f }

// Symbol reads a Symbol.
func (r *Reader) Symbol(addr process.Addr) string {
	return fromModifiedUTF8(r.Bytes(addr+r.class.SymbolBody.At, r.Get(addr, r.class.SymbolLength)))
}

// fromModifiedUTF8 decodes JVMS 4.4.7, which writes NUL in two bytes and each
// half of a surrogate pair in three.
func fromModifiedUTF8(b []byte) string {
	if s := string(b); strings.IndexByte(s, 0xc0) < 0 && strings.IndexByte(s, 0xed) < 0 {
		return s
	}
	var units []uint16
	for len(b) > 0 {
		unit, n := uint16(b[0]), 1
		if b[0]&0xe0 == 0xc0 && len(b) >= 2 {
			unit, n = unit&0x1f<<6|uint16(b[1]&0x3f), 2
		} else if b[0]&0xf0 == 0xe0 && len(b) >= 3 {
			unit, n = unit<<12|uint16(b[1]&0x3f)<<6|uint16(b[2]&0x3f), 3
		}
		units, b = append(units, unit), b[n:]
	}
	return string(utf16.Decode(units))
}

// poolSymbol reads a Utf8 entry of a constant pool.
func (r *Reader) poolSymbol(pool process.Addr, index uint64) string {
	if index == 0 || index >= r.Get(pool, r.class.PoolLen) {
		r.Failf("the constant pool at %v has no entry %d", pool, index)
	}
	return r.Symbol(r.poolSlot(pool, index) &^ 1)
}

func (r *Reader) poolSlot(pool process.Addr, index uint64) process.Addr {
	return r.Pointer(pool + r.class.PoolSize + process.Addr(index)*Word)
}

// Class reads the Klass at addr. After a fault it returns an empty class.
func (r *Reader) Class(addr process.Addr) *Class {
	if c := r.classes[addr]; c != nil {
		return c
	}
	l := &r.class
	c := &Class{Addr: addr, Layout: LayoutHelper(r.Get(addr, l.Layout)), super: r.Addr(addr, l.Super)}
	c.Name = externalName(r.Symbol(r.Addr(addr, l.Name)))
	if addr%Word != 0 || c.Name == "" {
		r.Failf("no class at %v", addr)
	}
	if r.OK() && !c.Layout.IsArray() && r.Get(r.Addr(addr, l.LoaderData), l.Anonymous) != 0 {
		c.Name += fmt.Sprintf("/0x%016x", uint64(addr))
	}
	if !r.OK() {
		return &Class{}
	}
	r.classes[addr] = c
	return c
}

// externalName turns the VM's name for a class into the one people read.
func externalName(internal string) string {
	if strings.HasPrefix(internal, "[") {
		name, _ := TypeName(internal)
		return name
	}
	name := strings.ReplaceAll(internal, "/", ".")
	if i := strings.LastIndex(name, "+0x"); i >= 0 { // a hidden class
		name = name[:i] + "/" + name[i+1:]
	}
	return name
}

var primitiveNames = [128]string{
	'Z': "boolean", 'B': "byte", 'C': "char", 'S': "short", 'I': "int", 'J': "long", 'F': "float", 'D': "double", 'V': "void",
}

// TypeName names the type at the start of a descriptor (JVMS 4.3.2), and
// returns what follows it.
func TypeName(descriptor string) (name, rest string) {
	rest = strings.TrimLeft(descriptor, "[")
	brackets := strings.Repeat("[]", len(descriptor)-len(rest))
	switch {
	case rest == "":
		return brackets, ""
	case rest[0] == 'L':
		name, rest, _ = strings.Cut(rest[1:], ";")
		return externalName(strings.TrimLeft(name, "[")) + brackets, rest
	}
	return cmp.Or(primitiveNames[rest[0]&0x7f], rest[:1]) + brackets, rest[1:]
}

// Hierarchy yields a class and then its superclasses.
func (r *Reader) Hierarchy(c *Class) iter.Seq[*Class] {
	return func(yield func(*Class) bool) {
		for depth := 0; r.OK() && c.Addr != 0 && yield(c) && c.super != 0; depth++ {
			if depth == maxHierarchy {
				r.Failf("the superclasses of %s form a loop", c.Name)
			}
			c = r.Class(c.super)
		}
	}
}

// Ancestor returns c or its superclass of the given name, or else nil.
func (r *Reader) Ancestor(c *Class, name string) *Class {
	for c := range r.Hierarchy(c) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// subclasses yields the direct subclasses of a class.
func (r *Reader) subclasses(addr process.Addr) iter.Seq[process.Addr] {
	return r.chain("list of subclasses", r.Addr(addr, r.class.Subclass), func(k process.Addr) process.Addr { return r.Addr(k, r.class.Sibling) })
}

// AllClasses returns the address of every loaded class, without reading their names.
func (r *Reader) AllClasses() []process.Addr {
	all := []process.Addr{r.WellKnown("Object").Addr}
	for i := 0; i < len(all) && r.OK(); i++ {
		all = slices.AppendSeq(all, r.subclasses(all[i]))
		r.Count(uint64(len(all)), "class hierarchy")
	}
	return all
}

// subclass descends from c through direct subclasses of the given names. It
// returns nil if one is not loaded.
func (r *Reader) subclass(c *Class, path ...string) *Class {
	if len(path) == 0 || c == nil {
		return c
	}
	for k := range r.subclasses(c.Addr) {
		if sub := r.Class(k); sub.Name == path[0] {
			return r.subclass(sub, path[1:]...)
		}
	}
	return nil
}

// WellKnown returns one of the classes that the VM itself keeps track of, by its
// simple name: "Object", "String", "Class", "System" or "Thread".
func (r *Reader) WellKnown(name string) *Class {
	f := r.field("vmClasses::_klasses[static_cast<int>(vmClassID::" + name + "_klass_knum)]")
	if !f.OK {
		f = r.field("SystemDictionary::_well_known_klasses[SystemDictionary::" + name + "_klass_knum]")
	}
	addr := r.StaticAddr(f)
	if !f.OK {
		r.Fail(MissingError{"the class java.lang." + name})
	} else if addr == 0 {
		r.Fail(ErrStarting)
	}
	return r.Class(addr)
}

// initialized reports whether a class is loaded and its initialiser has run.
func (r *Reader) initialized(c *Class) bool {
	return c != nil && r.Get(c.Addr, r.class.State) == r.class.Initialized
}

// Mirror returns a class's java.lang.Class object.
func (r *Reader) Mirror(c *Class) Object { return r.root(c.Addr, r.class.Mirror) }

// Mirrored returns the class that a java.lang.Class object stands for, or nil
// for a primitive type.
func (r *Reader) Mirrored(mirror Object) *Class {
	if addr := r.Pointer(process.Addr(mirror) + r.StaticAddr(r.class.MirrorKlass)); addr != 0 {
		return r.Class(addr)
	}
	return nil
}

// Loader returns the loader of an instance class, or zero for the boot loader.
func (r *Reader) Loader(c *Class) Object {
	return r.root(r.Addr(c.Addr, r.class.LoaderData), r.class.Loader)
}

// Permanent reports whether a class can never be unloaded: it is not hidden, and
// belongs to one of the JDK's built-in loaders.
func (r *Reader) Permanent(c *Class) bool {
	if c.Hidden() {
		return false
	}
	// A null loader is no proof of the boot loader: one that is being unloaded is null too.
	if r.Addr(c.Addr, r.class.LoaderData) == r.Addr(r.WellKnown("Object").Addr, r.class.LoaderData) {
		return r.OK()
	}
	return BuiltInLoader(r.ClassOf(r.Loader(c)))
}

// BuiltInLoader reports whether c is the class of the JDK's platform or application loader.
func BuiltInLoader(c *Class) bool {
	return strings.HasPrefix(c.Name, "jdk.internal.loader.ClassLoaders$") || strings.HasPrefix(c.Name, "sun.misc.Launcher$")
}
