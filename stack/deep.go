package stack

import (
	"slices"
	"time"

	"github.com/sonde-tools/sonde/process"
)

// This file completes the stacks that go on beyond a perf sample's 64 KB.
//
// The rest can only be read at another moment, by which the thread may have returned
// and made other calls. So the outermost frame of the sample gets its callers only if
// several samples found the thread in that very frame, and each time the same callers
// stood above it, both before and after the sample.

// foundByLaterRead is the FoundBy of a frame that lay outside its thread's sample.
const foundByLaterRead = "later read"

// agreeingLooks is how many must show the same callers.
const agreeingLooks = 4

// A history is the recent looks at a thread whose stack a sample does not hold.
type history struct {
	// ranges are the rest of the stack, to copy with the next look.
	ranges []process.Range
	looks  []pastLook
	// entries are looks at the thread as it entered a function, by the function's address.
	entries map[process.Addr]*entries
}

type pastLook struct {
	at        time.Time
	frames    []Frame
	truncated bool
}

// widen adds what a walk missed to the ranges, and reports whether it missed anything.
func (h *history) widen(t *Thread) bool {
	if t.Truncated == "" {
		return false
	}
	for _, missed := range t.Late() {
		h.ranges = slices.DeleteFunc(h.ranges, func(r process.Range) bool {
			touches := r.Start <= missed.End && missed.Start <= r.End
			if touches {
				missed = process.Range{Start: min(r.Start, missed.Start), End: max(r.End, missed.End)}
			}
			return touches
		})
		// A thread that runs goroutines is on another stack each time.
		const mostRanges = 4
		h.ranges = append(h.ranges[max(len(h.ranges)+1-mostRanges, 0):], missed)
	}
	return len(t.Late()) > 0
}

// add records a look, unless it only shows that the ranges were too small.
func (h *history) add(t *Thread, at time.Time) {
	if !h.widen(t) {
		h.looks = remember(h.looks, t, at)
	}
}

func remember(looks []pastLook, t *Thread, at time.Time) []pastLook {
	const mostKept = 16
	return append(slices.Delete(looks, 0, max(len(looks)+1-mostKept, 0)), pastLook{at, t.Frames, t.Truncated != ""})
}

// verify takes in the walk of a sample that was captured with the ranges. It reports
// whether all its frames can be believed, and if so marks those from outside the sample.
func (h *history) verify(t *Thread) bool {
	outside := h.firstOutside(t)
	if t.Truncated == "" && outside < 0 {
		return true
	}
	h.add(t, t.Copied)
	if outside <= 0 {
		return outside < 0
	}
	if a := agree(h.looks, &t.Frames[outside-1], t.Copied); len(a.callers) != len(t.Frames)-outside || a.whole != (t.Truncated == "") {
		return false
	}
	markLater(t.Frames[outside:])
	return true
}

// firstOutside returns the index of the first frame that was read from the ranges, or -1.
func (h *history) firstOutside(t *Thread) int {
	// A frame is known by the return address just below it.
	for i := range t.Frames {
		f := &t.Frames[i]
		inSample := f.PC.IsExact() && f.SP == t.Sample.Stack.Start || t.Sample.Stack.Contains(f.SP-1)
		if !inSample && slices.ContainsFunc(h.ranges, func(r process.Range) bool { return r.Contains(f.SP - 1) }) {
			return i
		}
	}
	return -1
}

func markLater(frames []Frame) {
	for i := range frames {
		if frames[i].FoundBy == "" {
			frames[i].FoundBy = foundByLaterRead
		}
		for j := range frames[i].Vars() {
			frames[i].Scope.Vars[j].doubt()
		}
	}
}

// An agreement is what looks say of the callers of a sampled frame.
type agreement struct {
	// callers go as far as the looks agree, and whole says that this is the bottom.
	callers []Frame
	whole   bool
	// enough says that there are enough looks, one of them no older than the sample.
	enough bool
}

// agree compares the latest looks that had a frame, back to one from before its sample.
func agree(looks []pastLook, frame *Frame, sampled time.Time) (a agreement) {
	seen := 0
	var elsewhere []pastLook
	for _, look := range slices.Backward(looks) {
		i := slices.IndexFunc(look.frames, func(f Frame) bool { return f.SP == frame.SP && isSameFunction(&f, frame) })
		if i < 0 {
			elsewhere = append(elsewhere, look)
			continue
		}
		theirs := look.frames[i+1:]
		if seen++; seen == 1 {
			if look.at.Before(sampled) {
				break
			}
			if len(theirs) == 0 {
				return agreement{enough: true} // no other look can make up for this one
			}
			a.callers, a.whole = theirs, true
		}
		n := 0
		for n < min(len(a.callers), len(theirs)) && isSameCall(&a.callers[n], &theirs[n]) {
			n++
		}
		a.whole = a.whole && !look.truncated && n == len(a.callers) && n == len(theirs)
		a.callers = a.callers[:n]
		if seen >= agreeingLooks && look.at.Before(sampled) {
			break
		}
	}
	if a.enough = seen >= agreeingLooks; !a.enough {
		return agreement{}
	}
	for _, look := range elsewhere {
		if n := callsOther(a.callers, frame, look.frames); n >= 0 {
			a.callers, a.whole = a.callers[:n], false
		}
	}
	return a
}

// callsOther finds the first of a frame's supposed callers that another look found to be calling
// something else, or returns -1. Such a return address is that other call's, which overwrote the true one.
func callsOther(callers []Frame, callee *Frame, other []Frame) int {
	for i, j := 0, 1; i < len(callers); callee, i = &callers[i], i+1 {
		for j < len(other) && other[j].SP < callers[i].SP {
			j++
		}
		if j < len(other) && other[j].SP == callers[i].SP && other[j].PC == callers[i].PC && !callee.Inlined && !isSameFunction(&other[j-1], callee) {
			return i
		}
	}
	return -1
}

func isSameFunction(a, b *Frame) bool {
	return a.Inlined == b.Inlined && a.Function == b.Function && (a.Function != "" || a.PC == b.PC)
}

// isSameCall holds even if a JIT has compiled the function again.
func isSameCall(a, b *Frame) bool {
	return a.Function == b.Function && a.Line == b.Line && (a.PC == b.PC || a.Module == nil && a.Function != "")
}
