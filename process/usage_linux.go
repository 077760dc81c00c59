package process

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/internal/procfs"
)

// This file decides which running threads may be stopped where there are no perf
// events. A stop cuts a system call short, so it takes evidence that the thread runs
// its own code. The only evidence is how the scheduler's ticks have found it of late.

// ticks is CPU time, in the hundredths of a second of a stat file.
type ticks struct{ user, system int }

func ticksOf(s procfs.Stat) ticks { return ticks{s.User, s.System} }

func (t ticks) sum() int { return t.user + t.system }

func (t ticks) duration() time.Duration { return time.Duration(t.sum()) * 10 * time.Millisecond }

// inUserCode is true of a thread that spins, or makes short calls between stretches
// of its own code. One that makes long calls has next to no user time.
func (t ticks) inUserCode() bool { return t.user > 0 && 3*t.user >= t.system }

// usage is how a process's running threads have spent their time.
type usage struct {
	mu      sync.Mutex
	threads map[int]*threadUsage
}

type threadUsage struct {
	total, recent ticks
	sinceUser     int // the system ticks since the last of user time
	at            time.Time
}

// A verdict says where a running thread is.
type verdict int

const (
	undecided verdict = iota
	inUserCode
	inKernel
)

// observe takes in a thread's total ticks, and judges by those that are recent.
func (u *usage) observe(tid int, total ticks) verdict {
	const window, stale = 8, time.Second
	u.mu.Lock()
	defer u.mu.Unlock()
	t := u.threads[tid]
	if t == nil || time.Since(t.at) > stale || total.sum() < t.total.sum() {
		if u.threads == nil {
			u.threads = map[int]*threadUsage{}
		}
		t = &threadUsage{total: total}
		u.threads[tid] = t
	}
	t.recent.user += total.user - t.total.user
	t.recent.system += total.system - t.total.system
	t.sinceUser += total.system - t.total.system
	if total.user > t.total.user {
		t.sinceUser = 0
	}
	t.total, t.at = total, time.Now()
	for t.recent.sum() >= 2*window {
		t.recent = ticks{t.recent.user / 2, (t.recent.system + 1) / 2}
	}
	switch {
	// One tick may be chance, unless the thread's whole life agrees.
	case t.recent.inUserCode() && t.sinceUser < window/2 && (t.recent.user > 1 || total.inUserCode()):
		return inUserCode
	case t.recent.sum() >= window && !t.recent.inUserCode() || t.sinceUser >= window:
		return inKernel
	}
	return undecided
}

// keepOnly forgets the threads that are not in a sorted list.
func (u *usage) keepOnly(tids []int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.threads, func(tid int, _ *threadUsage) bool {
		_, found := slices.BinarySearch(tids, tid)
		return !found
	})
}

// stopInUserCode watches running threads until each blocks or has shown where it runs, and stops those
// that run their own code. It calls during with them all, and returns the longest pause. NoPerf says why they cannot be sampled.
func (p *proc) stopInUserCode(watched []*look, plan *Plan, noPerf error, during func([]*look)) (longest time.Duration, err error) {
	const interval = 500 * time.Microsecond
	var buffer [4096]byte
	for deadline := time.Now().Add(plan.MaxPause); len(watched) > 0; {
		var picked, wave []*look
		late := time.Now().After(deadline)
		watched = slices.DeleteFunc(watched, func(l *look) bool {
			text, _ := p.readFile(l.TID, "stat", buffer[:])
			s, alive := procfs.ParseStat(text)
			state := parseState(s.State)
			switch where := p.usage.observe(l.TID, ticksOf(s)); {
			case !alive:
				l.gone = true
			case where == inUserCode && state == Running:
				picked = append(picked, l)
				return true
			case p.catchBlocked(l, buffer[:]):
			case p.hidesCalls && state != Running:
				l.State = state
				l.spare(callHidden)
			case where == inKernel:
				l.spare(fmt.Sprintf("it is busy in the kernel, where a stop could cut its call short, and %v", noPerf))
			case late:
				l.spare(fmt.Sprintf("it ran too little within %v to show that a stop would be harmless, and %v", plan.MaxPause, noPerf))
			default:
				return false
			}
			wave = append(wave, l)
			return true
		})
		if len(wave) > 0 {
			during(wave)
		}
		if len(picked) > 0 {
			pause, err := p.pause(picked, plan, during)
			if longest = max(longest, pause); err != nil {
				return longest, err
			}
		} else if len(watched) > 0 {
			time.Sleep(interval)
		}
	}
	return longest, nil
}
