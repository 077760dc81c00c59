package typedb_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sonde-tools/sonde/hotspot/typedb"
)

// A fake is a VM whose tables have strides and offsets that no real one has.
type fake struct {
	library string
	width   int
	memory  []byte
	symbols map[string]uint64

	types, fields, ints, longs [][]any
}

const fakeBase = 0x10000

func newFake(width int) *fake {
	f := &fake{library: "libjvm.so", width: width}
	// name, superclass, oop, integer, unsigned, size
	f.types = [][]any{
		{"Derived", "Base", 0, 0, 0, 48}, {"Base", "", 0, 0, 0, 24}, {"void*", "", 0, 0, 0, width}, {"oop", "", 1, 0, 0, width},
		{"int", "", 0, 1, 0, 4}, {"u2", "", 0, 1, 1, 2}, {"GrowableArrayBase", "", 0, 0, 0, 8}, {"GrowableArray<int>", "", 0, 0, 0, 24},
	}
	for name, size := range map[string]int{"jboolean": 1, "jbyte": 1, "jchar": 2, "jshort": 2, "jint": 4, "jlong": 8, "jfloat": 4, "jdouble": 8} {
		f.types = append(f.types, []any{name, "", 0, 0, 0, size})
	}
	// type, field, its type, static, offset, address
	f.fields = [][]any{
		{"Base", "_signed", "volatile int", 0, 0, 0}, {"Base", "_unsigned", "const u2", 0, 4, 0},
		{"Derived", "_list", "GrowableArray<Base*>*", 0, 8, 0}, {"Derived", "_object", "oop", 0, 16, 0}, {"Derived", "_blob", "", 0, 24, 0},
		{"Derived", "_first", "Derived* const", 1, 0, fakeBase + 8},
		{"GrowableArrayBase", "_len", "int", 0, 0, 0}, {"GrowableArray<int>", "_data", "int*", 0, 16, 0},
	}
	f.ints = [][]any{{"Base::minus", -7}}
	f.longs = [][]any{{"wide", -0x7edcba9876543210}}
	return f
}

func (f *fake) put(size, value int) uint64 {
	addr := fakeBase + uint64(len(f.memory))
	f.memory = append(f.memory, binary.LittleEndian.AppendUint64(nil, uint64(value))[:size]...)
	return addr
}

func (f *fake) build() *fake {
	f.symbols = map[string]uint64{}
	f.memory = nil
	f.put(8, 0xfffe<<32|0xfffffffb) // an object: _signed and _unsigned
	f.put(8, 0x1234)
	f.put(8, 0x5678)
	table := func(kind string, rows [][]any, members string, sizes ...int) {
		for _, row := range rows {
			for i, cell := range row {
				if text, ok := cell.(string); ok && text != "" {
					row[i] = fakeBase + len(f.memory)
					f.memory = append(append(f.memory, text...), 0)
				} else if ok {
					row[i] = 0
				}
			}
		}
		const padding = 5
		stride := padding
		for i, member := range strings.Fields(members) {
			f.symbols["gHotSpotVM"+kind+"Entry"+member+"Offset"] = f.put(8, stride)
			stride += sizes[i]
		}
		f.symbols["gHotSpotVM"+kind+"EntryArrayStride"] = f.put(8, stride)
		f.symbols["gHotSpotVM"+kind+"s"] = f.put(f.width, fakeBase+len(f.memory)+f.width)
		for _, row := range rows {
			f.put(padding, -1)
			for i, cell := range row {
				f.put(sizes[i], cell.(int))
			}
		}
		f.memory = append(f.memory, make([]byte, stride)...)
	}
	w := f.width
	table("Type", f.types, "TypeName SuperclassName IsOopType IsIntegerType IsUnsigned Size", w, w, 4, 4, 4, 8)
	table("Struct", f.fields, "TypeName FieldName TypeString IsStatic Offset Address", w, w, w, 4, 8, w)
	table("IntConstant", f.ints, "Name Value", w, 4)
	table("LongConstant", f.longs, "Name Value", w, 8)
	f.memory = append(f.memory, make([]byte, 4096-len(f.memory)%4096)...)
	return f
}

func (f *fake) set(symbol string, value uint64) {
	binary.LittleEndian.PutUint64(f.memory[f.symbols[symbol]-fakeBase:], value)
}

func (f *fake) Symbol(library, name string) (uint64, bool) {
	addr, ok := f.symbols[name]
	return addr, ok && library == f.library
}

