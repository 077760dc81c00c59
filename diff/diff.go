// Package diff compares compiled code. It is quiet about what only moved, and
// doubt never reads as "same".
//
// [Sources] compares two programs, and [Functions] two functions built in
// memory. Both read the model of package code and know no file format.
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/permute"
)

// Options say what to compare.
type Options struct {
	// Facets decide the verdict. Zero means code.Behaviour.
	Facets code.Facets

	// Only and Ignore are globs. What matches none of Only, if there are any,
	// or one of Ignore, is left out. A glob is tried against the symbol, its
	// demangled name with and without parameters, and the member it is in.
	Only, Ignore []string

	// MaxGrowth, if set, is the percentage by which the selected functions may
	// grow in all. [Result.Passes] then allows any other change.
	MaxGrowth *float64

	// IgnoreLineNumbers lets the changes pass that are [Change.OnlyLines]. They are still listed.
	IgnoreLineNumbers bool

	// Details keeps what [Change.Detail] needs until the result is closed.
	Details bool

	// Assembler is the path of iga64, for the details of Intel GPU code. If it is
	// empty, PATH is searched.
	Assembler string
}

// Sources compares two sources. It is an error if they are for different
// architectures, or if there was nothing to compare.
func Sources(a, b *code.Source, options Options) (*Result, error) {
	filter, err := newFilter(options.Only, options.Ignore)
	if err != nil {
		return nil, err
	}
	if err := checkComparable(a, b); err != nil {
		return nil, err
	}
	options.Facets = cmp.Or(options.Facets, code.Behaviour)
	j := &job{facets: options.Facets, filter: filter, details: options.Details, assembler: options.Assembler}
	r := &Result{NameA: a.Name, NameB: b.Name, Options: options}
	j.readsAll = options.MaxGrowth != nil || len(options.Only) > 0
	j.isOld = commonVersion(a, b) != code.Latest
	err = j.compare(r, "", a, b)
	j.reportUnread(r)
	if err == nil && r.Same+r.SameData+r.SameFiles+len(r.Functions)+len(r.Data) == 0 {
		err = nothingCompared(r, filter)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	sortChanges(r.Functions)
	sortChanges(r.Data)
	return r, nil
}

// A job is what every part of one comparison shares.
type job struct {
	assembler string
	facets    code.Facets
	filter    *filter
	details   bool
	readsAll  bool // even files whose bytes are equal, for their sizes or names
	isOld     bool // one side is an old snapshot, so that its members need no warning of their own
}

// compare adds to r the comparison of two sources, which are the member called file.
func (j *job) compare(r *Result, file string, a, b *code.Source) error {
	for _, s := range [2]*code.Source{a, b} {
		if file == "" || !j.isOld {
			r.warnIfOld(s)
		}
		for _, skip := range s.Skipped {
			skip.File = joinPath(file, skip.File)
			skip.Harmless = skip.Harmless || s.Partial
			j.skip(r, skip)
		}
		for _, warning := range s.Warnings {
			r.warn(warning)
		}
	}
	r.Skipped = distinct(r.Skipped)
	if a.Unread != nil || b.Unread != nil {
		return j.compareUnread(r, file, a, b)
	}
	if err := j.compareSymbols(r, file, a, b); err != nil {
		return err
	}
	if len(a.Members) > 0 && len(b.Members) > 0 && len(a.Symbols)+len(b.Symbols) == 0 {
		leveledA, leveledB, unlike, err := level(r, a, b)
		if err != nil {
			return err
		}
		if unlike != 0 {
			j.skip(r, code.Skip{File: file, Reason: "a version 1 snapshot did not unpack this package; compare it with the package itself"})
			return nil
		}
		a, b = leveledA, leveledB
	}
	return j.compareMembers(r, file, a.Members, b.Members)
}

func (j *job) skip(r *Result, skip code.Skip) {
	// A whole file may hold what Only asks for, so it stays unless it is ignored.
	if skip.Name != "" && !j.filter.keeps(skip.File, skip.Name) || j.filter.ignoresFile(skip.File) {
		return
	}
	r.Skipped = append(r.Skipped, skip)
	r.Incomplete = r.Incomplete || !skip.Harmless
}

func checkComparable(a, b *code.Source) error {
	if a.Arch != b.Arch && a.Arch != "" && b.Arch != "" {
		return fmt.Errorf("cannot compare different architectures: %s is for %s, and %s for %s", a.Name, a.Arch, b.Name, b.Arch)
	}
	for _, s := range [2][2]*code.Source{{a, b}, {b, a}} {
		if len(s[0].Members) > 0 && len(s[0].Symbols) == 0 && len(s[1].Members) == 0 && len(s[1].Symbols) > 0 {
			return advice.Errorf("cannot compare %s, which holds files, with %s, which does not; name one of those files, as in %s",
				s[0].Name, s[1].Name, s[0].Name+":"+s[0].Members[0].Path)
		}
	}
	return nil
}

func nothingCompared(r *Result, filter *filter) error {
	switch {
	case filter != nil:
		return fmt.Errorf("nothing was compared: the %v and %v patterns leave no function or datum", advice.Only, advice.Ignore)
	case len(r.Skipped) > 0:
		first := r.Skipped[0]
		return fmt.Errorf("nothing was compared: all %d entries were skipped (%s: %s)", len(r.Skipped), cmp.Or(first.Name, first.File, r.NameA), first.Reason)
	}
	return fmt.Errorf("nothing was compared: %s and %s hold no code or data", r.NameA, r.NameB)
}

// sortChanges sorts keys, and then moves each of the large records once.
func sortChanges(changes []Change) {
	type key struct {
		size  int64
		index int
	}
	keys := make([]key, len(changes))
	for i := range changes {
		keys[i] = key{max(changes[i].Growth(), -changes[i].Growth()), i}
		if changes[i].OnlyLines {
			keys[i].size = -1
		}
	}
	slices.SortFunc(keys, func(a, b key) int {
		x, y := &changes[a.index], &changes[b.index]
		switch {
		case a.size != b.size:
			return cmp.Compare(b.size, a.size)
		case x.File != y.File:
			return strings.Compare(x.File, y.File)
		}
		return cmp.Or(strings.Compare(x.Name, y.Name), a.index-b.index)
	})
	permute.Apply(changes, func(i int) *int { return &keys[i].index })
}

func distinct(skips []code.Skip) []code.Skip {
	seen := make(map[code.Skip]bool, len(skips))
	return slices.DeleteFunc(skips, func(s code.Skip) bool {
		repeated := seen[s]
		seen[s] = true
		return repeated
	})
}

func joinPath(outer, inner string) string {
	if outer == "" || inner == "" {
		return outer + inner
	}
	return outer + "/" + inner
}
