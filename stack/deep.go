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
	const mostKept = 16
	if !h.widen(t) {
		h.looks = append(h.looks[max(len(h.looks)+1-mostKept, 0):], pastLook{at, t.Frames, t.Truncated != ""})
	}
}

// verify takes in the walk of a sample that was captured with the ranges. It reports
// whether all its frames can be believed, and if so marks those from outside the sample.
func (h *history) verify(t *Thread) bool {
	// A frame is known by the return address just below it.
	outside := slices.IndexFunc(t.Frames, func(f Frame) bool {
		inSample := f.PC.IsExact() && f.SP == t.Sample.Stack.Start || t.Sample.Stack.Contains(f.SP-1)
		return !inSample && slices.ContainsFunc(h.ranges, func(r process.Range) bool { return r.Contains(f.SP - 1) })
	})
	if t.Truncated == "" && outside < 0 {
		return true
	}
	h.add(t, t.Copied)
	if outside <= 0 {
		return outside < 0
	}
	callers, whole, _ := h.callersOf(&t.Frames[outside-1], t.Copied)
	if len(callers) != len(t.Frames)-outside || whole != (t.Truncated == "") {
		return false
	}
	markLater(t.Frames[outside:])
	return true
}

func markLater(frames []Frame) {
	for i := range frames {
		if frames[i].FoundBy == "" {
			frames[i].FoundBy = foundByLaterRead
		}
	}
}

// callersOf returns the callers of a sampled frame as far as the latest looks that had the
// frame agree on them, back to one from before the sample. Whole says that they reach the
// bottom. Enough says that the looks are enough, and one is no older than the sample.
func (h *history) callersOf(frame *Frame, sampled time.Time) (callers []Frame, whole, enough bool) {
	seen := 0
	for _, look := range slices.Backward(h.looks) {
		i := slices.IndexFunc(look.frames, func(f Frame) bool {
			return f.SP == frame.SP && f.Inlined == frame.Inlined && f.Function == frame.Function && (f.Function != "" || f.PC == frame.PC)
		})
		if i < 0 {
			continue
		}
		theirs := look.frames[i+1:]
		if seen++; seen == 1 {
			if look.at.Before(sampled) {
				break
			}
			callers, whole = theirs, true
		}
		n := 0
		for n < min(len(callers), len(theirs)) && isSameCall(&callers[n], &theirs[n]) {
			n++
		}
		whole = whole && !look.truncated && n == len(callers) && n == len(theirs)
		if callers = callers[:n]; seen >= agreeingLooks && look.at.Before(sampled) {
			break
		}
	}
	if seen < agreeingLooks {
		return nil, false, false
	}
	return callers, whole, true
}

// isSameCall holds even if a JIT has compiled the function again.
func isSameCall(a, b *Frame) bool {
	return a.Function == b.Function && a.Line == b.Line && (a.PC == b.PC || a.Module == nil && a.Function != "")
}

// An Extender completes the walks of a stream of samples, as a profile takes them. The zero value is ready.
type Extender struct {
	threads map[int]*history
	// rested is when its rest ends. It spends at most half of all time, but for a first burst.
	rested time.Time
}

// Extend adds the callers that lay outside a walked sample, as far as they can be
// verified. It takes more samples of the thread, and never stops it.
func (e *Extender) Extend(w *Walker, t *Thread) {
	if t.Truncated == "" || len(t.Late()) == 0 || len(t.Frames) == 0 {
		return
	}
	const mostThreads = 64
	if e.threads == nil || len(e.threads) == mostThreads && e.threads[t.TID] == nil {
		e.threads = map[int]*history{}
	}
	h := e.threads[t.TID]
	if h == nil {
		h = new(history)
		e.threads[t.TID] = h
	}
	h.widen(t)
	// A frame whose own slots lie outside the sample has no name yet.
	inner := len(t.Frames)
	if last := &t.Frames[inner-1]; inner > 1 && last.Function == "" && last.Module == nil {
		inner--
	}
	last := &t.Frames[inner-1]
	callers, whole, enough := h.callersOf(last, t.Copied)
	for looks := 0; !enough && looks < mostSamples && e.look(w, h, t.TID); looks++ {
		callers, whole, enough = h.callersOf(last, t.Copied)
	}
	if len(callers) == 0 {
		return
	}
	t.Frames = append(t.Frames[:inner], callers...)
	markLater(t.Frames[inner:])
	if whole {
		t.Truncated = ""
	}
}

// look adds one to a thread's history, and reports whether another may be tried now.
func (e *Extender) look(w *Walker, h *history, tid int) bool {
	const burst, patience = 500 * time.Millisecond, 100 * time.Millisecond
	began := time.Now()
	if e.rested.Sub(began) > burst {
		return false
	}
	defer func() {
		if e.rested.Before(began) {
			e.rested = began
		}
		e.rested = e.rested.Add(2 * time.Since(began))
	}()
	snapshot, err := w.target.Capture(process.Plan{
		TIDs: []int{tid}, Stop: process.SampleOnly, MaxPause: patience,
		Extra: func(*process.Thread) []process.Range { return h.ranges },
	})
	if err != nil || len(snapshot.Threads) == 0 || snapshot.Threads[0].Stack == nil {
		return false
	}
	from := snapshot.Threads[0]
	t := w.Walk(snapshot, from)
	if stale := from.Sample == nil && len(from.Late()) > 0 && w.target.Moved(from); !stale {
		h.add(t, began)
	}
	return true
}
