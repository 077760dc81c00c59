package stack

import (
	"fmt"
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
	case lock == nil || lock.Class == "thread" || links == longestChain:
		return false
	case n.wait == nil:
		return lock.Exclusive || lock.OwnerID != "" || lock.OwnerName != ""
	case n.wait.Blocked:
		return true
	case n.wait.Idle || lock.Class == "file":
		return false
	case n.TID == n.dump.Target.PID:
		return true
	}
	return lock.OwnerPID != 0 && (kernel.IsStopped(lock.OwnerPID) || n.owner != nil && n.owner.standsOut(links+1))
}

// hasGoneOn reports whether a wait on a thing of the kernel's has ended since it was seen, as those of a healthy pipeline do at once.
func (n *node) hasGoneOn() bool { return n.wait != nil && n.dump.Target.Moved(&n.Thread.Thread) }

// addQueues reports the threads that wait for one thing together. It returns those, their owners and the deadlocked.
func (d *Dump) addQueues(waiters []*node) (heldUp map[*Thread]bool) {
	heldUp = map[*Thread]bool{}
	var queues [][]*node
	index := map[Lock]int{}
	for _, n := range waiters {
		if n.deadlocked {
			heldUp[n.Thread] = true
			continue
		}
		key := n.WaitingOn.Shared()
		if key.Class == "socket" && key.Peer == "" {
			key.FD = n.WaitingOn.FD // no two are known to be the same
		}
		if _, known := index[key]; !known {
			index[key], queues = len(queues), append(queues, nil)
		}
		queues[index[key]] = append(queues[index[key]], n)
	}
	for _, queue := range queues {
		first := queue[0]
		crowded := len(queue) >= crowd && (first.WaitingOn.Counted || first.WaitingOn.Peer != "" && !first.wait.Idle)
		if !crowded && !slices.ContainsFunc(queue, func(n *node) bool { return n.standsOut(0) }) {
			continue
		}
		if !slices.ContainsFunc(queue, func(n *node) bool { return !n.hasGoneOn() }) {
			continue
		}
		threads := make([]*Thread, len(queue))
		for i, n := range queue {
			threads[i], heldUp[n.Thread] = n.Thread, true
		}
		if first.owner != nil {
			heldUp[first.owner.Thread] = true
		}
		d.Findings = append(d.Findings, queueFinding(first, threads))
	}
	return heldUp
}

func queueFinding(first *node, threads []*Thread) Finding {
	lock := first.WaitingOn
	f := Finding{Kind: Queue, Threads: idsOf(threads), Owner: lock.OwnerID}
	f.Text = subject(threads, "waits", "wait") + whereAll(threads) + " " + lock.Wait(first.ownerLabel())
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
		return "waits" + where(owner.Thread) + " " + owner.WaitingOn.Wait(owner.ownerLabel()), owner
	}
	return "is " + activity(owner.Thread) + where(owner.Thread), nil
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
