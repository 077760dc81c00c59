package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// collectSeldom paces the collector for a command whose heap is nearly all its result.
func collectSeldom() {
	const mostHeadroom = 128 << 20
	paceCollector(func(live uint64) uint64 { return min(3*live, mostHeadroom) })
}

// collectWhenLarge paces the collector so that most dumps need no collection, and one of 100,000 threads fits in 150 MB.
func collectWhenLarge() {
	const mostHeadroom, tightAbove = 42 << 20, 92 << 20
	paceCollector(func(live uint64) uint64 { return min(mostHeadroom, tightAbove-min(live, tightAbove)) })
}

// keepHeapTight paces the collector for a command that builds a large index and
// then makes short-lived garbage. By default the heap may double, which would
// take more memory than the inputs, and a small job would collect for nothing.
func keepHeapTight(source string) {
	headroom := uint64(20 << 20)
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		headroom *= 3 // each file's whole index becomes garbage in turn
	}
	paceCollector(func(uint64) uint64 { return headroom })
}

// paceCollector lets the heap grow past its live bytes by what headroom returns for them, unless the user has set GOGC.
func paceCollector(headroom func(live uint64) uint64) {
	const (
		leastHeap    = 4 << 20 // the runtime's, which it scales by the percentage
		leastPercent = 15
	)
	if os.Getenv("GOGC") != "" {
		return
	}
	var pace func(live uint64)
	pace = func(live uint64) {
		percent := max(leastPercent, 100*headroom(live)/live)
		debug.SetGCPercent(int(percent))
		runtime.AddCleanup(new([32]byte), func(struct{}) { // which runs after the next collection
			var stats runtime.MemStats // package runtime/metrics would cost every command 0.1 ms to initialise
			runtime.ReadMemStats(&stats)
			pace(max(100*stats.NextGC/(100+percent), leastHeap))
		}, struct{}{})
	}
	pace(leastHeap)
}
