// Package pattern selects symbols and files by the globs that a user gives.
package pattern

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/sonde-tools/sonde/internal/symbols"
)

// A Set of patterns selects symbols by name, or by the file that they are in.
type Set []pattern

type pattern struct {
	text string
	glob *glob.Pattern // nil if text is no glob, as operator[] is not
}

// Compile reads globs. Each also matches the name that it spells, since names
// hold brackets and stars of their own.
func Compile(globs []string) (Set, error) {
	var patterns Set
	for _, text := range globs {
		g, err := glob.Compile(text)
		if err != nil && !strings.Contains(text, "]") && !strings.Contains(text, "}") {
			return nil, fmt.Errorf("bad pattern %q: %w", text, err)
		}
		patterns = append(patterns, pattern{text, g})
	}
	return patterns, nil
}

func (ps Set) matchText(text string) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool { return p.text == text || p.glob != nil && p.glob.Match(text) })
}

// MatchFile reports whether a pattern matches a member's path or base name.
func (ps Set) MatchFile(file string) bool {
	return file != "" && (ps.matchText(file) || ps.matchText(path.Base(file)))
}

// Match reports whether a pattern matches a symbol, its demangled name with or
// without the parameters, or the member that it is in.
func (ps Set) Match(file, symbol string) bool {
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
