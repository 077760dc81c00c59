package process

import "sync"

// spareCopies are the buffers of copies that are no longer needed, by size. To use one again
// saves its page faults, which cost more than the copy. Threads in the same calls need the same size.
type spareCopies struct {
	mu     sync.Mutex
	bySize map[uint64][][]byte
	bytes  uint64
}

func (s *spareCopies) put(data []byte) {
	const most = 8 << 20
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySize == nil || s.bytes > most {
		s.bySize, s.bytes = map[uint64][][]byte{}, 0
	}
	size := uint64(len(data))
	s.bySize[size], s.bytes = append(s.bySize[size], data), s.bytes+size
}

// take returns nil if there is none.
func (s *spareCopies) take(size uint64) (data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if spare := s.bySize[size]; len(spare) > 0 {
		last := len(spare) - 1
		data, spare[last] = spare[last], nil
		s.bySize[size], s.bytes = spare[:last], s.bytes-size
	}
	return data
}
