package heap

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A root keeps an object alive from outside the heap.
type root struct {
	object process.Addr
	kind   hprof.Kind
	// thread is an index into the census's, for the kinds that have one.
	thread int
	// from is set for a frame's.
	from walk.Reference
}

type thread struct {
	addr process.Addr
	name string
	// virtual names the thread that is mounted, if one is, whose frames are those before carrier.
	virtual string
	carrier int
	frames  []stack.Frame
	// guessed says that some of its stack was scanned conservatively.
	guessed bool
}

func (r root) isWeak() bool {
	return r.kind != hprof.ThreadRoot && r.kind != hprof.StickyClassRoot && r.kind != hprof.JNIGlobalRoot
}

func (c *census) label(r root) string {
	switch r.kind {
	case hprof.StickyClassRoot:
		return "the class " + c.mirrors[r.object].class.Name
	case hprof.JNIGlobalRoot:
		return "a JNI global reference"
	case hprof.UnknownRoot:
		return "the VM"
	}
	t := &c.threads[r.thread]
	name := t.name
	if r.kind == hprof.FrameRoot && r.from.Frame < t.carrier {
		name = t.virtual
	}
	label := `thread "` + name + `"`
	switch {
	case r.kind == hprof.JNILocalRoot:
		return label + ", a JNI local reference"
	case r.kind != hprof.FrameRoot:
		return label
	case r.from.Frame < 0:
		return label + ", a word of its stack that may be a reference"
	}
	switch method := t.frames[r.from.Frame].Function; {
	case r.from.Variable != "":
		return label + ", " + method + ", " + r.from.Variable
	case r.from.Certainty == walk.Typed:
		return label + ", a variable of " + method
	case r.from.Certainty == walk.Untyped:
		return label + ", an untyped slot of " + method
	default:
		return label + ", a word in " + method + " that may be a reference"
	}
}

// findRoots puts the better explanation first, where an object has several.
func (c *census) findRoots() {
	r := c.roots
	for _, s := range c.classes {
		if !s.unloadable {
			c.held = append(c.held, root{object: s.mirror, kind: hprof.StickyClassRoot})
		}
	}
	c.findThreads()
	c.try("JNI's global references", func() { c.hold(root{kind: hprof.JNIGlobalRoot}, r.JNIGlobals()...) })
	c.try("the VM's own handles", func() { c.hold(root{kind: hprof.UnknownRoot}, r.VMGlobals(c.Library)...) })
	for _, o := range c.loaded[0] {
		c.hold(root{kind: hprof.UnknownRoot}, vm.Object(o))
	}
}

func (c *census) hold(like root, objects ...vm.Object) {
	for _, o := range objects {
		if like.object = process.Addr(o); o != 0 {
			c.held = append(c.held, like)
		}
	}
}

func (c *census) findThreads() {
	r := c.roots
	if c.VM.Require(vm.Methods, vm.Code) == nil {
		reader := c.VM.NewReader()
		reader.Still = true
		if code, err := walk.NewCode(reader); err == nil {
			c.code = code
		}
	}
	addrs := r.ThreadAddrs()
	running := c.running(addrs)
	c.threads = make([]thread, len(addrs))
	for i, addr := range addrs {
		t := &c.threads[i]
		t.addr = addr
		c.try(fmt.Sprintf("the thread at %v", addr), func() {
			own := r.Thread(addr)
			platform, virtual := r.ThreadObjects(addr)
			c.hold(root{kind: hprof.ThreadRoot, thread: i}, platform)
			c.hold(root{kind: hprof.ThreadBlockRoot, thread: i}, virtual, r.ScopedValues(addr))
			t.name, t.virtual = c.threadName(platform), c.threadName(virtual)
			for _, word := range r.JNILocals(addr) {
				for _, o := range c.objectsOf(addr, walk.Reference{Word: word}) {
					c.hold(root{kind: hprof.JNILocalRoot, thread: i}, vm.Object(o))
				}
			}
			anchor := r.DecodeAnchor(r.Bytes(r.AnchorOf(addr), vm.AnchorSize))
			c.holdFrames(i, c.code.ScanThread(c.Target.NewCache(), own.Stack, anchor, running[own.TID]))
			if virtual != 0 {
				t.carrier = max(slices.IndexFunc(t.frames, func(f stack.Frame) bool { return f.Function == walk.EnterSpecial }), 0)
			} else {
				t.virtual = t.name
			}
		})
	}
}

// running returns the registers of the threads that run Java code, by the TID that the VM knows.
func (c *census) running(addrs []process.Addr) map[int]*process.Thread {
	r, threads := c.roots, map[int]*process.Thread{}
	for _, addr := range addrs {
		_ = r.Try(func() { // whose fault is reported with the thread's other roots
			if r.InJava(addr) {
				threads[r.Thread(addr).TID] = new(process.Thread) // which stands for the whole stack
			}
		})
	}
	if len(threads) == 0 {
		return nil
	}
	tid := func(t *process.Thread) int { return cmp.Or(t.NSTID, t.TID) }
	snapshot, err := c.Target.Capture(process.Plan{Stop: process.StopHarmless})
	if r.Fail(err); err == nil {
		for _, t := range snapshot.Threads {
			if threads[tid(t)] != nil {
				threads[tid(t)] = t
			}
		}
	}
	return threads
}

func (c *census) threadName(o vm.Object) (name string) {
	_ = c.r.Try(func() { // one that is attaching has no object yet
		t := c.r.JavaThread(o)
		name = cmp.Or(t.Name, fmt.Sprintf("virtual #%d", t.ID))
	})
	return name
}

func (c *census) holdFrames(thread int, scan *walk.Scan) {
	t := &c.threads[thread]
	t.frames = scan.Frames
	slices.SortStableFunc(scan.References, func(a, b walk.Reference) int { return cmp.Compare(a.Certainty, b.Certainty) })
	// One root is enough for what many frames pass along.
	seen := map[process.Addr]bool{}
	for _, ref := range scan.References {
		t.guessed = t.guessed || ref.Certainty == walk.Guessed
		objects := c.objectsOf(t.addr, ref)
		if len(objects) > 1 {
			ref.Certainty, ref.Variable = walk.Guessed, ""
		}
		for _, o := range objects {
			if !seen[o] {
				seen[o], c.held = true, append(c.held, root{o, hprof.FrameRoot, thread, ref})
			}
		}
	}
	for _, class := range scan.Classes {
		if s := c.shapes[class]; s != nil && s.unloadable && !seen[s.mirror] {
			seen[s.mirror], c.held = true, append(c.held, root{object: s.mirror, kind: hprof.ThreadBlockRoot, thread: thread})
		}
	}
}

// objectsOf returns the objects that a word of a stack may refer to. It must be called with the lock held.
func (c *census) objectsOf(thread process.Addr, ref walk.Reference) (objects []process.Addr) {
	if ref.Word == 0 || ref.Narrow && !c.format.CompressedOops {
		return nil
	}
	for _, o := range c.roots.OnStack(thread, ref.Word, ref.Narrow) {
		if top, known := c.r.ZPageTop(process.Addr(o)); known && ref.Certainty == walk.Guessed && process.Addr(o) >= top {
			continue
		}
		var header [2 * vm.Word]byte
		if c.read(header[:], process.Addr(o)) == nil && c.shapes[c.classAddr(c.classIn(header[:]))] != nil {
			objects = append(objects, process.Addr(o))
		}
	}
	return objects
}
