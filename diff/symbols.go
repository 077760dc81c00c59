package diff

import (
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// compareSymbols pairs the functions and data of two sources, and adds the verdicts to r.
func (j *job) compareSymbols(r *Result, file string, a, b *code.Source) error {
	if len(a.Symbols)+len(b.Symbols) == 0 {
		return nil
	}
	p := pairByName(a, b)
	outcomes := make([]outcome, len(a.Symbols))

	// Most symbols pair by name. Comparing them first also shows which of the
	// others are referred to from the same places.
	if err := j.comparePairs(p, outcomes, false); err != nil {
		return err
	}
	if err := pairByContent(p, outcomes, j.facets); err != nil {
		return err
	}
	if err := j.comparePairs(p, outcomes, true); err != nil {
		return err
	}
	return j.report(r, file, p, outcomes)
}

// comparePairs compares each pair that has no outcome yet, or whose outcome
// counted on a pairing that did not come about.
func (j *job) comparePairs(p *pairing, outcomes []outcome, final bool) error {
	var todo []int32
	for a, b := range p.a.partner {
		broken := func(l link) bool { return !l.hint && !p.paired(l.a, l.b) }
		if o := &outcomes[a]; b != none && (!o.done || slices.ContainsFunc(o.links, broken)) {
			todo = append(todo, int32(a))
		}
	}
	return inBatches(len(todo), func(c *comparer, i int) {
		c.pairing, c.facets, c.final = p, j.facets, final
		outcomes[todo[i]] = c.compareSymbols(todo[i], p.a.partner[todo[i]])
	})
}

// inBatches calls fn for each index below n, in parallel. Neighbours go to one
// worker, since they are usually neighbours in the file too.
func inBatches[Scratch any](n int, fn func(scratch *Scratch, i int)) error {
	const batch = 32
	return parallel.ForWith((n+batch-1)/batch, func(scratch *Scratch, first int) error {
		for i := first * batch; i < min(n, (first+1)*batch); i++ {
			fn(scratch, i)
		}
		return nil
	})
}

// An entry is a symbol of either side, or a pair.
type entry struct {
	a, b    int32
	change  *Change // nil if it is the same
	dropped bool
}

func (j *job) report(r *Result, file string, p *pairing, outcomes []outcome) error {
	entries := make([]entry, 0, len(p.a.partner))
	for a, b := range p.a.partner {
		entries = append(entries, entry{a: int32(a), b: b})
	}
	for _, b := range p.b.unpaired() {
		entries = append(entries, entry{a: none, b: b})
	}
	var details *detailer
	if j.details {
		details = newDetailer(p, j.facets)
	}
	err := inBatches(len(entries), func(_ *struct{}, i int) { // demangling is worth spreading
		e := &entries[i]
		a, b := e.symbols(p)
		if e.dropped = !j.filter.keeps(file, a.Name, b.Name); !e.dropped {
			e.judge(p, outcomes)
		}
	})
	if err != nil {
		return err
	}
	for i := range entries {
		e := &entries[i]
		a, _ := e.symbols(p)
		oneSided := e.a == none || e.b == none
		switch {
		case e.dropped, a.Datum && oneSided && !j.facets.Has(code.Data):
			continue
		case e.a == none && p.a.source.Partial:
			r.Skipped = append(r.Skipped, onlyIn(p.b.source, file, e.change.Name))
			continue
		case e.b == none && p.b.source.Partial:
			r.Skipped = append(r.Skipped, onlyIn(p.a.source, file, e.change.Name))
			continue
		}
		same, changes := &r.SameData, &r.Data
		if !a.Datum {
			same, changes = &r.Same, &r.Functions
			r.SizeA += p.a.ownSize(e.a)
			r.SizeB += p.b.ownSize(e.b)
		}
		switch {
		case e.change == nil:
			*same++
		case i > 0 && e.repeats(&entries[i-1], p):
		default:
			e.change.File = file
			if details != nil {
				e.change.detail = details.of(e.a, e.b)
			}
			*changes = append(*changes, *e.change)
		}
	}
	return nil
}

func onlyIn(s *code.Source, file, name string) code.Skip {
	return code.Skip{File: file, Name: name, Reason: "compiled only in " + s.Name, Harmless: true}
}

// ownSize counts the bytes that several names share only once.
func (s *side) ownSize(i int32) uint64 {
	if i == none || s.leader[i] != i {
		return 0
	}
	return s.symbol(i).Size
}

// symbols returns both sides, or the one that exists twice.
func (e *entry) symbols(p *pairing) (a, b *code.Symbol) {
	switch {
	case e.a == none:
		return p.b.symbol(e.b), p.b.symbol(e.b)
	case e.b == none:
		return p.a.symbol(e.a), p.a.symbol(e.a)
	}
	return p.a.symbol(e.a), p.b.symbol(e.b)
}

// judge fills in the change, if there is one.
func (e *entry) judge(p *pairing, outcomes []outcome) {
	a, b := e.symbols(p)
	c := Change{SizeA: a.Size, SizeB: b.Size}
	switch {
	case e.a == none:
		c.Status, c.SizeA = Added, 0
	case e.b == none:
		c.Status, c.SizeB = Removed, 0
	default:
		o := &outcomes[e.a]
		c.Status, c.Facets, c.Headlines = o.status(), o.changed, o.headlines
		if c.Status == Unknown {
			c.Reason = o.doubt
		}
		otherName := a.PairKey() != b.PairKey()
		if c.Status == Same && otherName && !a.Anonymous && !b.Anonymous {
			c.Status = Renamed
		}
		if c.Status == Same {
			return
		}
		if otherName {
			c.NameB = symbols.Demangle(b.Name)
		}
	}
	if c.Name = symbols.Demangle(a.Name); c.Name != a.Name {
		c.Symbol = a.Name
	}
	e.change = new(c)
}

// repeats reports whether e would read just as the entry before it does, as the
// two symbols of a C++ constructor do.
func (e *entry) repeats(before *entry, p *pairing) bool {
	isAlias := (e.a == none || p.a.symbol(e.a).Alias) && (e.a != none || p.b.symbol(e.b).Alias)
	x, y := e.change, before.change
	return isAlias && y != nil && x.Name == y.Name && x.Status == y.Status && x.Facets == y.Facets && x.SizeB == y.SizeB
}
