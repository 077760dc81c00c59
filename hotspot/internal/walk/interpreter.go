package walk

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/process"
)

// A codeletShape says where, in a piece of the interpreter, the frame pointer
// is not that of the method being run.
type codeletShape struct {
	vm.Codelet
	code []byte
	// built is the address, in a method entry, from which it is the new frame's.
	built process.Addr
	// filled is where that frame has got its sender's SP, unless SP tells because the slots are pushed.
	filled process.Addr
	// gone holds the stretches from a leave to the jump that ends the method.
	gone []process.Range
	// nested holds those where it points to a frame record made for a call, such as a collector's barrier.
	nested []process.Range
}

func anyContains(ranges []process.Range, pc process.Addr) bool {
	return slices.ContainsFunc(ranges, func(r process.Range) bool { return r.Contains(pc) })
}

func (s *codeletShape) isEntry() bool { return strings.Contains(s.Name, "method entry point") }

// frameless reports whether there is no frame at pc: not yet, or no longer.
func (s *codeletShape) frameless(pc process.Addr) bool {
	return s.onWayIn(pc) || anyContains(s.gone, pc)
}

func (s *codeletShape) onWayIn(pc process.Addr) bool {
	return s.isEntry() && (s.built == 0 || pc < s.built)
}

func (c *Code) shape(codelet vm.Codelet) (s *codeletShape, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s = c.shapes[codelet.Code.Start]; s != nil {
		return s, nil
	}
	s = &codeletShape{Codelet: codelet}
	if err := c.r.Try(func() { s.code = c.r.Read(codelet.Code) }); err != nil {
		return nil, err
	}
	c.cpu.readShape(s)
	c.shapes[codelet.Code.Start] = s
	return s, nil
}

// outsideFrame finds the caller while the interpreter enters or leaves a method.
// On the way in, entering is set, and a register has the method.
func (c *Code) outsideFrame(s *codeletShape, m machine) (to caller, entering bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	onWayIn := s.onWayIn(m.pc)
	// A link register is left alone until the frame is built, so there is no need to look ahead.
	stays := c.cpu.hasLink && onWayIn && s.built != 0 && !anyContains(s.nested, m.pc)
	for p := range paths(m, s.Code.Start, s.code, func(pc process.Addr) bool { return stays || pc == s.built }) {
		to, ok := p.atCall()
		sender, sp := p.get(c.cpu.senderSP), p.sp()
		switch {
		case p.ending == arrived:
			if !stays {
				to, ok = p.above(p.fp().plus(2 * word))
			}
			to.sp, to.fpAt, ok = sender.n, 0, ok && sender.known
		case p.ending == jumpedToSlot && strings.Contains(s.Name, "exception"):
			to, ok = p.atHandler()
		case p.ending == jumpedToSlot && (!c.cpu.hasLink || c.plausible(p.target.n)):
			to.pc, to.sp, ok = p.target.n, sp.n, p.target.known && sp.known
		case onWayIn && p.ending != returned:
			to.sp, ok = sender.n, ok && sender.known
		}
		if ok && c.plausible(to.pc) {
			return to, p.ending == arrived, nil
		}
	}
	return caller{}, false, fmt.Errorf("the interpreter is between two frames at %v (%s)", m.pc, s.Name)
}
