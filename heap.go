package sonde

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sonde-tools/sonde/heap"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/world"
)

// HeapOptions say what Heap may do, and what its report has.
type HeapOptions struct {
	heap.Options
	// Pause allows a live process to be held still while its heap is read. Without it, one is refused.
	Pause bool
	// HPROF, if set, takes a JVM's heap in the format that VisualVM and its like open.
	HPROF io.Writer
	// Progress, if set, is told how many bytes have been read, from any goroutine.
	Progress func(done, total uint64)
}

// Heap says what holds the memory of a live process, a core or an HPROF file. Ending the context lets a process go at once.
func Heap(ctx context.Context, name string, options Options, how HeapOptions) (*heap.Report, error) {
	request := &heap.Request{Context: ctx, Object: how.Object, HPROF: how.HPROF, Progress: how.Progress}
	_, isProcess, err := ParsePID(name)
	if err != nil {
		return nil, err
	}
	var graph *heap.Graph
	err = mapfile.Guard(func() (err error) {
		switch {
		case isProcess && !how.Pause:
			return advice.Errorf("a live heap has to stand still to be read; %v allows stopping the process for that long", advice.Pause)
		case isProcess || process.IsCore(name):
			graph, err = readRunningHeap(name, options, request)
		default:
			graph, err = readHeapDump(name, request)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return heap.Analyze(ctx, graph, how.Options)
}

func readRunningHeap(name string, options Options, request *heap.Request) (*heap.Graph, error) {
	options.NamesOnly = true // no native frame is shown
	p, err := Open(name, options)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	worlds := options.worlds()
	i := slices.IndexFunc(worlds, func(w *world.World) bool { return w.Heap != nil && w.Detect(p.Target) })
	if i < 0 {
		return nil, advice.Errorf("%s has no heap that sonde reads; it reads those of Java and .NET", name)
	}
	request.Live = p.Live
	graph, err := worlds[i].Heap(p.Target, request, p.runtimes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	graph.Warnings = append(graph.Warnings, p.Warnings()...)
	return graph, nil
}

func readHeapDump(path string, request *heap.Request) (*heap.Graph, error) {
	f, err := compressed.Open(path, hprof.Is)
	if err == nil && !hprof.Is(compressed.Head(path)) {
		_, err = f.Close(), compressed.ErrOtherContent
	}
	if errors.Is(err, compressed.ErrOtherContent) {
		return nil, advice.Errorf("%s is neither a core nor an HPROF file; give one of those, or a PID", path)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	if request.HPROF != nil {
		return nil, advice.Errorf("%s is an HPROF file already; open it as it is", path)
	}
	file, err := mapfile.Map(f.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	graph, err := heap.ReadHPROF(file.Data, file.Release, request)
	if err != nil {
		return nil, cmp.Or(request.Context.Err(), fmt.Errorf("%s: %w", path, err))
	}
	return graph, nil
}
