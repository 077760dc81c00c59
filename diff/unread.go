package diff

import (
	"cmp"

	"github.com/sonde-tools/sonde/code"
)

// An unreadFile is a file that may hold code, was not read, and differs.
type unreadFile struct {
	change    Change
	container bool
}

// compareUnread compares a file that may hold code by its bytes, whatever the
// facets and names that were chosen. If they differ, anything may have changed.
func (j *job) compareUnread(r *Result, file string, a, b *code.Source) error {
	why := cmp.Or(b.Unread, a.Unread)
	var bytes Result
	whole := job{facets: code.Behaviour, details: j.details, assembler: j.assembler}
	if err := whole.compareSymbols(&bytes, file, a, b); err != nil {
		return err
	}
	if j.filter.keeps(file) {
		r.SameData += bytes.SameData
	}
	for _, c := range bytes.Data {
		if c.Status == Changed {
			c.Status, c.Facets = Unknown, 0
		}
		c.Unread, c.Reason = true, "it may hold code that was not read: "+why.Reason
		r.unread = append(r.unread, unreadFile{c, why.Container})
	}
	return nil
}

// reportUnread lists the unread files that the patterns may select. Only when
// all else has been seen is it known whether those name files or functions.
func (j *job) reportUnread(r *Result) {
	onlyFiles := j.filter.namesOnlyFiles()
	for _, u := range r.unread {
		if !onlyFiles || u.container || j.filter.only.MatchFile(u.change.File) {
			r.Data, r.Incomplete = append(r.Data, u.change), true
		}
	}
	r.unread = nil
}
