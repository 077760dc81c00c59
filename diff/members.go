package diff

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// compareMembers pairs the files of two containers, and compares each pair.
func (j *job) compareMembers(r *Result, file string, a, b []code.Member) error {
	pairs := pairMembers(a, b)
	j.reportPaths(r, file, pairs)
	results := make([]Result, len(pairs))
	err := parallel.For(len(pairs), func(i int) error {
		return j.compareMember(&results[i], joinPath(file, pairs[i].path()), pairs[i].members)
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
	if a, b := members[0], members[1]; !j.readsAll && a != nil && b != nil && len(a.Stored) > 0 && bytes.Equal(a.Stored, b.Stored) {
		r.SameFiles++
		return nil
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
	if failure := cmp.Or(err, failures[0], failures[1]); errors.Is(failure, code.ErrUnreadable) {
		r.unread = append(r.unread, unreadFile{Change{File: file, Name: code.Contents, Status: Unknown, Unread: true, Reason: failure.Error(), detail: noDetail}, true})
		return nil
	} else if failure != nil {
		j.skip(r, code.Skip{File: file, Reason: failure.Error()})
		return nil
	}
	return j.compareOpened(r, file, sources)
}

func noDetail() (*Detail, error) { return &Detail{}, nil }

// compareOpened compares the two sides of a file, if they were read alike.
func (j *job) compareOpened(r *Result, file string, sources [2]*code.Source) (err error) {
	for side, s := range sources {
		// A later snapshot cannot give its file's bytes, but an earlier one that has only those can be read as it was.
		other := sources[1-side]
		isMoreThanBytes := other.Arch != "" || len(other.Members) > 0 || other.Reread != nil
		if s.Version == code.Version1 && s.Arch == "" && other.Version > code.Version1 && isMoreThanBytes {
			if sources[side], err = reread(r, s, code.View{}); err != nil {
				return err
			}
		}
	}
	for side, s := range sources {
		other := sources[1-side]
		isBytes, isRead := s.Arch == "" && len(s.Symbols) > 0, other.Arch != "" || len(other.Members) > 0
		switch {
		case isBytes && !isRead && !s.Version.Has(code.Version2) && other.Unpacked != nil: // an earlier release did not unpack it
			sources[1-side] = code.NewFile(other.Name, other.Bytes, other.Unread)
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

// compareModes reports a change of a file's mode or owner as that of a datum.
func (j *job) compareModes(r *Result, file string, a, b *code.Member) error {
	if a == nil || b == nil || !j.facets.Has(code.Data) {
		return nil
	}
	compare := func(name, before, after string) error {
		if before == after || before == "" || after == "" {
			return nil
		}
		describe := func(value string) *code.Source {
			return code.NewSource(file, "", &code.Function{Name: "(" + name + ")", Facts: []code.Fact{{Facet: code.Data, Name: name, Value: value, Headline: true}}})
		}
		return j.compareSymbols(r, file, describe(before), describe(after))
	}
	return errors.Join(compare("mode", a.Mode, b.Mode), compare("owner", a.Owner, b.Owner))
}

func (r *Result) add(part *Result) {
	r.Same += part.Same
	r.SameData += part.SameData
	r.SameFiles += part.SameFiles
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