func (f *fake) Read(addr uint64, buf []byte) error {
	if offset := addr - fakeBase; offset > uint64(len(f.memory)) || copy(buf, f.memory[offset:]) < len(buf) {
		return fmt.Errorf("nothing at %#x", addr)
	}
	return nil
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTypesAndFields(t *testing.T) {
	for _, width := range []int{4, 8} {
		f := newFake(width).build()
		db := must(typedb.Read(f))
		equal(t, "pointer size", db.PointerSize, width)
		equal(t, "superclass", db.Type("Derived").Super, db.Type("Base"))
		equal(t, "jchar", db.Primitive('C').Size, 2)
		equal(t, "int constant", db.IntConstants["Base::minus"], -7)
		equal(t, "long constant", db.LongConstants["wide"], 0x8123456789abcdf0)

		equal(t, "a qualified type", db.Type("const Base"), db.Type("Base"))
		equal(t, "a pointer to a pointer", db.Type("Base *const *").Elem.Elem, db.Type("Base"))
		equal(t, "its size", db.Type("Base**").Size, uint64(width))
		equal(t, "an unknown type", db.Type("Nothing*"), nil)
		list := db.Field("Derived", "_list").Type.Elem
		equal(t, "a template's element", list.Field("_data").Type.Elem.Elem, db.Type("Base"))
		equal(t, "its base's field", list.Field("_len").Owner.Name, "GrowableArrayBase")

		equal(t, "an inherited int", must(db.Field("Derived", "_signed").Int(f, fakeBase)), -5)
		equal(t, "an unsigned short", must(db.Field("Derived", "_unsigned").Int(f, fakeBase)), 0xfffe)
		equal(t, "a static pointer", must(db.Field("Derived", "_first").Pointer(f, 0)), 0x1234)
		equal(t, "an oop", must(db.Field("Derived", "_object").Oop(f, fakeBase)), 0x5678)
		_, err := db.Field("Derived", "_blob").Int(f, fakeBase)
		equal(t, "reading an opaque field", fmt.Sprint(err), "Derived::_blob is opaque, not integer")
	}
}

func TestLibraryNames(t *testing.T) {
	f := newFake(8).build()
	f.library = "libjvm_g.so"
	must(typedb.Read(f))
	f.library = "jvm.dll"
	must(typedb.Read(f, "libjvm.dylib", "jvm.dll"))
	_, err := typedb.Read(f)
	equal(t, "an unknown name", errors.Is(err, typedb.ErrNotHotSpot), true)
}

func TestRepeatsAreWarnings(t *testing.T) {
	f := newFake(8)
	f.types = append(f.types, []any{"Derived", "Base", 0, 0, 0, 48})
	f.fields = append(f.fields, []any{"Derived", "_object", "oop", 0, 16, 0})
	f.ints = append(f.ints, []any{"Base::minus", -7})
	db := must(typedb.Read(f.build()))
	equal(t, "warnings", len(db.Warnings), 3)
	equal(t, "fields", len(db.Type("Derived").Fields), 4)
}

func TestBadTables(t *testing.T) {
	for want, spoil := range map[string]func(*fake){
		`the type "Base" twice`:             func(f *fake) { f.types = append(f.types, []any{"Base", "", 0, 0, 0, 32}); f.build() },
		`the field "Base::_signed" twice`:   func(f *fake) { f.fields = append(f.fields, []any{"Base", "_signed", "int", 0, 8, 0}); f.build() },
		`the constant "wide" twice`:         func(f *fake) { f.longs = append(f.longs, []any{"wide", 1}); f.build() },
		`form a loop`:                       func(f *fake) { f.types[1][1] = "Derived"; f.build() },
		`lacks the Java primitive type`:     func(f *fake) { f.types = f.types[:len(f.types)-1]; f.build() },
		`StructEntryArrayStride is zero`:    func(f *fake) { f.build().set("gHotSpotVMStructEntryArrayStride", 0) },
		`gHotSpotVMIntConstants is null`:    func(f *fake) { f.build().set("gHotSpotVMIntConstants", 0) },
		`nothing at 0x7000000`:              func(f *fake) { f.build().set("gHotSpotVMStructs", 0x7000000) },
		`not export gHotSpotVMLongConstant`: func(f *fake) { delete(f.build().symbols, "gHotSpotVMLongConstantEntryValueOffset") },
		`100 duplicate definitions`: func(f *fake) {
			for range 100 {
				f.ints = append(f.ints, []any{"Base::minus", -7})
			}
			f.build()
		},
	} {
		f := newFake(8)
		spoil(f)
		if _, err := typedb.Read(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// readCorrupt must end, and give either an error or a usable database.
func readCorrupt(t interface{ Fatalf(string, ...any) }, f *fake) {
	db, err := typedb.Read(f)
	if err != nil {
		return
	}
	for _, typ := range db.Types {
		if db.Type(typ.Name) != typ || typ.Field("no such field") != nil {
			t.Fatalf("%q cannot be looked up", typ.Name)
		}
	}
}

func TestCorruptMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFake(8).build()
		for range rapid.IntRange(1, 8).Draw(t, "changes") {
			f.memory[rapid.IntRange(0, 2000).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		readCorrupt(t, f)
	})
}

func FuzzRead(f *testing.F) {
	model := newFake(8).build()
	f.Add(model.memory)
	f.Fuzz(func(t *testing.T, memory []byte) {
		readCorrupt(t, &fake{library: model.library, symbols: model.symbols, memory: append(memory, make([]byte, 4096)...)})
	})
}
