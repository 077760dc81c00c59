//go:build amd64 || arm64

package probe

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A collector takes the stacks of the first calls. Each of those spins in its
// trampoline, with its stack pointer on a ticket, until it has been walked like
// any running thread. So the trampoline needs no system call, and the walk sees
// every runtime. A nil collector does nothing.
type collector struct {
	live     *process.Live
	shared   arena.Shared
	runtimes func(*process.Live) []stack.Runtime

	stacks []*stack.Thread // by ticket
	done   chan struct{}
	group  sync.WaitGroup
}

const (
	// grace is for how long calls wait after sonde's last sign of life, should its helper not let them go sooner.
	grace = time.Second
	// mostLooks bounds the looks for a thread that is not found where its ticket says.
	mostLooks = 50
)

func collect(live *process.Live, shared arena.Shared, tickLength float64, runtimes func(*process.Live) []stack.Runtime) *collector {
	c := &collector{
		live: live, shared: shared, runtimes: runtimes,
		stacks: make([]*stack.Thread, shared.Stacks+1), done: make(chan struct{}),
	}
	signOfLife := func() { shared.WaitUntil(ticks() + uint64(float64(grace)/tickLength)) }
	signOfLife()
	shared.WantStacks()
	c.group.Go(func() {
		for c.sleep(grace / 10) {
			signOfLife()
		}
		shared.WaitUntil(0)
	})
	return c
}

// begin starts serving tickets, once the arenas can be read.
func (c *collector) begin() {
	if c == nil {
		return
	}
	c.group.Go(func() {
		if err := mapfile.Guard(c.serve); err != nil && c.live.Refresh() == nil {
			c.live.Warnf("cannot take stacks: %v", err)
		}
		c.shared.WantNoStacks()
	})
}

// sleep reports whether the collector is still to run.
func (c *collector) sleep(d time.Duration) bool {
	select {
	case <-c.done:
		return false
	case <-time.After(d):
		return true
	}
}

func (c *collector) serve() error {
	var walker *stack.Walker
	var opened []stack.Runtime
	defer func() {
		for _, runtime := range opened {
			if closer, ok := runtime.(io.Closer); ok {
				closer.Close()
			}
		}
	}()
	looks := make([]int, len(c.stacks))
	for next, idle := c.shared.Stacks, time.Duration(0); next > 0 && c.sleep(idle); {
		var waiting []int
		for n := next; n > 0 && c.shared.Ticket(n).Load() != arena.TicketUnused; n-- {
			if c.shared.Ticket(n).Load() > arena.TicketLapsed {
				waiting = append(waiting, n)
			} else if n == next {
				next--
			}
		}
		if len(waiting) == 0 {
			idle = min(2*idle+20*time.Microsecond, 2*time.Millisecond)
			continue
		}
		if err := c.live.Refresh(); err != nil {
			return err
		}
		if idle = 0; walker == nil {
			opened = c.runtimes(c.live)
			walker = stack.NewWalker(c.live.Target, opened...)
		}
		walker.Prepare()
		_, threads, err := walker.Look(process.Plan{Want: func(t *process.Thread) bool { return t.State != process.Sleeping }})
		if err != nil {
			return err
		}
		for _, n := range waiting {
			ticket := c.shared.Ticket(n)
			sp := ticket.Load()
			found := findCall(threads, process.Addr(sp))
			// If the ticket has lapsed meanwhile, what was found may be a later call.
			if looks[n]++; (found != nil || looks[n] == mostLooks) && sp > arena.TicketLapsed && ticket.CompareAndSwap(sp, arena.TicketServed) {
				if c.stacks[n] = found; found == nil {
					c.live.Warnf("a call's stack could not be taken: its thread would not stop")
				}
			}
		}
	}
	return nil
}

// findCall returns the stack from the trampoline at sp outward, without any signal handler that runs above it.
func findCall(threads []*stack.Thread, sp process.Addr) *stack.Thread {
	for _, t := range threads {
		if i := slices.IndexFunc(t.Frames, func(f stack.Frame) bool { return f.Kind == stack.Trampoline && f.SP == sp }); i >= 0 {
			call := *t
			call.Frames = slices.Clone(t.Frames[i:])
			for i := range call.Frames {
				call.Frames[i].Thread = &call
			}
			return &call
		}
	}
	return nil
}

// stop lets every waiting call go, and returns the stacks in the order of the calls.
func (c *collector) stop() (stacks []*stack.Thread) {
	if c == nil {
		return nil
	}
	close(c.done)
	c.group.Wait()
	// Calls after the last stack were cut short by the end of the trace, not missed.
	missed, gap := 0, 0
	for _, thread := range slices.Backward(c.stacks[1:]) {
		if gap++; thread != nil {
			stacks, missed, gap = append(stacks, thread), missed+gap-1, 0
		}
	}
	if missed > 0 {
		c.live.Warnf("the stacks of %d of the first calls could not be taken", missed)
	}
	return stacks
}
