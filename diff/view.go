package diff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// commonVersion returns the version that both sources can be described in.
func commonVersion(a, b *code.Source) code.Version {
	return min(cmp.Or(a.Version, code.Latest), cmp.Or(b.Version, code.Latest))
}

// level returns two sources as the poorer of them allows both to be seen.
// What it opens is closed with r.
func level(r *Result, a, b *code.Source) (_, _ *code.Source, err error) {
	view := code.View{Version: commonVersion(a, b)}
	sources := [2]*code.Source{a, b}
	for i, s := range sources {
		if view.Version.Has(cmp.Or(s.Version, code.Latest)) {
			continue
		}
		if s.Reread != nil {
			if sources[i], err = s.Reread(view); err != nil {
				return nil, nil, err
			}
			sources[i].Name = s.Name
			r.open = append(r.open, sources[i])
		}
		sources[i] = asOf(sources[i], view.Version)
	}
	return sources[0], sources[1], nil
}

// asOf returns s without the facts that came after a version.
func asOf(s *code.Source, version code.Version) *code.Source {
	isLater := func(fact code.Fact) bool { return !version.Has(fact.Since) }
	older := *s
	older.Version = version
	older.Loader = func(i int, want code.Facets, f *code.Function) error {
		err := s.Loader(i, want, f)
		if slices.ContainsFunc(f.Facts, isLater) {
			f.Facts = slices.DeleteFunc(slices.Clone(f.Facts), isLater) // the loader may keep its own
		}
		return err
	}
	return &older
}

// warnIfOld says what an old snapshot cannot check.
func (r *Result) warnIfOld(s *code.Source) {
	if !s.Version.Has(code.Version2) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s is a version 1 snapshot, so alignment, the order of tables, constructors and members, "+
			"which addresses are equal, and the modes of files are not checked; take a new snapshot to check them", s.Name))
	}
}
