// Package still finds a moment at which a collected heap can be read.
package still

import (
	"context"
	"errors"
	"time"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
)

// Patience is how long a collection is waited out. A process that is out of memory does little else than collect.
const Patience = 30 * time.Second

// Read runs read on a core, for which live is nil, or on a live process that it holds between two
// collections. peek looks before each pause, to spare the process a vain one. Both return
// an error that wraps collecting, having done nothing, if a collection is under way.
func Read(ctx context.Context, live *process.Live, collecting error, peek, read func() error) (pause time.Duration, err error) {
	if live == nil {
		if err = read(); errors.Is(err, collecting) {
			err = advice.Errorf("%w; take another core", err)
		}
		return 0, err
	}
	const nap = time.Millisecond
	for began := time.Now(); ctx.Err() == nil; time.Sleep(nap) {
		if err = peek(); err == nil {
			pause, err = live.Freeze(0, read)
		}
		if !errors.Is(err, collecting) {
			return pause, err
		} else if time.Since(began) > Patience {
			return 0, advice.Errorf("%w; that has lasted for %v, so try again later", err, Patience)
		}
	}
	return 0, ctx.Err()
}
