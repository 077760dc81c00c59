package stack

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/stack/internal/kernel"
)

// A Finding is one thing that stands out in a dump.
type Finding struct {
	Kind FindingKind
	// Threads are those that it is about. One in another process is written PID/ID.
	Threads []ID
	// Owner is the thread that a queue waits for, if that is known.
	Owner ID
	// Text is a sentence, and Details are lines to go below it. Both hold text from the target.
	Text    string
	Details []string
}

// A FindingKind is the kind of a Finding.
type FindingKind string

// The kinds of finding, worst first.
const (
	Crashed  FindingKind = "crash"
	Deadlock FindingKind = "deadlock"
	// Stopped is a process that a signal or a debugger holds.
	Stopped FindingKind = "stopped"
	// Queue is threads that wait for one thing.
	Queue FindingKind = "queue"
	// Growing is tasks that gather in one place from look to look.
	Growing FindingKind = "growing"
	// Leak is many tasks in one place, each waiting for a thing of its own.
	Leak FindingKind = "leak"
	// Uninterruptible is threads that sleep where no signal reaches them, as on a disk.
	Uninterruptible FindingKind = "uninterruptible"
	// Blocked is an event loop whose thread waits in a call.
	Blocked FindingKind = "blocked"
	// Busy is threads that use a processor.
	Busy FindingKind = "busy"
	// Pool is a pool none of whose threads is free.
	Pool FindingKind = "pool"
)

// Compare orders kinds, the worst first.
func (k FindingKind) Compare(other FindingKind) int { return k.rank() - other.rank() }

func (k FindingKind) rank() int {
	return slices.Index([]FindingKind{Crashed, Deadlock, Stopped, Queue, Growing, Leak, Uninterruptible, Blocked, Busy, Pool, k}, k)
}

// Diagnose turns what dumps hold into findings. It says what blocked calls wait on, and
// follows each wait to its owner: into the other dumps, and into the processes that open
// gives, if it is not nil. Call it once for a dump, while its target is still open.
func Diagnose(open func(pid int) (*Dump, error), dumps ...*Dump) error {
	g := newGraph(open)
	defer g.machine.Close()
	return mapfile.Guard(func() error {
		for _, d := range dumps {
			g.add(d)
		}
		for _, d := range dumps {
			g.diagnose(d, stillWaits)
		}
		return nil
	})
}

func newGraph(open func(pid int) (*Dump, error)) *graph {
	return &graph{machine: kernel.NewMachine(), open: open, dumps: map[int]*Dump{}, byID: map[*Dump]map[ID]*Thread{}, nodes: map[*Thread]*node{}}
}

func (g *graph) diagnose(d *Dump, stillWaits func(*node) bool) {
	var waiters []*node
	for _, t := range d.Threads {
		// A task whose wait leads nowhere needs no node, and there may be a million.
		if t.WaitingOn != nil && (t.TID != 0 || t.WaitingOn.HasOwner()) {
			n := g.node(d, t)
			g.follow(n, n.mayHang())
			waiters = append(waiters, n)
		}
	}
	if d.Crash != nil {
		d.Findings = append(d.Findings, d.Crash.finding())
	}
	for _, cycle := range g.deadlocks(waiters, stillWaits) {
		d.addDeadlock(cycle)
	}
	heldUp := g.addQueues(d)
	d.addGrowth()
	d.addStates()
	d.addPools(heldUp)
	slices.SortStableFunc(d.Findings, func(a, b Finding) int {
		return cmp.Or(a.Kind.Compare(b.Kind), len(b.Threads)-len(a.Threads))
	})
}

func (d *Dump) addDeadlock(cycle []*node) {
	finding := Finding{Kind: Deadlock, Text: "Deadlock:"}
	var threads []*Thread
	var tids []int
	for _, n := range cycle {
		n.deadlocked = true
		threads, finding.Threads = append(threads, n.Thread), append(finding.Threads, n.idIn(d))
		finding.Details = append(finding.Details, n.Label()+" waits"+n.Where()+" "+n.WaitingOn.Wait(n.ownerLabel())+n.sharers())
		if n.TID != 0 && n.dump == d {
			tids = append(tids, n.TID)
		}
	}
	d.Findings, d.Cycles = append(d.Findings, finding), append(d.Cycles, threads)
	if len(tids) == len(cycle) {
		d.Deadlocks = append(d.Deadlocks, tids)
	}
}
