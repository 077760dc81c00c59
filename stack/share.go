package stack

import (
	"slices"
	"sync"
)

// sharedFrames holds one copy of each deep stack, so that a pool of threads that
// all went down the same way takes the memory of one.
type sharedFrames struct {
	mu     sync.Mutex
	stacks map[uint64][]Frame // by a hash of their PCs
}

// share gives a thread the copy of its frames, if they are many and all come from files.
// A runtime may have more to say of other frames, such as the locks that they hold.
func (s *sharedFrames) share(t *Thread) {
	const fewest, prime = 1024, 1099511628211
	if len(t.Frames) < fewest || t.Signal != nil { // a crash is explained from its stack pointers
		return
	}
	var hash uint64
	for i := range t.Frames {
		if t.Frames[i].Module == nil {
			return
		}
		hash = (hash ^ uint64(t.Frames[i].PC.addr)) * prime
	}
	for i := range t.Frames {
		f := &t.Frames[i]
		f.Thread, f.SP, f.FP, f.HasFP = nil, 0, 0, false
	}
	s.mu.Lock()
	first := s.stacks[hash]
	if first == nil {
		if s.stacks == nil {
			s.stacks = map[uint64][]Frame{}
		}
		s.stacks[hash] = t.Frames
	}
	s.mu.Unlock()
	if slices.EqualFunc(first, t.Frames, func(a, b Frame) bool { return a.PC == b.PC && a.FoundBy == b.FoundBy && a.Note == b.Note }) {
		t.Frames = first
	}
}
