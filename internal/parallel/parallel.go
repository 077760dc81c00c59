// Package parallel spreads work over the processors, with every goroutine under mapfile.Guard.
package parallel

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sonde-tools/sonde/internal/mapfile"
)

// Do runs the tasks side by side, the last on the calling goroutine, and returns the first error.
func Do(tasks ...func() error) error {
	if len(tasks) == 0 {
		return nil
	}
	var group errgroup.Group
	for _, task := range tasks[:len(tasks)-1] {
		group.Go(func() error { return mapfile.Guard(task) })
	}
	last := mapfile.Guard(tasks[len(tasks)-1])
	if err := group.Wait(); err != nil {
		return err
	}
	return last
}

// For calls fn for each index below n, and starts no more calls after an error.
func For(n int, fn func(i int) error) error {
	return ForWith(n, func(_ *struct{}, i int) error { return fn(i) })
}

// ForWith is For with one zero-initialised scratch value for each worker.
func ForWith[Scratch any](n int, fn func(scratch *Scratch, i int) error) error {
	var next atomic.Int64
	workers := make([]func() error, min(n, runtime.GOMAXPROCS(0)))
	for w := range workers {
		workers[w] = func() error {
			defer next.Store(int64(n))
			var scratch Scratch
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				if err := fn(&scratch, int(i)); err != nil {
					return err
				}
			}
			return nil
		}
	}
	return Do(workers...)
}
