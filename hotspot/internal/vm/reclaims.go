package vm

import (
	"slices"
	"time"

	"github.com/sonde-tools/sonde/process"
)

// Reclaims has numbers that change before memory is reused which was in use on
// some stack when they were read. They are zero in a VM that is known to have freed nothing.
type Reclaims struct {
	// Code changes before a compiled method is freed, and Classes before a class is.
	Code, Classes Count
}

// A Count is one of those numbers. While it is Blind, memory may be reused though it stays the same.
type Count struct {
	N     uint64
	Blind bool
}

// Reclaims reads those numbers, past the cache.
func (r *Reader) Reclaims() Reclaims {
	return Reclaims{r.codeCycles(), r.Unloaded()}
}

// Unloaded returns Reclaims.Classes alone: their count if the VM keeps one, and else that of collections.
func (r *Reader) Unloaded() Count {
	if n, ok := r.Counter("java.cls.unloadedClasses"); ok {
		return Count{N: n}
	}
	if r.sweepsCode() { // sweeps say nothing of classes
		return r.collectionCount()
	}
	return r.codeCycles()
}

func (r *Reader) collectionCount() Count {
	n := r.Collections().Count
	return Count{n, n == 0 && r.Heap.Collector == "Shenandoah" && r.nextGCIDAt() == 0}
}

// codeCycles counts the looks at all stacks that precede the freeing of code. The VM's own
// count is not exported, so in a stripped library something that goes with each look stands in.
func (r *Reader) codeCycles() Count {
	switch addr := r.codeCyclesAt(); {
	case addr != 0:
		_, initial := r.codeCyclesSymbol()
		return Count{N: r.fresh(addr, Field{size: Word, OK: true}) - initial}
	case r.hasSweeperThread():
		return r.sweeper.runs(r.target)
	case r.sweepsCode(): // and looks at stacks only at a safepoint
		n, ok := r.Counter("sun.rt.safepoints")
		return Count{n, !ok}
	}
	// Collector 0 is that of the young generation, which frees no code.
	full, hasFull := r.Counter("sun.gc.collector.1.invocations")
	concurrent, hasConcurrent := r.Counter("sun.gc.collector.2.invocations")
	if hasFull || hasConcurrent {
		return Count{N: full + concurrent}
	}
	return r.collectionCount()
}

// A sweeperWatch follows the one thread that frees compiled methods (sweeper.cpp). It mostly
// sleeps, and the kernel tells whether it has run.
type sweeperWatch struct {
	// tids are those of the threads that have its name, and asleep has them all, or is nil.
	tids   []int
	asleep []*process.Thread
	naps   uint64
	// next is the earliest time for another look.
	next time.Time
}

// runs counts the times that it was found to have gone to sleep.
func (w *sweeperWatch) runs(target *process.Target) Count {
	if slices.ContainsFunc(w.asleep, target.Moved) {
		w.asleep = nil
	}
	if w.asleep == nil && time.Now().After(w.next) {
		w.look(target)
	}
	return Count{w.naps, w.asleep == nil}
}

func (w *sweeperWatch) look(target *process.Target) {
	const leastInterval, shareOfTime = 2 * time.Millisecond, 30
	defer func(began time.Time) { w.next = time.Now().Add(max(leastInterval, shareOfTime*time.Since(began))) }(time.Now())
	isSweeper := func(t *process.Thread) bool { return t.Name == "Sweeper thread" }
	snapshot, err := target.Capture(process.Plan{TIDs: w.tids, Want: isSweeper, Stop: process.StopNone, NoStack: true})
	w.tids = nil
	if err != nil || len(snapshot.Threads) == 0 {
		return // the VM is starting, or never compiles
	}
	for _, t := range snapshot.Threads {
		w.tids = append(w.tids, t.TID)
	}
	if !slices.ContainsFunc(snapshot.Threads, func(t *process.Thread) bool { return !t.Asleep() }) {
		w.asleep, w.naps = snapshot.Threads, w.naps+1
	}
}
