package diff

import (
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// An entry is a symbol of either side, or a pair.
type entry struct {
	a, b    int32
	dropped bool
}

// report adds the verdicts on one pair of sources to r.
func (j *job) report(r *Result, file string, p *pairing, outcomes []outcome) error {
	entries := make([]entry, 0, len(p.a.partner))
	for a, b := range p.a.partner {
		entries = append(entries, entry{a: int32(a), b: b})
	}
	for _, b := range p.b.unpaired() {
		entries = append(entries, entry{a: none, b: b})
	}
	if j.filter != nil {
		err := inBatches(len(entries), func(_ *struct{}, i int) {
			a, b := entries[i].symbols(p)
			entries[i].dropped = !j.filter.keeps(file, a.Name, b.Name, a.Key)
		})
		if err != nil {
			return err
		}
	}

	// The entries that are kept move to the front, as the list is read.
	functions, data := entries[:0], []entry(nil)
	version := commonVersion(p.a.source, p.b.source)
	for _, e := range entries {
		a, _ := e.symbols(p)
		switch {
		case e.dropped, a.Datum && (e.a == none || e.b == none) && !j.facets.Has(code.Data):
		case (e.a == none || e.b == none) && !version.Has(a.Since):
		case e.a == none && p.a.source.Partial:
			r.Skipped = append(r.Skipped, onlyIn(p.b.source, file, a))
		case e.b == none && p.b.source.Partial:
			r.Skipped = append(r.Skipped, onlyIn(p.a.source, file, a))
		case a.Datum && e.status(p, outcomes) == Same:
			r.SameData++
		case a.Datum:
			data = append(data, e)
		default:
			r.SizeA, r.SizeB = r.SizeA+p.a.ownSize(e.a), r.SizeB+p.b.ownSize(e.b)
			if e.status(p, outcomes) == Same {
				r.Same++
			} else {
				functions = append(functions, e)
			}
		}
	}

	var details *detailer
	if j.details && len(functions)+len(data) > 0 {
		details = newDetailer(p, j.facets)
	}
	describe := func(list *[]Change, entries []entry) error {
		first := len(*list)
		*list = slices.Grow(*list, len(entries))[:first+len(entries)]
		changes := (*list)[first:]
		err := inBatches(len(entries), func(_ *struct{}, i int) { // demangling is worth spreading
			changes[i] = entries[i].describe(p, outcomes)
			if changes[i].File = file; details != nil {
				changes[i].detail = details.of(entries[i].a, entries[i].b)
			}
		})
		kept := 0
		for i := range changes {
			if kept == 0 || !entries[i].isAlias(p) || !readAlike(&changes[kept-1], &changes[i]) {
				changes[kept], kept = changes[i], kept+1
			}
		}
		*list = (*list)[:first+kept]
		return err
	}
	if err := describe(&r.Functions, functions); err != nil {
		return err
	}
	return describe(&r.Data, data)
}

func onlyIn(s *code.Source, file string, symbol *code.Symbol) code.Skip {
	return code.Skip{File: file, Name: symbols.Demangle(symbol.Name), Reason: "compiled only in " + s.Name, Harmless: true}
}

// ownSize counts the bytes that several names share only once.
func (s *side) ownSize(i int32) uint64 {
	if i == none || s.leader[i] != i {
		return 0
	}
	return s.symbol(i).Size
}

// symbols returns both sides, or the one that exists twice.
func (e entry) symbols(p *pairing) (a, b *code.Symbol) {
	switch {
	case e.a == none:
		return p.b.symbol(e.b), p.b.symbol(e.b)
	case e.b == none:
		return p.a.symbol(e.a), p.a.symbol(e.a)
	}
	return p.a.symbol(e.a), p.b.symbol(e.b)
}

func (e entry) status(p *pairing, outcomes []outcome) Status {
	switch {
	case e.a == none:
		return Added
	case e.b == none:
		return Removed
	}
	a, b := e.symbols(p)
	status := outcomes[e.a].status()
	if status == Same && !a.Anonymous && !b.Anonymous && a.PairKey() != b.PairKey() {
		return Renamed
	}
	return status
}

func (e entry) describe(p *pairing, outcomes []outcome) Change {
	a, b := e.symbols(p)
	c := Change{Name: symbols.Demangle(a.Name), Status: e.status(p, outcomes), SizeA: a.Size, SizeB: b.Size}
	if c.Name != a.Name {
		c.Symbol = a.Name
	}
	if a.PairKey() != b.PairKey() {
		c.NameB = symbols.Demangle(b.Name)
	}
	switch c.Status {
	case Added:
		c.SizeA = 0
	case Removed:
		c.SizeB = 0
	case Unknown:
		c.Reason = outcomes[e.a].doubt
	default:
		c.Facets, c.Headlines = outcomes[e.a].changed, outcomes[e.a].headlines
	}
	return c
}

func (e entry) isAlias(p *pairing) bool {
	a, _ := e.symbols(p)
	return a.Alias
}

// readAlike reports whether two changes would be shown alike, as those to the two
// symbols of a C++ constructor are.
func readAlike(x, y *Change) bool {
	return x.Name == y.Name && x.Status == y.Status && x.Facets == y.Facets && x.SizeA == y.SizeA && x.SizeB == y.SizeB
}
