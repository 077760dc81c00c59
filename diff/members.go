package diff

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// compareMembers pairs the files of two containers by path, and compares each pair.
func (j *job) compareMembers(r *Result, file string, a, b []code.Member) error {
	byPath := map[string][2]*code.Member{}
	for side, members := range [2][]code.Member{a, b} {
		for i := range members {
			pair := byPath[members[i].Path]
			pair[side] = &members[i]
			byPath[members[i].Path] = pair
		}
	}
	paths := slices.Sorted(maps.Keys(byPath))
	results := make([]Result, len(paths))
	err := parallel.For(len(paths), func(i int) error {
		return j.compareMember(&results[i], joinPath(file, paths[i]), byPath[paths[i]])
	})
	var functions, data int
	for i := range results {
		functions, data = functions+len(results[i].Functions), data+len(results[i].Data)
	}
	r.Functions, r.Data = slices.Grow(r.Functions, functions), slices.Grow(r.Data, data)
	for i := range results {
		r.add(&results[i])
	}
	return err
}

// compareMember compares one file. A side that lacks it counts as empty.
func (j *job) compareMember(r *Result, file string, members [2]*code.Member) (err error) {
	if j.filter.ignoresFile(file) {
		return nil
	}
	j.filter.noteFile(file)
	if err := j.compareModes(r, file, members[0], members[1]); err != nil {
		return err
	}
	defer func() {
		if !j.details || len(r.Functions)+len(r.Data)+len(r.unread) == 0 {
			err = errors.Join(err, r.Close())
		}
	}()
	sources, failures := [2]*code.Source{{}, {}}, [2]error{}
	err = parallel.For(len(members), func(side int) error {
		if members[side] != nil {
			sources[side], failures[side] = members[side].Open()
		}
		return nil
	})
	for side, s := range sources {
		if failures[side] == nil {
			r.open = append(r.open, s)
		}
	}
	if failure := cmp.Or(err, failures[0], failures[1]); failure != nil {
		j.skip(r, code.Skip{File: file, Reason: failure.Error()})
		return nil
	}
	return j.compareOpened(r, file, sources)
}

// compareOpened compares the two sides of a file, if they were read alike.
func (j *job) compareOpened(r *Result, file string, sources [2]*code.Source) error {
	for side, s := range sources {
		other := sources[1-side]
		isBytes, isRead := s.Arch == "" && len(s.Symbols) > 0, other.Arch != "" || len(other.Members) > 0
		switch {
		case !isBytes || !isRead:
		case !s.Version.Has(code.Latest) && other.Bytes != nil: // an earlier release could not read it
			unread := &code.Unread{Reason: "the snapshot has only its bytes", Container: len(other.Members) > 0}
			sources[1-side] = code.NewFile(other.Name, other.Bytes, unread)
			return j.compareUnread(r, file, sources[0], sources[1])
		default:
			r.Warnings = append(r.Warnings, s.Warnings...)
			j.skip(r, code.Skip{File: file, Reason: other.Name + " can be read as code, and " + s.Name + " cannot"})
			return nil
		}
	}
	if mismatch := checkComparable(sources[0], sources[1]); mismatch != nil {
		j.skip(r, code.Skip{File: file, Reason: mismatch.Error()})
		return nil
	}
	return j.compare(r, file, sources[0], sources[1])
}

// compareModes reports a change of a file's mode as that of a datum.
func (j *job) compareModes(r *Result, file string, a, b *code.Member) error {
	if a == nil || b == nil || a.Mode == b.Mode || a.Mode == "" || b.Mode == "" || !j.facets.Has(code.Data) {
		return nil
	}
	describe := func(m *code.Member) *code.Source {
		return code.NewSource(file, "", &code.Function{Name: "(mode)", Facts: []code.Fact{{Facet: code.Data, Name: "mode", Value: m.Mode, Headline: true}}})
	}
	return j.compareSymbols(r, file, describe(a), describe(b))
}

func (r *Result) add(part *Result) {
	r.Same += part.Same
	r.SameData += part.SameData
	r.SizeA += part.SizeA
	r.SizeB += part.SizeB
	r.Functions = append(r.Functions, part.Functions...)
	r.Data = append(r.Data, part.Data...)
	r.Skipped = append(r.Skipped, part.Skipped...)
	r.Warnings = append(r.Warnings, part.Warnings...)
	r.Incomplete = r.Incomplete || part.Incomplete
	r.unread = append(r.unread, part.unread...)
	r.open = append(r.open, part.open...)
}
