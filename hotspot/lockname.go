package hotspot

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// mostStatics bounds the static fields that are tried for the names of locks.
const mostStatics = 1000

// nameLocks names the contended locks that are in static fields. To read every class would take
// longer than the dump, so it tries only those of the program's own that have a frame on some stack.
func (d *threadDump) nameLocks() {
	names, wrapped := map[process.Addr]string{}, false
	for lock := range d.waits() {
		if lock.Exclusive || lock.Counted {
			names[lock.Addr], wrapped = "", wrapped || strings.HasSuffix(lock.Class, "Sync")
		}
	}
	r, tried := d.r, 0
	if len(names) == 0 || r.Require(vm.Pools) != nil {
		return
	}
	for _, class := range d.code.Classes() {
		if slices.ContainsFunc(machinery.Functions, func(prefix string) bool { return strings.HasPrefix(class.Name, prefix) }) {
			continue
		}
		_ = r.Try(func() { // a lock that gets no name is shown by its address
			refs := r.StaticRefs(class.Addr)
			for at := refs.Start; at < refs.End && tried < mostStatics && r.OK(); at += r.Heap.RefSize() {
				tried++
				lock := r.RefAt(at)
				if wrapped && lock != 0 {
					lock = synchronizer(r, lock)
				}
				if name, wanted := names[process.Addr(lock)]; wanted && name == "" {
					names[process.Addr(lock)] = staticName(r, r.Class(class.Addr), at)
				}
			}
		})
	}
	name := func(lock *stack.Lock) { lock.Name = names[lock.Addr] }
	for lock := range d.waits() {
		name(lock)
	}
	for _, p := range d.all {
		for i := range p.holds {
			name(&p.holds[i].Lock)
		}
	}
}

// synchronizer returns what the waiters for a lock or a semaphore park on, or else the object itself.
func synchronizer(r *vm.Reader, o vm.Object) vm.Object {
	if class := r.ClassOf(o); strings.HasPrefix(class.Name, "java.util.concurrent.") {
		if wrapper := r.Must(o, class.Name); wrapper.Has("sync") {
			return wrapper.Ref("sync")
		}
	}
	return o
}

func staticName(r *vm.Reader, class *vm.Class, at process.Addr) string {
	offset := at - process.Addr(r.Mirror(class))
	for name, f := range r.DeclaredFields(class) {
		if f.Static && f.Offset == offset && r.OK() {
			return class.Name + "." + name
		}
	}
	return ""
}
