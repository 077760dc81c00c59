package stack

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/stack/internal/kernel"
)

// crowd is how many threads must wait on one semaphore, or read from one peer, to stand out.
const crowd = 4

// longestChain bounds the links of a chain of waits that are followed and shown.
const longestChain = 6

// standsOut tells a thread that is held up from one that waits for work.
func (n *node) standsOut(links int) bool {
	lock := n.WaitingOn
	switch {
	case lock == nil || lock.IsJoin() || links == longestChain:
		return false
	case n.wait == nil:
		return lock.Exclusive || lock.OwnerID != "" || lock.OwnerName != ""
	case n.wait.Blocked:
		return true
	case n.wait.Idle || lock.Class == "file":
		return false
	case n.isMain(n.dump.Target.PID):
		return true
	}
	return lock.OwnerPID != 0 && (kernel.IsStopped(lock.OwnerPID) || n.owner != nil && n.owner.standsOut(links+1))
}

// hasGoneOn reports whether a wait on a thing of the kernel's has ended since it was seen, as those of a healthy pipeline do at once.
func (n *node) hasGoneOn() bool { return n.wait != nil && n.dump.Target.Moved(n.waiter) }

// queues groups the waiting threads by what they wait for. It leaves out the deadlocked, and the tasks that only idle.
func (g *graph) queues(d *Dump) (queues [][]*Thread) {
	index, seed := map[uint64]int{}, maphash.MakeSeed()
	var last *Lock // tasks share theirs
	var at int
	for _, t := range d.Threads {
		lock := t.WaitingOn
		switch {
		case lock == nil:
			continue
		case t.TID != 0 || lock.HasOwner():
			if g.node(d, t).deadlocked {
				continue
			}
		case !lock.Exclusive && !lock.Counted:
			continue
		}
		if lock != last {
			key := lock.Shared()
			if key.Class == "socket" && key.Peer == "" {
				key.FD = lock.FD // no two are known to be the same
			}
			hash := maphash.Comparable(seed, key)
			if _, known := index[hash]; !known {
				index[hash], queues = len(queues), append(queues, nil)
			}
			last, at = lock, index[hash]
		}
		queues[at] = append(queues[at], t)
	}
	return queues
}

// addQueues reports the threads that wait for one thing together. It returns the
// named threads among those, their owners and the deadlocked.
func (g *graph) addQueues(d *Dump) (heldUp map[*Thread]bool) {
	heldUp = map[*Thread]bool{}
	for _, t := range slices.Concat(d.Cycles...) {
		heldUp[t] = true
	}
	standsOut := func(t *Thread) bool { return t.WaitingOn.Exclusive || g.nodes[t] != nil && g.nodes[t].standsOut(0) }
	var scattered []*Thread
	for _, queue := range g.queues(d) {
		lock := queue[0].WaitingOn
		crowded := len(queue) >= crowd && (lock.Counted || lock.Peer != "" && !g.node(d, queue[0]).wait.Idle)
		if !crowded && !slices.ContainsFunc(queue, standsOut) {
			if lock.Leaky {
				scattered = append(scattered, queue...)
			}
			continue
		}
		if !slices.ContainsFunc(queue, func(t *Thread) bool { return g.nodes[t] == nil || !g.nodes[t].hasGoneOn() }) {
			continue
		}
		for _, t := range queue {
			if t.Name != "" {
				heldUp[t] = true
			}
		}
		first := g.node(d, queue[0])
		if first.owner != nil {
			heldUp[first.owner.Thread] = true
		}
		d.Findings = append(d.Findings, queueFinding(first, queue))
	}
	d.addLeaks(scattered)
	return heldUp
}

