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
		lists.join(p.evidence.lists)
		calls.join(p.evidence.calls)
	}
	if lists.failed() || calls.failed() {
		f.target.Warnf("this release of .NET notes its native calls otherwise than sonde expects, so P/Invoke frames may be missing")
	}
}

func (e *examiner) judgeCallRecords() (lists, calls verdict) {
	if e.Stack == nil || e.Sample != nil || e.Truncated != "" {
		return lists, calls
	}
	v := e.vm.View(e.Stack)
	records, whole := v.FrameRecords(e.managed)
	if v.Err != nil || len(records) == 0 {
		return lists, calls
	}
	lists.add(whole)
	for i := 0; i < len(records) && !calls.right; i++ {
		// The only record that lies within a managed frame is that of its own native calls.
		next := slices.IndexFunc(e.Frames, func(f stack.Frame) bool { return f.SP > records[i] })
		if next < 1 {
			continue
		}
		frame, call := &e.Frames[next-1], v.NativeCallAt(records[i])
		if s := e.siteOf(frame); s != nil && call.PC != 0 && frame.HasFP && v.Err == nil {
			calls.add(s.code.Contains(call.PC) && call.SP == frame.SP && call.FP == frame.FP && !e.managed.IsLink(call.Method))
		}
	}
	return lists, calls
}

// A verdict on a layout needs only one sound reading, since a record may be half written.
type verdict struct{ right, wrong bool }

func (v *verdict) add(right bool) { v.join(verdict{right, !right}) }
func (v *verdict) join(other verdict) {
	v.right, v.wrong = v.right || other.right, v.wrong || other.wrong
}
func (v *verdict) failed() bool { return v.wrong && !v.right }

// findsWaitRecord looks in the runtime's own frames, above the first managed one.
func (e *examiner) findsWaitRecord() bool {
	if !e.managed.Waiting || e.Stack == nil {
		return false
	}
	first := slices.IndexFunc(e.Frames, func(f stack.Frame) bool { return f.Runtime == runtimeName })
	return first > 0 && e.vm.View(e.memory).FindsWaitRecord(e.Stack, process.Range{Start: e.Frames[0].SP, End: e.Frames[first].SP})
}

// missesWaitRecords reports whether a thread has the record of a wait for a monitor on its stack, while no thread points to one.
func (f *finisher) missesWaitRecords() bool {
	var suspects []pair
	v := f.vm.View(f.snapshot.Memory)
	for _, p := range f.pairs {
		if p.evidence.hasWaitRecord {
			suspects = append(suspects, p)
		}
	}
	// A record may be left from an earlier wait. The monitor's present waiter then points to its own.
	if len(suspects) == 0 || slices.ContainsFunc(f.threads.all, func(t managedThread) bool { return v.Fork().HasWaitRecord(&t.Thread) }) {
		return false
	}
	return slices.ContainsFunc(suspects, func(p pair) bool { return !f.target.Moved(&p.Thread.Thread) })
}
