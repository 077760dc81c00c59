package diff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// A Verdict is the comparison of two functions.
type Verdict struct {
	Status Status // Same, Changed or Unknown
	Reason string // why it is Unknown

	// Differences has the first difference of each facet that changed, in the
	// order of the facets.
	Differences []Difference

	// Detail has all of them.
	Detail *Detail
}

// A Difference is a row that is not equal, in the aligned listing of a facet.
type Difference struct {
	Facet code.Facet
	Row
}

// Functions compares two functions that were built in memory, in the given
// facets; zero means code.Behaviour. It changes neither, and ignores their names.
//
// A PC-relative operand needs no reference if it points into one of the
// function's blocks or constants. One that points elsewhere and has none is
// compared by the address that it reaches.
func Functions(a, b *code.Function, facets code.Facets) (*Verdict, error) {
	if a.Arch != b.Arch {
		return nil, fmt.Errorf("cannot compare different architectures: %q and %q", a.Arch, b.Arch)
	}
	if a.Arch != "" && code.Lookup(a.Arch) == nil {
		return nil, fmt.Errorf("unknown architecture %q: use %q or %q, or register it", a.Arch, code.AMD64, code.ARM64)
	}
	resolved := func(f code.Function) *code.Source {
		f.Blocks = slices.Clone(f.Blocks)
		f.Resolve(nil)
		return code.NewSource(f.Name, f.Arch, &f)
	}
	p := newPairing(resolved(*a), resolved(*b))
	p.join(0, 0)
	c := &comparer{pairing: p, facets: cmp.Or(facets, code.Behaviour), final: true}
	if err := c.load(0, 0); err != nil {
		return nil, err
	}
	out := c.compare()
	v := &Verdict{Status: out.status(), Detail: &Detail{}}
	if v.Status == Same {
		return v, nil
	}
	v.Detail = newDetailer(p, c.facets).detail(0, 0)
	if v.Status == Unknown {
		v.Reason = out.doubt
		return v, nil
	}
	for _, section := range v.Detail.Sections {
		first := Difference{Facet: section.Facet}
		if i := slices.IndexFunc(section.Rows, func(r Row) bool { return r.Op != Equal }); i >= 0 {
			first.Row = section.Rows[i]
		}
		v.Differences = append(v.Differences, first)
	}
	slices.SortFunc(v.Differences, func(x, y Difference) int { return cmp.Compare(x.Facet, y.Facet) })
	return v, nil
}
