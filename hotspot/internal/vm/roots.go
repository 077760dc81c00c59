package vm

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
)

type rootLayout struct {
	Reserved Field `vm:"CollectedHeap::_reserved"`
	Start    Field `vm:"MemRegion::_start"`
	Words    Field `vm:"MemRegion::_word_size"`

	ClassSize process.Addr `vm:"sizeof InstanceKlass"`
	VTable    Field        `vm:"InstanceKlass::_vtable_len"`
	ITable    Field        `vm:"InstanceKlass::_itable_len"`
	OopMaps   Field        `vm:"InstanceKlass::_nonstatic_oop_map_size"`
	Element   Field        `vm:"ObjArrayKlass::_bottom_klass"`
	Arrays    Field        `vm:"InstanceKlass::_array_klasses"`
	Higher    Field        `vm:"ArrayKlass::_higher_dimension"`
	Cache     Field        `vm:"ConstantPool::_cache"`
	Constants Field        `vm:"?ConstantPoolCache::_resolved_references"`
	InPool    Field        `vm:"?ConstantPool::_resolved_references"`
	Classes   Field        `vm:"?ClassLoaderData::_klasses"`
	OwnData   Field        `vm:"?ClassLoaderData::_has_class_mirror_holder|ClassLoaderData::_is_anonymous"`

	Globals Field  `vm:"JNIHandles::_global_handles"`
	Storage uint64 `vm:"?sizeof OopStorage"`
	Locals  Field  `vm:"JavaThread::_active_handles"`
	Handles Field  `vm:"JNIHandleBlock::_handles"`
	Top     Field  `vm:"JNIHandleBlock::_top"`
	Next    Field  `vm:"JNIHandleBlock::_next"`

	State        Field  `vm:"JavaThread::_thread_state"`
	InJava       uint64 `vm:"_thread_in_Java"`
	ScopedValues Field  `vm:"?JavaThread::_scopedValueCache"`
}

// Roots reads what a VM refers to from outside its heap, and where objects refer to others.
type Roots struct {
	*Reader
	l rootLayout
}

// Roots binds the layouts, which only a reader of the whole heap needs.
func (r *Reader) Roots() *Roots {
	roots := &Roots{Reader: r}
	r.Fail(r.Bind(&roots.l))
	return roots
}

// Classes is AllClasses with every array class. Those from the VM's archive are not in the hierarchy.
func (r *Roots) Classes() []process.Addr {
	all := r.AllClasses()
	listed := make(map[process.Addr]bool, len(all))
	for _, class := range all {
		listed[class] = true
	}
	for i := 0; i < len(all) && r.OK(); i++ {
		next := r.l.Arrays
		if LayoutHelper(r.Get(all[i], r.class.Layout)).IsArray() {
			next = r.l.Higher
		}
		if array := r.Addr(all[i], next); array != 0 && !listed[array] {
			listed[array], all = true, append(all, array)
		}
	}
	return all
}

// A ClassIdentity tells a class from one that is later loaded at its address.
type ClassIdentity struct{ name, pool, loaderData process.Addr }

// Identity reads a class's identity, and never takes it from the classes that are known.
func (r *Roots) Identity(class process.Addr) ClassIdentity {
	id := ClassIdentity{name: r.Addr(class, r.class.Name)}
	if !LayoutHelper(r.Get(class, r.class.Layout)).IsArray() {
		id.pool, id.loaderData = r.Addr(class, r.class.Pool), r.Addr(class, r.class.LoaderData)
	}
	return id
}

// InternalName returns a class's name as a class file has it.
func (r *Roots) InternalName(c *Class) string { return r.Symbol(r.Addr(c.Addr, r.class.Name)) }

// Super returns the address of a class's superclass, or zero.
func (c *Class) Super() process.Addr { return c.super }

// InnermostElement returns the address of the class that an array of references is made of.
func (r *Roots) InnermostElement(c *Class) process.Addr { return r.Addr(c.Addr, r.l.Element) }

// ReferenceOffsets returns where the collector looks in an instance, which includes the fields
// that the VM injects. The blocks that say so follow the class's two tables (instanceKlass.hpp).
func (r *Roots) ReferenceOffsets(c *Class) (offsets []process.Addr) {
	l := &r.l
	blocks := c.Addr + l.ClassSize + (r.Addr(c.Addr, l.VTable)+r.Addr(c.Addr, l.ITable))*Word
	for i := range process.Addr(r.Count(r.Get(c.Addr, l.OopMaps), "oop map of a class")) {
		start, count := process.Addr(r.Uint(blocks+i*Word, 4)), process.Addr(r.Uint(blocks+i*Word+4, 4))
		end := start + count*r.Heap.RefSize()
		if end > c.Layout.InstanceSize() || len(offsets) > maxList {
			r.Failf("the references of %s lie outside its objects", c.Name)
		}
		for at := start; at < end && r.OK(); at += r.Heap.RefSize() {
			offsets = append(offsets, at)
		}
	}
	return offsets
}

