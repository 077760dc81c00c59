//go:build amd64 || arm64

package probe

import (
	"bytes"
	"slices"

	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/probe/internal/plan"
	"github.com/sonde-tools/sonde/process"
)

// A text is a copy of the pages of code that some patches lie in.
type text struct {
	halt  *inject.Halt
	pages map[uint64][]byte // each runs on into the pages that follow it
}

func pageOf(addr uint64) uint64 { return addr &^ (plan.PageSize - 1) }

// runs calls fn for each run of adjacent pages that hold the patches.
func runs(patches []arena.Patch, fn func(start, size uint64)) {
	var pages []uint64
	for i := range patches {
		if page := pageOf(patches[i].Addr); len(pages) == 0 || pages[len(pages)-1] != page {
			pages = append(pages, page)
		}
	}
	slices.Sort(pages)
	for pages = slices.Compact(pages); len(pages) > 0; {
		n := 1
		for n < len(pages) && pages[n] == pages[n-1]+plan.PageSize {
			n++
		}
		fn(pages[0], uint64(n)*plan.PageSize)
		pages = pages[n:]
	}
}

// readText leaves out what is no longer code, as after dlclose.
func readText(h *inject.Halt, patches []arena.Patch) *text {
	t := &text{h, map[uint64][]byte{}}
	inCode := slices.DeleteFunc(slices.Clone(patches), func(p arena.Patch) bool {
		m := h.Live.MappingAt(process.Addr(p.Addr))
		return m == nil || !m.Executable
	})
	runs(inCode, func(start, size uint64) {
		if data := make([]byte, size); h.Read(data, start) == nil {
			for offset := uint64(0); offset < size; offset += plan.PageSize {
				t.pages[start+offset] = data[offset:]
			}
		}
	})
	return t
}

func (t *text) at(addr uint64) []byte {
	if page := t.pages[pageOf(addr)]; page != nil {
		return page[addr%plan.PageSize:]
	}
	return nil
}

func (t *text) isOriginal(p arena.Patch) bool { return bytes.HasPrefix(t.at(p.Addr), p.Old[:p.Len]) }

func (t *text) isPatched(p arena.Patch) bool {
	if !bytes.HasPrefix(t.at(p.Addr), p.New[:p.Len]) {
		return false
	}
	// Two bytes could be chance, in other code that has taken the module's place.
	return p.Len != plan.ShortJumpLen || bytes.HasPrefix(t.at(p.Addr+plan.ShortJumpLen+uint64(int8(p.New[1]))), []byte{0xe9})
}

// apply commits the patches phase by phase, or with undo takes them back in reverse.
//
// On arm64 it relies on three things that no emulator shows. A write through /proc/PID/mem cleans
// and invalidates every core's caches for a mapping that is executable (copy_to_user_page, in
// arch/arm64/mm/flush.c). No thread runs the code meanwhile, so Arm's short list of instructions
// that may be changed under a running core does not apply. And no core keeps a stale instruction:
// a return from the kernel synchronizes as isb does, and a thread that spins at a gate sees it
// lifted only after this, and fetches in order with respect to such writes (Simner and others,
// "ARMv8-A system semantics: instruction fetch in relaxed architectures", MP.FF+cachesync+fpo).
func (t *text) apply(patches []arena.Patch, undo bool) error {
	var phases [][]arena.Patch
	for _, p := range patches {
		for int(p.Phase) >= len(phases) {
			phases = append(phases, nil)
		}
		phases[p.Phase] = append(phases[p.Phase], p)
	}
	if undo {
		slices.Reverse(phases)
	}
	for _, phase := range phases {
		for i := range phase {
			if p := &phase[i]; undo {
				copy(t.at(p.Addr), p.Old[:p.Len])
			} else {
				copy(t.at(p.Addr), p.New[:p.Len])
			}
		}
		runs(phase, func(start, size uint64) { t.halt.Write(t.pages[start][:size], start) })
	}
	return t.halt.Commit()
}

// redirect moves every thread that is at one of some instructions, or that a signal handler will return to one.
func redirect(h *inject.Halt, interruptions []inject.Interruption, all []arena.Move) error {
	moves := map[uint64]uint64{}
	for _, t := range h.Threads {
		moves[t.PC] = 0
	}
	for _, i := range interruptions {
		moves[i.PC] = 0
	}
	for _, m := range all {
		if _, wanted := moves[m.From]; wanted {
			moves[m.From] = m.To
		}
	}
	for i, t := range h.Threads {
		if to := moves[t.PC]; to != 0 {
			if err := h.Move(&h.Threads[i], to); err != nil {
				return err
			}
		}
	}
	for i := range interruptions {
		if to := moves[interruptions[i].PC]; to != 0 {
			h.Redirect(interruptions[i], to)
			interruptions[i].PC = to
		}
	}
	return nil
}
