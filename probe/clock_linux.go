//go:build amd64 || arm64

package probe

import "time"

// ticks reads the trampolines' clock: x86-64's time-stamp counter, or arm64's virtual counter.
func ticks() uint64

// A reading is one moment on both clocks.
type reading struct {
	time time.Time
	tick uint64
}

// readClocks keeps the least disturbed of a few tries.
func readClocks() (best reading) {
	const tries = 8
	narrowest := ^uint64(0)
	for range tries {
		before, now, after := ticks(), time.Now(), ticks()
		if after-before < narrowest {
			narrowest, best = after-before, reading{now, before + (after-before)/2}
		}
	}
	return best
}

// tickLength measures a tick in nanoseconds, from r until now. A millisecond
// is enough for one part in ten thousand.
func (r reading) tickLength() float64 {
	time.Sleep(time.Millisecond - time.Since(r.time))
	now := readClocks()
	return float64(now.time.Sub(r.time)) / float64(now.tick-r.tick)
}
