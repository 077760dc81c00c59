package probe

import (
	"errors"
	"slices"

	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// Present reports whether a process or a core has the mappings of a trace.
func Present(target *process.Target) bool {
	return slices.ContainsFunc(target.Mappings(), func(m process.Mapping) bool { return arena.Owns(m.Path) })
}

// NewRuntime returns the runtime that walks through the trampolines of any
// trace of the target. A stack that is inside one shows a trampoline frame, and
// then the instrumented function as a synthesized frame.
func NewRuntime(target *process.Target) stack.Runtime { return &trampolines{target: target} }

type trampolines struct {
	target *process.Target
	arenas []mapped
	hops   map[process.Addr]*arena.Patch
}

// mapped is an arena in a process.
type mapped struct {
	process.Range
	trace string // the path that all mappings of its trace have
	*arena.Description
}

// readArenas reads the arenas that are in use, but for those already known.
func readArenas(target *process.Target, known []mapped) (arenas []mapped, err error) {
	for _, m := range target.Mappings() {
		if !m.Executable || !arena.Owns(m.Path) {
			continue
		}
		if i := slices.IndexFunc(known, func(k mapped) bool { return k.Range == m.Range && k.trace == m.Path }); i >= 0 {
			arenas = append(arenas, known[i])
		} else if d, fault := arena.Read(target.Arch, target.NewCache(), m.Range); fault == nil {
			arenas = append(arenas, mapped{m.Range, m.Path, d})
		} else if !errors.Is(fault, arena.ErrUnused) {
			err = fault
		}
	}
	return arenas, err
}

func arenaAt(arenas []mapped, pc uint64) *mapped {
	if i := slices.IndexFunc(arenas, func(a mapped) bool { return a.Contains(process.Addr(pc)) }); i >= 0 {
		return &arenas[i]
	}
	return nil
}

func (t *trampolines) Prepare() error {
	arenas, err := readArenas(t.target, t.arenas)
	if err != nil {
		t.target.Warnf("%v", err)
	}
	if slices.Equal(arenas, t.arenas) {
		return nil
	}
	t.arenas, t.hops = arenas, map[process.Addr]*arena.Patch{}
	for _, a := range arenas {
		for i := range a.Patches {
			if p := &a.Patches[i]; p.Hop {
				t.hops[process.Addr(p.Addr)] = p
			}
		}
	}
	return nil
}

func (t *trampolines) Stepper(snapshot *process.Snapshot, _ *stack.Thread) stack.Stepper {
	if len(t.arenas) == 0 {
		return nil
	}
	return &stepper{trampolines: t, memory: snapshot.Memory}
}

type stepper struct {
	*trampolines
	memory process.Memory
	// The way out of the frame that was last owned.
	way arena.Way
	err error
}

func (s *stepper) Owns(c *stack.Cursor) bool {
	pc := uint64(c.PC.Addr())
	// A hop stands in for the trampoline's first instruction. It lies in displaced code, whose unwind rules are not its own.
	if hop := s.hops[c.PC.Addr()]; hop != nil && c.PC.IsExact() && !c.Synthesized {
		if r := (process.Reader{Memory: s.memory}); slices.Equal(r.Bytes(c.PC.Addr(), len(hop.New)), hop.New[:]) {
			pc = hop.Target()
		}
	}
	a := arenaAt(s.arenas, pc)
	if a == nil {
		return false
	}
	s.way, s.err = a.Leave(pc, uint64(c.SP()), c.Stack)
	return true
}

func (s *stepper) Describe(c *stack.Cursor, frames []stack.Frame) []stack.Frame {
	frame := c.Frame()
	frame.Runtime = "native"
	if s.err == nil {
		frame.Kind, frame.Point = stack.Trampoline, &stack.Point{Function: s.way.Function, At: "entry"}
		if s.way.Exit {
			frame.Point.At = "exit"
		}
	}
	return append(frames, frame)
}

func (s *stepper) Step(c *stack.Cursor) error {
	if s.err != nil {
		return s.err
	}
	for _, saved := range s.way.Saved {
		if saved.FlagMask == 0 {
			c.Regs.Set(saved.Reg, saved.Value)
		}
	}
	c.Regs.Set(c.Arch.SP, s.way.SP)
	c.PC, c.Synthesized = stack.Exact(process.Addr(s.way.PC)), true
	return nil
}
