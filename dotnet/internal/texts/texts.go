// Package texts makes many short strings with few allocations.
package texts

import "strings"

// A Store cuts strings out of shared chunks. The strings are ordinary ones, and
// each keeps its chunk alive. The zero Store is ready, and is for one goroutine.
type Store struct {
	chunk strings.Builder
	cells []string
}

// Add returns a copy of text.
func (s *Store) Add(text []byte) string {
	const chunkSize = 4 << 10
	if s.chunk.Cap()-s.chunk.Len() < len(text) {
		if len(text) > chunkSize/8 {
			return string(text)
		}
		s.chunk.Reset()
		s.chunk.Grow(chunkSize)
	}
	start := s.chunk.Len()
	s.chunk.Write(text)
	return s.chunk.String()[start:]
}

// New returns a pointer to a copy of text.
func (s *Store) New(text []byte) *string {
	if len(s.cells) == 0 {
		s.cells = make([]string, 32)
	}
	cell := &s.cells[0]
	*cell, s.cells = s.Add(text), s.cells[1:]
	return cell
}
