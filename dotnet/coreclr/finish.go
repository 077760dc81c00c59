package coreclr

import (
	"slices"

	"github.com/sonde-tools/sonde/dotnet/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Finish implements [stack.Finisher]. It adds what a sample has no time for:
// exceptions, monitors, and the true arguments of generic code that is shared.
func (r *Runtime) Finish(_ *stack.Walker, snapshot *process.Snapshot, dump *stack.Dump) {
	if r.vm == nil {
		return
	}
	f := finisher{Runtime: r, snapshot: snapshot, byOSID: map[int]int{}}
	for _, thread := range dump.Threads {
		if managed := r.threads.find(&thread.Thread); managed != nil && thread.TID != 0 {
			f.pairs = append(f.pairs, pair{thread, &managed.Thread})
			f.byOSID[managed.OSID] = thread.TID
		}
	}
	f.addWaits()
	f.addHolds()
	f.addInstantiations()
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
	byOSID   map[int]int // TIDs
}

// still reports whether what was just read of a thread belongs with its frames.
func (f *finisher) still(p pair) bool {
	return !f.target.Moved(&p.Thread.Thread) || f.target.StillWaits(&p.Thread.Thread)
}

func (f *finisher) addWaits() {
	exceptions, known := vm.Steady(f.vm, len(f.pairs), func(v *vm.View, i int) string { return v.Exception(f.pairs[i].managed) })
	monitors, settled := vm.Steady(f.vm, len(f.pairs), func(v *vm.View, i int) vm.Monitor { return v.Entering(f.pairs[i].managed) })
	for i, p := range f.pairs {
		if known[i] && exceptions[i] != "" && f.still(p) {
			p.Exception = exceptions[i]
		}
		if !settled[i] && f.still(p) && p.managed.Waiting {
			f.target.Warnf("cannot tell whether some threads wait for a monitor, so a deadlock may be missed")
		}
		if m := monitors[i]; settled[i] && m.Object != 0 && f.still(p) {
			p.WaitingOn = &stack.Lock{Addr: m.Object, Class: m.Class, Owner: f.byOSID[m.OwnerOSID]}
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
		frame  *stack.Frame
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
			for at := max(frame.SP, end-largestFrame); at < end; at += 8 {
				if word := words.Pointer(at); word%8 == 0 && heap.InHeap(word) {
					candidates = append(candidates, candidate{p, frame, word})
				}
			}
		}
	}
	monitors, _ := vm.Steady(f.vm, len(candidates), func(v *vm.View, i int) vm.Monitor {
		v = v.Fork() // a word that is no object is simply no monitor
		if m := v.Monitor(candidates[i].object); v.Err == nil {
			return m
		}
		return vm.Monitor{}
	})
	owners := map[int]pair{}
	hold := func(p pair, lock stack.Lock) bool {
		isNew := !slices.ContainsFunc(p.Holds, func(l stack.Lock) bool { return l.Addr == lock.Addr })
		if isNew {
			p.Holds = append(p.Holds, lock)
		}
		return isNew
	}
	for i, c := range candidates {
		m := monitors[i]
		if m.Object != 0 && (m.OwnerOSID == c.managed.OSID || m.OwnerID == c.managed.ID) && f.still(c.pair) {
			hold(c.pair, stack.Lock{Addr: m.Object, Class: m.Class, Owner: c.TID})
		}
	}
	for _, p := range f.pairs {
		owners[p.TID] = p
	}
	for _, p := range f.pairs {
		if p.WaitingOn != nil && p.WaitingOn.Owner != 0 {
			hold(owners[p.WaitingOn.Owner], *p.WaitingOn)
		}
	}
}
