package python

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/cpython"
	"github.com/sonde-tools/sonde/stack"
)

// A finisher adds to one dump what takes all its threads to tell.
type finisher struct {
	*runtime
	*listing
	dump *stack.Dump
	// view is of memory after all threads were captured.
	view *cpython.View
	// walks are those of the dump's threads that have a Python state or call.
	walks   []*walk
	byIdent map[uint64]*stack.Thread
	// idle reports whether no thread has run Python code since it was captured.
	idle func() bool
	// globals names the objects of each module's dict that has been asked about.
	globals map[cpython.Object]map[cpython.Object]cpython.Object
}

// MayShare implements stack.Sharer. Of a thread's calls it keeps what Finish looks
// at: the innermost, as far as the program's own, and the coroutines and event loops.
func (rt *runtime) MayShare(t *stack.Thread) bool {
	rt.readings.forget(&t.Thread)
	w := rt.walkOf(t)
	if w == nil {
		return true
	}
	if w.mayWaitForLock() {
		w.keepTop()
	}
	own := slices.IndexFunc(w.calls, func(c call) bool { return !isMachinery(c.File) })
	var kept []call
	for i, c := range w.calls {
		if own < 0 || i <= own || c.CanSuspend() || c.isEventLoop() {
			kept = append(kept, call{Frame: new(*c.Frame), Call: c.Call})
		}
	}
	w.calls, w.machine, w.reading = kept, nil, &reading{exact: w.exact, gil: w.gil}
	return true
}

// walkOf returns nil for a thread with no Python state or call.
func (rt *runtime) walkOf(t *stack.Thread) *walk {
	latest, _ := rt.walks.Load(t.TID)
	if w, ok := latest.(*walk); ok && w.thread == t {
		return w
	}
	return nil
}

// Finish implements stack.Finisher.
func (rt *runtime) Finish(_ *process.Snapshot, dump *stack.Dump) {
	f := &finisher{
		runtime: rt, listing: rt.listing.Load(), dump: dump, view: rt.py.NewView(rt.target.NewCache()),
		byIdent: map[uint64]*stack.Thread{}, globals: map[cpython.Object]map[cpython.Object]cpython.Object{},
	}
	if f.err != nil {
		rt.target.Warnf("%s: %v", missing, f.err)
	}
	for _, t := range dump.Threads {
		if w := rt.walkOf(t); w != nil {
			f.walks = append(f.walks, w)
		}
		for _, state := range f.statesOf(&t.Thread) {
			f.byIdent[state.Ident] = t
		}
	}
	rt.walks.Clear()
	if !rt.checked.Load() {
		return
	}
	f.idle = sync.OnceValue(f.noneMoved)
	f.findGILs()
	f.findWaits()
	f.addTasks()
	f.addGreenlets()
	for _, w := range f.walks {
		waitsForGIL := w.thread.WaitingOn != nil && w.thread.WaitingOn.Class == gilClass
		w.thread.HoldsEventLoop = !waitsForGIL && (w.thread.Task != nil || isInCallback(w.calls))
	}
}

func (f *finisher) noneMoved() bool {
	var moved atomic.Bool
	_ = parallel.For(len(f.walks), func(i int) error {
		if !moved.Load() && f.target.Moved(&f.walks[i].thread.Thread) {
			moved.Store(true)
		}
		return nil
	})
	return !moved.Load()
}

// futexOf returns the word that a thread sleeps on, or 0.
func futexOf(t *stack.Thread) process.Addr {
	// A timed wait that a stop once woke goes on as restart_syscall, with its arguments still in their registers.
	if t.Syscall == nil || t.Syscall.Name != "futex" && t.Syscall.Name != "restart_syscall" {
		return 0
	}
	return process.Addr(t.Syscall.Args[0])
}

const gilClass = "GIL"

// findGILs says who holds each global interpreter lock, and who waits for it.
func (f *finisher) findGILs() {
	r := f.view.Reader()
	seen := map[process.Range]bool{}
	for _, interpreter := range r.Interpreters() {
		gil := r.GILOf(interpreter)
		if seen[gil] || gil.Start == 0 {
			continue
		}
		seen[gil] = true
		// Its waiters wake every few milliseconds, but only to ask for it again.
		lock := stack.Lock{Addr: gil.Start, Class: gilClass, Thing: "the GIL"}
		if holder := f.holderOf(gil, r.Holder(gil)); holder != nil {
			lock.HeldBy(holder)
			holder.Holds = append(holder.Holds, lock)
		}
		for _, t := range f.dump.Threads {
			if gil.Contains(futexOf(t)) {
				t.WaitingOn = new(lock)
			}
		}
	}
}

// holderOf returns the thread that held a GIL when it was captured. now is the state that holds it now.
func (f *finisher) holderOf(gil process.Range, now process.Addr) (holder *stack.Thread) {
	for _, w := range f.walks {
		switch t := w.thread; {
		case gil.Contains(futexOf(t)):
		case w.gil == gil.Start:
			holder = t
		case now != 0 && w.runs(now) && !f.target.Moved(&t.Thread):
			return t
		}
	}
	return holder
}
