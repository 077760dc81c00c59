package stack

import (
	"time"

	"github.com/sonde-tools/sonde/process"
)

// A Dump is every thread of one process.
type Dump struct {
	// Target describes the process. It may be closed by now.
	Target *process.Target
	// Threads are in TID order, with a crashing thread first and unmounted tasks last.
	Threads []*Thread
	// Findings are what stands out, worst first. A Finisher may add those that only its world can see.
	Findings []Finding
	// Crash is set if a signal ended the process.
	Crash *Crash
	// Cycles are the deadlocks: threads that each wait for the next. Some may be in other processes.
	Cycles [][]*Thread
	// Deadlocks are the Cycles in which every member is a kernel thread of this process. Each starts at its lowest.
	Deadlocks [][]int
	// Pause is the longest time for which any thread was stopped.
	Pause time.Duration
	// QueuedWork counts the work items in the runtime's thread pool that no thread has taken. It is nil unless a Searcher read it.
	QueuedWork *int
	// WantsVars is what a Finisher sets Thread.WantsVars to, in the threads that it adds.
	WantsVars bool
	// Looks counts this dump and those that it follows.
	Looks    int
	Warnings []string

	frames *frameTable // nil unless they may be shared
	began  time.Time   // of the first look
	ended  time.Time
	// rising has, for each place whose tasks never became fewer, how many the first look found.
	rising map[taskPlace]int
}
