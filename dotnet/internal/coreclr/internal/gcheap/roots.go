package gcheap

import (
	"fmt"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/heap"
)

// A Thread is a managed thread, with how a path names it.
type Thread struct {
	*vm.Thread
	Label string
}

// A Reference is held by a frame. It may point into an object, or anywhere else.
type Reference struct {
	Addr  vm.Addr
	Label string
}

// A mark is an address that tells something of the object around it, once that is met.
type mark struct {
	addr  vm.Addr
	kind  markKind
	label string
	// target is a dependent's.
	target vm.Addr
}

type markKind uint8

const (
	// The runtime keeps static fields as the elements of arrays.
	static markKind = iota
	threadStatic
	// interior is a root that need not be at the object's start.
	interior
	// dependent is the key of a dependent handle, as ConditionalWeakTable makes.
	dependent
)

// A staticsOwner is a type that has static fields which refer to objects.
type staticsOwner struct {
	*vm.Type
	hasStatics    bool
	threadStatics []vm.Field
}

const allocatorClass = "System.Reflection.LoaderAllocator"

// findStaticsOwners goes through all loaded types. The statics of one that it misses still keep their objects alive, under a vaguer name.
func (l *Lister) findStaticsOwners(v *vm.View) {
	seen := map[vm.Addr]bool{}
	list := v.Fork()
	for _, m := range list.Modules() {
		for _, table := range v.Fork().MethodTables(m) {
			one := v.Fork()
			if seen[table] || !one.MayHaveStatics(table) {
				continue
			}
			seen[table] = true
			owner := staticsOwner{Type: one.Type(table)}
			for f := range one.Fields(owner.Type) {
				owner.hasStatics = owner.hasStatics || f.Static && !f.ThreadLocal && !f.RVA && f.HoldsObject()
			}
			owner.threadStatics = one.ThreadStatics(owner.Type)
			if one.Err == nil && (owner.hasStatics || owner.threadStatics != nil) {
				l.owners = append(l.owners, owner)
			}
		}
	}
	l.doubt(list, "the names of static fields")
}

// doubt says what is missing, if a view has failed.
func (l *Lister) doubt(v *vm.View, what string) {
	if v.Err != nil {
		l.warnings = append(l.warnings, fmt.Sprintf("cannot read %s: %v", what, v.Err))
	}
}

// findRoots puts the better explanation first, where an object has several.
func (l *Lister) findRoots(v *vm.View, threads []Thread, frames []Reference) error {
	for _, owner := range l.owners {
		if !owner.hasStatics {
			continue
		}
		one := v.Fork() // the type may have been unloaded since
		for _, p := range one.Places(owner.Addr) {
			if p.HoldsObject() && one.Err == nil {
				l.marks = append(l.marks, mark{addr: p.Start, kind: static, label: "static " + owner.Name + "." + owner.SourceName(p.Field)})
			}
		}
	}
	locals := v.Fork()
	for _, t := range threads {
		l.findThreadRoots(locals, t)
	}
	l.doubt(locals, "thread statics, so what they hold may count as garbage")

	l.allocators = map[vm.Addr]vm.Addr{}
	handles := v.Fork()
	handles.Handles(func(h vm.Handle) { l.addHandle(v, h) })
	if handles.Err != nil { // they hold all statics
		return Unreadable(handles, "the collector's handles")
	}

	queue := v.Fork()
	for _, o := range queue.Finalizable() {
		l.builder.Root(heap.Root{Object: o, Label: "the finalizer queue"})
	}
	l.doubt(queue, "the finalizer queue, so what it holds counts as garbage")

	for _, r := range frames {
		l.marks = append(l.marks, mark{addr: r.Addr, kind: interior, label: r.Label})
	}
	return nil
}

func (l *Lister) findThreadRoots(v *vm.View, t Thread) {
	l.builder.Root(heap.Root{Object: v.ThreadObject(t.Thread), Label: t.Label})
	l.builder.Root(heap.Root{Object: v.ThreadStaticArrays(t.Thread), Label: t.Label + ", its thread statics"})
	for _, owner := range l.owners {
		if owner.threadStatics == nil {
			continue
		}
		base := v.ThreadStaticBase(t.Thread, owner.Type)
		for _, f := range owner.threadStatics {
			if base != 0 && v.Pointer(base+f.Offset) != 0 {
				label := t.Label + ", thread static " + owner.Name + "." + owner.SourceName(f)
				l.marks = append(l.marks, mark{addr: base + f.Offset, kind: threadStatic, label: label})
			}
		}
	}
}

func (l *Lister) addHandle(v *vm.View, h vm.Handle) {
	switch h.Kind {
	case vm.StrongHandle, vm.SizedHandle:
		l.builder.Root(heap.Root{Object: h.Object, Label: "a strong handle"})
	case vm.PinnedHandle, vm.AsyncPinnedHandle:
		l.builder.Root(heap.Root{Object: h.Object, Label: "a pinned handle"})
	case vm.CountedHandle:
		l.builder.Root(heap.Root{Object: h.Object, Label: "a COM wrapper's handle, which holds it only while native code does", Weak: true})
	case vm.DependentHandle:
		if h.Dependent != 0 {
			l.marks = append(l.marks, mark{addr: h.Object, kind: dependent, target: h.Dependent})
		}
	case vm.LongWeakHandle:
		if one := v.Fork(); one.IsCore(one.TypeOf(h.Object), allocatorClass) {
			scout := one.Pointer(one.Member(h.Object, allocatorClass, "m_scout"))
			l.allocators[one.Pointer(one.Member(scout, allocatorClass+"Scout", "m_nativeLoaderAllocator"))] = h.Object
		}
	}
}
