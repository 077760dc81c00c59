package vm

import (
	"bytes"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

const (
	virtualThread = "java.lang.VirtualThread"
	continuation  = "jdk.internal.vm.Continuation"
	stackChunk    = "jdk.internal.vm.StackChunk"
)

// virtualStates maps VirtualThread's own states, whose numbers are read from the
// class, to Thread.State. The others are runnable.
var virtualStates = [...]struct{ constant, state string }{
	{"NEW", "NEW"}, {"TERMINATED", "TERMINATED"}, {"BLOCKED", "BLOCKED"}, {"BLOCKING", "BLOCKED"},
	{"PARKED", "WAITING"}, {"PINNED", "WAITING"}, {"WAIT", "WAITING"},
	{"TIMED_PARKED", "TIMED_WAITING"}, {"TIMED_PINNED", "TIMED_WAITING"}, {"TIMED_WAIT", "TIMED_WAITING"},
}

func (r *Reader) virtualState(thread Instance) string {
	statics, state := r.Statics(thread.class), thread.Uint("state", 4)
	if statics.Has("SUSPENDED") {
		state &^= statics.Uint("SUSPENDED", 4)
	}
	for _, s := range virtualStates {
		if statics.Has(s.constant) && statics.Uint(s.constant, 4) == state {
			return s.state
		}
	}
	return "RUNNABLE"
}

// VirtualThreads lists the virtual threads that have started and not ended. The
// VM keeps no such list; the JDK's thread containers do, as for jcmd's
// Thread.dump_to_file. Those in no container are missed if the JVM was started
// with jdk.trackAllThreads=false, which complete then tells.
func (r *Reader) VirtualThreads() (threads []Object, complete bool) {
	if !r.HasVirtualThreads() {
		return nil, true
	}
	object := r.WellKnown("Object")
	registry := r.subclass(object, "jdk.internal.vm.ThreadContainers")
	if !r.initialized(registry) {
		return nil, true
	}
	statics := r.Statics(registry)
	containers := []Object{statics.Ref("ROOT_CONTAINER")}
	for weak := range r.members(statics.Ref("CONTAINER_REGISTRY")) {
		containers = append(containers, r.Must(weak, "java.lang.ref.Reference").Ref("referent"))
	}
	seen := map[Object]bool{0: true}
	// A structured task scope is known only to the thread that owns it.
	addOwned := func(thread Object) {
		previous := func(scope process.Addr) process.Addr {
			return process.Addr(r.Must(Object(scope), "jdk.internal.vm.StackableScope").Ref("previous"))
		}
		for scope := range r.chain("stack of scopes", process.Addr(r.Must(thread, "java.lang.Thread").Ref("headStackableScopes")), previous) {
			containers = append(containers, Object(scope))
		}
	}
	for _, thread := range r.ThreadAddrs() {
		_ = r.Try(func() { // it may be starting or ending
			platform, _ := r.ThreadObjects(thread)
			addOwned(platform)
		})
	}
	for i := 0; i < len(containers) && r.OK(); i++ {
		if seen[containers[i]] {
			continue
		}
		seen[containers[i]] = true
		for thread := range r.members(r.threadSet(containers[i])) {
			if _, virtual := r.As(thread, virtualThread); virtual && !seen[thread] {
				seen[thread], threads = true, append(threads, thread)
				addOwned(thread)
				if len(threads)%1024 == 0 {
					r.Refresh() // or the cache would come to hold most of the heap
				}
			}
		}
	}
	return threads, statics.Uint("TRACK_ALL_THREADS", 1) != 0
}

// HasVirtualThreads reports whether the program has ever made one.
func (r *Reader) HasVirtualThreads() bool {
	return r.thread.Virtual.OK && r.initialized(r.subclass(r.WellKnown("Thread"), "java.lang.BaseVirtualThread", virtualThread))
}

// threadSet returns the set in which a ThreadContainer keeps virtual threads.
func (r *Reader) threadSet(container Object) Object {
	class := r.ClassOf(container)
	view := Instance{r, container, class}
	switch {
	case strings.HasSuffix(class.Name, "$TrackingRootContainer"):
		return r.Statics(class).Ref("VTHREADS")
	case view.Has("flock"):
		return r.Must(view.Ref("flock"), "jdk.internal.misc.ThreadFlock").Ref("threads")
	case view.Has("virtualThreads"):
		return view.Ref("virtualThreads")
	case view.Has("threads"):
		return view.Ref("threads")
	}
	return 0
}

// AwaitedObjects returns the candidates for the object whose monitor an unmounted
// virtual thread is queued on. The thread's ObjectWaiter points to that monitor,
// but its layout is not exported, so each of its first words is tried as one.
func (r *Reader) AwaitedObjects(thread Object) (objects []Object) {
	const words = 6
	t := r.Must(thread, virtualThread)
	if !t.Has("objectWaiter") {
		return nil
	}
	for i, waiter := process.Addr(0), process.Addr(t.Uint("objectWaiter", Word)); waiter != 0 && i < words; i++ {
		var object Object
		if r.Try(func() { object = r.MonitorObject(r.Pointer(waiter + i*Word)) }) == nil && object != 0 {
			objects = append(objects, object)
		}
	}
	return objects
}

// A Chunk is a copy of the frames that a continuation keeps in the heap
// (instanceStackChunkKlass.hpp).
type Chunk struct {
	// Data lies at Start, which is two words below the top frame's SP: those
	// hold its frame pointer and its PC.
	Start process.Addr
	Data  []byte
	// Bottom is where the frames end.
	Bottom process.Addr
	// HeapRefs is set once the collector has put the frames' references in the
	// heap's own form.
	HeapRefs bool
}

// Continuation returns a virtual thread's continuation, and whether it is mounted.
func (r *Reader) Continuation(thread Object) (cont Object, mounted bool) {
	t := r.Must(thread, virtualThread)
	return t.Ref("cont"), t.Ref("carrierThread") != 0
}

// Chunks copies the frames of a continuation that are not on a thread's stack,
// from the youngest chunk to the oldest.
func (r *Reader) Chunks(cont Object) []Chunk {
	var chunks []Chunk
	parent := func(chunk process.Addr) process.Addr {
		return process.Addr(r.Must(Object(chunk), stackChunk).Ref("parent"))
	}
	for addr := range r.chain("list of stack chunks", process.Addr(r.Must(cont, continuation).Ref("tail")), parent) {
		if chunk, hasFrames := r.Chunk(Object(addr)); hasFrames {
			chunks = append(chunks, chunk)
		}
	}
	return chunks
}

// Chunk copies the frames of one StackChunk, unless all have been thawed.
func (r *Reader) Chunk(o Object) (_ Chunk, hasFrames bool) {
	chunk := r.Must(o, stackChunk)
	stack, size, sp := process.Addr(o)+chunk.class.Layout.InstanceSize(), process.Addr(chunk.Uint("size", 4)), process.Addr(chunk.Uint("sp", 4))
	var bottom process.Addr
	if chunk.Has("bottom") {
		bottom = process.Addr(chunk.Uint("bottom", 4))
	} else {
		bottom = size - process.Addr(chunk.Uint("argsize", 4))
	}
	if sp >= bottom {
		return Chunk{}, false
	}
	start := stack + (sp-2)*Word
	data := r.Read(process.Range{Start: start, End: stack + size*Word})
	return Chunk{start, data, stack + bottom*Word, chunk.Uint("flags", 1)&ChunkHasBitmap != 0}, true
}

// Equal reports whether two copies of a chunk are the same.
func (c Chunk) Equal(other Chunk) bool {
	return c.Start == other.Start && c.Bottom == other.Bottom && bytes.Equal(c.Data, other.Data)
}

// ThreadOf returns the virtual thread of a continuation to which a stack refers, or null if
// it is of another kind. Its task is a closure over the thread.
func (r *Reader) ThreadOf(ref process.Addr) Object {
	cont := r.InCode(ref)
	task := r.Must(cont, continuation).Ref("target")
	for _, f := range r.DeclaredFields(r.ClassOf(task)) {
		if !f.Static && r.Descriptor(f) == "Ljava/lang/VirtualThread;" {
			if thread := r.RefAt(process.Addr(task) + f.Offset); r.Must(thread, virtualThread).Ref("cont") == cont {
				return thread
			}
		}
	}
	return 0
}

// EntryFrameSize returns the size of the frame of Continuation.enterSpecial.
func (r *Reader) EntryFrameSize() process.Addr {
	l := &r.method
	class := r.subclass(r.WellKnown("Object"), continuation)
	if class == nil {
		return 0
	}
	methods := r.Addr(class.Addr, l.Declared)
	for _, m := range r.Pointers(methods+l.DeclaredItems.At, r.Get(methods, r.class.ArrayLength), "list of methods") {
		if r.Method(m).Name == continuation+".enterSpecial" {
			return r.Blob(r.Addr(m, l.Compiled)).FrameSize
		}
	}
	return 0
}
