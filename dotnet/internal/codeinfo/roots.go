package codeinfo

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A Place is a register, or a slot of the stack at an offset from one.
type Place struct {
	Kind     PlaceKind
	Register x86.Reg
	Offset   int32
}

// A PlaceKind says how to read a Place.
type PlaceKind uint8

// The kinds of place.
const (
	Elsewhere    PlaceKind = iota // in pieces, or behind a pointer
	InRegister                    // a general one
	InVector                      // a floating-point register, whose number is not kept
	FromRegister                  // at Offset from Register
	FromCaller                    // at Offset from the caller's stack pointer
)

// A Root is a place that the collector keeps up to date as objects move.
type Root struct {
	Place
	// Interior says that it may point into an object, or anywhere else.
	Interior bool
	// Untracked says that it is live throughout the method and its handlers.
	Untracked bool
}

// Roots lists the references that a frame has at an offset in its code, which is a return address
// unless it is exact. It reports false if no collection can happen there, so that only untracked ones are known.
func (g *GCInfo) Roots(offset uint32, exact bool) (roots []Root, known bool) {
	live, known := g.liveAt(offset)
	if before, ok := g.interruptibleLive(offset - 1); ok && !exact {
		// Versions differ on which side of a call's end they ask about.
		if after, ok := g.interruptibleLive(offset); ok {
			before = slices.DeleteFunc(before, func(slot int) bool { return !slices.Contains(after, slot) })
		}
		live, known = before, true
	}
	for i, s := range g.slots {
		if i >= g.tracked || slices.Contains(live, i) {
			roots = append(roots, Root{g.place(s), s.flags&1 != 0, i >= g.tracked})
		}
	}
	return roots, known
}

func (g *GCInfo) liveAt(offset uint32) ([]int, bool) {
	if i := slices.IndexFunc(g.safePoints, func(p safePoint) bool { return p.offset == offset }); i >= 0 {
		return g.safePoints[i].live, true
	}
	return g.interruptibleLive(offset)
}

// interruptibleLive replays the births and deaths of slots up to an offset, if that is in interruptible code.
func (g *GCInfo) interruptibleLive(offset uint32) (live []int, ok bool) {
	var before uint32 // interruptible bytes in earlier ranges
	for _, r := range g.ranges {
		if offset < r.start || offset >= r.end {
			before += r.end - r.start
			continue
		}
		state := make([]bool, g.tracked)
		for _, c := range g.changes {
			if c.offset <= before+offset-r.start {
				state[c.slot] = c.live
			}
		}
		for slot, isLive := range state {
			if isLive {
				live = append(live, slot)
			}
		}
		return live, true
	}
	return nil, false
}

func (g *GCInfo) place(s gcSlot) Place {
	const fromCaller, fromSP, fromFrame = 0, 1, 2 // GcStackSlotBase
	switch {
	case s.register:
		return generalPlace(InRegister, s.base, 0)
	case s.base == fromCaller:
		return Place{Kind: FromCaller, Offset: s.offset}
	case s.base == fromSP:
		return Place{FromRegister, x86.RSP, s.offset}
	case s.base == fromFrame:
		return generalPlace(FromRegister, g.frameRegister, s.offset)
	}
	return Place{}
}

func generalPlace(kind PlaceKind, register uint32, offset int32) Place {
	if register > uint32(x86.R15) {
		return Place{}
	}
	return Place{kind, x86.Reg(register), offset}
}
