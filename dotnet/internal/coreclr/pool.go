package coreclr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/sonde-tools/sonde/stack"
)

// addPool reports a thread pool that has work queued while none of its threads is free, and most are blocked.
func (f *finisher) addPool(dump *stack.Dump) {
	const (
		workerName  = ".NET TP Worker"
		workerStart = "System.Threading.PortableThreadPool+WorkerThread.WorkerThreadStart"
		dispatch    = "System.Threading.ThreadPoolWorkQueue.Dispatch"
	)
	finding, places, blocked := stack.Finding{Kind: stack.Pool}, map[string]int{}, 0
	for i := range f.threads.all {
		p, walked := f.byOSID[f.threads.all[i].OSID]
		switch {
		case walked && calls(p.Thread, dispatch):
			finding.Threads = append(finding.Threads, p.ID)
			if p.Syscall != nil {
				places[p.Where()]++
				blocked++
			}
		case f.threads.all[i].name == workerName || walked && calls(p.Thread, workerStart):
			return // it is free, or may be
		}
	}
	workers := len(finding.Threads)
	if 2*blocked <= workers {
		return
	}
	v := f.vm.View(f.target.NewCache())
	pool := v.Pool()
	if v.Err != nil {
		f.target.Warnf("no thread of the pool is free, but its queue cannot be read: %v", v.Err)
		return
	}
	if pool.Queued == 0 {
		return
	}
	finding.Text = fmt.Sprintf("The thread pool is used up: it has %s, none free, and %s queued", count(workers, "thread"), count(pool.Queued, "work item"))
	if workers >= pool.MaxThreads {
		finding.Text += "; it may add no more threads"
	}
	commonest := slices.SortedFunc(maps.Keys(places), func(a, b string) int { return cmp.Or(places[b]-places[a], cmp.Compare(a, b)) })
	for _, place := range commonest[:min(len(commonest), 3)] {
		finding.Details = append(finding.Details, fmt.Sprintf("%s blocked%s", count(places[place], "thread"), place))
	}
	dump.Findings = append(dump.Findings, finding)
}

// calls reports whether a thread is within a method that lies near the bottom of a stack.
func calls(t *stack.Thread, function string) bool {
	const bottom = 32
	return slices.ContainsFunc(t.Frames[max(len(t.Frames)-bottom, 0):], func(f stack.Frame) bool { return f.Function == function })
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}
