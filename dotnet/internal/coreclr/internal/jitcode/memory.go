package jitcode

import (
	"sync/atomic"

	"github.com/sonde-tools/sonde/process"
)

// A probeCache stands before a cache and remembers recent pages without a lock, and
// failures too. Naming an address means trying what it could be, and most wrong tries
// follow a number as if it were a pointer.
type probeCache struct {
	*process.Cache
	recent [1 << 14]atomic.Pointer[page]
}

type page struct {
	start process.Addr
	data  []byte
	err   error
}

func (c *probeCache) View(addr process.Addr) ([]byte, error) {
	const pageSize, lowest, highest = 4096, 1 << 16, 1 << 47
	if addr < lowest || addr >= highest {
		return nil, &process.UnreadableError{Addr: addr, Reason: "it is no address"}
	}
	start, slot := addr&^(pageSize-1), &c.recent[int(addr/pageSize)%len(c.recent)]
	p := slot.Load()
	if p == nil || p.start != start {
		p = &page{start: start}
		p.data, p.err = c.Cache.View(start)
		slot.Store(p)
	}
	if p.err != nil {
		return nil, p.err
	}
	if int(addr-start) >= len(p.data) { // a core can end within a page
		return c.Cache.View(addr)
	}
	return p.data[addr-start:], nil
}
