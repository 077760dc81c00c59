package coreclr

import (
	"slices"

	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Finish implements [stack.Finisher]. It adds what a sample has no time for:
// exceptions, monitors, and the true arguments of generic code that is shared.
func (r *Runtime) Finish(snapshot *process.Snapshot, dump *stack.Dump) {
	if r.vm == nil {
		return
	}
	f := finisher{Runtime: r, snapshot: snapshot, byOSID: map[int]pair{}}
	for _, thread := range dump.Threads {
		if managed := r.threads.find(&thread.Thread); managed != nil && thread.TID != 0 {
			f.pairs = append(f.pairs, pair{thread, &managed.Thread})
			f.byOSID[managed.OSID] = pair{thread, &managed.Thread}
		}
	}
	if len(f.pairs) == 0 && slices.ContainsFunc(dump.Threads, hasManagedFrame) {
		r.target.Warnf("cannot read .NET's list of threads, so their names, locks and exceptions are missing")
	}
	f.addWaits()
	f.addHolds()
	f.addInstantiations()
}

func hasManagedFrame(thread *stack.Thread) bool {
	return slices.ContainsFunc(thread.Frames, func(f stack.Frame) bool { return f.Runtime == runtimeName })
}

// A pair is a walked thread and the runtime's record of it.
type pair struct {
	*stack.Thread
	managed *vm.Thread
}

type finisher struct {
	*Runtime
	snapshot *process.Snapshot
	pairs    []pair
	byOSID   map[int]pair
}

// still reports whether what was just read of a thread belongs with its frames.
func (f *finisher) still(p pair) bool {
	return !f.target.Moved(&p.Thread.Thread) || f.target.StillWaits(&p.Thread.Thread)
}

func (f *finisher) addWaits() {
	type wait struct {
		exception string
		monitor   vm.Monitor
		unread    bool // it may be entering a monitor
		misread   bool // it may have an exception
	}
	waits, settled := vm.Steady(f.vm, len(f.pairs), func(v *vm.View, i int) (w wait) {
		thrown, entering := v.Fork(), v.Fork()
		if text := thrown.Exception(f.pairs[i].managed); thrown.Err == nil {
			w.exception = text
		}
		if m := entering.Entering(f.pairs[i].managed); entering.Err == nil {
			w.monitor = m
		}
		w.unread, w.misread = entering.Err != nil, thrown.Err != nil && !thrown.LeftOut()
		return w
	})
	for i, p := range f.pairs {
		w := waits[i]
		if w == (wait{}) || !f.still(p) {
			continue
		}
		if (w.unread || !settled[i]) && p.managed.Waiting {
			f.target.Warnf("cannot tell whether some threads wait for a monitor, so a deadlock may be missed")
		}
		if w.misread && settled[i] {
			f.target.Warnf("cannot read the exception that some threads are throwing or handling")
		}
		if settled[i] {
			p.Exception = w.exception
		}
		if m := w.monitor; settled[i] && m.Object != 0 {
			p.WaitingOn = &stack.Lock{Addr: m.Object, Class: m.Class, Timed: p.Syscall.IsTimedFutex()}
			if owner, ok := f.byOSID[m.OwnerOSID]; ok {
				p.WaitingOn.HeldBy(owner.Thread)
				owner.hold(m)
			}
		}
	}
}

// siteOf returns the site that a frame was described from, or nil.
func (f *finisher) siteOf(frame *stack.Frame) *site {
	if frame.Runtime != runtimeName || frame.Inlined || frame.Function == "" {
		return nil
	}
	found, _ := f.sites.Load(frame.PC)
	s, _ := found.(*site)
	return s
}

// addHolds finds the monitors that each thread holds. An uncontended one is known
// only to its object's header, and the heap is too large to search. But a lock
// statement keeps the object in its frame for its finally block, so the words in
// the frames of methods with handlers are tried, and the header has the last word.
func (f *finisher) addHolds() {
	const largestFrame = 4096
	type candidate struct {
		pair
		object process.Addr
	}
	var candidates []candidate
	heap := f.vm.View(f.snapshot.Memory)
	for _, p := range f.pairs {
		words := process.Reader{Memory: p.Stack}
		for i := len(p.Frames) - 2; i >= 0; i-- {
			frame := &p.Frames[i]
			if s := f.siteOf(frame); s == nil || len(s.code.Parts) == 1 {
				continue
			}
			end := p.Frames[i+1].SP
			for at := max(frame.SP, end-largestFrame); at < end && words.Err == nil; at += 8 {
				if word := words.Pointer(at); word%8 == 0 && heap.InHeap(word) {
					candidates = append(candidates, candidate{p, word})
				}
			}
		}
	}
	monitors, settled := vm.Steady(f.vm, len(candidates), func(v *vm.View, i int) vm.Monitor {
		v = v.Fork() // a word that is no object is simply no monitor
		owner := candidates[i].managed
		if m := v.Monitor(candidates[i].object); v.Err == nil && (m.OwnerOSID == owner.OSID || m.OwnerID == owner.ID) {
			return m
		}
		return vm.Monitor{}
	})
	for i, c := range candidates {
		if settled[i] && monitors[i].Object != 0 && f.still(c.pair) {
			c.hold(monitors[i])
		}
	}
}

func (p pair) hold(m vm.Monitor) {
	if !slices.ContainsFunc(p.Holds, func(l stack.Lock) bool { return l.Addr == m.Object }) {
		p.Holds = append(p.Holds, stack.Lock{Addr: m.Object, Class: m.Class, Owner: p.TID, OwnerID: p.ID})
	}
}
