package golang

import (
	"encoding/binary"
	"slices"

	"github.com/sonde-tools/sonde/golang/internal/rt"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A shape is a stack that any number of goroutines are in.
type shape struct {
	// thread has only its frames, with no thread, SP or FP, and why they end.
	thread stack.Thread
	wait   wait
}

// A reader reads parked goroutines, a batch at a time, into buffers that it keeps.
//
// It copies their records, then their stacks, and then their records again. A record counts
// its goroutine's runs, but only up to 256. So a stack is also believed only once
// some goroutine has been seen in it before, which a torn one is not.
type reader struct {
	*listing
	records, stacks, things process.Batch
	ranges                  []process.Range
	gs                      []rt.G
	found                   []parked
	key                     []byte
	// recent saves the look-up of nearly every return address.
	recent [256]*site
}

// A parked is a goroutine whose stack is known.
type parked struct {
	g      *rt.G
	shape  *shape
	labels []stack.Label
	lock   lockKey
	// frames are its shape's, or its own if they have variables.
	frames []stack.Frame
}

// The limits on what is copied of stacks: at a time, and of one.
const (
	batchBytes = 2 << 20
	stackBytes = 128 << 20
)

func (r *reader) read(l *listing, addrs []process.Addr) {
	r.listing, r.ranges = l, r.ranges[:0]
	for _, addr := range addrs {
		r.ranges = append(r.ranges, r.vm.RangeOf(addr))
	}
	r.gs = slices.Grow(r.gs[:0], len(addrs))
	var running []rt.G
	var g rt.G
	unreadable := 0
	for i, data := range r.records.Read(r.target, r.ranges) {
		switch {
		case !r.vm.ParseG(&g, addrs[i], data):
			unreadable++
		case !g.Exists() || r.mounted[g.ID]:
		case r.threads == nil && (g.Status == rt.Running || g.Status == rt.Syscall):
		case g.Status == rt.Running || g.Status == rt.CopyStack || !g.Stack.Contains(g.Parked().SP):
			running = append(running, g)
		default:
			r.gs = append(r.gs, g)
		}
	}
	for gs := r.gs; len(gs) > 0; {
		n, size := 1, usedStack(&gs[0]).Size()
		for ; n < len(gs) && size+usedStack(&gs[n]).Size() <= batchBytes; n++ {
			size += usedStack(&gs[n]).Size()
		}
		running, gs = r.readParked(gs[:n], running), gs[n:]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsettled, r.unreadable = append(r.unsettled, running...), r.unreadable+unreadable
}

// usedStack starts a word below SP, where arm64 saves the frame pointer.
func usedStack(g *rt.G) process.Range {
	start := g.Parked().SP - 8
	return process.Range{Start: start, End: start + min(g.Stack.End-start, stackBytes)}
}

// readParked lists the goroutines that stay as they are, and appends the others to moved.
func (r *reader) readParked(gs []rt.G, moved []rt.G) []rt.G {
	r.ranges, r.found = r.ranges[:0], r.found[:0]
	for i := range gs {
		r.ranges = append(r.ranges, usedStack(&gs[i]))
	}
	heap, labels := r.target.NewCache(), map[process.Addr][]stack.Label{0: nil}
	for i, data := range r.stacks.Read(r.target, r.ranges) {
		g := &gs[i]
		s := r.shapeOf(g, data, heap)
		if s == nil {
			moved = append(moved, *g)
			continue
		}
		if _, known := labels[g.Labels]; !known {
			labels[g.Labels] = r.labelsOf(g, heap)
		}
		frames := s.thread.Frames
		if r.walker.Vars != nil { // the record's second reading verifies the values too
			t := r.walk(g, data, heap, true)
			r.walker.Inspect(t, overlay{usedStack(g).Start, data, heap})
			frames = t.Frames
		}
		r.found = append(r.found, parked{g, s, labels[g.Labels], s.wait.key(g, data), frames})
	}
	r.findLocks()
	if r.target.Core == "" {
		r.ranges = r.ranges[:0]
		for _, p := range r.found {
			r.ranges = append(r.ranges, r.vm.RangeOf(p.g.Addr))
		}
		var now rt.G
		still := r.found[:0]
		for i, data := range r.records.Read(r.target, r.ranges) {
			if p := r.found[i]; r.vm.ParseG(&now, p.g.Addr, data) && now == *p.g {
				still = append(still, p)
			} else {
				moved = append(moved, *p.g)
			}
		}
		r.found = still
	}

	goroutines := make([]goroutine, len(r.found))
	for i, p := range r.found {
		goroutines[i].thread = p.shape.thread
		r.fill(&goroutines[i], p.g, p.labels).Frames = p.frames
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, p := range r.found {
		t := &goroutines[i].thread
		if r.tasks = append(r.tasks, task{p.g.ID, t}); p.lock.kind != noWait {
			t.WaitingOn = r.locks[p.lock]
		}
	}
	return moved
}

// shapeOf returns the stack in a copy of usedStack, or nil if no goroutine has been seen in it before.
func (r *reader) shapeOf(g *rt.G, data []byte, heap process.Memory) *shape {
	var walked *stack.Thread
	if !r.followPlain(g, data) {
		walked, r.key = r.walk(g, data, heap, false), append(r.key[:0], 0)
		for _, f := range walked.Frames {
			r.key = binary.LittleEndian.AppendUint64(r.key, uint64(f.PC.Addr()))
		}
		r.key = append(r.key, walked.Truncated...)
	}
	r.mu.RLock()
	s, seen := r.shapes[string(r.key)]
	r.mu.RUnlock()
	if s != nil {
		return s
	}
	if seen || r.target.Core != "" {
		if walked == nil {
			walked = r.walk(g, data, heap, false)
		}
		s = &shape{stack.Thread{Frames: walked.Frames, Truncated: walked.Truncated}, waitIn(r.target.Arch, walked.Frames, usedStack(g).Start)}
		for i := range walked.Frames {
			f := &walked.Frames[i]
			f.Thread, f.SP, f.FP, f.HasFP = nil, 0, 0, false
		}
		r.walker.ShareIfDeep(&s.thread)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if first := r.shapes[string(r.key)]; first != nil {
		return first
	}
	r.shapes[string(r.key)] = s
	return s
}

// followPlain sets the key to a stack's return addresses, and reports whether plain frames lead
// to its bottom. It is the walk of nearly every goroutine, at a few nanoseconds a frame.
func (r *reader) followPlain(g *rt.G, data []byte) bool {
	r.key = r.key[:0]
	pc, sp, previous := g.Parked().PC, process.Addr(8), process.Addr(0)
	for range stack.MaxFrames {
		at := r.recent[pc%251]
		if at == nil || at.pc.Addr() != pc {
			if r.resumePC(pc).IsExact() {
				return false
			}
			at = r.site(stack.Return(pc))
			r.recent[pc%251] = at
		}
		r.key, previous = binary.AppendVarint(r.key, int64(pc-previous)), pc // one byte for a recursive call
		if at == nil || at.role != plain || !at.hasSize {
			return at != nil && at.role == bottom
		}
		slot, next := sp+at.size, sp+at.size+8
		if r.target.Arch == arch.ARM64 {
			slot, next = sp, sp+at.size
		}
		if next == sp || slot+8 > process.Addr(len(data)) {
			return false
		}
		pc, sp = process.Addr(binary.LittleEndian.Uint64(data[slot:])), next
	}
	return false
}

// walk gives a parked goroutine's frames, with their stack pointers. The heap has the C frames under a callback.
func (l *listing) walk(g *rt.G, data []byte, heap process.Memory, vars bool) *stack.Thread {
	c := &stack.Cursor{Arch: l.target.Arch, Thread: &stack.Thread{WantsVars: vars}, Stack: overlay{usedStack(g).Start, data, heap}}
	l.moveTo(c, g.Parked())
	l.walker.Unwind(l.snapshot, c)
	return c.Thread
}

// An overlay is a copy of a stack, over the rest of memory.
type overlay struct {
	start process.Addr
	data  []byte
	rest  process.Memory
}

func (o overlay) View(addr process.Addr) ([]byte, error) {
	if offset := addr - o.start; offset < process.Addr(len(o.data)) {
		return o.data[offset:], nil
	}
	return o.rest.View(addr)
}
