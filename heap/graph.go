// Package heap says what holds a program's memory. A world lists objects,
// references and roots into a Builder; Analyze turns the Graph into a Report of
// owners and classes, with exact retained sizes. It knows no runtime. Package sonde opens the sources.
package heap

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/sonde-tools/sonde/process"
)

// A Request is what a world is asked of a heap.
type Request struct {
	Context context.Context
	// Live is set for a live process, which the world holds still while it reads. It is nil for a core.
	Live *process.Live
	// Object, if not 0, is the address of an object whose fields are wanted in Graph.Fields.
	Object process.Addr
	// HPROF, if set, takes the heap in Java's dump format.
	HPROF io.Writer
	// Progress, if set, hears what Tell is told.
	Progress func(done, total uint64)

	system fs.FS // stands for the root directory in tests
}

// Tell reports how many bytes have been read, from any goroutine.
func (r *Request) Tell(done, total uint64) {
	if r.Progress != nil {
		r.Progress(done, total)
	}
}

// A Class is a kind of object. Several may have one name, and are then counted as one.
type Class struct {
	Name string
	// Fields name an instance's references, by the slot that Segment.Ref is given. It is nil for an array.
	Fields []string
	// Statics marks the object that holds a type's static fields. Each has a Class of its own, whose
	// Fields are as "static Leak.sessions". Where it is alive, a path starts at such a field.
	Statics bool
	// Holder marks the runtime's own containers, such as threads, class loaders and the maps of
	// thread-locals. They are never an owner; what they hold is.
	Holder bool
	// Untyped says that its references are words that may only look like one, so it is no damage if they lead nowhere.
	Untyped bool
	// Extent is set if its objects are listed by Segment.Numbered. Counting is set for a collection, or a part of one.
	Extent   Extent
	Counting *Counting
}

// An Extent gives an object's size by its number: Base, and Stride for each, rounded up to Alignment, which is a
// power of two. With a Stride the class is an array's, and the number its length. Otherwise the number is for Counting.
// A number so takes the place of the size, and no memory of its own.
type Extent struct{ Base, Stride, Alignment uint64 }

func (e *Extent) bytes(number uint32) uint64 {
	return (e.Base + e.Stride*uint64(number) + e.Alignment - 1) &^ (e.Alignment - 1)
}

// extentsOf gives a class that has none the Extent by which a number is a size in granules.
func extentsOf(classes []Class) []Extent {
	extents := make([]Extent, len(classes))
	for i := range classes {
		extents[i] = cmp.Or(classes[i].Extent, Extent{0, granule, granule})
	}
	return extents
}

func (c *Class) isArray() bool { return c.Extent.Stride != 0 }

// A ClassID is a Class's number in its Builder.
type ClassID uint32

// A Root keeps an object alive from outside the heap.
type Root struct {
	Object process.Addr
	// Label starts a path, as `thread "main", Leak.hold, local` and "static Leak.sessions" do.
	Label string
	// Weak ranks it after the others as an explanation: a thread's frame.
	Weak bool
	// Guess marks a word that only looks like a reference. It counts for what nothing else
	// keeps alive, and so takes nothing from another owner.
	Guess bool
}

// MostElements bounds the elements of an array that are given as Fields.
const MostElements = 100

// A Field is one field or element of an object, as text.
type Field struct {
	Name, Type string
	// Value is that of a primitive, a string or null. Target is set for any reference but null.
	Value  string
	Target process.Addr
}

// An object is an index into a Graph's arrays. They are in order of address, after top.
type object = uint32

// top stands above the heap, and refers to every root.
const top object = 0

// granule is the unit of addresses and sizes.
const granule = 8

// A Graph is every object with its references, in a few arrays that hold no pointer.
type Graph struct {
	// Pause is how long the process was held still.
	Pause time.Duration
	// UnlistedBytes is garbage that a world which traces from the roots did not list. It is 0 if unknown.
	UnlistedBytes uint64
	// Fields are those of Request.Object. Only they hold any of the program's data.
	Fields   []Field
	Warnings []string

	// expectsDangling says that references to no object are no sign of damage: a JVM leaves the unused part of its archive out of a dump.
	expectsDangling bool
	// estimatesSizes is set for a dump, which has none.
	estimatesSizes bool
	strays         []stray

	classes []Class
	extents []Extent // by class
	roots   []Root   // the references of top
	// certainRoots counts those that are no guess, which come first.
	certainRoots uint32
	index        addressIndex

	class  []ClassID
	number []uint32 // see Extent
	// An object's references are those from first[o] up to first[o+1].
	first  []uint32
	target []object // top for one that leads to no object
	slot   []uint16
}

func (g *Graph) refs(o object) []object { return g.target[g.first[o]:g.first[o+1]] }

func (g *Graph) classOf(o object) *Class { return &g.classes[g.class[o]] }

func (g *Graph) bytes(o object) uint64 { return g.extents[g.class[o]].bytes(g.number[o]) }