// Constants returns the array of the strings and call sites that a class has resolved, or null.
func (r *Roots) Constants(c *Class) Object {
	pool := r.Addr(c.Addr, r.class.Pool)
	if handle := r.Addr(pool, r.l.InPool); handle != 0 {
		return r.Wide(r.Pointer(handle))
	}
	if cache := r.Addr(pool, r.l.Cache); cache != 0 {
		return r.root(cache, r.l.Constants)
	}
	return 0
}

// LoaderData returns the address of an instance class's ClassLoaderData, and whether
// that is the class's own, so that it is unloaded apart from its loader.
func (r *Roots) LoaderData(c *Class) (data process.Addr, own bool) {
	data = r.Addr(c.Addr, r.class.LoaderData)
	return data, r.Get(data, r.l.OwnData) != 0 || !r.l.OwnData.OK && c.Hidden()
}

// LoaderHandles returns what a ClassLoaderData keeps alive, from 9 on. The list is not
// exported. Its head comes just before the classes (classLoaderData.hpp).
func (r *Roots) LoaderHandles(data process.Addr) (objects []Object) {
	const capacity = 32
	if !r.l.Classes.OK {
		return nil
	}
	next := func(chunk process.Addr) process.Addr { return r.Pointer(chunk + (capacity+1)*Word) }
	for chunk := range r.chain("list of a loader's handles", r.Pointer(data+r.l.Classes.At-Word), next) {
		count := r.Uint(chunk+capacity*Word, 4)
		if count > capacity {
			r.Failf("a loader's handles are not in a form that sonde knows")
		}
		objects = r.appendWide(objects, r.Pointers(chunk, count, "chunk of handles"))
	}
	return objects
}

func (r *Reader) appendWide(objects []Object, refs []process.Addr) []Object {
	for _, ref := range refs {
		if o := r.Wide(ref); o != 0 {
			objects = append(objects, o)
		}
	}
	return objects
}

// JNIGlobals returns the objects of JNI's global references.
func (r *Roots) JNIGlobals() []Object {
	if r.l.Storage != 0 {
		return r.stored(r.StaticAddr(r.l.Globals))
	}
	return r.appendWide(nil, r.handleBlocks(r.StaticAddr(r.l.Globals)))
}

// VMGlobals returns what the VM keeps for itself, such as its spare errors, if its library has symbols.
func (r *Roots) VMGlobals(library *process.Module) []Object {
	if at, ok := library.Lookup("_ZN8Universe10_vm_globalE"); ok {
		return r.stored(r.Pointer(at))
	}
	return nil
}

// stored reads an OopStorage, whose layout is not exported (oopStorage.inline.hpp). After its name it
// has an array of blocks. Each is 64 references, a mask of those in use, and the storage's address.
func (r *Roots) stored(storage process.Addr) (objects []Object) {
	const capacity = 64
	array := r.Pointer(storage + Word)
	for _, block := range r.Pointers(array+3*Word, r.Word(array+Word), "array of handles") {
		if r.Pointer(block+(capacity+1)*Word) != storage {
			r.Failf("the VM's handles are not in a form that sonde knows")
		}
		objects = r.appendWide(objects, r.Pointers(block, capacity, "block of handles")) // a free one is null
	}
	return objects
}

// JNILocals returns the words of a thread's local references. A free one is no reference.
func (r *Roots) JNILocals(thread process.Addr) []process.Addr {
	return r.handleBlocks(r.Addr(thread, r.l.Locals))
}

func (r *Roots) handleBlocks(first process.Addr) (words []process.Addr) {
	l := &r.l
	capacity := uint64(l.Top.At-l.Handles.At) / Word
	for block := range r.chain("list of JNI handles", first, func(b process.Addr) process.Addr { return r.Addr(b, l.Next) }) {
		used := min(r.Get(block, l.Top), capacity)
		if words = append(words, r.Pointers(block+l.Handles.At, used, "block of JNI handles")...); used < capacity {
			break // what follows is left over
		}
	}
	return words
}

// InJava reports whether a thread runs Java code, and so may be between safepoints.
func (r *Roots) InJava(thread process.Addr) bool { return r.Get(thread, r.l.State) == r.l.InJava }

// ScopedValues returns a thread's cache of scoped values, or null.
func (r *Roots) ScopedValues(thread process.Addr) Object { return r.root(thread, r.l.ScopedValues) }

// OnStack returns the addresses that a word of a frame may refer to. The word may be anything. There
// can be two if ZGC has moved an object from there, and has since used the place again. thread is 0 for a chunk's frame.
func (r *Roots) OnStack(thread, word process.Addr, narrow bool) (objects []Object) {
	if narrow && uint32(word) != 0 {
		word = r.Heap.OopBase + process.Addr(uint32(word))<<r.Heap.OopShift
	} else if narrow {
		return nil
	}
	_ = r.Try(func() { // what cannot be read is no object
		heap := r.Heap.Addr + r.l.Reserved.At
		if r.Heap.Collector == "ZGC" {
			objects = r.zgc().onStack(thread, word)
		} else if (word-r.Addr(heap, r.l.Start))/Word < r.Addr(heap, r.l.Words) {
			objects = []Object{r.Wide(word)}
		}
	})
	return slices.DeleteFunc(objects, func(o Object) bool { return o == 0 || process.Addr(o)%r.Heap.Alignment != 0 })
}
