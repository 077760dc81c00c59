package perf

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/process/arch"
)

// Config says what to sample.
type Config struct {
	Arch *arch.Arch
	// Period is the CPU time of a thread between its samples.
	Period time.Duration
	// Processes lists those to attach to. Their later threads are followed.
	Processes func() []int
	// Children follows the processes that they start too.
	Children bool
	// Kernel asks for the chain of calls within the kernel.
	Kernel bool
}

// parseProcessors reads a list such as "0-3,8" (cpuset(7)).
func parseProcessors(list string) (processors []int, err error) {
	for part := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || last < first || len(processors) > 0 && int(first) <= processors[len(processors)-1] {
			return nil, fmt.Errorf("%q is not a list of processors", list)
		}
		for cpu := first; cpu <= last; cpu++ {
			processors = append(processors, int(cpu))
		}
	}
	return processors, nil
}
