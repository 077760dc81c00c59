package diff

import (
	"github.com/sonde-tools/sonde/internal/pattern"
)

// A filter holds the Only and Ignore patterns. The nil filter keeps everything.
type filter struct{ only, ignore pattern.Set }

func newFilter(only, ignore []string) (f *filter, err error) {
	if len(only)+len(ignore) == 0 {
		return nil, nil
	}
	f = new(filter)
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
	wanted := len(f.only) == 0
	for _, name := range names {
		if f.ignore.Match(file, name) {
			return false
		}
		wanted = wanted || f.only.Match(file, name)
	}
	return wanted
}

func (f *filter) ignoresFile(file string) bool { return f != nil && f.ignore.MatchFile(file) }
