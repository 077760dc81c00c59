package golang

import (
	"slices"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/golang/internal/rt"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// mounts is which goroutine each kernel thread ran when it was copied.
type mounts struct {
	machines map[int]rt.M // by TID, as the process numbers it

	mu sync.Mutex
	// expected is the goroutine that was copied with each thread, by TID.
	expected map[int]process.Addr
	found    map[copyOf]*rt.G
}

// A copyOf tells the looks at one thread apart.
type copyOf struct {
	tid int
	at  time.Time
}

func (r *runtime) findMachines() {
	r.machines = map[int]rt.M{}
	if r.vm != nil {
		for _, m := range r.vm.Machines(r.target.NewSparseCache()) {
			r.machines[m.TID] = m
		}
	}
}

// machineOf returns the runtime's record of a thread.
func (r *runtime) machineOf(t *process.Thread) (rt.M, bool) {
	if m, ok := r.machines[t.NSTID]; ok || r.target.Core == "" || t.Stack == nil {
		return m, ok && t.NSTID != 0
	}
	// A core that was taken from outside a PID namespace numbers threads otherwise.
	sp, _ := t.Regs.Get(r.target.Arch.SP)
	for _, m := range r.machines {
		if r.vm.HasStackAt(t.Stack, &m, process.Addr(sp)) {
			return m, true
		}
	}
	return rt.M{}, false
}

// Ranges implements stack.Copier.
func (r *runtime) Ranges(t *process.Thread) []process.Range {
	m, ok := r.machineOf(t)
	if !ok {
		return nil
	}
	var current [8]byte
	in := process.Reader{Memory: process.Copy(0, current[:]), Err: r.target.Read(current[:], m.Current.Start)}
	g := in.Pointer(0)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.expected[t.TID] = g; g == 0 {
		return nil
	}
	return []process.Range{m.Current, r.vm.RangeOf(g)}
}

// Capture implements stack.Copier. A thread that has switched goroutines since Ranges is left without one.
func (r *runtime) Capture(snapshot *process.Snapshot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range snapshot.Threads {
		m, ok := r.machineOf(t)
		isCore := r.target.Core != ""
		if !ok || t.Stack == nil || !isCore && r.expected[t.TID] == 0 {
			continue
		}
		in := process.Reader{Memory: t.Stack}
		addr := in.Pointer(m.Current.Start)
		if addr == 0 || !isCore && addr != r.expected[t.TID] {
			continue
		}
		read := r.vm.ReadG
		if t.Sample != nil {
			read = r.vm.ReadRunningG
		}
		if g, ok := read(t.Stack, addr); ok && g.Exists() {
			r.found[copyOf{t.TID, t.Copied}] = &g
		}
	}
}

// mountedOn returns the goroutine that a thread ran, or nil.
func (r *runtime) mountedOn(t *process.Thread) *rt.G {
	if t.TID == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.found[copyOf{t.TID, t.Copied}]
}

// provenOn is mountedOn if the thread's frames bear it out.
func (r *runtime) provenOn(t *stack.Thread) *rt.G {
	g := r.mountedOn(&t.Thread)
	if g == nil {
		return nil
	}
	for call := range t.Calls() {
		if g.Stack.Contains(call.SP) {
			return g
		}
	}
	return nil
}

// mount makes a thread stand for a goroutine too.
func (l *listing) mount(t *stack.Thread, g *rt.G) {
	t.Task, t.ManagedState = new(stack.Task), l.vm.State(g)
	l.describe(t.Task, g, l.labelsOfRunning(g))
	l.mounted[g.ID] = true
}

// catchRunning samples the threads again that now run goroutines, which started there after
// the dump's own look at them. It returns a thread's frames for each goroutine that it caught.
func (l *listing) catchRunning(running []rt.G) map[uint64]*stack.Thread {
	l.findMachines()
	var tids []int
	for _, t := range l.threads {
		m, ok := l.machines[t.NSTID]
		if ok && !t.Spared && slices.ContainsFunc(running, func(g rt.G) bool { return g.M == m.Addr }) {
			tids = append(tids, t.TID)
		}
	}
	if tids == nil {
		return nil
	}
	const patience = 100 * time.Millisecond
	snapshot, err := l.target.Capture(process.Plan{TIDs: tids, Stop: process.SampleOnly, MaxPause: patience, Extra: l.Ranges, During: l.Capture})
	if err != nil {
		return nil
	}
	caught := map[uint64]*stack.Thread{}
	for _, from := range snapshot.Threads {
		from.Seal()
		t := l.walker.Walk(snapshot, from)
		if g := l.provenOn(t); g != nil && t.Truncated == "" {
			caught[g.ID] = t
		}
	}
	return caught
}
