package listing

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gobwas/glob"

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

// Patterns select symbols by name, or by the file that they are in.
type Patterns []pattern

type pattern struct {
	text string
	glob *glob.Pattern // nil if text is no glob, as operator[] is not
}

// Compile reads globs. Each also matches the name that it spells, since names
// hold brackets and stars of their own.
func Compile(globs []string) (Patterns, error) {
	var patterns Patterns
	for _, text := range globs {
		g, err := glob.Compile(text)
		if err != nil && !strings.Contains(text, "]") && !strings.Contains(text, "}") {
			return nil, fmt.Errorf("bad pattern %q: %w", text, err)
		}
		patterns = append(patterns, pattern{text, g})
	}
	return patterns, nil
}

func (ps Patterns) matchText(text string) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool { return p.text == text || p.glob != nil && p.glob.Match(text) })
}

// MatchFile reports whether a pattern matches a member's path or base name.
func (ps Patterns) MatchFile(file string) bool {
	return file != "" && (ps.matchText(file) || ps.matchText(path.Base(file)))
}

// Match reports whether a pattern matches a symbol, its demangled name with or
// without the parameters, or the member that it is in.
func (ps Patterns) Match(file, symbol string) bool {
	if len(ps) == 0 {
		return false
	}
	if symbol != "" && ps.matchText(symbol) || ps.MatchFile(file) {
		return true
	}
	name := symbols.Demangle(symbol)
	if name != symbol && ps.matchText(name) {
		return true
	}
	// The parameters start at some parenthesis: not that of "(anonymous
	// namespace)", nor of a Go method's receiver.
	for at := range len(name) {
		if at > 0 && name[at] == '(' && name[at-1] != '.' && ps.matchText(name[:at]) {
			return true
		}
	}
	return false
}
