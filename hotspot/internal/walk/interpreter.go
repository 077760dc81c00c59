package walk

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/hotspot/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
)

// A codeletShape says where, in a piece of the interpreter, RBP is not the
// frame pointer of the method being run.
type codeletShape struct {
	vm.Codelet
	code []byte
	// built is the address, in a method entry, from which RBP is the new frame's.
	built process.Addr
	// gone holds the stretches from a leave to the jump that ends the method.
	gone []process.Range
}

// frameStart is how generate_fixed_frame begins: push rax; push rbp; mov rbp, rsp.
const frameStart = "\x50\x55\x48\x8b\xec"

func (s *codeletShape) isEntry() bool { return strings.Contains(s.Name, "method entry point") }

// frameless reports whether there is no frame at pc: not yet, or no longer.
func (s *codeletShape) frameless(pc process.Addr) bool {
	return s.isEntry() && (s.built == 0 || pc < s.built) || slices.ContainsFunc(s.gone, func(r process.Range) bool { return r.Contains(pc) })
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
	if i := bytes.Index(s.code, []byte(frameStart)); i >= 0 && s.isEntry() {
		s.built = codelet.Code.Start + process.Addr(i+len(frameStart))
	}
	var in x86.Inst
	var left process.Addr
	for pc := codelet.Code.Start; pc < codelet.Code.End; {
		in.Scan(s.code[pc-codelet.Code.Start:])
		pc += process.Addr(in.Len)
		if in.Is(x86.Map1Byte, 0xc9) {
			left = pc
		} else if left != 0 && in.Flow == x86.IndirectJump {
			s.gone, left = append(s.gone, process.Range{Start: left, End: pc}), 0
		}
	}
	c.shapes[codelet.Code.Start] = s
	return s, nil
}

// outsideFrame finds the caller while the interpreter enters or leaves a method.
// On the way in, entering is set, and RBX has the method.
func (c *Code) outsideFrame(s *codeletShape, m machine) (to caller, entering bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	onWayIn := s.isEntry() && (s.built == 0 || m.pc < s.built)
	for p := range paths(m, s.Code.Start, s.code, func(pc process.Addr) bool { return pc == s.built }) {
		to, ok := p.atCall()
		sender, sp := p.regs[x86.R13], p.regs[x86.RSP]
		switch {
		case p.ending == arrived:
			to, ok = p.above(sp.plus(2 * word))
			to.sp, to.fpAt, ok = sender.n, 0, ok && sender.known
		case p.ending == jumpedToSlot && strings.Contains(s.Name, "exception"):
			to, ok = p.atHandler()
		case p.ending == jumpedToSlot:
			to.pc, to.sp, ok = p.target.n, sp.n, p.target.known && sp.known
		case onWayIn:
			to.sp, ok = sender.n, ok && sender.known
		}
		if ok && c.plausible(to.pc) {
			return to, p.ending == arrived, nil
		}
	}
	return caller{}, false, fmt.Errorf("the interpreter is between two frames at %v (%s)", m.pc, s.Name)
}
