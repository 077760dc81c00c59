package python

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/cpython"
	"github.com/sonde-tools/sonde/stack"
)

// A runtime is the Python of one target.
type runtime struct {
	target *process.Target
	// py and evaluator are set by the first Prepare that succeeds.
	py        *cpython.Python
	evaluator *evaluator

	checked  atomic.Bool // py has passed its check
	listing  atomic.Pointer[listing]
	view     atomic.Pointer[cpython.View] // of the latest snapshot
	readings readings
	walks    sync.Map // the latest *walk of each thread, by TID, for Finish
}

var (
	_ stack.Host     = (*runtime)(nil)
	_ stack.Finisher = (*runtime)(nil)
	_ stack.Sharer   = (*runtime)(nil)
	_ stack.Copier   = (*runtime)(nil)
)

// A listing is the runtime's threads at one time.
type listing struct {
	threads []cpython.Thread
	byTID   map[int][]cpython.Thread
	lent    []cpython.Thread // those that may run on any kernel thread
	// imported has sys.modules for each interpreter, and names the threads by Ident.
	imported func() map[process.Addr]map[string]cpython.Object
	names    func() map[uint64]cpython.Named
	// It was made at began. Until fresh, a running thread that it lacks is no reason to make another.
	began, fresh time.Time
	// err says why it may lack some.
	err error
}

// Prepare implements stack.Runtime.
func (rt *runtime) Prepare() error {
	if rt.py == nil {
		py, err := cpython.Find(rt.target)
		if err != nil {
			return fmt.Errorf("%s: %w", missing, err)
		}
		rt.py, rt.evaluator = py, findEvaluator(py.Module, !py.HasMarkers())
	}
	rt.walks.Clear()
	rt.list()
	return nil
}

const missing = "Python frames are missing"

// list makes a new listing. Threads start and end meanwhile, so it may take several tries.
func (rt *runtime) list() *listing {
	const tries, share = 5, 100 // of the time that may go to listing, as one in so many
	l := &listing{began: time.Now(), byTID: map[int][]cpython.Thread{}}
	if !rt.checked.Load() {
		l.err = rt.py.Check()
		rt.checked.Store(l.err == nil)
	}
	for try := 0; try < tries && rt.checked.Load() && (try == 0 || l.err != nil); try++ {
		r := rt.py.NewView(rt.target.NewSparseCache()).Reader()
		l.threads = r.Threads()
		l.err = r.Err
	}
	for _, t := range l.threads {
		if t.MayBeLent {
			l.lent = append(l.lent, t)
		} else {
			l.byTID[t.TID] = append(l.byTID[t.TID], t)
		}
	}
	view := rt.py.NewView(rt.target.NewCache())
	l.imported = sync.OnceValue(func() map[process.Addr]map[string]cpython.Object {
		imported := map[process.Addr]map[string]cpython.Object{}
		for _, interpreter := range view.Reader().Interpreters() {
			imported[interpreter] = view.Reader().Imported(interpreter)
		}
		return imported
	})
	l.names = sync.OnceValue(func() map[uint64]cpython.Named {
		names := map[uint64]cpython.Named{}
		for _, interpreter := range view.Reader().Interpreters() { // the main one has the last word
			view.Reader().AddNames(names, l.imported()[interpreter]["threading"])
		}
		return names
	})
	l.fresh = time.Now().Add(share * time.Since(l.began))
	rt.listing.Store(l)
	return l
}

// statesOf returns the states that are surely a kernel thread's.
func (l *listing) statesOf(thread *process.Thread) []cpython.Thread {
	states := l.byTID[thread.NSTID]
	if states == nil && thread.TLS != 0 { // a core that was taken from outside the container has other numbers
		for _, t := range l.threads {
			if t.Ident == uint64(thread.TLS) && !t.MayBeLent {
				states = append(states, t)
			}
		}
	}
	return states
}

func (rt *runtime) viewOf(snapshot *process.Snapshot) *cpython.View {
	view := rt.view.Load()
	if view == nil || view.Memory != process.Memory(snapshot.Memory) {
		view = rt.py.NewView(snapshot.Memory)
		rt.view.Store(view)
	}
	return view
}

// Stepper implements stack.Runtime. Python has no machine frames of its own.
func (rt *runtime) Stepper(*process.Snapshot, *stack.Thread) stack.Stepper { return nil }

// Interpreter implements stack.Host.
func (rt *runtime) Interpreter(snapshot *process.Snapshot, thread *stack.Thread) stack.Interpreter {
	w := &walk{runtime: rt, view: rt.viewOf(snapshot), thread: thread}
	w.reading = rt.read(w.view, &thread.Thread)
	l := rt.listing.Load()
	if w.states = slices.Clip(l.statesOf(&thread.Thread)); len(w.states) > 0 {
		if named := l.names()[w.states[0].Ident]; named.Name != "" {
			thread.Name, thread.Daemon = named.Name, named.Daemon
		}
	}
	return w
}
