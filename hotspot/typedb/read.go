package typedb

import (
	"fmt"
	"strings"
)

// Read builds the database of the VM in target. It looks for the tables in each
// of the named libraries in turn; with none named, in libjvm.so and
// libjvm_g.so.
func Read(target Target, libraries ...string) (*DB, error) {
	if len(libraries) == 0 {
		libraries = []string{"libjvm.so", "libjvm_g.so"}
	}
	for _, library := range libraries {
		if _, ok := target.Symbol(library, "gHotSpotVMTypes"); ok {
			return read(&reader{target: target, library: library, pages: map[uint64]string{}})
		}
	}
	return nil, fmt.Errorf("%w: gHotSpotVMTypes is not exported by %s", ErrNotHotSpot, strings.Join(libraries, " or "))
}

type builder struct {
	*reader
	db *DB
}

func read(r *reader) (*DB, error) {
	// A struct entry starts with two pointers, so their distance is the width
	// of one. It is zero until the initialisers have run, which the first
	// table's stride then reports.
	r.width = 8
	if r.variable("gHotSpotVMStructEntryFieldNameOffset", 8)-r.variable("gHotSpotVMStructEntryTypeNameOffset", 8) == 4 {
		r.width = 4
	}
	b := builder{r, &DB{
		PointerSize: int(r.width),
		Selection:   Selection{IntConstants: make(map[string]int32, 512), LongConstants: make(map[string]uint64, 128)},
		declared:    make(map[string]*Type, 1024),
		mentioned:   make(map[string]*Type, 256),
	}}
	b.types()
	if r.err == nil {
		r.err = b.db.checkBasics()
	}
	b.fields()
	constants(b, "IntConstant", 4, b.db.IntConstants)
	constants(b, "LongConstant", 8, b.db.LongConstants)
	if r.err != nil {
		return nil, r.err
	}
	return b.db, nil
}

// repeated handles a second definition, which is harmless if it agrees with
// the first. Very many mean that the walk has left the table.
func (b builder) repeated(what, name string, same bool) {
	if !same {
		b.fail("HotSpot's type tables define the %s %q twice, differently", what, name)
		return
	}
	b.db.Warnings = append(b.db.Warnings, fmt.Sprintf("the %s %q is defined twice, with the same value", what, name))
	if len(b.db.Warnings) >= maxDuplicates {
		b.fail("HotSpot's type tables are corrupt: %d duplicate definitions", maxDuplicates)
	}
}

func (b builder) types() {
	table := b.table("Type")
	super, size := table.member("SuperclassName"), table.member("Size")
	oop, integer, unsigned := table.member("IsOopType"), table.member("IsIntegerType"), table.member("IsUnsigned")
	// A superclass may be declared after its subclass.
	supers := make(map[*Type]string, 1024)
	table.each("TypeName", func(entry uint64, name string) {
		t := &Type{
			Name:     name,
			Size:     b.uint(entry+size, 8),
			Oop:      b.uint(entry+oop, 4) != 0,
			Integer:  b.uint(entry+integer, 4) != 0,
			Unsigned: b.uint(entry+unsigned, 4) != 0,
		}
		superName := b.name(entry + super)
		if old := b.db.declared[name]; old != nil {
			b.repeated("type", name, old.Size == t.Size && old.Oop == t.Oop && old.Integer == t.Integer &&
				old.Unsigned == t.Unsigned && supers[old] == superName)
			return
		}
		b.db.declared[name], supers[t] = t, superName
		b.db.Types = append(b.db.Types, t)
	})
	if pointer := b.db.declared["void*"]; pointer != nil && pointer.Size != b.width {
		b.fail("HotSpot's type tables are corrupt: void* has %d bytes, but their own pointers have %d", pointer.Size, b.width)
	}
	for _, t := range b.db.Types {
		if name := supers[t]; name != "" {
			t.Super = b.db.derive(name, true)
		}
		if elem, ok := strings.CutSuffix(t.Name, "*"); ok {
			t.Elem = b.db.derive(strings.TrimSpace(elem), true)
		}
	}
}

func (b builder) fields() {
	table := b.table("Struct")
	name, typeName := table.member("FieldName"), table.member("TypeString")
	static, offset, address := table.member("IsStatic"), table.member("Offset"), table.member("Address")
	type key struct {
		owner *Type
		name  string
	}
	seen := make(map[key]*Field, 1024)
	var all []*Field
	table.each("TypeName", func(entry uint64, owner string) {
		f := &Field{
			Owner:    b.db.declared[owner],
			Name:     b.name(entry + name),
			TypeName: b.name(entry + typeName),
			Static:   b.uint(entry+static, 4) != 0,
		}
		if f.Owner == nil {
			f.Owner = b.db.derive(owner, true)
			if b.db.declared[f.Owner.Name] == nil {
				b.db.declared[f.Owner.Name] = f.Owner
				b.db.Types = append(b.db.Types, f.Owner)
			}
		}
		if f.Static {
			f.Address, f.Unknown = b.uint(entry+address, b.width), !b.known(entry+address)
		} else {
			f.Offset, f.Unknown = b.uint(entry+offset, 8), !b.known(entry+offset)
		}
		if old := seen[key{f.Owner, f.Name}]; old != nil {
			b.repeated("field", f.String(), *old == *f)
			return
		}
		seen[key{f.Owner, f.Name}] = f
		f.Owner.Fields = append(f.Owner.Fields, f)
		all = append(all, f)
	})
	// A template is instantiated from the fields of its model, so those come first.
	for _, f := range all {
		if f.TypeName != "" {
			f.Type = b.db.derive(f.TypeName, true)
		}
	}
}

func constants[T int32 | uint64](b builder, kind string, size uint64, into map[string]T) {
	table := b.table(kind)
	member := table.member("Value")
	table.each("Name", func(entry uint64, name string) {
		value := T(b.uint(entry+member, size))
		if old, ok := into[name]; ok {
			b.repeated("constant", name, old == value)
		} else if b.known(entry + member) {
			into[name] = value
		} else {
			b.db.UnknownConstants = append(b.db.UnknownConstants, name)
		}
	})
}
