package golang

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// offerVars gives scopes to the frames that were just described at the cursor.
func (s *stepper) offerVars(c *stack.Cursor, frames []stack.Frame) {
	at := s.current
	if s.call = nil; c.Synthesized || s.byChain { // a chain has no stack pointers
		return
	}
	s.call = s.vars.Enter(c, at.module.Module, frames, nil)
	if !at.pc.IsExact() { // only a call has stack maps
		s.call.LivePointers = at.livePointers
	}
}

// findLivePointers returns where the collector looks for pointers in the site's frame, as offsets from its CFA.
func (at *site) findLivePointers(a *arch.Arch) (offsets []int64) {
	addr := at.module.FileAddr(at.pc.Lookup())
	f, _ := at.module.table.Find(addr)
	index := 0
	for run := range f.PCData(pclntab.PCDataStackMap) {
		if run.Start <= addr && addr < run.End {
			index = max(int(run.Value), 0)
		}
	}
	// Locals end below the saved frame pointer, and on x86-64 the return address. arm64 has that below the arguments.
	localsEnd, arguments := int64(-16), int64(0)
	if a == arch.ARM64 {
		localsEnd, arguments = -8, 8
	}
	add := func(maps pclntab.StackMaps, start int64) {
		for bit := range maps.Bits {
			if index < maps.Count && maps.Data[index*((maps.Bits+7)/8)+bit/8]>>(bit%8)&1 != 0 {
				offsets = append(offsets, start+8*int64(bit))
			}
		}
	}
	if maps, ok := f.StackMaps(pclntab.FuncDataLocalMaps); ok && maps.Count > 0 {
		add(maps, localsEnd-8*int64(maps.Bits))
	}
	if maps, ok := f.StackMaps(pclntab.FuncDataArgumentMaps); ok && maps.Count > 0 {
		add(maps, arguments)
	}
	return slices.Clip(offsets)
}
