package python

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// This file finds the machine frame that runs each Python call, and tells whether the two stacks are of one moment.

// What findHosts returns, if not the index of a machine frame.
const (
	noneSpare = -1
	misfit    = -2
)

// findHosts gives each call its host. If an evaluator inside all of them runs no call, as one does on its way in or out, it returns that.
func (w *walk) findHosts() (spare int) {
	if !w.py.HasMarkers() {
		return w.countHosts()
	}
	spare, host := noneSpare, 0
	for i := range w.calls {
		c := &w.calls[i]
		for ; host < len(w.machine) && !w.reaches(host, c.Marker); host++ {
			switch {
			case !w.machine[host].isEvaluator || i > 0 && w.calls[i-1].host == host:
			case i == 0 && spare == noneSpare:
				spare = host
			case w.machine[host].End != 0:
				spare = misfit
			}
		}
		if c.host = host; host < len(w.machine) && !w.machine[host].Contains(c.Marker) {
			spare = misfit
		}
	}
	return spare
}

// reaches reports whether a machine frame, or one inside it, has a marker. A signal handler may be on another stack.
func (w *walk) reaches(i int, marker process.Addr) bool {
	const largestFrame = 1 << 16
	m := w.machine[i]
	return m.isInInterpreter && marker < m.End && (m.Start <= marker || m.Start-marker < largestFrame)
}

// countHosts is findHosts for the versions in which each call has an evaluator of its own.
func (w *walk) countHosts() (spare int) {
	var hosts []int
	for i, m := range w.machine {
		if m.isEvaluator {
			hosts = append(hosts, i)
		}
	}
	spare, whole := noneSpare, w.thread.Truncated == ""
	switch {
	case whole && len(hosts) == len(w.calls)+1:
		spare, hosts = hosts[0], hosts[1:]
	case whole && len(hosts) != len(w.calls):
		spare = misfit
	}
	for i := range w.calls {
		switch c := &w.calls[i]; {
		case i < len(hosts):
			c.host = hosts[i]
		case whole && i > 0:
			c.host = w.calls[i-1].host
		default:
			c.host = len(w.machine)
		}
	}
	return spare
}

// fits reports whether the native frames were copied while the innermost call ran.
//
// The evidence is the evaluator's pointer to its next instruction, in a register or on the stack. It has none
// while it enters or leaves a call; a prompt reading is then believed, if only the interpreter's own frames hang on it.
func (w *walk) fits(native []stack.Frame, spare int) bool {
	if spare == misfit || len(w.calls) == 0 {
		return spare != misfit && w.prompt
	}
	top := &w.calls[0]
	if top.host >= len(w.machine) {
		return true // the walk is marked as it is
	}
	code := top.Bytecode
	isOwn := func(f stack.Frame) bool { return f.Module != w.py.Module && !isPlumbing(&f) }
	switch callsOut := slices.ContainsFunc(native[:w.firstOf(top.host, native)], isOwn); {
	case !callsOut && w.prompt:
		return true
	case spare > 0:
		return false
	case callsOut: // then the very line matters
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
