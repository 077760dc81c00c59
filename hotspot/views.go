package hotspot

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/heap"
	"github.com/sonde-tools/sonde/hotspot/internal/vm"
)

// Info is a summary of a JVM. What could not be read is zero, and has a line in Unknown.
type Info struct {
	// Version is the VM's version, and Release the JDK's feature release, such as 21.
	Version string
	Release int
	// Build is the VM's own description of how it was built.
	Build string
	// Collector is "Serial", "Parallel", "G1", "Shenandoah", "ZGC", "CMS" or "Epsilon".
	Collector   string
	Collections uint64
	// HeapUsed includes garbage. All sizes are in bytes.
	HeapUsed, HeapCommitted, HeapMax uint64
	CodeUsed, CodeReserved           uint64
	CompiledMethods                  int
	// Threads counts Java's platform threads.
	Threads int
	Uptime  time.Duration
	Unknown []string
}

// Info reads the summary. It does not stop the JVM.
func (j *JVM) Info() *Info {
	r, _ := j.reader()
	info := &Info{Version: j.vm.Version, Release: j.vm.Release, Collector: j.vm.Heap.Collector}
	read := func(what string, part vm.Part, fn func()) {
		err := j.vm.Require(part)
		if err == nil {
			err = r.Try(fn)
		}
		if err != nil {
			info.Unknown = append(info.Unknown, fmt.Sprintf("%s: %v", what, err))
		}
	}
	read("heap use", vm.Objects, func() {
		info.Build, info.HeapMax, info.Collections = r.Build(), r.FlagNumber("MaxHeapSize"), r.Collections().Count
		if used, committed := heap.Usage(r); r.OK() {
			info.HeapUsed, info.HeapCommitted = used, committed
		}
	})
	read("code cache", vm.Code, func() {
		for _, reserved := range r.CodeRanges() {
			info.CodeReserved += reserved.Size()
		}
		for block := range r.Blocks() {
			if info.CodeUsed += block.Size(); r.IsCompiled(block.Start) {
				info.CompiledMethods++
			}
		}
	})
	read("threads", vm.Threads, func() { info.Threads = len(r.ThreadAddrs()) })
	read("uptime", vm.Objects, func() { info.Uptime = j.uptime(r) })
	return info
}

func (j *JVM) uptime(r *vm.Reader) time.Duration {
	if j.target.Core == "" {
		if began, ok := r.Counter("sun.rt.createVmBeginTime"); ok && began != 0 {
			return time.Since(time.UnixMilli(int64(began)))
		}
		r.Failf("the JVM keeps no start time with -XX:-UsePerfData")
		return 0
	}
	ticks, ok := r.Counter("sun.os.hrt.ticks")
	if frequency, _ := r.Counter("sun.os.hrt.frequency"); ok && frequency != 0 {
		return time.Duration(float64(ticks) / float64(frequency) * float64(time.Second))
	}
	r.Failf("the core does not record it")
	return 0
}

// A Flag is one of the VM's -XX options.
type Flag struct {
	Name string
	// Type is the VM's: "bool", "intx", "ccstr" and so on.
	Type string
	// Value is as jcmd prints it, with no secret masked.
	Value string
	// Origin says who set it: "default", "command line", "ergonomic" and so on.
	Origin string
	// Locked marks a diagnostic or experimental flag that was not unlocked, which jcmd leaves out.
	Locked bool
}

// Flags returns the VM's flags: first those that were changed from the default,
// and then the others, each by name.
func (j *JVM) Flags() ([]Flag, error) {
	r, _ := j.reader()
	var changed, others []Flag
	err := r.Try(func() {
		for _, f := range r.Flags() {
			flag := Flag{f.Name, r.FlagType(f), r.FlagValue(f), r.FlagOrigin(f), r.FlagLocked(f)}
			if flag.Origin == "default" {
				others = append(others, flag)
			} else {
				changed = append(changed, flag)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	byName := func(a, b Flag) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(changed, byName)
	slices.SortFunc(others, byName)
	return append(changed, others...), nil
}

// Properties returns the system properties whose key and value are strings, with
// no secret masked.
func (j *JVM) Properties() (map[string]string, error) {
	r, err := j.reader(vm.Classes, vm.Objects)
	if err != nil {
		return nil, err
	}
	var properties map[string]string
	err = r.Stable(func(vm.Collections) {
		properties = map[string]string{}
		table := r.Statics(r.WellKnown("System")).Ref("props")
		if table == 0 {
			r.Fail(ErrStarting)
		}
		// System.setProperties can install a table that falls back on others.
		const mostDefaults = 100
		for depth := 0; table != 0 && depth < mostDefaults && r.OK(); depth++ {
			object := r.Must(table, "java.util.Properties")
			if object.Has("map") {
				table = object.Ref("map")
			}
			for key, value := range r.Entries(table) {
				_, textKey := r.As(key, "java.lang.String")
				if _, textValue := r.As(value, "java.lang.String"); textKey && textValue {
					if _, hidden := properties[r.String(key)]; !hidden {
						properties[r.String(key)] = r.String(value)
					}
				}
			}
			table = object.Ref("defaults")
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the system properties: %w", err)
	}
	return properties, nil
}
