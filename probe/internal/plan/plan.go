// Package plan decides which instructions of a function give way to jumps.
//
// A probe displaces a window: a run of whole instructions that its trampoline then
// executes. On arm64 that is nearly always one. On x86-64 a jump takes five bytes,
// and most sites are shorter. That is safe only if nothing can land inside the
// window. A direct branch that does is displaced too, and aimed at the copy. Any
// other way in (a return address, a jump table, a landing pad, another function)
// must be a window's first byte.
//
// Everything here is read from the module's file, at its own addresses, so a
// plan can be made before the loader has relocated anything.
package plan

import (
	"errors"
	"fmt"
	"sync"

	"github.com/sonde-tools/sonde/internal/isa"
)

// PageSize is a unit that the kernel writes whole, even if the writer is killed. Its pages may be larger.
const PageSize = 4096

// A Function is the plan for one function.
type Function struct {
	// Parts are its hot code and any cold parts.
	Parts []Part
	// Windows are in no order, but that the first one that is not Kept holds the entry.
	Windows []Window
	// Untimed says why the exits are not probed, though that was asked for.
	Untimed string
}

// A Part is a stretch of a function's code.
type Part struct {
	Addr uint64
	Code []byte
}

// A Window is a run of displaced instructions.
type Window struct {
	// Insts are those that can run. Dead padding is left out.
	Insts      []Inst
	Start, End uint64
	// Hop is not zero if the window has room only for a short jump. That leads
	// here, to a long jump in the spare bytes of another window.
	Hop uint64
	// Phase orders the writes: lower phases first, and in reverse to undo them.
	// The function runs correctly after any number of pages of any phase.
	Phase, HopPhase uint8
	// ForEntry says that the entry probe needs the window.
	ForEntry bool
	// Kept says that the original stays as it is. The copy serves only the displaced branches that lead there.
	Kept bool
}

// An Inst is one instruction of a function.
type Inst struct {
	Addr uint64
	Code []byte
	Flow isa.Flow
	// Exit marks a return or a tail jump that is to be probed.
	Exit bool
}

// End is the address after the instruction.
func (in *Inst) End() uint64 { return in.Addr + uint64(len(in.Code)) }

// bodies keeps the room for instructions from one function to the next.
var bodies = sync.Pool{New: func() any { return new(body) }}

// Plan makes the plan for the function at start, with or without its exits. A
// size of 0 is looked up. The error completes "cannot trace f: ".
func (m *Module) Plan(start, size uint64, exits bool) (*Function, error) {
	b := bodies.Get().(*body)
	defer bodies.Put(b)
	err := b.read(m, start, size)
	if err != nil {
		return nil, err
	}
	l := layout{body: b}
	if err := m.machine.coverEntry(&l); err != nil {
		return nil, err
	}
	f := &Function{Parts: b.parts}
	if exits {
		timed := l.clone()
		if err = timed.coverExits(); err == nil {
			if f.Windows, err = timed.finish(true); err == nil {
				return f, nil
			}
		}
		f.Untimed = err.Error()
	}
	f.Windows, err = l.finish(false)
	return f, err
}

// coverLoops finishes the entry, given the instruction that its jump starts at. A loop
// back to there, or to before it, is not a call, so it must pass the probe by.
func (l *layout) coverLoops(head int) error {
	for i := range head + 1 {
		for jumper := range l.body.jumpers(i) {
			if !l.cover(jumper) {
				return fmt.Errorf("it is jumped into at +%d by a loop that cannot be told from a call", l.body.insts[i].Addr-l.body.start())
			}
		}
	}
	for i := range l.windows {
		l.windows[i].forEntry = true
	}
	return nil
}

func (l *layout) coverExits() error {
	b := l.body
	if b.opaque != "" {
		return errors.New(b.opaque)
	}
	var tight []int
	for i := range b.insts {
		if b.insts[i].Exit && !l.cover(i) {
			tight = append(tight, i)
		}
	}
	for _, i := range tight {
		if !l.coverWithHop(i) {
			return fmt.Errorf("its exit at %+#x has no room for a jump", int64(b.insts[i].Addr-b.start()))
		}
	}
	return nil
}

func crossesPage(addr, size uint64) bool { return addr/PageSize != (addr+size-1)/PageSize }

// CodeAt returns the function's code from an address in one of its parts.
func (f *Function) CodeAt(addr uint64) []byte { return codeAt(f.Parts, addr) }

func codeAt(parts []Part, addr uint64) []byte {
	for _, p := range parts {
		if offset := addr - p.Addr; offset < uint64(len(p.Code)) {
			return p.Code[offset:]
		}
	}
	return nil
}
