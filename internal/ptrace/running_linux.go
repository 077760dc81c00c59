package ptrace

import (
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/procfs"
	"github.com/sonde-tools/sonde/process/arch"
)

// This file decides when a thread that /proc shows as running may be stopped.

func (t *tracee) mayStop() bool {
	return t.hasRun() && (Host() != arch.ARM64 || t.isPastSigreturn())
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
