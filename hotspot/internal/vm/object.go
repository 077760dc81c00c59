package vm

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
	"unicode/utf16"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
)

type objectLayout struct {
	Heap        Field `vm:"Universe::_collectedHeap"`
	Collections Field `vm:"CollectedHeap::_total_collections"`
	Collecting  Field `vm:"CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active"`
	OopBase     Field `vm:"CompressedOops::_base|CompressedOops::_narrow_oop._base|Universe::_narrow_oop._base"`
	OopShift    Field `vm:"CompressedOops::_shift|CompressedOops::_narrow_oop._shift|Universe::_narrow_oop._shift"`
	KlassBase   Field `vm:"CompressedKlassPointers::_base|CompressedKlassPointers::_narrow_klass._base|Universe::_narrow_klass._base"`
	KlassShift  Field `vm:"CompressedKlassPointers::_shift|CompressedKlassPointers::_narrow_klass._shift|Universe::_narrow_klass._shift"`
	Klass       Field `vm:"oopDesc::_metadata._klass|oopDesc::_compressed_klass"`

	MarkKlassShift uint64 `vm:"?markWord::klass_shift"`
}

// The low bits of a mark word (markWord.hpp).
const (
	markMask      = 3
	markUnlocked  = 1
	markForwarded = 3
)

// An Object is the address of a Java object, or zero for null.
type Object process.Addr

// HeapFormat says how objects and references are laid out.
type HeapFormat struct {
	// Addr is that of the CollectedHeap.
	Addr process.Addr
	// Collector is "Serial", "Parallel", "G1", "Shenandoah", "ZGC", "CMS" or "Epsilon".
	Collector string

	CompressedOops, CompressedClasses, CompactHeaders bool

	OopBase, KlassBase   process.Addr
	OopShift, KlassShift uint64
	// KlassOffset is where the header has the class. With compact headers it
	// is in the mark word, above MarkKlassShift.
	KlassOffset    process.Addr
	MarkKlassShift uint64
	LengthOffset   process.Addr // of an array
	Alignment      process.Addr
}

// RefSize is the size of a reference in the heap.
func (h *HeapFormat) RefSize() process.Addr {
	if h.CompressedOops {
		return 4
	}
	return Word
}

var collectors = [...]struct{ flag, name string }{
	{"UseG1GC", "G1"}, {"UseZGC", "ZGC"}, {"UseShenandoahGC", "Shenandoah"}, {"UseEpsilonGC", "Epsilon"},
	{"UseConcMarkSweepGC", "CMS"}, {"UseParallelGC", "Parallel"},
}

func (r *Reader) readHeapFormat() {
	l := &r.object
	h := HeapFormat{
		Addr: r.StaticAddr(l.Heap), Collector: "Serial", Alignment: process.Addr(max(r.FlagNumber("ObjectAlignmentInBytes"), Word)),
		CompressedOops: r.Enabled("UseCompressedOops"), CompactHeaders: r.Enabled("UseCompactObjectHeaders"),
		CompressedClasses: r.Enabled("UseCompressedClassPointers") || r.flags["UseCompressedClassPointers"] == nil,
		OopBase:           r.StaticAddr(l.OopBase), OopShift: r.Static(l.OopShift) % 64,
		KlassBase: r.StaticAddr(l.KlassBase), KlassShift: r.Static(l.KlassShift) % 64,
		KlassOffset: l.Klass.At, MarkKlassShift: l.MarkKlassShift, LengthOffset: l.Klass.At + Word,
	}
	if h.CompactHeaders {
		h.LengthOffset = Word
	} else if h.CompressedClasses {
		h.LengthOffset = l.Klass.At + 4
	}
	for _, c := range collectors {
		if r.Enabled(c.flag) {
			h.Collector = c.name
			break
		}
	}
	// The first class is loaded after the heap and the encodings are settled.
	if h.Addr == 0 || r.class.Object.OK && r.StaticAddr(r.class.Object) == 0 {
		r.Fail(ErrStarting)
	}
	r.Heap = h
}

// Collections identifies the state of the collector.
type Collections struct {
	Count uint64
	// Active is set within a stop-the-world collection.
	Active bool
}

