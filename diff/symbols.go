package diff

import (
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// compareSymbols pairs the functions and data of two sources, and adds the verdicts to r.
func (j *job) compareSymbols(r *Result, file string, a, b *code.Source) error {
	if len(a.Symbols)+len(b.Symbols) == 0 {
		return nil
	}
	a, b, unlike, err := level(r, a, b)
	if err != nil {
		return err
	}
	p := pairByName(a, b)
	p.mismatch = unlike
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
	if j.facets.Has(code.Data) {
		doubtSlides(p, outcomes)
		doubtConstants(outcomes)
	}
	if err := j.markLineNumbers(p, outcomes); err != nil {
		return err
	}
	return j.report(r, file, p, outcomes)
}

// comparePairs compares each pair that has no outcome yet, or whose outcome
// counted on a pairing that did not come about.
func (j *job) comparePairs(p *pairing, outcomes []outcome, final bool) error {
	todo := make([]int32, 0, len(outcomes))
	for a, b := range p.a.partner {
		broken := func(l link) bool { return !l.hint && !p.paired(l.a, l.b) }
		// Fresh memory that is read before it is written takes two page faults.
		if o := &outcomes[a]; b != none && (!final || !o.done || slices.ContainsFunc(o.links, broken)) {
			todo = append(todo, int32(a))
		}
	}
	if err := j.prime(p, todo); err != nil {
		return err
	}
	return inBatches(len(todo), func(c *comparer, i int) {
		c.pairing, c.facets, c.final = p, j.facets, final
		outcomes[todo[i]] = c.compareSymbols(todo[i], p.a.partner[todo[i]])
	})
}

// prime loads one symbol from both sources at once. A first load may read debug information
// or build an index, and every worker would wait for that of side A, and then of side B.
func (j *job) prime(p *pairing, todo []int32) error {
	const many = 1000
	if len(todo) < many {
		return nil
	}
	sides, symbols := [2]*side{&p.a, &p.b}, [2]int32{todo[0], p.a.partner[todo[0]]}
	return parallel.For(len(sides), func(i int) error {
		_ = sides[i].source.Load(int(symbols[i]), j.facets, new(code.Function)) // the comparison meets the same fault
		return nil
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
