package stack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack/internal/kernel"
)

// addStates reports what the scheduler's states and counters show by themselves.
func (d *Dump) addStates() {
	var stopped, uninterruptible, busy []*Thread
	for _, t := range d.Threads {
		switch {
		case t.State == process.Stopped || t.State == process.Traced:
			stopped = append(stopped, t)
		case t.State == process.Uninterruptible:
			uninterruptible = append(uninterruptible, t)
		case d.isBusy(t):
			busy = append(busy, t)
		case t.HoldsEventLoop && t.Syscall != nil && d.Crash == nil && d.Target.StillWaits(&t.Thread):
			d.Findings = append(d.Findings, Finding{Kind: Blocked, Threads: []ID{t.ID}, Text: "The event loop is blocked: " + t.Label() + " waits" + t.Where()})
		}
	}
	if len(stopped) > 0 && kernel.IsStopped(d.Target.PID) {
		text := "The process is stopped by a signal; SIGCONT lets it go on"
		if stopped[0].State == process.Traced {
			text = "The process is held by a debugger"
		}
		d.Findings = append(d.Findings, Finding{Kind: Stopped, Threads: idsOf(stopped), Text: text})
	}
	for _, threads := range groupBy(uninterruptible, func(t *Thread) string { return t.WaitChannel + t.Where() }) {
		d.Findings = append(d.Findings, uninterruptibleFinding(threads))
	}
	slices.SortStableFunc(busy, func(a, b *Thread) int { return cmp.Or(cmp.Compare(b.CPUSince, a.CPUSince), cmp.Compare(b.CPU, a.CPU)) })
	for _, threads := range groupBy(busy, func(t *Thread) string { return string(t.Progress) + t.Where() }) {
		d.Findings = append(d.Findings, d.busyFinding(threads))
	}
}

// isBusy passes over a thread that only happened to be awake.
func (d *Dump) isBusy(t *Thread) bool {
	if d.Looks > 1 {
		return t.Progress == Spinning || t.CPUSince > d.ended.Sub(d.began)/4
	}
	if t.State != process.Running {
		return false
	}
	const moment = 10 * time.Millisecond
	sleeps, known := kernel.Sleeps(t.TID)
	return t.CPU >= moment && (!known || sleeps == t.sleeps || kernel.IsRunning(t.TID))
}

func (d *Dump) busyFinding(threads []*Thread) Finding {
	var total, since time.Duration
	for _, t := range threads {
		total, since = total+t.CPU, since+t.CPUSince
	}
	text := subject(threads, "is running", "are running")
	switch {
	case threads[0].Progress == Spinning:
		text = subject(threads, "spins", "spin")
	case d.Looks > 1:
		text = subject(threads, "is busy, last", "are busy, last")
	}
	text += threads[0].Where()
	if d.Looks > 1 {
		text += fmt.Sprintf(", using %.0f%% of a processor", 100*since.Seconds()/d.ended.Sub(d.began).Seconds())
	} else {
		text += fmt.Sprintf(", with %v of CPU so far", total.Round(10*time.Millisecond))
	}
	if slices.ContainsFunc(threads, func(t *Thread) bool { return t.HoldsEventLoop }) {
		text += "; the event loop waits for that call"
	}
	return Finding{Kind: Busy, Threads: idsOf(threads), Text: text}
}

func uninterruptibleFinding(threads []*Thread) Finding {
	t := threads[0]
	f := Finding{Kind: Uninterruptible, Threads: idsOf(threads), Text: subject(threads, "is", "are") + " " + activity(t) + t.Where()}
	if t.WaitingOn != nil && len(threads) == 1 {
		f.Text += ", waiting " + t.WaitingOn.Wait("")
	}
	if functions := kernel.Stack(t.TID); len(functions) > 0 {
		f.Details = []string{"in the kernel: " + strings.Join(functions, " ← ")}
	} else if t.WaitChannel != "" {
		f.Details = []string{"in the kernel at " + t.WaitChannel + "; its whole stack there can be read only by root"}
	}
	return f
}

// groupBy keeps the order in which keys first appear.
func groupBy(threads []*Thread, key func(*Thread) string) (groups [][]*Thread) {
	index := map[string]int{}
	for _, t := range threads {
		k := key(t)
		if _, known := index[k]; !known {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], t)
	}
	return groups
}
