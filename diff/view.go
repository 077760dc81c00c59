package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
)

// commonVersion returns the version that both sources can be described in.
func commonVersion(a, b *code.Source) code.Version {
	return min(cmp.Or(a.Version, code.Latest), cmp.Or(b.Version, code.Latest))
}

// level returns two sources as the poorer of them allows both to be seen, and
// what still sets their descriptions apart. What it opens is closed with r.
func level(r *Result, a, b *code.Source) (_, _ *code.Source, unlike mismatch, err error) {
	view := code.View{Version: commonVersion(a, b), Stripped: isStripped(a, b) || isStripped(b, a)}
	sources := [2]*code.Source{a, b}
	for i, s := range [2]*code.Source{a, b} {
		losesNames := view.Stripped && s.Image != nil
		isNewer := !view.Version.Has(cmp.Or(s.Version, code.Latest))
		if losesNames || isNewer {
			if sources[i], err = reread(r, s, view); err != nil {
				return nil, nil, 0, err
			}
		}
		if losesNames && sources[i].Stripped {
			r.warn(sources[1-i].Name + " is stripped and its debug file was not found, so the symbols of " + s.Name + " are not used either")
		}
		switch keepsNames := view.Stripped && !sources[i].Stripped; {
		case keepsNames && (losesNames || hasPrivateNames(s, [2]*code.Source{b, a}[i])):
			unlike = otherNames
		case isNewer && s.Reread != nil && sources[i] == s:
			unlike = max(unlike, otherVersion)
		}
		if isNewer {
			sources[i] = asOf(sources[i], view.Version)
		}
	}
	return sources[0], sources[1], unlike, nil
}

// hasPrivateNames reports whether a version 1 snapshot, which does not say, was made with
// symbols that a stripped file lacks. Only those have a source file for their scope.
func hasPrivateNames(s, stripped *code.Source) bool {
	isStatic := func(symbol code.Symbol) bool {
		return !symbol.Datum && symbol.Scope != "" && !strings.ContainsAny(symbol.Scope[:1], "@.") // a version, or a variant
	}
	return stripped.Stripped && !s.Version.Has(code.Version2) && slices.ContainsFunc(s.Symbols, isStatic) && !slices.ContainsFunc(stripped.Symbols, isStatic)
}

// isStripped reports whether s lacks its names. A version 1 snapshot does not say,
// but then it has nameless functions, and none of the other side's private names.
func isStripped(s, other *code.Source) bool {
	if s.Version.Has(code.Version2) || other.Image == nil {
		return s.Stripped
	}
	private := map[string]bool{}
	for i := range other.Symbols {
		if symbol := &other.Symbols[i]; symbol.Private && !symbol.Anonymous && !symbol.Datum {
			private[symbol.PairKey()] = true
		}
	}
	return len(private) > 0 && slices.ContainsFunc(s.Symbols, func(symbol code.Symbol) bool { return symbol.Anonymous && !symbol.Datum }) &&
		!slices.ContainsFunc(s.Symbols, func(symbol code.Symbol) bool { return private[symbol.PairKey()] })
}

// reread returns s in a view, or as it is if it cannot be read so.
func reread(r *Result, s *code.Source, view code.View) (*code.Source, error) {
	if s.Reread == nil {
		return s, nil
	}
	again, err := s.Reread(view)
	if errors.Is(err, errors.ErrUnsupported) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	again.Name, r.open = s.Name, append(r.open, again)
	return again, nil
}

// asOf returns s without the facts and the kind of reference that came after a version.
func asOf(s *code.Source, version code.Version) *code.Source {
	isLater := func(fact code.Fact) bool { return !version.Has(fact.Since) }
	older := *s
	older.Version = version
	older.Loader = func(i int, want code.Facets, f *code.Function) error {
		err := s.Loader(i, want, f)
		if slices.ContainsFunc(f.Facts, isLater) {
			f.Facts = slices.DeleteFunc(slices.Clone(f.Facts), isLater) // the loader may keep its own
		}
		if !version.Has(code.Version2) {
			f.Blocks, f.Constants = withoutBound(f.Blocks), withoutBound(f.Constants)
		}
		return err
	}
	return &older
}

// withoutBound returns blocks whose [code.Bound] references are plain calls and pointers, as version 1 has them.
func withoutBound(blocks []code.Block) []code.Block {
	isBound := func(r code.Ref) bool { return r.Kind == code.Bound }
	if !slices.ContainsFunc(blocks, func(b code.Block) bool { return slices.ContainsFunc(b.Refs, isBound) }) {
		return blocks
	}
	blocks = slices.Clone(blocks)
	for i := range blocks {
		refs := slices.Clone(blocks[i].Refs)
		for j := range refs {
			switch r := &refs[j]; {
			case !isBound(*r):
			case r.Width == 8:
				r.Kind = code.Absolute
			default:
				r.Kind = code.Relative
			}
		}
		blocks[i].Refs = refs
	}
	return blocks
}

// warnIfOld says what an old snapshot cannot check.
func (r *Result) warnIfOld(s *code.Source) {
	if !s.Version.Has(code.Version2) {
		r.warn(fmt.Sprintf("%s is a version 1 snapshot, so alignment, the order of tables, constructors and members, "+
			"which addresses are equal, the sizes of exports, and the modes of files are not checked; take a new snapshot to check them", s.Name))
	}
}
