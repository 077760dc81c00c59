package walk

import (
	"fmt"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/v8/internal/vm"
)

// An interrupted thread may be in code that has no frame just then, and V8's code has no unwind
// tables. What the code does next tells: it makes a frame or returns, or else it leaves one.

// A verdict is what an instruction shows of the code before it.
type verdict uint8

const (
	undecided verdict = iota
	hasFrame
	hasNoFrame
	// jumpsAway is a tail call, which has no frame, unless it is a switch.
	jumpsAway
	deadEnd
)

// A route is one way ahead through the code.
type route struct {
	pc process.Addr
	// branch is where the last instruction may go instead, or 0.
	branch process.Addr
	// top is where the word is now, that will be on top of the stack at pc. On arm64 it is the link register.
	top home
	// The rest is for x86-64. sp is the distance from the present SP; popped is the last register that was popped, and from where.
	sp         home
	popped     arch.Reg
	poppedFrom home
}

// A home is where a word is kept.
type home struct {
	in     container
	reg    arch.Reg
	offset int64 // from SP
}

type container uint8

const (
	nowhere container = iota
	onStack
	inRegister
)

// A machine is what the search needs of an instruction set.
type machine struct {
	start route
	// advance moves a route past its next instruction.
	advance    func(r *route, code []byte, in *site) verdict
	endsInCall func(code []byte) bool
}

func machineOf(a *arch.Arch) machine {
	if a == arch.ARM64 {
		return machineARM64()
	}
	return machineAMD64()
}

// framelessCaller returns nil if the code has a frame.
func (s *stepper) framelessCaller(c *stack.Cursor, in *site) *caller {
	m := machineOf(c.Arch)
	found, top := s.lookAhead(m, c.PC.Addr(), in)
	if found == undecided && c.Arch == arch.AMD64 && in.code != nil && in.code.Kind == vm.Baseline && s.precedesFirstCall(c.PC.Addr(), in) {
		found, top = hasNoFrame, m.start.top
	}
	if found != hasNoFrame && found != jumpsAway {
		return nil
	}
	if c.Arch == arch.ARM64 && in.isEntry() {
		return &caller{err: fmt.Errorf("%s is saving or restoring its caller's registers", in.builtin)}
	}
	if to := s.callerAt(c, m, top); to != nil || found == jumpsAway {
		return to
	}
	// The code is moving its arguments, by an amount that depends on data.
	const farthest = 256
	fp, _ := c.FP()
	for offset := int64(0); offset < 8*farthest && c.SP()+process.Addr(offset) < fp; offset += 8 {
		if to := s.callerAt(c, m, home{in: onStack, offset: offset}); to != nil {
			to.foundBy = "stack scan"
			return to
		}
	}
	return &caller{err: fmt.Errorf("the code at %v has no frame, and its return address was not found", c.PC.Addr())}
}

// lookAhead tries the routes from an instruction until one decides.
func (s *stepper) lookAhead(m machine, pc process.Addr, in *site) (found verdict, top home) {
	const mostInstructions, longestInstruction = 400, 16
	m.start.pc = pc
	routes, seen := []route{m.start}, map[process.Addr]bool{}
	for len(routes) > 0 && len(seen) < mostInstructions {
		r := routes[len(routes)-1]
		routes = routes[:len(routes)-1]
		code := s.heap.Bytes(r.pc, longestInstruction)
		if seen[r.pc] || !in.Contains(r.pc) || code == nil {
			continue
		}
		seen[r.pc], r.branch = true, 0
		switch v := m.advance(&r, code, in); v {
		case hasFrame, hasNoFrame:
			return v, r.top
		case jumpsAway:
			if found == undecided && in.builtin != "" {
				found, top = v, r.top
			}
		case undecided:
			if r.branch != 0 {
				other := r
				other.pc = r.branch
				routes = append(routes, other)
			}
			routes = append(routes, r)
		}
	}
	return found, top
}

// callerAt returns nil unless a return address is kept there.
func (s *stepper) callerAt(c *stack.Cursor, m machine, at home) *caller {
	to := &caller{sp: c.SP(), foundBy: "code analysis"}
	switch {
	case at.in == inRegister:
		value, _ := c.Regs.Get(at.reg)
		to.pc = process.Addr(value) &^ s.target.PointerMask
	case at.in == onStack && at.offset >= 0:
		r := process.Reader{Memory: c.Stack}
		to.sp += process.Addr(at.offset) + 8
		to.pc = r.Pointer(to.sp - 8)
	}
	const longestCall = 8
	if !s.target.MappingAt(to.pc).MayHoldCode() || !m.endsInCall(s.heap.Bytes(to.pc-longestCall, longestCall)) {
		return nil
	}
	return to
}
