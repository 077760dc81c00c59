package coreclr

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A thread may or may not have a record of a native call or of a wait, so a misread
// one looks like none. These checks compare them with what the stacks show.

// checkCallRecords warns if some thread's notes of its native calls are misread, and none's are read rightly.
func (f *finisher) checkCallRecords() {
	var lists, calls verdict
	for _, p := range f.pairs {
		if p.Stack == nil || p.Sample != nil || p.Truncated != "" {
			continue
		}
		v := f.vm.View(p.Stack)
		records, whole := v.FrameRecords(p.managed)
		if v.Err != nil || len(records) == 0 {
			continue
		}
		lists.add(whole)
		for _, record := range records {
			// The only record that lies within a managed frame is that of its own native calls.
			next := slices.IndexFunc(p.Frames, func(f stack.Frame) bool { return f.SP > record })
			if next < 1 || calls.right {
				continue
			}
			frame, call := &p.Frames[next-1], v.NativeCallAt(record)
			if s := f.siteOf(frame); s != nil && call.PC != 0 && frame.HasFP && v.Err == nil {
				calls.add(s.code.Contains(call.PC) && call.SP == frame.SP && call.FP == frame.FP && !p.managed.IsLink(call.Method))
			}
		}
		if lists.right && calls.right {
			return
		}
	}
	if lists.failed() || calls.failed() {
		f.target.Warnf("this release of .NET notes its native calls otherwise than sonde expects, so P/Invoke frames may be missing")
	}
}

// A verdict on a layout needs only one sound reading, since a record may be half written.
type verdict struct{ right, wrong bool }

func (v *verdict) add(right bool) { v.right, v.wrong = v.right || right, v.wrong || !right }
func (v *verdict) failed() bool   { return v.wrong && !v.right }

// missesWaitRecords reports whether a thread has the record of a wait for a monitor on its stack, while no thread points to one.
func (f *finisher) missesWaitRecords() bool {
	var suspects []pair
	v := f.vm.View(f.snapshot.Memory)
	for _, p := range f.pairs {
		if !p.managed.Waiting || p.Stack == nil {
			continue
		}
		// The runtime's own frames, above the first managed one, hold the record.
		first := slices.IndexFunc(p.Frames, func(f stack.Frame) bool { return f.Runtime == runtimeName })
		if first > 0 && v.Fork().FindsWaitRecord(p.Stack, process.Range{Start: p.Frames[0].SP, End: p.Frames[first].SP}) {
			suspects = append(suspects, p)
		}
	}
	// A record may be left from an earlier wait. The monitor's present waiter then points to its own.
	if len(suspects) == 0 || slices.ContainsFunc(f.threads.all, func(t managedThread) bool { return v.Fork().HasWaitRecord(&t.Thread) }) {
		return false
	}
	return slices.ContainsFunc(suspects, func(p pair) bool { return !f.target.Moved(&p.Thread.Thread) })
}
