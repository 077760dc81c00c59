package python

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/cpython"
	"github.com/sonde-tools/sonde/stack"
)

// A walk puts one thread's Python frames among its native ones. Whether
// they belong together shows only in the whole stack, so it waits for that.
type walk struct {
	*runtime
	*reading
	view   *cpython.View
	thread *stack.Thread
	// machine has the frames that the walk stepped through, innermost first.
	machine []machineFrame
	walked  int
	// inGreenlet says that the last of them is the bottom of a greenlet. What lies beyond is left over from another.
	inGreenlet bool
	// states are those that the thread has, and calls what was found in them.
	states []cpython.Thread
	calls  []call
	// top is what lies under the innermost call on the stack, and topCopy has that. Both are set by keepTop.
	top     process.Range
	topCopy process.Memory
}

// reader is for the variables of a thread that was read exactly.
func (w *walk) reader() *cpython.Reader {
	return w.view.With(&threadMemory{thread: &w.thread.Thread, later: w.view.Memory})
}

// runs reports whether a state is the thread's.
func (w *walk) runs(state process.Addr) bool {
	return slices.ContainsFunc(w.states, func(t cpython.Thread) bool { return t.Addr == state })
}

type machineFrame struct {
	// Range is its part of the stack. End is 0 if it could not be stepped.
	process.Range
	// first is its index among the thread's frames, or that of the innermost call inlined in it.
	first                                 int
	isEvaluator, isInInterpreter, hasName bool
}

// A call is a Python frame, and where it is.
type call struct {
	*cpython.Frame
	*cpython.Call
	// host is the index of the machine frame that runs it, which is past the last if the walk did not get there.
	host int
}

// Calls implements stack.Interpreter.
func (w *walk) Calls(calls []stack.Frame, c *stack.Cursor, end process.Addr, machine []stack.Frame) []stack.Frame {
	if len(machine) > 0 && !w.inGreenlet {
		f := &machine[len(machine)-1]
		w.inGreenlet = startsGreenlet(f)
		if w.machine == nil {
			w.machine = make([]machineFrame, 0, 32)
		}
		w.machine = append(w.machine, machineFrame{process.Range{Start: c.SP(), End: end}, w.walked, w.evaluator.runs(f), f.Module == w.py.Module, f.Function != ""})
		w.walked += len(machine)
	}
	return calls
}

func startsGreenlet(f *stack.Frame) bool {
	return strings.HasPrefix(f.Function, "greenlet::UserGreenlet::inner_bootstrap") || strings.HasPrefix(f.Function, "greenlet::UserGreenlet::g_initialstub")
}

// Why a stack is not whole.
const (
	ranOn    = "the thread ran on before its Python frames could be read, so its innermost calls are left out"
	noPython = "no Python frames were found for the interpreter's calls in this thread"
)

// Rest implements stack.Interpreter.
func (w *walk) Rest(native []stack.Frame) []stack.Frame {
	t := w.thread
	if w.inGreenlet {
		native, t.Truncated = native[:min(w.walked, len(native))], ""
	}
	calls, err := w.describe(w.ownFrames())
	if w.calls = calls; len(w.states) > 0 {
		w.walks.Store(t.TID, w)
	}
	if len(w.frames) == 0 && len(calls) == 0 && err == nil && !w.partial {
		w.checkHasNone()
		return native
	}
	spare := w.findHosts()
	switch {
	case w.exact && err != nil:
		t.Truncated = cmp.Or(t.Truncated, "some Python frames are unreadable: "+err.Error())
	case w.exact || t.Stack == nil:
	case err == nil && !w.partial && w.fits(spare):
	case err == nil && !w.partial && spare == noneSpare && w.isInSameCall():
		frames := w.merge(native, w.firstOf(calls[0].host, native))
		frames[0].FoundBy = "later read"
		return frames
	default:
		t.Truncated = ranOn
		t.Outdate()
		if len(calls) > 0 {
			return w.merge(native, w.firstOf(calls[0].host, native))
		}
	}
	return w.merge(native, 0)
}

// checkHasNone marks a thread that is in an evaluator and has no Python frames.
func (w *walk) checkHasNone() {
	if len(w.machine) == 0 || !slices.ContainsFunc(w.machine[1:], func(m machineFrame) bool { return m.isEvaluator }) {
		return
	}
	l := w.listing.Load()
	isListed := l.err == nil
	if isListed || w.thread.Sample != nil { // or else a dump says it once for all
		w.thread.Truncated = cmp.Or(w.thread.Truncated, noPython)
	}
	if isListed && w.target.Core == "" { // the thread may be newer than the listing
		w.thread.Outdate()
		if l.began.Before(w.thread.Copied) {
			w.list()
		}
	}
}

// merge puts each call before its host, among the native frames from an index on.
func (w *walk) merge(native []stack.Frame, from int) []stack.Frame {
	for i := range native {
		native[i].Relay = native[i].Module == w.py.Module && isRelay(native[i].Function)
	}
	frames := slices.Grow(native, len(w.calls))[:len(native)+len(w.calls)]
	var machinery bool
	end := len(native) // of those that are yet to be moved outward
	for i := range slices.Backward(w.calls) {
		c := &w.calls[i]
		at := min(max(w.firstOf(c.host, native), from), end)
		copy(frames[at+i+1:], frames[at:end])
		if i == len(w.calls)-1 || c.Code != w.calls[i+1].Code {
			machinery = isMachinery(c.File)
		}
		frame := frameOf(c.Call, machinery)
		if frame.Thread = w.thread; c.host < len(w.machine) {
			frame.SP = w.machine[c.host].Start
		}
		if w.thread.WantsVars {
			frame.Scope = scopeOf(w.view, c, nil)
		}
		frames[at+i], end = frame, at
	}
	return frames[from:]
}

func frameOf(c *cpython.Call, machinery bool) stack.Frame {
	return stack.Frame{Runtime: name, PC: stack.Exact(c.Instr), Function: c.Name, File: c.File, Line: c.Line, Plumbing: machinery}
}

func (w *walk) firstOf(host int, native []stack.Frame) int {
	if host >= len(w.machine) {
		return len(native)
	}
	return min(w.machine[host].first, len(native))
}

// ownFrames adds to the thread's frames those of the lent states that it runs.
func (w *walk) ownFrames() []cpython.Frame {
	frames := w.frames
	for _, lent := range w.lent {
		last := len(w.machine) - 1
		if last < 0 {
			break
		}
		used := process.Range{Start: w.machine[0].Start, End: w.machine[last].Start}
		if top := lent.frames[0]; used.Contains(top.Marker) || top.Marker == 0 && w.pointsInto(used.End, process.Range{Start: top.Addr, End: top.Addr + 1}) {
			frames, w.states = slices.Concat(lent.frames, frames), append(w.states, lent.state)
			sortByMarker(frames)
		}
	}
	return frames
}

// describe leaves out the frames that Python would, and those up to the outermost that is unreadable.
func (w *walk) describe(frames []cpython.Frame) ([]call, error) {
	calls, err := make([]call, 0, len(frames)), w.err
	r := w.view.Reader()
	for i := range frames {
		if last := len(calls) - 1; last >= 0 && frames[i].IsSamePlace(*calls[last].Frame) { // recursion
			calls = append(calls, call{Frame: &frames[i], Call: calls[last].Call})
		} else if c := r.Call(&frames[i]); c != nil {
			calls = append(calls, call{Frame: &frames[i], Call: c})
		} else if r.Err != nil && w.exact {
			return calls, r.Err
		} else if r.Err != nil {
			calls, err, r.Err = calls[:0], r.Err, nil
		}
	}
	return calls, err
}
