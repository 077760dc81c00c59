package hotspot

import (
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/cycles"
	"github.com/sonde-tools/sonde/process"
)

// confirmCycles keeps the cycles of owners that hold still, and undoes the
// others. Waiters and owners were read at different moments, so among locks that
// change hands quickly a cycle can appear that never was.
func (d *threadDump) confirmCycles() {
	const looks, interval = 3, 200 * time.Microsecond
	found := cycles.Find(d.all, func(p *threadInfo) *threadInfo { return p.owner })
	for look := 0; look < looks && len(found) > 0 && !d.r.Still; look++ {
		if look > 0 {
			time.Sleep(interval)
		}
		d.r.Refresh()
		found = slices.DeleteFunc(found, func(cycle []*threadInfo) bool {
			passing := slices.ContainsFunc(cycle, func(p *threadInfo) bool { return !d.stillWaits(p) })
			for i := 0; passing && i < len(cycle); i++ {
				cycle[i].owner = nil
			}
			return passing
		})
	}
	for _, p := range slices.Concat(found...) {
		if p.entering != 0 && p.waitingOn != nil { // one of a monitor's waiters polls, in case a wake-up was lost
			p.waitingOn.Retried = true
		}
	}
}

// stillWaits reads again what a thread waits for, and who has that.
func (d *threadDump) stillWaits(p *threadInfo) (same bool) {
	r := d.r
	return r.Try(func() {
		if p.initializing != nil {
			_, waiting := r.MonitorFields(p.platform.Addr)
			same = process.Addr(r.MonitorObject(r.Pointer(waiting))) == p.waitingOn.Addr && d.byAddr[r.Initializer(p.initializing)] == p.owner
			return
		}
		if p.entering != 0 {
			entering, waiting := r.MonitorFields(p.platform.Addr)
			owner := d.monitorOwner(p.entering)
			same = (r.Pointer(entering) == p.entering || r.Pointer(waiting) == p.entering) && (owner == p.owner || owner == nil && p.owner.platform == nil)
			return
		}
		now := r.JavaThread(p.java.Object)
		same = now.State == p.java.State && now.Blocker == p.java.Blocker && (now.Blocker == 0 || d.exclusiveOwner(now.Blocker) == p.owner)
	}) == nil && same
}
