package golang

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/golang/internal/rt"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A listing is one look at every goroutine.
type listing struct {
	*runtime
	walker   *stack.Walker
	snapshot *process.Snapshot
	// threads are nil if only the goroutines that no thread runs are wanted.
	threads []*stack.Thread
	mounted map[uint64]bool

	mu     sync.RWMutex
	shapes map[string]*shape
	locks  map[lockKey]*stack.Lock
	// classes names channels by their element's type.
	classes map[process.Addr]string
	tasks   []task
	// unsettled are the goroutines that ran, or seemed to, as they were read.
	unsettled  []rt.G
	unreadable int
}

// A task is a listed goroutine, with what it is sorted by.
type task struct {
	id uint64
	*stack.Thread
}

// A goroutine is allocated in one piece.
type goroutine struct {
	thread stack.Thread
	task   stack.Task
}

// Tasks implements stack.Scheduler.
func (r *runtime) Tasks(walker *stack.Walker, snapshot *process.Snapshot, threads []*stack.Thread) []*stack.Thread {
	var all []process.Addr
	err := r.whyNot
	if r.vm != nil {
		all, err = r.vm.Goroutines()
	}
	if err == nil && r.vm != nil {
		l := &listing{
			runtime: r, walker: walker, snapshot: snapshot, threads: threads, tasks: make([]task, 0, len(all)),
			mounted: map[uint64]bool{}, shapes: map[string]*shape{}, locks: map[lockKey]*stack.Lock{}, classes: map[process.Addr]string{},
		}
		if err = l.list(all); err == nil {
			return l.sorted()
		}
	}
	// A profile looks again soon, and may follow a program from its start to its end.
	passing := r.vm != nil || errors.Is(err, rt.ErrStarting)
	if err != nil && (threads != nil || !passing) {
		r.target.Warnf("the goroutines of this Go program are not listed: %v", err)
	}
	return nil
}

func (l *listing) list(all []process.Addr) error {
	for _, t := range l.threads {
		if g := l.provenOn(t); g != nil && !l.mounted[g.ID] {
			l.mount(t, g)
		}
	}
	// Those that ran are read again. After the quick rounds it is worth a wait, and new samples.
	const quickRounds, rounds = 4, 12
	last := rounds
	if l.target.Core != "" || l.threads == nil {
		last = quickRounds
	}
	for round := 1; len(all) > 0; round++ {
		l.unsettled = l.unsettled[:0]
		const together = 512
		batches := slices.Collect(slices.Chunk(all, together))
		if err := parallel.ForWith(len(batches), func(r *reader, i int) error { r.read(l, batches[i]); return nil }); err != nil {
			return err
		}
		if round >= quickRounds && round%2 == 0 && last > quickRounds {
			l.addCaught()
		}
		if round == last {
			l.addUnsettled()
			break
		}
		all = all[:0]
		for _, g := range l.unsettled {
			all = append(all, g.Addr)
		}
		if round >= quickRounds && len(all) > 0 {
			time.Sleep(time.Duration(round) * 100 * time.Microsecond)
		}
	}
	if l.unreadable > 0 {
		l.target.Warnf("%d of the runtime's records of goroutines cannot be read, and are left out", l.unreadable)
	}
	l.nameLocks()
	return nil
}

// addCaught lists the running goroutines whose threads can be sampled now.
func (l *listing) addCaught() {
	caught := l.catchRunning(l.unsettled)
	l.unsettled = slices.DeleteFunc(l.unsettled, func(g rt.G) bool {
		t := caught[g.ID]
		if t != nil {
			g.Status = l.provenOn(t).Status
			added := l.addAlone(&g)
			added.Frames = t.Frames
			for i := range added.Frames {
				added.Frames[i].Thread = added
			}
		}
		return t != nil
	})
}

// addUnsettled lists the goroutines that are left, without frames.
func (l *listing) addUnsettled() {
	for i := range l.unsettled {
		g := &l.unsettled[i]
		unread := slices.IndexFunc(l.threads, func(t *stack.Thread) bool {
			return t.Task == nil && len(t.Frames) == 0 && g.M != 0 && l.machines[t.NSTID].Addr == g.M
		})
		switch {
		case l.threads == nil:
		case unread >= 0: // the thread says why
			l.mount(l.threads[unread], g)
		case l.target.Core != "":
			l.addAlone(g).Truncated = "it was on its way between two stacks, or its stack is not in the core"
		default:
			l.addAlone(g).Truncated = "it ran each time that it was read"
		}
	}
}

func (l *listing) addAlone(g *rt.G) *stack.Thread {
	t := l.fill(new(goroutine), g, l.labelsOfRunning(g))
	l.tasks = append(l.tasks, task{g.ID, t})
	return t
}

// fill sets all but a goroutine's frames and wait.
func (l *listing) fill(into *goroutine, g *rt.G, labels []stack.Label) *stack.Thread {
	var id [24]byte
	t := &into.thread
	t.ID, t.Task, t.ManagedState = stack.ID(strconv.AppendUint(append(id[:0], 'g'), g.ID, 10)), &into.task, l.vm.State(g)
	l.describe(t.Task, g, labels)
	return t
}

func (l *listing) describe(task *stack.Task, g *rt.G, labels []stack.Label) {
	const mainGoroutine = 1
	task.Kind, task.ID, task.Parent, task.Labels = "goroutine", g.ID, g.Parent, labels
	if at := l.site(stack.Return(g.CreatedAt)); at != nil && g.ID != mainGoroutine {
		task.CreatedBy = &at.frames[0]
	}
}

func (l *listing) labelsOf(g *rt.G, memory process.Memory) []stack.Label {
	if g.Labels == 0 || l.threads == nil {
		return nil
	}
	labels, err := l.vm.Labels(memory, g.Labels)
	if err == nil {
		return labels
	}
	if l.stillHasLabels(g) {
		l.target.Warnf("the labels of some goroutines cannot be read, and are left out")
	}
	return nil
}

// labelsOfRunning gives none for a goroutine that has gone on to others, since those may have been freed.
func (l *listing) labelsOfRunning(g *rt.G) []stack.Label {
	if labels := l.labelsOf(g, l.target.NewSparseCache()); labels != nil && l.stillHasLabels(g) {
		return labels
	}
	return nil
}

func (l *listing) stillHasLabels(g *rt.G) bool {
	now, _ := l.vm.ReadG(l.target.NewSparseCache(), g.Addr)
	return now.Exists() && now.ID == g.ID && now.Labels == g.Labels
}

func (l *listing) sorted() []*stack.Thread {
	slices.SortFunc(l.tasks, func(a, b task) int { return cmp.Compare(a.id, b.id) })
	l.tasks = slices.CompactFunc(l.tasks, func(a, b task) bool { return a.id == b.id }) // only damage makes two
	threads := make([]*stack.Thread, len(l.tasks))
	for i, t := range l.tasks {
		threads[i] = t.Thread
	}
	return threads
}
