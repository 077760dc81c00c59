package diff

import (
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/symbols"
)

// An entry is a symbol of either side, or a pair.
type entry struct {
	a, b    int32
	dropped bool // by the patterns, or as a mere cut of data
	unseen  bool // it is added, removed or renamed, but has nothing in the chosen facets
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

	settleInPlace(p, entries, outcomes, j.facets)
	if err := j.markUnseen(p, entries, outcomes); err != nil {
		return err
	}

	// The entries that are kept move to the front, as the list is read.
	functions, data := entries[:0], []entry(nil)
	version := commonVersion(p.a.source, p.b.source)
	for _, e := range entries {
		a, _ := e.symbols(p)
		switch {
		case e.dropped, a.Datum && e.unseen:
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
			switch status := e.status(p, outcomes); {
			case status == Same, e.unseen && status == Renamed:
				r.Same++
			case !e.unseen:
				functions = append(functions, e)
			}
		}
	}

	var details *detailer
	if j.details && len(functions)+len(data) > 0 {
		details = newDetailer(p, j.facets)
		details.assembler = j.assembler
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
		if err == nil {
			err = cmp.Or(doubtMismatched(p, entries, changes), addHandles(p, entries, changes))
		}
		*list = (*list)[:first+len(foldAliases(p, entries, changes))]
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
		c.Facets, c.Headlines, c.OnlyLines = outcomes[e.a].changed, outcomes[e.a].headlines, outcomes[e.a].onlyLines
	}
	return c
}

// markUnseen finds the symbols whose coming, going or new name is no change in
// the chosen facets, as a static function's is none in the ABI.
func (j *job) markUnseen(p *pairing, entries []entry, outcomes []outcome) error {
	if j.facets.Has(code.Code) && j.facets.Has(code.Data) {
		return nil
	}
	type scratch [2]code.Function // one for each source
	return inBatches(len(entries), func(loaded *scratch, i int) {
		e := &entries[i]
		if status := e.status(p, outcomes); e.dropped || status != Added && status != Removed && status != Renamed {
			return
		}
		e.unseen = !j.sees(&p.a, e.a, &loaded[0]) && !j.sees(&p.b, e.b, &loaded[1])
	})
}

// sees reports whether a symbol exists and has, or may have, something in the chosen facets.
func (j *job) sees(s *side, i int32, f *code.Function) bool {
	if i == none {
		return false
	}
	symbol, facets := s.symbol(i), j.facets
	if symbol.Private {
		facets &^= code.ABI.Set()
	}
	own := code.Code
	if symbol.Datum {
		own = code.Data
	}
	return facets.Has(own) || s.source.Load(int(i), j.facets, f) != nil || f.Unknown != "" || f.Facets()&facets != 0
}

// foldAliases makes one change of those to the names of one address, where they are alike.
func foldAliases(p *pairing, entries []entry, changes []Change) []Change {
	leaders := func(e entry) [2]int32 { return [2]int32{p.a.leaderOf(e.a), p.b.leaderOf(e.b)} }
	kept, group := changes[:0], 0 // the changes from group on are to one address
	for i := range changes {
		c := &changes[i]
		if i == 0 || leaders(entries[i]) != leaders(entries[i-1]) {
			group = len(kept)
		}
		at := slices.IndexFunc(kept[group:], func(other Change) bool {
			return other.Status == c.Status && other.Facets == c.Facets && other.NameB == c.NameB && slices.Equal(other.Headlines, c.Headlines)
		})
		if at < 0 {
			kept = append(kept, *c)
			continue
		}
		// The two symbols of a C++ constructor demangle alike.
		if row := &kept[group+at]; c.Name != row.Name && (len(row.Aliases) == 0 || c.Name != row.Aliases[len(row.Aliases)-1]) {
			row.Aliases = append(row.Aliases, c.Name)
		}
	}
	return kept
}
