package hotspot

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/heap"
	objects "github.com/sonde-tools/sonde/hotspot/internal/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func (j *JVM) heap() (objects.Source, error) {
	return objects.Source{Target: j.target, Library: j.library, VM: j.vm}, j.vm.Require(vm.Classes, vm.Objects, vm.Threads)
}

func readHeap(target *process.Target, request *heap.Request, _ func() []stack.Runtime) (*heap.Graph, error) {
	j, err := Open(target)
	if err != nil {
		return nil, err
	}
	source, err := j.heap()
	if err != nil {
		return nil, err
	}
	return source.Graph(request)
}

// A Histogram counts the objects in a heap by class.
type Histogram struct {
	// Classes are ordered by Bytes, the largest first.
	Classes []ClassCount
	// Skipped is the number of bytes in use that held no readable object.
	Skipped uint64
	// WithoutGarbage is set for ZGC, Shenandoah and CMS, whose objects can only be found from the roots.
	WithoutGarbage bool
	// Pause is for how long a live JVM was stopped.
	Pause time.Duration
}

// A ClassCount is the objects of one class. Classes of one name from several
// loaders are counted apart.
type ClassCount struct {
	Name             string
	Instances, Bytes uint64
}

// Histogram visits every object. For a core, live is nil. Otherwise it is the process
// that the JVM was opened in, all of whose threads are stopped meanwhile.
func (j *JVM) Histogram(live *process.Live) (*Histogram, error) {
	source, err := j.heap()
	if err != nil {
		return nil, err
	}
	counted, err := source.Count(&heap.Request{Context: context.Background(), Live: live})
	if err != nil {
		return nil, err
	}
	h := &Histogram{Skipped: counted.Skipped, WithoutGarbage: counted.Traced, Pause: counted.Pause}
	for _, c := range counted.Counts {
		h.Classes = append(h.Classes, ClassCount{c.Class.Name, c.Instances, c.Bytes})
	}
	slices.SortFunc(h.Classes, func(a, b ClassCount) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Name, b.Name), cmp.Compare(b.Instances, a.Instances))
	})
	return h, nil
}
