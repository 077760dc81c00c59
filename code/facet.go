package code

import (
	"fmt"
	"slices"
	"strings"
)

// A Facet is one aspect of a function that is compared by itself. Snapshots
// store these numbers.
type Facet uint8

// The facets. The first five are behaviour; the last two are debug information.
const (
	Code       Facet = iota // instructions, hot and cold
	Data                    // the constants, strings and jump tables they refer to
	ABI                     // binding, signature, execution environment
	EH                      // exception tables and unwind rules
	GC                      // stack maps
	Vars                    // variable names and locations
	Boundaries              // line tables, maps to bytecode
)

var facetNames = [...]string{"code", "data", "abi", "eh", "gc", "vars", "boundaries"}

func (f Facet) String() string {
	if int(f) < len(facetNames) {
		return facetNames[f]
	}
	return fmt.Sprintf("facet(%d)", uint8(f))
}

// Set returns the set that holds f alone.
func (f Facet) Set() Facets { return 1 << f }

// Facets is a set of facets.
type Facets uint8

// The usual sets.
const (
	Behaviour Facets = 1<<Vars - 1 // what decides a verdict by default
	AllFacets Facets = 1<<(Boundaries+1) - 1
)

// Has reports whether f is in the set.
func (s Facets) Has(f Facet) bool { return s&f.Set() != 0 }

// Names returns the names of the set's facets, in their order.
func (s Facets) Names() []string {
	var names []string
	for f, name := range facetNames {
		if s.Has(Facet(f)) {
			names = append(names, name)
		}
	}
	return names
}

func (s Facets) String() string { return strings.Join(s.Names(), ",") }

// ParseFacets reads a comma-separated list of facet names, or "all".
func ParseFacets(list string) (Facets, error) {
	var set Facets
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		name = strings.TrimSpace(name)
		switch f := slices.Index(facetNames[:], name); {
		case f >= 0:
			set |= Facet(f).Set()
		case name == "all":
			set = AllFacets
		default:
			return 0, fmt.Errorf("unknown facet %q: use all, or some of %s", name, AllFacets)
		}
	}
	return set, nil
}
