package stack

import (
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack/internal/kernel"
)

// Bounds on the processes that a diagnosis reads unasked. One with more threads is only named.
const (
	mostOtherProcesses = 32
	mostOtherThreads   = 64
)

// A graph says who waits for whom, across processes. It is filled in only where it is followed.
type graph struct {
	machine *kernel.Machine
	open    func(pid int) (*Dump, error)
	opened  int
	dumps   map[int]*Dump // nil for a process that is not read
	byID    map[*Dump]map[ID]*Thread
	nodes   map[*Thread]*node
}

// A node is a thread in the graph.
type node struct {
	*Thread
	dump *Dump
	// wait is set if it waits on a thing of the kernel's.
	wait *kernel.Wait
	// waiter is then the look at it since which it must not have moved.
	waiter *process.Thread

	followed   bool
	everywhere bool // its holders were looked for in every process
	holders    kernel.Holders
	owner      *node
	deadlocked bool
}

func (g *graph) node(d *Dump, t *Thread) *node {
	if t == nil {
		return nil
	}
	if g.nodes[t] == nil {
		g.nodes[t] = &node{Thread: t, dump: d}
	}
	return g.nodes[t]
}

func (g *graph) find(d *Dump, id ID) *node {
	if d == nil || id == "" {
		return nil
	}
	if g.byID[d] == nil {
		g.byID[d] = make(map[ID]*Thread, len(d.Threads))
		for _, t := range d.Threads {
			g.byID[d][t.ID] = t
		}
	}
	return g.node(d, g.byID[d][id])
}

// add takes a process into the graph, and says what its threads' blocked calls wait on.
func (g *graph) add(d *Dump) {
	g.dumps[d.Target.PID] = d
	if d.Target.Core != "" {
		return
	}
	memory := d.Target.NewCache()
	for _, t := range d.Threads {
		if t.Syscall == nil || t.WaitingOn != nil || t.State == process.Running {
			continue
		}
		w, ok := g.machine.Explain(kernel.Call{PID: d.Target.PID, Syscall: t.Syscall, Uninterruptible: t.State == process.Uninterruptible, Memory: memory})
		if !ok {
			continue
		}
		// One that has run since may have another file under the same number.
		if d.Target.Moved(&t.Thread) && !d.Target.StillWaits(&t.Thread) {
			continue
		}
		n := g.node(d, t)
		n.wait, n.waiter = new(w), d.Target.Resettled(&t.Thread)
		t.WaitingOn = &Lock{
			Class: w.Class, FD: max(w.FD, 0), HasFD: w.FD >= 0, Path: w.Path, Peer: w.Peer,
			Action: w.Action, Thing: w.Thing, Detail: w.Detail, Timed: w.Timed,
		}
	}
}

// process returns the dump of a process, which it takes if it must and may, or nil.
func (g *graph) process(pid int) *Dump {
	if d, known := g.dumps[pid]; known || g.open == nil || g.opened == mostOtherProcesses {
		return d
	}
	g.dumps[pid] = nil
	if kernel.Threads(pid) <= mostOtherThreads {
		g.opened++
		if d, err := g.open(pid); err == nil {
			g.add(d)
		}
	}
	return g.dumps[pid]
}

// mayHang reports whether a wait is worth a search of every process for its holders.
func (n *node) mayHang() bool {
	return n.wait != nil && (n.wait.Blocked || n.isMain(n.dump.Target.PID))
}

// follow finds a thread's owner, and that one's, and so on.
func (g *graph) follow(n *node, everywhere bool) {
	for n != nil && n.WaitingOn != nil && (!n.followed || everywhere && !n.everywhere) {
		n.followed, n.everywhere = true, everywhere
		switch lock := n.WaitingOn; {
		case n.wait != nil && n.wait.Holders != nil:
			g.findHolders(n)
		case lock.OwnerNSTID != 0 && n.dump.Target.Core == "":
			g.findSharer(n)
		default:
			n.owner = g.find(n.dump, lock.OwnerID)
		}
		// Whatever a held-up thread waits for may explain a hang. A joined thread holds nobody up.
		everywhere = everywhere || n.wait == nil && !n.WaitingOn.IsJoin() || n.owner != nil && n.owner.mayHang()
		n = n.owner
	}
}

func (g *graph) findHolders(n *node) {
	lock := n.WaitingOn
	n.holders = n.wait.Holders(n.everywhere)
	note := n.holders.Why
	if len(n.holders.PIDs) > 0 {
		pid := n.holders.PIDs[0]
		n.owner = g.find(g.process(pid), ID(fmt.Sprint(pid)))
		if pid == n.dump.Target.PID {
			note = "this same process has its other end"
			if lock.Class == "flock" || lock.Class == "fcntl" {
				note = "this same process holds it"
			}
		} else {
			lock.setOtherOwner(pid, pid)
		}
	}
	if lock.Detail = n.wait.Detail; lock.Detail != "" && note != "" {
		lock.Detail += "; "
	}
	lock.Detail += note
}

func (l *Lock) setOtherOwner(pid, tid int) {
	l.Owner, l.OwnerPID, l.OwnerID, l.OwnerName = tid, pid, ID(fmt.Sprint(pid, "/", tid)), kernel.Name(tid)
}

// findSharer finds the owner of a lock in shared memory. The number in the lock
// may be that of a thread long gone, so its process must have the same memory.
func (g *graph) findSharer(n *node) {
	pid, tid := kernel.FindThread(n.dump.Target.PID, n.WaitingOn.OwnerNSTID)
	shared := n.dump.Target.MappingAt(n.WaitingOn.Addr)
	if pid == 0 || pid == n.dump.Target.PID || shared == nil || shared.Path == "" {
		return
	}
	if kernel.Maps(pid, shared.Path) {
		n.WaitingOn.setOtherOwner(pid, tid)
		n.owner = g.find(g.process(pid), ID(fmt.Sprint(tid)))
	}
}

// enders lists the threads that could end a wait, and reports whether those are all.
func (g *graph) enders(n *node) (enders []*node, complete bool) {
	g.follow(n, true)
	if n.wait == nil {
		return []*node{n.owner}, n.owner != nil
	}
	for _, pid := range n.holders.PIDs {
		d := g.process(pid)
		if d == nil || !g.machine.SawChildrenOf(pid) {
			return nil, false
		}
		for _, t := range d.Threads {
			if t.State != process.Zombie {
				enders = append(enders, g.node(d, t))
			}
		}
	}
	// A child that has ended, or is about to, has no thread left.
	return enders, n.holders.Complete && (len(enders) > 0 || len(n.holders.PIDs) == 0) && !slices.Contains(enders, nil)
}

// idIn returns a thread's ID as a dump writes it.
func (n *node) idIn(d *Dump) ID {
	if n.dump == d {
		return n.ID
	}
	return ID(fmt.Sprint(n.dump.Target.PID, "/", n.ID))
}
