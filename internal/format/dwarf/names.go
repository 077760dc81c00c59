package dwarf

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/interval"
)

// Names holds what a function is called. Either may be empty.
type Names struct {
	// Name is the name in the source. Where there is no linkage name to
	// demangle, a C++ or Rust name is qualified by its namespaces and types.
	Name string
	// LinkageName is the name for the linker, if that is another.
	LinkageName string
}

const (
	maxOrigins = 16 // a chain is at most instance, abstract instance, declaration, and as many again with LTO
	maxScopes  = 64
)

func (e entry) names() (Names, error) {
	names, declaration, err := e.plainNames()
	if err != nil || names.LinkageName != "" || names.Name == "" || !e.unit.hasNamespaces() && !declaration.unit.hasNamespaces() {
		return names, err
	}
	names.Name, err = declaration.qualify(names.Name)
	return names, err
}

// plainNames gathers names along abstract_origin and specification. It also
// returns the last entry it read, which without a linkage name is the
// declaration.
func (e entry) plainNames() (names Names, last entry, err error) {
	for range maxOrigins {
		if names.Name == "" {
			if names.Name, err = e.unit.text(e.get(atName)); err != nil {
				return names, e, err
			}
		}
		if names.LinkageName == "" {
			if names.LinkageName, err = e.unit.text(e.get(atLinkageName, atMIPSLinkageName)); err != nil {
				return names, e, err
			}
		}
		origin := e.get(atAbstractOrigin, atSpecification)
		if !origin.present() || names.Name != "" && names.LinkageName != "" {
			return names, e, nil
		}
		if e, err = e.unit.follow(origin); err != nil {
			return names, e, err
		}
	}
	return names, e, e.unit.wrap(errors.New("entries refer to each other in a circle"))
}

func (u *Unit) hasNamespaces() bool {
	switch u.root.get(atLanguage).number {
	case langCPlusPlus, langCPlusPlus03, langCPlusPlus11, langCPlusPlus14, langCPlusPlus17, langCPlusPlus20,
		langCPlusPlus23, langObjCPlusPlus, langRust:
		return true
	}
	return false
}

// qualify puts the scopes that the entry is declared in before name.
func (e entry) qualify(name string) (string, error) {
	parts := []string{name}
	for range maxScopes {
		scopes, err := e.unit.scopes()
		offset, ok := scopes.Find(e.offset)
		if err != nil {
			return name, err
		}
		if !ok {
			break
		}
		scope, err := e.unit.entryAt(offset)
		if err != nil {
			return name, err
		}
		var names Names
		if names, e, err = scope.plainNames(); err != nil {
			return name, err
		}
		unnamed := "{unnamed type}"
		if scope.tag == tagNamespace {
			unnamed = "(anonymous namespace)"
		}
		parts = append(parts, cmp.Or(names.Name, unnamed))
	}
	slices.Reverse(parts)
	return strings.Join(parts, "::"), nil
}

// indexScopes maps the offset of an entry to that of the scope around it, since
// entries have no link to their parents.
func (u *Unit) indexScopes() (*interval.Index[uint64], error) {
	type scope struct {
		offset uint64
		depth  int
	}
	var open []scope
	index := &interval.Index[uint64]{}
	defer index.Seal()
	closeScopes := func(depth int, end uint64) {
		for len(open) > 0 && open[len(open)-1].depth >= depth {
			offset := open[len(open)-1].offset
			index.Add(offset+1, end, offset)
			open = open[:len(open)-1]
		}
	}
	c := u.walk(u.root.offset)
	for c.next() {
		closeScopes(c.depth, c.offset)
		switch c.tag {
		case tagNamespace, tagModule, tagClass, tagStructure, tagUnion, tagEnum, tagSubprogram:
			if c.hasChildren {
				open = append(open, scope{c.offset, c.depth})
			}
		}
	}
	closeScopes(0, uint64(len(u.bytes)))
	return index, c.err()
}
