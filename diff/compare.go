package diff

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/code"
)

// An outcome is the comparison of one pair.
type outcome struct {
	done      bool
	changed   code.Facets
	hasLines  bool // it has what a line number could be found by
	onlyLines bool
	doubt     string
	headlines []string
	links     []link
	edges     *group         // if the pair differs, the unpaired symbols that its sides refer to
	taken     []constantPair // see doubtConstants
}

// A link is two symbols, neither paired yet, that stand in the same place in a
// pair. The outcome assumes that they will pair, unless the link is a mere hint.
type link struct {
	a, b int32
	hint bool
}

func (o *outcome) status() Status {
	switch {
	case o.changed != 0:
		return Changed
	case o.doubt != "":
		return Unknown
	}
	return Same
}

// A likeness is how alike two targets are; less is more alike.
type likeness uint8

const (
	equal        likeness = iota
	doubtful              // two addresses that could not be named
	otherContent          // two constants
	unlike
)

// A comparer compares one pair at a time, and keeps its storage between them.
type comparer struct {
	*pairing
	facets code.Facets
	final  bool // no more symbols will pair

	fa, fb code.Function
	out    outcome
	layout layout
	reason string // of the last doubtful target

	// placeless is set once the code is known to differ. Places in it then have
	// no counterpart, and the other facets are compared without them.
	placeless bool

	constants map[[2]int32]likeness // pairs of constants with references, which may form cycles
	referred  map[int32]bool        // the symbols that fa's blocks refer to; filled on first use
	hasher    hasher

	addresses   [2]uint64 // of the two symbols; zero if they are in no source
	taken, kept []constantPair
}

func (c *comparer) compareSymbols(a, b int32) outcome {
	if err := c.load(a, b); err != nil {
		return outcome{done: true, doubt: err.Error()}
	}
	c.addresses = [2]uint64{c.a.symbol(a).Address, c.b.symbol(b).Address}
	out := c.compare()
	out.taken, out.hasLines = c.keepAddresses(), out.changed != 0 && mayHaveLines(&c.fa)
	return out
}

func (c *comparer) load(a, b int32) error {
	if err := c.a.source.Load(int(a), c.facets, &c.fa); err != nil {
		return err
	}
	return c.b.source.Load(int(b), c.facets, &c.fb)
}

func (c *comparer) compare() outcome {
	c.out = outcome{done: true, doubt: cmp.Or(c.fa.Unknown, c.fb.Unknown)}
	c.placeless, c.referred, c.taken = false, nil, c.taken[:0]
	clear(c.constants)

	own := ownFacet(&c.fa)
	if c.layout.match(&c.fa, &c.fb) {
		for _, pair := range c.layout.refs {
			switch l := c.references(pair[0], pair[1]); l {
			case otherContent:
				c.note(code.Data, l)
			default:
				c.note(own, l)
			}
		}
	} else {
		c.note(own, unlike)
		c.placeless = c.facets.Has(own)
		if c.facets.Has(code.Data) && !c.sameConstantSets() {
			c.note(code.Data, unlike)
		}
		c.hintLinks()
	}
	for facet := range code.Boundaries + 1 {
		if c.facets.Has(facet) {
			c.note(facet, c.facts(facet))
		}
	}
	if c.out.changed != 0 {
		c.out.headlines = headlines(c.fa.Facts, c.fb.Facts, c.out.changed)
	}
	return c.out
}

// ownFacet is the facet of f's blocks.
func ownFacet(f *code.Function) code.Facet {
	if f.Arch == "" {
		return code.Data
	}
	return code.Code
}

func (c *comparer) note(facet code.Facet, l likeness) {
	switch {
	case l == equal || !c.facets.Has(facet):
	case l == doubtful:
		c.out.doubt = cmp.Or(c.out.doubt, c.reason)
	default:
		c.out.changed |= facet.Set()
	}
}

func (c *comparer) targets(a, b *code.Target) likeness {
	same := false
	switch {
	case a.Kind != b.Kind:
		if reason := cmp.Or(doubtOf(a), doubtOf(b)); reason != "" {
			c.reason = reason
			return doubtful
		}
		same = a.Offset == b.Offset && (c.a.isCalled(a, b) || c.b.isCalled(b, a))
	case a.Kind == code.Local:
		same = c.placeless || c.layout.samePlace(a, b)
	case a.Kind == code.Address:
		same = a.Offset == b.Offset
		if reason := cmp.Or(a.Name, b.Name); !same && reason != "" {
			c.reason = reason
			return doubtful
		}
	case a.Kind == code.Constant:
		if a.Offset != b.Offset {
			return otherContent
		}
		l := min(c.constant(a.Index, b.Index), otherContent)
		if l == equal {
			c.noteAddresses(a, b)
		}
		return l
	case a.Offset != b.Offset:
	case a.Kind == code.Named:
		same = a.Name == b.Name
	case c.paired(a.Index, b.Index):
		same = true
	case !c.final && c.free(a.Index, b.Index):
		c.out.links = append(c.out.links, link{a: a.Index, b: b.Index})
		same = true
	}
	if !same {
		return unlike
	}
	if a.Kind == code.Defined && !c.used[a.Index].Load() {
		c.used[a.Index].Store(true)
	}
	return equal
}

