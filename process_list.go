package sonde

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/internal/parallel"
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
		l, program := &listings[i], programOf(all[i].PID)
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
		if w == &native.World && program != "" && program == programOf(all[i].PID) {
			plain.Store(program, true)
		}
		return nil
	})
	listings = slices.DeleteFunc(listings, func(l Listing) bool { return l.PID == 0 })
	return listings, len(all) - len(listings), err
}

// programOf is equal for processes that have the same parts of the same files mapped, and costs far
// less than opening them. It is empty if that cannot be told, or the caller may not read the process.
func programOf(pid int) string {
	dir := fmt.Sprintf("/proc/%d/", pid)
	memory, err := os.Open(dir + "mem")
	if err != nil {
		return ""
	}
	defer memory.Close()
	// In two containers, one device and inode can be different files of two snapshots.
	program, err := os.Readlink(dir + "ns/mnt")
	maps, _ := os.ReadFile(dir + "maps")
	if err != nil || len(maps) == 0 {
		return ""
	}
	key := []byte(program)
	for line := range bytes.Lines(maps) {
		if _, mapped, _ := bytes.Cut(line, []byte(" ")); bytes.IndexByte(mapped, '/') >= 0 {
			key = append(key, mapped...) // the mode, offset, device, inode and path
		}
	}
	return string(key)
}