// Collections reads the collector's state, past the cache.
func (r *Reader) Collections() Collections {
	l := &r.object
	var heap [256]byte // the head of a CollectedHeap
	r.readFresh(r.Heap.Addr, heap[:min(max(l.Collections.At, l.Collecting.At)+Word, process.Addr(len(heap)))])
	now := Collections{l.Collections.in(heap[:]), l.Collecting.in(heap[:]) != 0}
	// Shenandoah leaves that count at zero in some releases, but numbers its cycles for the log.
	if now.Count == 0 && r.Heap.Collector == "Shenandoah" && r.nextGCIDAt() != 0 {
		now.Count = r.fresh(r.nextGCIDAt(), Field{size: 4, OK: true})
	}
	return now
}

// errMoving means that collections kept moving what was being read.
var errMoving = advice.Errorf("the collector kept moving objects while they were read; try again")

// Stable runs fn, which reads Java objects, until no collection has begun or
// ended meanwhile. It tells fn the state of the collector.
//
// A pause that is under way gets a moment to end. One that does not, as in a
// stopped VM or a core, is read as it stands: the classes of the objects are
// then the only check.
func (r *Reader) Stable(fn func(Collections)) error {
	const attempts, patience, nap = 20, 100, time.Millisecond
	observe := func() (changed bool) {
		now := r.seen
		_ = r.Try(func() { now = r.Collections() }) // if the VM is gone, fn fails too
		if changed = now != r.seen; changed {
			r.seen, r.waited = now, 0
			r.Refresh()
		}
		return changed
	}
	for attempt := range attempts {
		for ; r.seen.Active && r.waited < patience && !r.Still; r.waited++ {
			time.Sleep(nap)
			observe()
		}
		err := r.Try(func() { fn(r.seen) })
		if observe() {
			continue
		}
		if err == nil || attempt > 1 || r.Still {
			return err
		}
		r.Refresh() // the cache may hold memory from before the objects were made
	}
	return errMoving
}

// MovesConcurrently reports whether objects move while the program runs.
func (h *HeapFormat) MovesConcurrently() bool {
	return h.Collector == "ZGC" || h.Collector == "Shenandoah"
}

// Narrow expands a compressed reference.
func (r *Reader) Narrow(ref uint32) Object {
	if ref == 0 {
		return 0
	}
	return r.Wide(r.Heap.OopBase + process.Addr(ref)<<r.Heap.OopShift)
}

// Wide turns a full-width reference from the heap or from one of the VM's roots
// into the object's present address.
func (r *Reader) Wide(ref process.Addr) Object {
	switch {
	case ref == 0:
		return 0
	case r.Heap.Collector == "ZGC":
		return r.zgc().load(ref)
	case r.Heap.Collector == "Shenandoah":
		// The mark is also used for forwarding by the other collectors, but only
		// within a pause, and the old copy stays whole until that ends.
		if mark := r.Pointer(ref); mark&markMask == markForwarded && mark > markMask {
			return Object(mark &^ markMask)
		}
	}
	return Object(ref)
}

// LockedOnStack is Wide for a reference that a frame holds to an object it has
// locked.
func (r *Reader) LockedOnStack(ref process.Addr) Object {
	if ref != 0 && r.Heap.Collector == "ZGC" {
		return r.zgc().lockedOnStack(ref)
	}
	return r.Wide(ref)
}

// InCode is Wide for a reference in compiled code. It fails where ZGC has left
// it uncoloured and may have moved the object.
func (r *Reader) InCode(ref process.Addr) Object {
	if ref != 0 && r.Heap.Collector == "ZGC" {
		return r.zgc().inCode(ref)
	}
	return r.Wide(ref)
}

// RefAt reads the reference in a field or an array element.
func (r *Reader) RefAt(addr process.Addr) Object {
	if r.Heap.CompressedOops {
		return r.Narrow(uint32(r.Uint(addr, 4)))
	}
	return r.Wide(r.Pointer(addr))
}

// root reads a field of a VM structure that is an oop, or in later releases a
// handle to one.
func (r *Reader) root(base process.Addr, f Field) Object {
	ref := r.Addr(base, f)
	if f.handle && ref != 0 {
		ref = r.Pointer(ref)
	}
	return r.Wide(ref)
}

// DecodeKlass expands a compressed class pointer.
func (h *HeapFormat) DecodeKlass(narrow uint64) process.Addr {
	return h.KlassBase + process.Addr(narrow)<<h.KlassShift
}

