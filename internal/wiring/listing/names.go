package listing

import (
	"sync/atomic"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// Names demangles each of a source's symbols once. It is safe for concurrent use.
type Names struct {
	symbols []code.Symbol
	cache   []atomic.Pointer[string]
}

// NewNames returns the names of s.
func NewNames(s *code.Source) *Names {
	return &Names{s.Symbols, make([]atomic.Pointer[string], len(s.Symbols))}
}

// Of returns the demangled name of a symbol.
func (n *Names) Of(i int) string {
	name := n.cache[i].Load()
	if name == nil {
		name = new(symbols.Demangle(n.symbols[i].Name))
		n.cache[i].Store(name)
	}
	return *name
}
