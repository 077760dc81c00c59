// Package size says where the bytes of a source are, and where they grew. Each byte is in one row.
package size

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// By is what the rows are.
type By string

// The ways to divide a file. What none of them names is in a row in brackets, for its section.
const (
	Section By = "section"
	// Unit is a compile unit. A variable counts with the first unit that uses it.
	Unit By = "unit"
	// Package is a Go package, a crate, or the outermost namespace.
	Package By = "package"
	// Function is a function with its constants, or a variable.
	Function By = "function"
	// Template is Function with all instances of a template together.
	Template By = "template"
	// Inlined gives code to the innermost function that it was written in.
	Inlined By = "inlined"
)

// Options say how to measure.
type Options struct {
	// By is Section if it is empty.
	By By
	// DebugDirs and Debuginfod say where separate debug files are.
	DebugDirs, Debuginfod []string
}

// A Table is rows that add up to a total.
type Table struct {
	// Total is the size of the file; of the files in a directory or package, unpacked; or of the code in a process or snapshot.
	Total uint64
	// Rows are largest first.
	Rows     []Row
	Warnings []string
}

// A Row is some bytes.
type Row struct {
	Name string
	Size uint64
}

// Unattributed is the row of code and data that nothing is known to own.
const Unattributed = "[unattributed]"

// A tally gathers rows from many files at once.
type tally struct {
	Options
	mu       sync.Mutex
	sizes    map[string]uint64
	warnings []string
}

func (t *tally) add(sizes map[string]uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, size := range sizes {
		t.sizes[name] += size
	}
}

func (t *tally) warnf(format string, args ...any) {
	const most = 10
	t.mu.Lock()
	defer t.mu.Unlock()
	if warning := fmt.Sprintf(format, args...); len(t.warnings) < most && !slices.Contains(t.warnings, warning) {
		t.warnings = append(t.warnings, warning)
	}
}

// Measure divides a source into rows.
func Measure(s *code.Source, options Options) (*Table, error) {
	options.By = cmp.Or(options.By, Section)
	if !slices.Contains([]By{Section, Unit, Package, Function, Template, Inlined}, options.By) {
		return nil, fmt.Errorf("%q is none of section, unit, package, function, template and inlined", options.By)
	}
	t := &tally{Options: options, sizes: map[string]uint64{}}
	if err := mapfile.Guard(func() error { _, err := t.measure(s); return err }); err != nil {
		return nil, err
	}
	table := &Table{Warnings: slices.Sorted(slices.Values(t.warnings))}
	for name, size := range t.sizes {
		if table.Total += size; size > 0 {
			table.Rows = append(table.Rows, Row{name, size})
		}
	}
	slices.SortFunc(table.Rows, func(a, b Row) int { return cmp.Or(cmp.Compare(b.Size, a.Size), strings.Compare(a.Name, b.Name)) })
	return table, nil
}

// measure returns how much it has added.
func (t *tally) measure(s *code.Source) (total uint64, err error) {
	for _, warning := range s.Warnings {
		t.warnf("%s", warning)
	}
	for _, skip := range s.Skipped {
		if !skip.Harmless {
			return 0, fmt.Errorf("%s cannot be measured whole: %s", s.Name, strings.TrimPrefix(skip.File+": "+skip.Reason, ": "))
		}
	}
	data := s.Bytes
	if s.Unpacked != nil {
		data = s.Unpacked
	}
	if len(s.Members) == 0 {
		sizes, err := t.divide(s, data)
		for _, size := range sizes {
			total += size
		}
		t.add(sizes)
		return total, err
	}
	totals := make([]uint64, len(s.Members))
	err = parallel.For(len(s.Members), func(i int) error {
		member, err := s.Members[i].Open()
		if err != nil {
			return fmt.Errorf("%s: %s: %w", s.Name, s.Members[i].Path, err)
		}
		totals[i], err = t.measure(member)
		return errors.Join(err, member.Close())
	})
	for _, size := range totals {
		total += size
	}
	if own := uint64(len(data)); own > total {
		t.add(map[string]uint64{"[around the members]": own - total})
		total = own
	}
	return total, err
}

// A Change is a row of two tables.
type Change struct {
	Name         string
	SizeA, SizeB uint64
}

// Growth returns how many bytes larger side B is.
func (c Change) Growth() int64 { return int64(c.SizeB - c.SizeA) }

// Compare pairs the rows of two tables by name, the largest change first.
func Compare(a, b *Table) (changes []Change) {
	index := make(map[string]int, len(a.Rows))
	for i, row := range a.Rows {
		index[row.Name], changes = i, append(changes, Change{Name: row.Name, SizeA: row.Size})
	}
	for _, row := range b.Rows {
		if i, known := index[row.Name]; known {
			changes[i].SizeB = row.Size
		} else {
			changes = append(changes, Change{Name: row.Name, SizeB: row.Size})
		}
	}
	slices.SortStableFunc(changes, func(x, y Change) int { return cmp.Compare(max(y.Growth(), -y.Growth()), max(x.Growth(), -x.Growth())) })
	return changes
}