// ClassOf returns an object's class.
func (r *Reader) ClassOf(o Object) *Class {
	h := &r.Heap
	switch {
	case o == 0:
		r.Fail(errNull)
		return &Class{}
	case h.CompactHeaders:
		mark := r.Word(process.Addr(o))
		if mark&markMask == markForwarded {
			// A copying collection has put the new address in place of the header.
			// A compacting one keeps the class there, which makes no address.
			var moved uint64
			if r.Try(func() { moved = r.Word(process.Addr(mark &^ markMask)) }) == nil {
				mark = moved
			}
		}
		return r.Class(h.DecodeKlass(mark >> h.MarkKlassShift))
	case h.CompressedClasses:
		return r.Class(h.DecodeKlass(r.Uint(process.Addr(o)+h.KlassOffset, 4)))
	}
	return r.Class(r.Pointer(process.Addr(o) + h.KlassOffset))
}

var errNull = errors.New("a null reference where an object was expected")

// An Instance is an object seen as one of its classes, so that a subclass's
// field of the same name does not hide the one that is meant.
type Instance struct {
	r *Reader
	Object
	class *Class
}

// As views an object as the named class. It is not ok if the object is null or
// is no instance of that class.
func (r *Reader) As(o Object, className string) (Instance, bool) {
	if o == 0 {
		return Instance{r: r, class: &Class{}}, false
	}
	c := r.Ancestor(r.ClassOf(o), className)
	if c == nil {
		return Instance{r: r, class: &Class{}}, false
	}
	return Instance{r, o, c}, true
}

// Must is As for an object that is corrupt if it is anything else.
func (r *Reader) Must(o Object, className string) Instance {
	instance, ok := r.As(o, className)
	if !ok {
		r.Failf("the object at %v is not a %s", process.Addr(o), className)
	}
	return instance
}

// Statics views the static fields of a class.
func (r *Reader) Statics(c *Class) Instance { return Instance{r, r.Mirror(c), c} }

// Has reports whether the instance has the named field.
func (i Instance) Has(name string) bool {
	_, ok := i.r.JavaField(i.class, name)
	return ok
}

func (i Instance) address(name string) process.Addr {
	f, ok := i.r.JavaField(i.class, name)
	if !ok {
		i.r.Failf("%s has no field %s", i.class.Name, name)
	}
	return process.Addr(i.Object) + f.Offset
}

// Ref reads a reference field.
func (i Instance) Ref(name string) Object { return i.r.RefAt(i.address(name)) }

// Uint reads a primitive field of the given size.
func (i Instance) Uint(name string, size int) uint64 { return i.r.Uint(i.address(name), size) }

// ArrayBytes reads the elements of an array.
func (r *Reader) ArrayBytes(array Object) ([]byte, LayoutHelper) {
	return r.arrayStart(array, math.MaxUint64)
}

// arrayStart is ArrayBytes for at most so many bytes.
func (r *Reader) arrayStart(array Object, most uint64) ([]byte, LayoutHelper) {
	layout := r.ClassOf(array).Layout
	if !layout.IsArray() {
		r.Failf("the object at %v is not an array", process.Addr(array))
	}
	length := r.Uint(process.Addr(array)+r.Heap.LengthOffset, 4)
	return r.Bytes(process.Addr(array)+layout.ArrayHeader(), min(length<<layout.ElementShift(), most)), layout
}

// Elements returns the elements of an object array that are not null.
func (r *Reader) Elements(array Object) []Object {
	var elements []Object
	data, _ := r.ArrayBytes(array)
	for size := int(r.Heap.RefSize()); len(data) >= size; data = data[size:] {
		var o Object
		if r.Heap.CompressedOops {
			o = r.Narrow(binary.LittleEndian.Uint32(data))
		} else {
			o = r.Wide(process.Addr(binary.LittleEndian.Uint64(data)))
		}
		if o != 0 {
			elements = append(elements, o)
		}
	}
	return elements
}

// String reads a java.lang.String, or a char array.
func (r *Reader) String(o Object) string {
	text, _ := r.StringStart(o, math.MaxInt32)
	return text
}

// StringStart is String for at most so many chars. It reports whether there are more.
func (r *Reader) StringStart(o Object, most int) (text string, cut bool) {
	latin1 := false
	if s, ok := r.As(o, "java.lang.String"); ok {
		o, latin1 = s.Ref("value"), s.Has("coder") && s.Uint("coder", 1) == 0
	}
	data, _ := r.arrayStart(o, 2*(uint64(most)+1))
	var units []uint16
	if latin1 {
		units = make([]uint16, len(data))
		for i, b := range data {
			units[i] = uint16(b)
		}
	} else {
		units = make([]uint16, len(data)/2)
		for i := range units {
			units[i] = binary.LittleEndian.Uint16(data[2*i:])
		}
	}
	return string(utf16.Decode(units[:min(len(units), most)])), len(units) > most
}
