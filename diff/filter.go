package diff

import (
	"strings"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/pattern"
)

// A filter holds the Only and Ignore patterns. The nil filter keeps everything.
type filter struct {
	only, ignore pattern.Set

	uses []use // of each of only
}

// A use is what a pattern has been seen to match.
type use struct {
	// likePath is false for "parse*", which is no less about functions for matching parse.txt.
	likePath     bool
	file, symbol atomic.Bool
}

func newFilter(only, ignore []string) (f *filter, err error) {
	if len(only)+len(ignore) == 0 {
		return nil, nil
	}
	f = &filter{uses: make([]use, len(only))}
	for i, text := range only {
		f.uses[i].likePath = strings.Contains(text, "/") || !strings.HasSuffix(text, "*")
	}
	if f.only, err = pattern.Compile(only); err == nil {
		f.ignore, err = pattern.Compile(ignore)
	}
	return f, err
}

// keeps reports whether a symbol, under any of its names, is to be compared.
func (f *filter) keeps(file string, names ...string) bool {
	if f == nil {
		return true
	}
	wanted := len(f.only) == 0 || f.only.MatchFile(file)
	for _, name := range names {
		if f.ignore.Match(file, name) {
			return false
		}
		for i := range f.only {
			if f.only[i:i+1].Match("", name) {
				wanted = true
				f.uses[i].symbol.Store(true)
			}
		}
	}
	return wanted
}

func (f *filter) ignoresFile(file string) bool { return f != nil && f.ignore.MatchFile(file) }

// noteFile records which patterns match a member.
func (f *filter) noteFile(file string) {
	for i := 0; f != nil && i < len(f.only); i++ {
		if f.only[i : i+1].MatchFile(file) {
			f.uses[i].file.Store(true)
		}
	}
}

// namesOnlyFiles reports whether each of Only has turned out to be the path of
// some member, and the name of no symbol.
func (f *filter) namesOnlyFiles() bool {
	if f == nil || len(f.only) == 0 {
		return false
	}
	for i := range f.uses {
		if u := &f.uses[i]; !u.likePath || !u.file.Load() || u.symbol.Load() {
			return false
		}
	}
	return true
}