func queueFinding(first *node, threads []*Thread) Finding {
	lock := first.WaitingOn
	f := Finding{Kind: Queue, Threads: idsOf(threads), Owner: lock.OwnerID}
	f.Text = subject(threads, "waits", "wait") + whereAll(threads) + " " + lock.Wait(first.ownerLabel())
	if lock.State != "" {
		f.Text += ", and " + lock.State
	}
	if detail := lock.Detail; detail != "" && len(threads) == 1 {
		f.Details = append(f.Details, detail)
	}
	if lock.Exclusive && first.ownerLabel() == "" {
		f.Text += ", whose holder is not known"
	}
	seen := []*node{first}
	for n := first; n.ownerLabel() != "" && len(seen) <= longestChain; {
		doing, next := n.ownerDoing()
		if slices.Contains(seen, next) && !next.deadlocked {
			f.Details = append(f.Details, "that is a cycle, but a timeout or another thread may yet end it")
			break
		}
		if doing != "" && n == first {
			f.Text += ", which " + doing
		} else if doing != "" {
			f.Details = append(f.Details, n.ownerLabel()+" "+doing)
		}
		if next == nil || next.deadlocked || next.WaitingOn == nil {
			break
		}
		n, seen = next, append(seen, next)
	}
	f.Text += createdAt(threads)
	return f
}

// ownerLabel names the owner of what a thread waits for, or is empty.
func (n *node) ownerLabel() string {
	switch lock := n.WaitingOn; {
	case lock == nil:
		return ""
	case lock.OwnerPID != 0:
		return lock.OtherOwner()
	case lock.OwnerID != "" && n.owner != nil:
		return n.owner.Label()
	default:
		return lock.OwnerName
	}
}

// OtherOwner is the label of an owner in another process.
func (l *Lock) OtherOwner() string {
	if l.Owner != l.OwnerPID {
		return fmt.Sprintf(`thread %d "%s" of process %d`, l.Owner, l.OwnerName, l.OwnerPID)
	}
	return fmt.Sprintf(`process %d "%s"`, l.OwnerPID, l.OwnerName)
}

// ownerDoing words what a thread's owner does, and returns the owner if the chain goes on there.
func (n *node) ownerDoing() (doing string, next *node) {
	owner := n.owner
	switch {
	case n.WaitingOn.OwnerPID != 0 && kernel.IsStopped(n.WaitingOn.OwnerPID):
		return "is stopped", nil
	case owner == nil:
		return "", nil
	case owner.deadlocked:
		return "is deadlocked", owner
	case owner.hasGoneOn():
		return "is at work", nil
	case n.wait != nil && len(owner.dump.Threads) > 1 && !owner.standsOut(0):
		return "", nil // any of its threads may be the one that matters
	case owner.WaitingOn != nil:
		return "waits" + owner.Where() + " " + owner.WaitingOn.Wait(owner.ownerLabel()), owner
	}
	return "is " + activity(owner.Thread) + owner.Where(), nil
}

// sharers says who else could have ended a wait that is part of a deadlock.
func (n *node) sharers() string {
	if count := len(n.holders.PIDs); count > 1 && n.WaitingOn.Class != "child" {
		return fmt.Sprintf("; all %d processes that have it open are blocked", count)
	}
	return ""
}

// addPools reports the threads that are named alike but for a number, if every one is held up.
func (d *Dump) addPools(heldUp map[*Thread]bool) {
	if len(heldUp) < crowd {
		return
	}
	pools := map[string][]*Thread{}
	for _, t := range d.Threads {
		if stem := strings.TrimRight(t.Name, "0123456789"); stem != t.Name && stem != "" && t.Task == nil {
			pools[stem] = append(pools[stem], t)
		}
	}
	for _, stem := range slices.Sorted(maps.Keys(pools)) {
		if pool := pools[stem]; len(pool) >= crowd && !slices.ContainsFunc(pool, func(t *Thread) bool { return !heldUp[t] }) {
			d.Findings = append(d.Findings, Finding{Kind: Pool, Threads: idsOf(pool), Text: fmt.Sprintf(`None of the %d threads named "%s*" is free`, len(pool), stem)})
		}
	}
}
