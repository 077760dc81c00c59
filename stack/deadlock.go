package stack

import (
	"cmp"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/cycles"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack/internal/kernel"
)

// deadlocks returns the cycles, among those that these threads lead to, which nothing can
// end. Each starts at its lowest TID. stillWaits takes the second look at a thread.
func (g *graph) deadlocks(waiters []*node, stillWaits func(*node) bool) [][]*node {
	order := func(a, b *node) int { return cmp.Or(cmp.Compare(a.TID, b.TID), cmp.Compare(a.ID, b.ID)) }
	var found [][]*node
	for _, cycle := range cycles.Find(waiters, func(n *node) *node { return n.owner }) {
		// A socket's timeout does not show, so a cycle through one is never proved.
		if slices.ContainsFunc(cycle, func(n *node) bool { return n.wait != nil && n.wait.MayBeTimed }) {
			continue
		}
		// Threads are not captured at one instant, so all must still wait once all have been read.
		if stuck := g.stuckWith(cycle); stuck != nil && !slices.ContainsFunc(stuck, func(n *node) bool { return !stillWaits(n) }) {
			lowest := slices.Index(cycle, slices.MinFunc(cycle, order))
			found = append(found, slices.Concat(cycle[lowest:], cycle[:lowest]))
		}
	}
	slices.SortFunc(found, func(a, b []*node) int { return order(a[0], b[0]) })
	return found
}

// stuckWith returns a cycle's threads and all that could end their waits, and
// so on. It returns nil if any of those could go on.
func (g *graph) stuckWith(cycle []*node) []*node {
	stuck, seen := slices.Clone(cycle), map[*node]bool{}
	for _, n := range cycle {
		seen[n] = true
	}
	for i := 0; i < len(stuck); i++ {
		n := stuck[i]
		if n.WaitingOn == nil || n.WaitingOn.Timed || n.wait != nil && kernel.MayBeInterrupted(n.dump.Target.PID) {
			return nil
		}
		enders, complete := g.enders(n)
		if !complete {
			return nil
		}
		for _, ender := range enders {
			if !seen[ender] {
				seen[ender], stuck = true, append(stuck, ender)
			}
		}
	}
	return stuck
}

// stillWaits is the second look. A world checks the waits of its own tasks.
func stillWaits(n *node) bool {
	target := n.dump.Target
	switch {
	case n.TID == 0:
		return true
	case n.wait != nil: // a pipe may have been drained and filled again
		return n.State == process.Sleeping && !target.Moved(n.waiter)
	}
	return target.StillWaits(&n.Thread.Thread) || n.WaitingOn.Retried && sleepsAgain(target, &n.Thread.Thread)
}

// sleepsAgain reports whether a thread that woke to try a lock goes back to
// sleep at once. On a busy machine it may first wait long for a processor.
func sleepsAgain(target *process.Target, thread *process.Thread) bool {
	const mostWork, patience = 10 * time.Millisecond, 5 * time.Second
	for began := time.Now(); time.Since(began) < patience; time.Sleep(time.Millisecond) {
		fresh, err := target.Capture(process.Plan{TIDs: []int{thread.TID}, Stop: process.StopNone, NoStack: true})
		if err != nil || len(fresh.Threads) == 0 || fresh.Threads[0].CPU-thread.CPU > mostWork {
			return false
		}
		if now := fresh.Threads[0]; now.State != process.Running {
			return now.Syscall != nil && now.Syscall.Name == "futex" && (thread.Syscall == nil || thread.State == process.Running || target.StillWaits(thread))
		}
	}
	return false
}
