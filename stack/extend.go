package stack

import (
	"cmp"
	"slices"
	"time"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// An Extender completes the walks of a stream of samples, as a profile takes them. The zero value is ready.
type Extender struct {
	threads map[int]*history
	// rested is when its rest ends. It works for at most half of all time, but for a first burst.
	rested   time.Time
	patience time.Duration // if it is not the usual
}

// patience is how long one more sample is awaited.
const patience = 100 * time.Millisecond

// Extend adds the callers that lay outside a walked sample, as far as they
// can be verified. It takes more samples of the thread, and never stops it.
func (e *Extender) Extend(w *Walker, t *Thread) {
	if t.Truncated == "" || t.Sample == nil || len(t.Late()) == 0 || len(t.Frames) == 0 {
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
	inner, a := e.byEntries(w, h, t, false)
	if !a.enough {
		inner, a = e.byLooks(w, h, t)
	}
	if a.enough && len(a.callers) == 0 {
		inner, a = e.byEntries(w, h, t, true)
	}
	a.graft(t, inner)
}

// graft puts the callers after a thread's inner frames.
func (a agreement) graft(t *Thread, inner int) {
	if len(a.callers) == 0 {
		return
	}
	t.Frames = append(t.Frames[:inner], a.callers...)
	for i := inner; i < len(t.Frames); i++ {
		t.Frames[i].Thread = t
	}
	markLater(t.Frames[inner:])
	if a.whole {
		t.Truncated = ""
	}
}

// byLooks finds the callers of the outermost frame that has a name, in samples with the rest of their stacks.
func (e *Extender) byLooks(w *Walker, h *history, t *Thread) (inner int, a agreement) {
	inner = len(t.Frames)
	if last := &t.Frames[inner-1]; inner > 1 && last.Function == "" && last.Module == nil {
		inner-- // its own slots lie outside the sample
	}
	for looks := 0; ; looks++ {
		if a = agree(h.looks, &t.Frames[inner-1], t.Copied); a.enough || looks == mostSamples || e.mustRest() {
			return inner, a
		}
		began := time.Now()
		look := e.look(w, t.TID, process.Plan{Extra: func(*process.Thread) []process.Range { return h.ranges }})
		if look == nil {
			return inner, a
		}
		if stale := look.Sample == nil && len(look.Late()) > 0 && w.target.Moved(&look.Thread); !stale {
			h.add(look, began)
		}
	}
}

// entries are the looks at a thread as it entered one function.
type entries struct {
	looks []pastLook
	// failed is when the thread last did not enter it in time.
	failed time.Time
}

// byEntries finds the callers of a function whose own frame fills the sample, as that of Java 8's socket calls does.
// If it is called often, its callers change too fast to be read apart. But a sample taken at its first
// instruction has no such frame yet, and holds them exactly. Unless begin is set, only a function that has needed this is tried.
func (e *Extender) byEntries(w *Walker, h *history, t *Thread, begin bool) (inner int, a agreement) {
	const word, largeFrame, retryAfter = 8, process.Addr(16 << 10), time.Second
	callerSP := t.Sample.Missed + word // what was missed is the last frame's return address
	for inner = len(t.Frames); inner > 0 && t.Frames[inner-1].SP+largeFrame > callerSP; inner-- {
		callerSP = t.Frames[inner-1].SP
	}
	if inner == 0 || w.target.Arch != arch.AMD64 {
		return inner, a
	}
	frame := &t.Frames[inner-1]
	start := functionStart(frame)
	known := h.entries[start]
	if known == nil && begin && start != 0 {
		if known = new(entries); h.entries == nil {
			h.entries = map[process.Addr]*entries{}
		}
		h.entries[start] = known
	}
	for looks := 0; known != nil && time.Since(known.failed) > retryAfter; looks++ {
		if a = agree(known.looks, frame, t.Copied); a.enough || looks == mostSamples || e.mustRest() {
			break
		}
		began := time.Now()
		look := e.look(w, t.TID, process.Plan{SampleAt: start})
		if look == nil {
			known.failed = time.Now()
		} else if top := slices.IndexFunc(look.Frames, func(f Frame) bool { return !f.Inlined }); top >= 0 && look.Frames[top].SP+word == callerSP {
			look.Frames[top] = *frame // as it will be once it has made its frame
			known.looks = remember(known.looks, look, began)
		}
	}
	return inner, a
}

// functionStart returns where a frame's function starts by its unwind entry, or 0.
func functionStart(f *Frame) process.Addr {
	if f.Module == nil {
		return 0
	}
	file, err := modulefile.Of(f.Module)
	if err != nil {
		return 0
	}
	fde, found, _ := cfi.Loaded(file).Find(uint64(f.PC.Lookup() - f.Module.Bias))
	if !found {
		return 0
	}
	return f.Module.Bias + process.Addr(fde.Start)
}

func (e *Extender) mustRest() bool {
	const burst = 2 * time.Second
	return time.Until(e.rested) > burst
}

// look samples and walks a thread. It returns nil if it cannot.
func (e *Extender) look(w *Walker, tid int, plan process.Plan) *Thread {
	began := time.Now()
	defer func() {
		if e.rested.Before(began) {
			e.rested = began
		}
		e.rested = e.rested.Add(2 * time.Since(began))
	}()
	plan.TIDs, plan.Stop, plan.MaxPause = []int{tid}, process.SampleOnly, cmp.Or(e.patience, patience)
	snapshot, err := w.target.Capture(plan)
	if err != nil || len(snapshot.Threads) == 0 || snapshot.Threads[0].Stack == nil {
		return nil
	}
	return w.Walk(snapshot, snapshot.Threads[0])
}
