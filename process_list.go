package sonde

import (
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/world"
)

// A Listing is a process that can be inspected.
type Listing struct {
	process.Summary
	// Runtime is the Name of a world, such as "native", "go" or "jvm". Version is that of a managed runtime.
	Runtime, Version string
}

// Processes lists the processes that the caller may inspect, and counts those that it may not.
func Processes() (listings []Listing, others int, err error) {
	all, err := process.List()
	if err != nil {
		return nil, 0, err
	}
	listings = make([]Listing, len(all))
	var plain sync.Map // the programs that are known to have no runtime
	err = parallel.For(len(all), func(i int) error {
		l, program := &listings[i], procfs.Program(all[i].PID)
		if _, known := plain.Load(program); known {
			l.Summary, l.Runtime = all[i], native.World.Name
			return nil
		}
		live, refused := process.OpenLive(all[i].PID)
		if refused != nil {
			return nil
		}
		defer live.Close()
		w := builtIn[slices.IndexFunc(builtIn, func(w *world.World) bool { return w.Detect != nil && w.Detect(live.Target) })]
		l.Summary, l.Runtime = all[i], w.Name
		if w.Version != nil {
			l.Version = w.Version(live.Target)
		}
		if w == &native.World && program != "" && program == procfs.Program(all[i].PID) {
			plain.Store(program, true)
		}
		return nil
	})
	listings = slices.DeleteFunc(listings, func(l Listing) bool { return l.PID == 0 })
	return listings, len(all) - len(listings), err
}
