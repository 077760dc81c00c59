package python

import (
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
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
		if c.host = host; !w.mayHost(c) {
			spare = misfit
		}
	}
	return spare
}

func (w *walk) mayHost(c *call) bool {
	if c.host == len(w.machine) {
		return c.Marker != 0 && w.thread.Truncated != ""
	}
	m := w.machine[c.host]
	return m.Contains(c.Marker) && (m.isEvaluator || !m.hasName)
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
// If the thread has run on, the evidence is the evaluator's pointer to its next instruction. Should that
// evaluator have called anything, it must be at the same instruction, with the same return address under it.
func (w *walk) fits(spare int) bool {
	switch {
	case spare == misfit:
		return false
	case w.still:
		return true
	case spare != noneSpare || len(w.calls) == 0:
		return false
	}
	top := &w.calls[0]
	if top.host == len(w.machine) {
		return true // the walk is marked as it is
	}
	host, code := w.machine[top.host], top.Bytecode
	if top.host > 0 {
		const longestInstruction, callRecord = 32, 16
		if !isUnchanged(&w.thread.Thread, w.memory, process.Range{Start: host.Start - callRecord, End: host.Start}) {
			return false
		}
		code = process.Range{Start: top.Instr, End: top.Instr + longestInstruction}
	}
	code.End++
	return w.pointsInto(host.End, code)
}

// isInSameCall reports whether the thread had only got to another instruction of the innermost
// call, and was in nothing but the interpreter's own helpers, which can be left out.
func (w *walk) isInSameCall() bool {
	if len(w.calls) == 0 || w.calls[0].host == len(w.machine) {
		return false
	}
	top := &w.calls[0]
	isForeign := func(m machineFrame) bool { return !m.isInInterpreter }
	return !slices.ContainsFunc(w.machine[:top.host], isForeign) && w.pointsInto(w.machine[top.host].End, top.Bytecode)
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
