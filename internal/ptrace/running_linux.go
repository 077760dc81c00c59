package ptrace

import (
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/process/arch"
)

// This file decides when a thread that /proc shows as running may be stopped.

func (t *tracee) mayStop() bool {
	return t.hasRun() && !t.mayBeInTimedTransfer() && (Host() != arch.ARM64 || t.isPastSigreturn())
}

// A wake is what had been counted of a thread when it was first seen to run after a sleep.
type wake struct {
	sleeps    uint64
	userTicks int
}

// mayBeInTimedTransfer reports, after hasRun, whether a thread may still be in a call that waits many times
// within one timeout. Nothing shows how much of that is left, so it is not stopped until it has run its own code.
func (t *tracee) mayBeInTimedTransfer() bool {
	c := t.sleptIn
	if c == nil || !c.waitsAgain() || c.timeout().length == 0 {
		return false
	}
	now := wake{t.progress.sleeps, t.stat().User}
	if t.woke.sleeps != now.sleeps {
		t.woke = now
	} else if now.userTicks > t.woke.userTicks {
		t.sleptIn = nil
	}
	return t.sleptIn != nil
}

// sleepsOften reports, after hasRun, whether a thread that has not been seen asleep soon will be.
func (t *tracee) sleepsOften() bool {
	const stretch = 10 * time.Millisecond
	return t.sleptIn == nil && t.progress.counted && t.progress.sleeps > 1+t.progress.nanoseconds/uint64(stretch)
}

// An activity is a reading of what the scheduler has done with a thread.
type activity struct {
	at                               time.Time
	sleeps, preemptions, nanoseconds uint64
	onProcessor                      bool
	// counted says that the kernel keeps these numbers, and that the thread is not new.
	counted bool
	// inHandlers are the signals that it blocks and has a handler for.
	inHandlers uint64
}

func (t *tracee) activity() activity {
	status := t.read("status")
	a := activity{
		sleeps: procfs.Number(status, "voluntary_ctxt_switches", 10), preemptions: procfs.Number(status, "nonvoluntary_ctxt_switches", 10),
		inHandlers: signalSet(status, "SigBlk") & signalSet(status, "SigCgt"), onProcessor: true,
	}
	if schedstat := strings.Fields(string(t.read("schedstat"))); len(schedstat) >= 3 && schedstat[2] != "0" {
		a.counted, a.nanoseconds, a.onProcessor = true, number(schedstat[0]), number(schedstat[2]) > a.sleeps+a.preemptions
	}
	a.at = time.Now()
	return a
}

// progress is what the scheduler has done with a thread since it last slept.
type progress struct {
	activity
	stops uint64 // ours, which count as sleeps
	ran   bool
}

// hasRun reports whether a runnable thread has had a processor since it last
// slept. Until then it is still in the call that it slept in, for who knows how
// long, and a stop would turn a timeout that has just expired into EINTR. A sleep
// that began since a recent look will do too: to repeat so short a wait is no more than a delay.
func (t *tracee) hasRun() bool {
	now, last := progress{activity: t.activity()}, &t.progress
	if !now.counted {
		return true
	}
	awake := last.nanoseconds != 0 && now.sleeps <= last.sleeps+last.stops
	const recent = 50 * time.Millisecond
	napped := !awake && now.at.Sub(last.at) < recent
	now.ran = now.onProcessor || napped || now.sleeps == 0 || awake && (last.ran || now.nanoseconds > last.nanoseconds)
	*last = now
	return now.ran
}
