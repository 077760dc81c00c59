// Package typedb reads the description that a HotSpot VM gives of its own C++
// types: the tables gHotSpotVMTypes and gHotSpotVMStructs, and the int and long
// constants (vmStructs.cpp in the VM's source).
//
// The tables describe their own layout too, so nothing here depends on a JDK
// version. [Read] takes them from anything that has symbols and memory, such as
// a process or a core; [ReadFile] takes them from a libjvm.so on disk.
package typedb

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// Memory is an address space.
type Memory interface {
	// Read fills buf from addr, or fails.
	Read(addr uint64, buf []byte) error
}

// Target is an address space with a HotSpot library in it.
type Target interface {
	Memory
	// Symbol returns the address of a symbol that the named library exports.
	Symbol(library, name string) (addr uint64, ok bool)
}

// ErrNotHotSpot means that no library exports HotSpot's tables.
var ErrNotHotSpot = errors.New("not a HotSpot VM")

// ErrNotInitialized means that the library is mapped but its static
// initialisers, which complete the tables, have not run.
var ErrNotInitialized = errors.New("the VM's tables are not initialised")

// A DB is the type database of one VM. It is safe for concurrent use.
type DB struct {
	// PointerSize is the size of void* in the target.
	PointerSize int
	Selection
	// Warnings holds one line for each definition that was repeated.
	Warnings []string

	declared map[string]*Type

	mu        sync.Mutex
	mentioned map[string]*Type
}

// A Selection is some or all of what a VM declares.
type Selection struct {
	// Types holds what the VM declares, in the VM's order.
	Types []*Type
	// IntConstants and LongConstants hold the constants whose values are known.
	IntConstants  map[string]int32
	LongConstants map[string]uint64
	// UnknownConstants names those that only a running VM computes. It is
	// empty unless the database came from a file.
	UnknownConstants []string
}

// A Type is a C++ type of the VM.
type Type struct {
	Name  string
	Super *Type
	// Size is in bytes, or zero for a type that is mentioned but never described.
	Size     uint64
	Oop      bool // a reference to a Java object
	Integer  bool
	Unsigned bool
	// Elem is what a pointer type points to, and nil for other types.
	Elem *Type
	// Fields holds the exported fields that the type itself declares.
	Fields []*Field
}

// Field finds a field in t or its superclasses, and returns nil if there is
// none. It may be called on a nil Type.
func (t *Type) Field(name string) *Field {
	for ; t != nil; t = t.Super {
		for _, f := range t.Fields {
			if f.Name == name {
				return f
			}
		}
	}
	return nil
}

// Type returns the named type, or nil if the VM knows of no such type. Pointers
// to, qualified forms of, and growable arrays of known types are made on demand.
func (db *DB) Type(name string) *Type {
	if t := db.declared[name]; t != nil {
		return t
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.derive(name, false)
}

// Field is shorthand for db.Type(typeName).Field(name).
func (db *DB) Field(typeName, name string) *Field {
	return db.Type(typeName).Field(name)
}

// javaPrimitives maps a descriptor letter (JVMS 4.3.2) to the VM's name for it.
var javaPrimitives = [...]struct {
	letter byte
	name   string
}{
	{'Z', "jboolean"}, {'B', "jbyte"}, {'C', "jchar"}, {'S', "jshort"},
	{'I', "jint"}, {'J', "jlong"}, {'F', "jfloat"}, {'D', "jdouble"},
}

// Primitive returns the VM's type for one of the eight Java primitives, given
// its descriptor letter ('I' for int, 'J' for long, and so on), or else nil.
func (db *DB) Primitive(descriptor byte) *Type {
	for _, p := range javaPrimitives {
		if p.letter == descriptor {
			return db.declared[p.name]
		}
	}
	return nil
}

// derive finds or makes a type from its spelling. With invent set, a name that
// the VM mentions without ever describing it becomes an empty type.
func (db *DB) derive(name string, invent bool) *Type {
	if t := db.declared[name]; t != nil {
		return t
	}
	if t := db.mentioned[name]; t != nil {
		return t
	}
	if len(name) > maxName {
		return nil
	}
	var t *Type
	if bare, ok := unqualified(name); ok {
		return db.derive(bare, invent)
	} else if elem, ok := strings.CutSuffix(name, "*"); ok {
		if to := db.derive(strings.TrimSpace(elem), invent); to != nil {
			t = &Type{Name: name, Size: uint64(db.PointerSize), Elem: to}
		}
	} else if elem, ok := templateArgument(name, "GrowableArray"); ok {
		if db.derive(elem, invent) != nil {
			t = db.growableArray(name, elem)
		}
	} else if invent {
		t = &Type{Name: name}
	}
	if t != nil {
		db.mentioned[name] = t
	}
	return t
}

// growableArray instantiates the template from GrowableArray<int>, the one
// instance that the VM describes; all have the same layout.
func (db *DB) growableArray(name, elem string) *Type {
	t := &Type{Name: name}
	model := db.declared["GrowableArray<int>"]
	if model == nil {
		return t
	}
	t.Size, t.Super = model.Size, cmp.Or(model.Super, db.declared["GrowableArrayBase"], db.declared["GenericGrowableArray"])
	if data := model.Field("_data"); data != nil {
		f := *data
		f.Owner, f.TypeName = t, elem+"*"
		f.Type = db.derive(f.TypeName, true)
		t.Fields = []*Field{&f}
	}
	return t
}

// unqualified removes one const or volatile that applies to the whole type.
func unqualified(name string) (string, bool) {
	for _, q := range [...]string{"const", "volatile"} {
		if rest, ok := strings.CutSuffix(name, q); ok && (strings.HasSuffix(rest, " ") || strings.HasSuffix(rest, "*")) {
			return strings.TrimSpace(rest), true
		}
		if rest, ok := strings.CutPrefix(name, q); ok && strings.HasPrefix(rest, " ") {
			return strings.TrimSpace(rest), true
		}
	}
	return name, false
}

func templateArgument(name, template string) (string, bool) {
	if rest, ok := strings.CutPrefix(name, template); ok && strings.HasPrefix(rest, "<") && strings.HasSuffix(rest, ">") {
		return strings.TrimSpace(rest[1 : len(rest)-1]), true
	}
	return "", false
}

func (db *DB) checkBasics() error {
	for _, p := range javaPrimitives {
		if db.declared[p.name] == nil {
			return fmt.Errorf("gHotSpotVMTypes lacks the Java primitive type %s", p.name)
		}
	}
	for _, t := range db.Types {
		depth := 0
		for s := t.Super; s != nil; s = s.Super {
			if depth++; depth > maxDepth {
				return fmt.Errorf("gHotSpotVMTypes: the superclasses of %q form a loop", t.Name)
			}
		}
	}
	return nil
}
