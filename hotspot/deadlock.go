package hotspot

import (
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/cycles"
)

// confirmCycles keeps the cycles of owners that hold still, and undoes the
// others. Waiters and owners were read at different moments, so among locks that
// change hands quickly a cycle can appear that never was.
func (ps *parties) confirmCycles() {
	const looks, interval = 3, 200 * time.Microsecond
	found := cycles.Find(ps.all, func(p *party) *party { return p.owner })
	for look := 0; look < looks && len(found) > 0 && !ps.r.Still; look++ {
		if look > 0 {
			time.Sleep(interval)
		}
		ps.r.Refresh()
		found = slices.DeleteFunc(found, func(cycle []*party) bool {
			passing := slices.ContainsFunc(cycle, func(p *party) bool { return !ps.stillWaits(p) })
			for i := 0; passing && i < len(cycle); i++ {
				cycle[i].owner = nil
			}
			return passing
		})
	}
}

// stillWaits reads again what a thread waits for, and who has that.
func (ps *parties) stillWaits(p *party) (same bool) {
	r := ps.r
	return r.Try(func() {
		if p.entering != 0 {
			entering, waiting := r.MonitorFields(p.platform.Addr)
			owner := ps.monitorOwner(p.entering)
			same = (r.Pointer(entering) == p.entering || r.Pointer(waiting) == p.entering) && (owner == p.owner || owner == nil && p.owner.platform == nil)
			return
		}
		now := r.JavaThread(p.java.Object)
		same = now.State == p.java.State && now.Blocker == p.java.Blocker && (now.Blocker == 0 || ps.exclusiveOwner(now.Blocker) == p.owner)
	}) == nil && same
}
