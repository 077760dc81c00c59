package perf

import (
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
}