func doubtOf(t *code.Target) string {
	if t.Kind == code.Address {
		return t.Name
	}
	return ""
}

// isCalled reports whether own is a symbol of this side that the other side
// imports, as when a function has moved to another file.
func (s *side) isCalled(own, other *code.Target) bool {
	return own.Kind == code.Defined && other.Kind == code.Named && s.symbol(own.Index).Name == other.Name
}

func (c *comparer) constant(i, j int32) likeness {
	a, b := &c.fa.Constants[i], &c.fb.Constants[j]
	if len(a.Refs)+len(b.Refs) == 0 {
		if string(a.Bytes) == string(b.Bytes) {
			return equal
		}
		return unlike
	}
	key := [2]int32{i, j}
	if known, ok := c.constants[key]; ok {
		return known
	}
	if c.constants == nil {
		c.constants = map[[2]int32]likeness{}
	}
	c.constants[key] = equal // a cycle differs only if something on it does
	worst := equal
	if !sameBytes(wholeOf(a), wholeOf(b), func(ra, rb *code.Ref) { worst = max(worst, c.references(ra, rb)) }) {
		worst = unlike
	}
	c.constants[key] = worst
	return worst
}

// sameConstantSets compares the constants of two functions whose code differs,
// so that there is no telling which stands for which.
func (c *comparer) sameConstantSets() bool {
	set := func(s *side, f *code.Function) []uint64 {
		hashes := make([]uint64, len(f.Constants))
		for i := range f.Constants {
			hashes[i] = c.hasher.constant(s, &f.Constants[i], !c.placeless)
		}
		slices.Sort(hashes)
		return slices.Compact(hashes)
	}
	return slices.Equal(set(&c.a, &c.fa), set(&c.b, &c.fb))
}

// hintLinks notes which unpaired symbols two differing functions refer to.
func (c *comparer) hintLinks() {
	if c.final {
		return
	}
	if as, bs := edgesOf(&c.fa, &c.a), edgesOf(&c.fb, &c.b); len(as)+len(bs) > 0 {
		c.out.links, c.out.edges = zipUnpaired(c.out.links, c.pairing, as, bs), &group{as, bs}
	}
}

// edgesOf lists the unpaired symbols that f's blocks refer to.
func edgesOf(f *code.Function, s *side) []int32 {
	var edges []int32
	for i := range f.Blocks {
		for j := range f.Blocks[i].Refs {
			if t := &f.Blocks[i].Refs[j].Target; t.Kind == code.Defined && s.partner[t.Index] == none {
				edges = append(edges, t.Index)
			}
		}
	}
	return edges
}

// facts compares the facts of one facet, in order.
func (c *comparer) facts(facet code.Facet) likeness {
	as, bs := c.fa.Facts, c.fb.Facts
	worst, hasAlignment := equal, false
	next := func(facts []code.Fact) []code.Fact {
		for len(facts) > 0 && (facts[0].Facet != facet || facts[0].Name == code.Alignment) {
			hasAlignment, facts = hasAlignment || facts[0].Facet == facet, facts[1:]
		}
		return facts
	}
	for worst <= doubtful {
		as, bs = next(as), next(bs)
		if len(as) == 0 && len(bs) == 0 {
			break
		}
		if len(as) == 0 || len(bs) == 0 {
			return unlike
		}
		worst = max(worst, c.fact(&as[0], &bs[0]))
		as, bs = as[1:], bs[1:]
	}
	if hasAlignment {
		worst = max(worst, c.alignments(facet))
	}
	return worst
}

func (c *comparer) fact(a, b *code.Fact) likeness {
	if a.Name != b.Name || a.Value != b.Value || len(a.Targets) != len(b.Targets) {
		return unlike
	}
	worst := equal
	for i := range a.Targets {
		worst = max(worst, c.targets(&a.Targets[i], &b.Targets[i]))
	}
	return worst
}

// headlines describes the changes to headline facts.
func headlines(as, bs []code.Fact, facets code.Facets) []string {
	var names []string
	values := map[string][2]string{}
	for side, facts := range [2][]code.Fact{as, bs} {
		for i := range facts {
			if f := &facts[i]; f.Headline && facets.Has(f.Facet) {
				pair, seen := values[f.Name]
				if !seen {
					names = append(names, f.Name)
				}
				pair[side] = f.Value
				values[f.Name] = pair
			}
		}
	}
	var lines []string
	for _, name := range names {
		if v := values[name]; v[0] != v[1] {
			lines = append(lines, name+" "+cmp.Or(v[0], "none")+" -> "+cmp.Or(v[1], "none"))
		}
	}
	return lines
}
