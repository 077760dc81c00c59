package walk

import (
	"strings"
	"time"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
)

// A stack is copied first, and what it points to is read later: in a profile, tens
// of milliseconds later. Meanwhile the VM may free a compiled method or a class, and
// put another at the same address, which would name the frame wrongly.
//
// It frees nothing that was on a stack until a collection or a sweep has looked at
// the stacks again. So a stack is late if one of those was noticed after its copy.
// In a late stack, only what is known to be older than the copy is believed. Where nothing
// shows those looks, every stack is late.

// A history is what has been noticed of the VM's freeing of code and classes.
type history struct {
	counts vm.Reclaims
	// reclaimedAt and unloadedAt are when any count, and that of classes, was last seen to change or to be blind.
	reclaimedAt, unloadedAt time.Time
	// firstSeen has, for each blob, a time at which it was there already.
	firstSeen map[vm.BlobID]time.Time
	// nextSurvey is the earliest time to add all blobs to those again.
	nextSurvey time.Time
	// tainted says that the caches were filled for a late stack, and so may hold
	// what is dead and about to be replaced with no further change of a count.
	tainted bool
}

func (h *history) noteSeen(id vm.BlobID) {
	const most = 1 << 18 // forgetting costs only doubt
	if h.firstSeen == nil || len(h.firstSeen) == most {
		h.firstSeen = map[vm.BlobID]time.Time{}
	}
	if _, seen := h.firstSeen[id]; !seen {
		h.firstSeen[id] = time.Now()
	}
}

// survey notes every blob, so that code which is seldom sampled is believed in later stacks.
func (c *Code) survey() {
	c.mu.Lock()
	defer c.mu.Unlock()
	const leastInterval, shareOfTime = 20 * time.Millisecond, 30
	began := time.Now()
	if began.Before(c.nextSurvey) {
		return
	}
	_ = c.r.Try(func() { // what it misses stays in doubt
		for _, id := range c.r.BlobIDs() {
			c.noteSeen(id)
		}
	})
	c.r.Refresh() // or the cache would hold most of the code
	c.nextSurvey = time.Now().Add(max(leastInterval, shareOfTime*time.Since(began)))
}

// Refresh catches up with the VM. Call it before stacks are copied, so that nothing
// freed so far makes them late, and after, so that what is cached is no older than they are.
func (c *Code) Refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.r.Still {
		c.r.Refresh()
		clear(c.sites)
		c.observeLocked()
	}
	if c.counts.Classes.Blind {
		c.forget()
	}
}

// observe must follow any reading of code, before that is believed.
func (c *Code) observe() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observeLocked()
}

// observeLocked forgets all code and classes if any may have been freed, and says so.
func (c *Code) observeLocked() bool {
	var now vm.Reclaims
	if c.r.Still || c.r.Try(func() { now = c.r.Reclaims() }) != nil {
		return false
	}
	if now.Classes != c.counts.Classes || now.Classes.Blind {
		c.reclaimedAt = time.Now()
		c.unloadedAt = c.reclaimedAt
	} else if now.Code != c.counts.Code || now.Code.Blind {
		c.reclaimedAt = time.Now()
	}
	if now == c.counts {
		return false
	}
	c.counts = now
	c.forget()
	c.tainted = true // by the walks that are under way
	return true
}

func (c *Code) forget() {
	c.r.Forget()
	clear(c.sites)
	clear(c.methods)
}

// admit keeps what was read for late stacks from a stack that is not late.
func (c *Code) admit(copied time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	late := copied.Before(c.reclaimedAt)
	if c.tainted && !late {
		c.forget()
	}
	c.tainted = late
}

// wasThere reports whether the code of a site, which has been read, is certain to have
// been the same at the time of a copy. A nil site stands for a place that has no code.
func (c *Code) wasThere(at *site, copied time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !copied.Before(c.reclaimedAt):
		return true
	case at == nil:
		return false
	case at.blob.Kind == vm.InterpreterBlob || strings.HasPrefix(at.blob.Name, "StubRoutines"):
		return true // made as the VM starts, and never freed
	}
	first, seen := c.firstSeen[at.blob.ID()]
	return seen && first.Before(copied) && c.r.StillHas(at.blob)
}

// wasLoaded is wasThere for the method of an interpreter frame.
func (c *Code) wasLoaded(m *method, copied time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !copied.Before(c.unloadedAt) {
		return true
	}
	if !m.permanent.known {
		_ = c.r.Try(func() { m.permanent.is = c.r.Permanent(m.Class) }) // unreadable is not permanent
		m.permanent.known = true
	}
	return m.permanent.is
}
