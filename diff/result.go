package diff

import (
	"errors"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/code"
)

// A Status is the verdict on one function or datum.
type Status string

// The verdicts.
const (
	Same    Status = "same"
	Changed Status = "changed"
	Added   Status = "added"
	Removed Status = "removed"
	Renamed Status = "renamed" // the same but for its name
	Unknown Status = "unknown" // no difference was proved, and neither was equality
)

// A Result is the comparison of two sources.
type Result struct {
	NameA, NameB string

	// Options are those that were in force, for a report to show.
	Options Options

	// Same and SameData count the functions and data that did not change.
	Same, SameData int
	// SameFiles counts the files of packages whose bytes are equal. What is in them is not read, or counted.
	SameFiles int

	// SizeA and SizeB total the functions that were compared, changed or not.
	SizeA, SizeB uint64

	// Functions and Data list everything else, the largest change in size
	// first, then by file and name; and last those that are only line numbers.
	Functions, Data []Change

	Skipped  []code.Skip
	Warnings []string

	// Incomplete says that something was not read, and could hide any change: a
	// damaged file under Skipped, or a Mach-O file under Data. A method that only
	// one process compiled does not count.
	Incomplete bool

	open []*code.Source // members kept open for Change.Detail

	unread []unreadFile // not yet among Data
}

func (r *Result) warn(warning string) {
	if !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

// Differs reports whether anything changed, or could not be shown to be the same.
func (r *Result) Differs() bool {
	counts := func(c Change) bool { return !c.OnlyLines || !r.Options.IgnoreLineNumbers }
	return slices.ContainsFunc(r.Functions, counts) || slices.ContainsFunc(r.Data, counts) || r.Incomplete
}

// Passes is the verdict of a gate: nothing differs, or with [Options.MaxGrowth],
// all was read and the code grew by no more than that.
func (r *Result) Passes() bool {
	if r.Options.MaxGrowth == nil {
		return !r.Differs()
	}
	return !r.Incomplete && r.Growth() <= *r.Options.MaxGrowth
}

// Growth returns by what percentage the functions of side B are larger. It is
// infinite if only side B has any.
func (r *Result) Growth() float64 {
	if r.SizeA == r.SizeB {
		return 0
	}
	return 100 * (float64(r.SizeB) - float64(r.SizeA)) / float64(r.SizeA)
}

// Close releases the members that were kept open for [Change.Detail]. It does
// not close the two sources.
func (r *Result) Close() error {
	var err error
	for _, s := range slices.Backward(r.open) { // one that was read again goes before its original
		err = errors.Join(err, s.Close())
	}
	r.open = nil
	return err
}

// A Change is a function or datum that is not the same on both sides.
type Change struct {
	Name   string // demangled; side B's for an added one
	NameB  string // side B's name, if it was renamed
	Symbol string // Name as the file has it, if that differs
	File   string // the member of a directory or archive

	// Aliases are its other names, which have the same verdict.
	Aliases []string

	Status Status
	Facets code.Facets // those that changed
	Unread bool        // it is a whole file that may hold code, of which only the bytes were compared
	Reason string      // why Status is Unknown, or why an added or removed file was not read

	SizeA, SizeB uint64

	// OnlyLines says that nothing differs but source line numbers that are built into the program.
	OnlyLines bool
	// Handle may be set for a function that has no name.
	Handle *Handle

	// Headlines are the changes to headline facts, such as "simd 16 -> 32".
	Headlines []string

	detail func() (*Detail, error)
}

// Growth returns how many bytes larger side B is.
func (c *Change) Growth() int64 { return int64(c.SizeB) - int64(c.SizeA) }

// Detail loads both sides again and aligns their listings. It needs
// Options.Details, and the sources and the result still open. It is safe for
// concurrent use, and keeps nothing.
func (c *Change) Detail() (*Detail, error) {
	if c.detail == nil {
		return nil, errors.New("diff: the comparison was made without Options.Details")
	}
	return c.detail()
}

// A Detail shows how one function or datum changed: a section for each facet
// that did, with changed headline facts first. For one that was added or
// removed it lists the side that exists. Names and text come from the input, so
// escape them.
type Detail struct {
	Sections []Section
	Note     string // why instructions are shown as bytes, if an outside program failed
}

// spareRows holds the rows of details that were released, as *[]Row.
var spareRows sync.Pool

// Release lets later details use the storage of this one, which must not be read again.
// Calling it is optional, and saves time when going through many.
func (d *Detail) Release() {
	for i := range d.Sections {
		spareRows.Put(new(d.Sections[i].Rows[:0]))
	}
	d.Sections = nil
}

// A Section is the aligned listing of one facet, equal rows included.
type Section struct {
	Facet code.Facet
	Rows  []Row
}

// A Row is a line of side A beside its counterpart on side B. An Insert has no
// A, and a Delete no B.
type Row struct {
	Op   Op
	A, B Line
}

// An Op says how the two sides of a row relate.
type Op uint8

// The relations.
const (
	Equal Op = iota
	Replace
	Delete
	Insert
)

// A Line is an instruction, a piece of data or a fact, with names in place of
// addresses and labels in place of branch offsets.
type Line struct {
	Address uint64 // of an instruction or of data; zero for a fact
	Number  int    // of a line of a text file, from 1
	Label   string // "L3", if something refers here; aligned rows share their label
	Text    string
	Source  string // "parse.c:88", on the first instruction of a source line
}
