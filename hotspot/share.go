package hotspot

import (
	"slices"

	"github.com/sonde-tools/sonde/stack"
)

// sharedStacks holds one copy of each stack of the parked virtual threads, of which
// there are often very many in a few places. The key is a hash of PCs and lines.
type sharedStacks map[uint64][]stack.Frame

// keep returns a copy of frames. Unless s is nil, other threads may have it too.
func (s sharedStacks) keep(frames []stack.Frame) []stack.Frame {
	if s == nil {
		return slices.Clone(frames)
	}
	const prime = 1099511628211
	var hash uint64
	for i := range frames {
		f := &frames[i]
		f.Thread, f.SP, f.FP, f.HasFP = nil, 0, 0, false
		hash = ((hash^uint64(f.PC.Addr()))*prime ^ uint64(f.Line)) * prime
	}
	if !slices.EqualFunc(s[hash], frames, sameCall) {
		s[hash] = slices.Clip(slices.Clone(frames))
	}
	return s[hash]
}

// sameCall cannot go by the PC alone, which all interpreted methods have in common.
func sameCall(a, b stack.Frame) bool {
	return a.PC == b.PC && a.Function == b.Function && a.Signature == b.Signature && a.File == b.File && a.Line == b.Line &&
		a.Tier == b.Tier && a.Note == b.Note
}
