package heap

import (
	"errors"
	"fmt"
	"time"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/hotspot/internal/walk"
	"github.com/sonde-tools/sonde/internal/wiring/still"
	"github.com/sonde-tools/sonde/process"
)

// A Source is a JVM in a process or a core.
type Source struct {
	Target  *process.Target
	Library *process.Module
	VM      *vm.VM
}

// A Count is the objects of one class.
type Count struct {
	Class            *vm.Class
	Instances, Bytes uint64
}

// A Histogram counts the objects in a heap.
type Histogram struct {
	Counts []Count // in no order
	// Skipped is the number of bytes that held no readable object.
	Skipped uint64
	// Traced says that objects were found from the roots, and so garbage was not.
	Traced bool
	Pause  time.Duration
}

// Count visits every object. Of the request, it takes no Object and no HPROF.
func (s Source) Count(request *heap.Request) (*Histogram, error) {
	c, err := newCensus(s, request, traced(s.VM.NewReader()))
	if err != nil {
		return nil, err
	}
	if c.roots != nil {
		c.learnClasses()
		if err := request.Afford(c.used()); err != nil {
			return nil, err
		}
	}
	pause, err := c.whileStill(c.take)
	if err != nil {
		return nil, err
	}
	h := c.histogram()
	h.Pause = pause
	return h, nil
}

func (c *census) histogram() *Histogram {
	h, index := &Histogram{Traced: traced(c.r)}, map[*vm.Class]int{}
	for _, w := range c.workers {
		h.Skipped += w.skipped
		for _, t := range w.tallies {
			if t.instances == 0 {
				continue
			}
			if _, seen := index[t.class]; !seen {
				index[t.class], h.Counts = len(h.Counts), append(h.Counts, Count{Class: t.class})
			}
			sum := &h.Counts[index[t.class]]
			sum.Instances, sum.Bytes = sum.Instances+t.instances, sum.Bytes+t.bytes
		}
	}
	return h
}

// Graph lists the objects, references and roots.
func (s Source) Graph(request *heap.Request) (*heap.Graph, error) {
	c, err := newCensus(s, request, true)
	if err != nil {
		return nil, err
	}
	c.builder = request.NewBuilder()
	c.learnClasses()
	need, err := c.prepare()
	if err != nil {
		return nil, err
	}
	if request.HPROF != nil {
		c.dump = &dump{spool: newSpool(request, need)}
		defer c.dump.abandon()
	}
	var fields []heap.Field
	pause, err := c.whileStill(func() error {
		err := c.take()
		if err == nil && request.Object != 0 {
			fields = c.inspect(request.Object)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, root := range c.held {
		c.builder.Root(heap.Root{Object: root.object, Label: c.label(root), Weak: root.isWeak(), Guess: root.from.Certainty == walk.Guessed})
	}
	h := c.histogram()
	g, err := c.builder.Build()
	if err == nil && c.dump != nil {
		err = c.dump.end(c, g.NeededGuesses())
	}
	if err != nil {
		return nil, err
	}
	g.Pause, g.Fields, g.Warnings = pause, fields, append(c.warnings, c.doubts(h)...)
	if h.Traced {
		g.UnlistedBytes = c.total - min(c.done.Load(), c.total)
	}
	return g, nil
}

func (c *census) doubts(h *Histogram) (warnings []string) {
	guessed := 0
	for _, t := range c.threads {
		if t.guessed {
			guessed++
		}
	}
	if guessed > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of the threads were not at a safepoint, so their stacks were scanned conservatively: a path says so where that matters", guessed))
	}
	if c.unread > 0 {
		warnings = append(warnings, fmt.Sprintf("%d classes cannot be read, so their objects are missing", c.unread))
	}
	if h.Skipped > 0 {
		warnings = append(warnings, fmt.Sprintf("%d bytes of the heap are not counted: they hold objects that were half made, or damaged, or whose class is unloaded", h.Skipped))
	}
	return warnings
}

// whileStill runs fn on a core, or on a live JVM that it holds between two collections.
func (c *census) whileStill(fn func() error) (time.Duration, error) {
	live := c.request.Live
	if c.Target.Core != "" {
		live = nil
	} else if live == nil {
		return 0, errors.New("a live heap has to stand still to be read")
	}
	peek := func() error {
		return c.r.Try(func() {
			if c.r.Collections().Active {
				c.r.Fail(errCollecting)
			}
		})
	}
	return still.Read(c.request.Context, live, errCollecting, peek, fn)
}
