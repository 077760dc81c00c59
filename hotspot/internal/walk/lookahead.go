package walk

import (
	"fmt"
	"iter"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// HotSpot has no unwind tables: it walks only threads that are at a safepoint.
// But from any instruction, the code leads to a place where the frame's shape is
// known: a safepoint, a return, or a jump to another method. Running it up to
// there on a copy of the registers finds the caller in a prologue, an epilogue,
// an adapter or a stub alike, with no pattern for each release's instructions.

const word = vm.Word

// maxLookahead bounds the instructions run for one frame.
const maxLookahead = 20000

// An outcome is what came of an instruction.
type outcome uint8

const (
	wentOn   outcome = iota
	branched         // or went on
	trapped
	// The rest are the ways in which a path leaves the code being run.
	arrived      // at a place that was asked for
	returned     // at a ret
	jumpedOut    // at a direct jump elsewhere
	jumpedBlind  // at a jump through memory
	jumpedToSlot // at a jump through a register
)

type path struct {
	*machine
	ending outcome
	target value // of jumpedToSlot
}

// paths runs code, which lies at start, from m along every branch, and yields
// each ending. The branch not taken comes first, since that is the usual one.
func paths(m machine, start process.Addr, code []byte, goal func(pc process.Addr) bool) iter.Seq[path] {
	return func(yield func(path) bool) {
		pending, seen := []machine{m}, map[process.Addr]bool{}
		inside := process.Range{Start: start, End: start + process.Addr(len(code))}
		for len(pending) > 0 {
			m := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			p := path{machine: &m}
			for p.ending < trapped && !seen[m.pc] && len(seen) < maxLookahead {
				seen[m.pc] = true
				switch {
				case goal(m.pc):
					p.ending = arrived
				case !inside.Contains(m.pc):
					p.ending = jumpedOut
				default:
					p.ending, p.target = m.cpu.step(&m, code, int(m.pc-start))
				}
				if p.ending == branched {
					pending = append(pending, m.fork(p.target.n))
				}
			}
			if p.ending > trapped && !yield(p) {
				return
			}
		}
	}
}

// A caller is the frame that a step leads to.
type caller struct {
	pc, sp process.Addr
	fp     value
	// fpAt is the stack word that fp came from, or zero.
	fpAt process.Addr
	// regs is set if a stub has been run to its end. The interpreter needs some of them.
	regs *process.Regs
}

// above returns the caller of a whole frame that ends at sp.
func (m *machine) above(sp value) (caller, bool) {
	pc := m.load(sp.plus(negative(word)))
	return caller{pc: pc.n &^ m.cpu.signature, sp: sp.n, fp: m.load(sp.plus(negative(2 * word))), fpAt: sp.n - 2*word}, pc.known
}

// atCall returns the caller of code that has no frame.
func (m *machine) atCall() (caller, bool) { return m.cpu.atCall(m) }

// atHandler returns the frame that is about to handle an exception.
func (m *machine) atHandler() (caller, bool) {
	pc, sp := m.get(m.cpu.throwingPC), m.sp()
	return caller{pc: pc.n &^ m.cpu.signature, sp: sp.n, fp: m.fp()}, pc.known && sp.known
}

func negative(n process.Addr) process.Addr { return -n }

// plausible reports whether pc can be a return address into generated code. It
// must be called with the lock held.
func (c *Code) plausible(pc process.Addr) bool {
	if !c.contains(pc) {
		return false
	}
	s, err := c.siteLocked(pc)
	return err == nil && s.returnedTo
}

// forwardsCalls reports whether a jump out of the blob passes a call on, with
// the return address where the call left it. Other stubs jump to exception
// handlers, and leave no return address at all.
func forwardsCalls(b *vm.Blob, m *machine) bool {
	switch b.Kind {
	case vm.AdapterBlob, vm.NativeWrapperBlob:
		return true
	case vm.CompiledBlob:
		// Short of the stubs, a jump through a register or memory is a switch.
		return !b.Code.Contains(m.pc) || m.pc >= b.Stubs
	}
	for _, name := range [...]string{"vtable", "MethodHandles", "InlineCacheBuffer", "resolve_", "wrong_method", "ic_miss"} {
		if strings.Contains(b.Name, name) {
			return true
		}
	}
	return false
}

// ahead finds the caller of a frame in compiled code or a stub that is not at a
// safepoint. It also gives the scopes that the code is on its way to, if any.
func (c *Code) ahead(at *site, m machine) (to caller, scopes []scope, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := at.blob
	const window = 32 << 10 // a blob of stubs is large, and a stub is not
	span := process.Range{Start: max(b.Code.Start, m.pc-window), End: min(b.Code.End, m.pc+window)}
	if b.NMethod != nil {
		span = b.Code
	}
	found := false
	err = c.r.Try(func() {
		code := c.r.Read(span)
		goal := func(pc process.Addr) bool {
			// A handler is entered with the frame as it was at the call.
			atHandler := b.Kind == vm.CompiledBlob && (pc == b.ExceptionHandler || pc == b.DeoptHandler)
			return atHandler || at.inHandler || b.FrameSize > 0 && c.isSettled(b, pc)
		}
		if at.inHandler && m.pc != b.ExceptionHandler && m.pc != b.DeoptHandler && !c.cpu.hasLink {
			return // the handler's own pushes are behind it
		}
		var safepoint process.Addr
		to, safepoint, found = c.bestPath(b, m, paths(m, span.Start, code, goal))
		if b.Kind != vm.CompiledBlob || !found || m.pc < b.FrameComplete {
			return
		}
		if c.everyPC {
			safepoint = m.pc + 1 // a descriptor follows the instructions it is for
		}
		if desc, ok := c.r.PCDescFrom(b, safepoint); ok && (desc.PC == safepoint || c.everyPC) {
			scopes = c.scopes(b, desc)
		}
	})
	if err == nil && !found {
		err = fmt.Errorf("cannot tell where the frame of %s ends at %v", b.Name, m.pc)
	}
	return to, scopes, err
}

// bestPath picks the first path that reaches a safepoint or returns, and else
// the first that jumps on, provided that it leads to a return address.
func (c *Code) bestPath(b *vm.Blob, from machine, all iter.Seq[path]) (best caller, safepoint process.Addr, found bool) {
	for p := range all {
		to, ok := p.atCall()
		switch {
		case p.ending == arrived:
			to, ok = p.above(p.sp().plus(b.FrameSize))
			if ok && c.plausible(to.pc) {
				return to, p.pc, true
			}
		case p.ending == returned:
			if b.NMethod == nil {
				to.regs = &p.regs
			}
			// C++ code calls some stubs too.
			if ok && (c.plausible(to.pc) || b.NMethod == nil && !c.contains(to.pc)) {
				return to, 0, true
			}
		case found:
		case forwardsCalls(b, p.machine):
			if sender := p.get(c.cpu.senderSP); ok && b.Kind == vm.AdapterBlob && p.ending != jumpedOut && c.isCompiled(to.pc) {
				to.sp, ok = sender.n, sender.known // the adapter has made room below its caller
			}
			best, found = to, ok && c.plausible(to.pc)
		case b.NMethod == nil && p.ending == jumpedToSlot:
			best, ok = p.atHandler()
			found = ok && c.plausible(best.pc)
		case b.Kind == vm.CompiledBlob && from.pc >= b.FrameComplete:
			best, ok = p.above(p.sp().plus(b.FrameSize))
			found = ok && c.plausible(best.pc)
		}
	}
	// No path tells in a loop without a safepoint, nor in a stub that goes on to an
	// exception's handler. If the latter is at a call, it may have aligned SP.
	var slacks []process.Addr
	if b.NMethod != nil && b.FrameComplete != 0 && from.pc >= b.FrameComplete {
		slacks = []process.Addr{0}
	} else if b.NMethod == nil && !b.Deoptimizes() && c.plausible(from.pc) {
		slacks = []process.Addr{0, c.cpu.callSlack}
	}
	for _, slack := range slacks {
		if to, ok := from.above(from.sp().plus(b.FrameSize + slack)); !found && b.FrameSize > 0 && ok && c.plausible(to.pc) {
			best, found = to, true
		}
	}
	return best, 0, found
}

func (c *Code) isCompiled(pc process.Addr) bool {
	if !c.contains(pc) {
		return false
	}
	s, err := c.siteLocked(pc)
	return err == nil && (s.blob.NMethod != nil || s.barrier)
}
