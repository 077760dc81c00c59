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

	// If text is a name with a counter or a hash, these are what [Key] makes of it.
	key, variant string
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
		p := pattern{text: text, glob: g}
		if key, variant := Key(withPlainClones(text)); key != text {
			p.key, p.variant = key, variant
		}
		patterns = append(patterns, p)
	}
	return patterns, nil
}

// withPlainClones turns the demangler's "f(int) [clone .isra.0]" into "f(int).isra.0".
func withPlainClones(name string) string {
	if function, clones, ok := strings.Cut(name, " [clone "); ok {
		return function + strings.NewReplacer(" [clone ", "", "]", "").Replace(clones)
	}
	return name
}

// MatchText reports whether a pattern matches the whole of a text.
func (ps Set) MatchText(text string) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool { return p.text == text || p.glob != nil && p.glob.Match(text) })
}

// MatchFile reports whether a pattern matches a member's path or base name.
func (ps Set) MatchFile(file string) bool {
	return file != "" && (ps.MatchText(file) || ps.MatchText(path.Base(file)))
}

// Match reports whether a pattern matches a symbol, or the member that it is in.
// The symbol is tried as it is and as its [Key], so "f" matches "f.isra.0". A
// pattern's own counter may be another: "f.isra.1" matches that too, but not "f".
func (ps Set) Match(file, symbol string) bool {
	if len(ps) == 0 {
		return false
	}
	if ps.MatchFile(file) || ps.matchName(symbol) {
		return true
	}
	key, variant := Key(symbol)
	return key != symbol && ps.matchName(key) || slices.ContainsFunc(ps, func(p pattern) bool {
		return p.key != "" && p.variant == variant && (p.key == key || p.key == symbols.Demangle(key))
	})
}

// matchName tries a symbol, and its demangled name with and without the parameters.
func (ps Set) matchName(symbol string) bool {
	if symbol != "" && ps.MatchText(symbol) {
		return true
	}
	name := symbols.Demangle(symbol)
	if name != symbol && ps.MatchText(name) {
		return true
	}
	// The parameters start at some parenthesis: not that of "(anonymous
	// namespace)", nor of a Go method's receiver.
	for at := range len(name) {
		if at > 0 && name[at] == '(' && name[at-1] != '.' && ps.MatchText(name[:at]) {
			return true
		}
	}
	return false
}
