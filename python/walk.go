package python

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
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
	// states are those that the thread has, and calls what was found in them.
	states []cpython.Thread
	calls  []call
}

// runs reports whether a state is the thread's.
func (w *walk) runs(state process.Addr) bool {
	return slices.ContainsFunc(w.states, func(t cpython.Thread) bool { return t.Addr == state })
}

type machineFrame struct {
	// Range is its part of the stack. End is 0 if it could not be stepped.
	process.Range
	// first is its index among the thread's frames, or that of the innermost call inlined in it.
	first                        int
	isEvaluator, isInInterpreter bool
}

// A call is a Python frame, and where it is.
type call struct {
	cpython.Frame
	*cpython.Call
	// host is the index of the machine frame that runs it, which is past the last if the walk did not get there.
	host int
}

// Calls implements stack.Interpreter.
func (w *walk) Calls(calls []stack.Frame, c *stack.Cursor, end process.Addr, machine []stack.Frame) []stack.Frame {
	if len(machine) > 0 {
		f := &machine[len(machine)-1]
		if w.machine == nil {
			w.machine = make([]machineFrame, 0, 32)
		}
		w.machine = append(w.machine, machineFrame{process.Range{Start: c.SP(), End: end}, w.walked, w.evaluator.runs(f), f.Module == w.py.Module})
		w.walked += len(machine)
	}
	return calls
}

// Why a stack is not whole.
const (
	ranOn    = "the thread ran on before its Python frames could be read, so its innermost calls are left out"
	noPython = "no Python frames were found for the interpreter's calls in this thread"
)

// Rest implements stack.Interpreter.
func (w *walk) Rest(native []stack.Frame) []stack.Frame {
	calls, err := w.describe(w.ownFrames())
	if w.calls = calls; len(w.states) > 0 {
		w.walks.Store(w.thread.TID, w)
	}
	switch {
	case err != nil && w.exact:
		w.thread.Truncated = cmp.Or(w.thread.Truncated, "some Python frames are unreadable: "+err.Error())
	case len(calls) == 0 && len(w.frames) == 0 && slices.ContainsFunc(w.machine[min(1, len(w.machine)):], func(m machineFrame) bool { return m.isEvaluator }):
		if w.listing.Load().err == nil || w.thread.Sample != nil { // a dump says it once for all
			w.thread.Truncated = cmp.Or(w.thread.Truncated, noPython)
		}
		if w.listing.Load().err == nil && w.target.Core == "" { // it is newer than the listing
			w.list()
			w.thread.Outdate()
		}
	}
	if len(calls) == 0 && (err == nil || w.exact) {
		return native
	}
	from := 0
	if hosted := w.findHosts(calls); !w.exact && (err != nil || w.partial || !hosted || !w.fitsTop(native, &calls[0])) {
		if len(calls) > 0 && len(w.machine) > 0 {
			from = w.firstOf(calls[0].host, native)
		}
		if w.thread.Stack != nil {
			w.thread.Truncated = ranOn
			w.thread.Outdate()
		}
	}
	for i := range native {
		native[i].Relay = native[i].Module == w.py.Module && isRelay(native[i].Function)
	}
	frames := make([]stack.Frame, 0, len(native)-from+len(calls))
	var machinery bool
	for i := range calls {
		c := &calls[i]
		until := max(w.firstOf(c.host, native), from)
		frames, from = append(frames, native[from:until]...), until
		if i == 0 || c.Code != calls[i-1].Code {
			machinery = isMachinery(c.File)
		}
		frame := frameOf(c.Call, machinery)
		if frame.Thread = w.thread; c.host < len(w.machine) {
			frame.SP = w.machine[c.host].Start
		}
		if w.thread.WantsVars {
			frame.Scope = scopeOf(w.view, c, nil)
		}
		frames = append(frames, frame)
	}
	return append(frames, native[from:]...)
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
		if c := r.Call(&frames[i]); c != nil {
			calls = append(calls, call{Frame: frames[i], Call: c})
		} else if r.Err != nil && w.exact {
			return calls, r.Err
		} else if r.Err != nil {
			calls, err, r.Err = calls[:0], r.Err, nil
		}
	}
	return calls, err
}

// findHosts gives each call its machine frame, and reports whether those are just what the calls need.
func (w *walk) findHosts(calls []call) (fits bool) {
	if len(calls) == 0 {
		return false
	}
	if !w.py.HasMarkers() {
		return w.countHosts(calls)
	}
	fits, host := true, 0
	for i := range calls {
		c := &calls[i]
		for host < len(w.machine) && !w.reaches(host, c.Marker) {
			// An evaluator that is the innermost frame may be on its way in or out.
			fits = fits && (!w.machine[host].isEvaluator || host == 0 || i > 0 && calls[i-1].host == host)
			host++
		}
		c.host = host
		if host < len(w.machine) {
			fits = fits && w.machine[host].Contains(c.Marker) && w.machine[host].isInInterpreter
		}
	}
	return fits
}

// reaches reports whether a machine frame, or one inside it, has a marker. A signal handler may be on another stack.
func (w *walk) reaches(i int, marker process.Addr) bool {
	const largestFrame = 1 << 16
	m := w.machine[i]
	return m.isInInterpreter && marker < m.End && (m.Start <= marker || m.Start-marker < largestFrame)
}

// countHosts is findHosts for the versions in which each call has an evaluator of its own.
func (w *walk) countHosts(calls []call) (fits bool) {
	var hosts []int
	for i, m := range w.machine {
		if m.isEvaluator {
			hosts = append(hosts, i)
		}
	}
	whole := w.thread.Truncated == ""
	if whole && len(hosts) == len(calls)+1 && hosts[0] == 0 { // the innermost is on its way in or out
		hosts = hosts[1:]
	}
	for i := range calls {
		switch {
		case i < len(hosts):
			calls[i].host = hosts[i]
		case whole && i > 0:
			calls[i].host = calls[i-1].host
		default:
			calls[i].host = len(w.machine)
		}
	}
	return !whole || len(hosts) == len(calls)
}

// fitsTop reports whether the native frames were copied while the innermost call ran. An evaluator
// keeps a pointer to its next instruction, in a register or on the stack.
func (w *walk) fitsTop(native []stack.Frame, top *call) bool {
	if top.host >= len(w.machine) {
		return true // the walk is marked as it is
	}
	code := top.Bytecode
	isOwn := func(f stack.Frame) bool { return f.Module != w.py.Module && !isPlumbing(&f) }
	if slices.ContainsFunc(native[:w.firstOf(top.host, native)], isOwn) { // then the very line matters
		const longestInstruction = 32
		code = process.Range{Start: top.Instr, End: top.Instr + longestInstruction}
	}
	code.End++
	return w.pointsInto(w.machine[top.host].End, code) || w.thread.Asleep() && w.target.StillWaits(&w.thread.Thread)
}

// pointsInto reports whether a register, or a word of the stack below an address, points into a range.
func (w *walk) pointsInto(end process.Addr, target process.Range) bool {
	const registers = 32
	for reg := range arch.Reg(registers) {
		if value, known := w.thread.Regs.Get(reg); known && target.Contains(process.Addr(value)) {
			return true
		}
	}
	r := process.Reader{Memory: w.thread.Stack}
	for at := w.machine[0].Start; at < end && r.Err == nil; at += 8 {
		if target.Contains(r.Pointer(at)) {
			return true
		}
	}
	return false
}
