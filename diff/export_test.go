package diff

import "github.com/sonde-tools/sonde/code"

// Partners returns, for each symbol of a, the index of its counterpart in b, or -1.
func Partners(a, b *code.Source) ([]int32, error) {
	j, p := &job{facets: code.Behaviour}, pairByName(a, b)
	outcomes := make([]outcome, len(a.Symbols))
	if err := j.comparePairs(p, outcomes, false); err != nil {
		return nil, err
	}
	return p.a.partner, pairByContent(p, outcomes, j.facets)
}
