package diff

import (
	"bytes"

	"github.com/sonde-tools/sonde/code"
)

// A mismatch is why two sources may describe the same bytes in different ways,
// when neither can be read again in the other's. Zero is none.
type mismatch uint8

const (
	otherVersion mismatch = 1 + iota
	otherNames            // only one of them has symbols
)

func (m mismatch) reason() string {
	if m == otherNames {
		return "it may differ only because one side was read with its symbols; take a new snapshot, or use a file that has them"
	}
	return "version 1 of snapshots cut data in another way, which may be all that differs; compare the version 1 snapshot with the other build itself, or take a new one"
}

// doubtMismatched makes unknown each change that the pairing's mismatch could explain.
func doubtMismatched(p *pairing, entries []entry, changes []Change) error {
	if p.mismatch == 0 {
		return nil
	}
	namesakes := map[string][2]int{}
	for i, s := range [2]*code.Source{p.a.source, p.b.source} {
		for j := range s.Symbols {
			counts := namesakes[s.Symbols[j].PairKey()]
			counts[i]++
			namesakes[s.Symbols[j].PairKey()] = counts
		}
	}
	isCertain := func(c *comparer, e entry) bool {
		a, b := e.symbols(p)
		switch counts := namesakes[a.PairKey()]; {
		case a.Datum || a.Anonymous || b.Anonymous:
			return false
		case e.a == none || e.b == none:
			return p.mismatch != otherNames && min(counts[0], counts[1]) == 0
		default:
			return counts == [2]int{1, 1} && a.PairKey() == b.PairKey() && c.load(e.a, e.b) == nil && startsOtherwise(&c.fa, &c.fb)
		}
	}
	return inBatches(len(entries), func(c *comparer, i int) {
		c.pairing, c.facets = p, code.Code.Set()
		if change := &changes[i]; change.Status != Unknown && !isCertain(c, entries[i]) {
			change.Status, change.Reason = Unknown, p.mismatch.reason()
			change.Facets, change.OnlyLines = 0, false
		}
	})
}

// startsOtherwise reports whether two functions differ in a byte that both have in
// their first block, and that neither takes for a reference.
func startsOtherwise(a, b *code.Function) bool {
	if len(a.Blocks) == 0 || len(b.Blocks) == 0 {
		return false
	}
	spans := [2]span{wholeOf(&a.Blocks[0]), wholeOf(&b.Blocks[0])}
	size := min(len(spans[0].bytes), len(spans[1].bytes))
	var masked [2][]byte
	for i, own := range spans {
		other := spans[1-i]
		masked[i] = append(appendMasked(nil, own), make([]byte, len(other.bytes)-size)...)
		masked[i] = appendMasked(nil, span{masked[i], other.refs, 0})
	}
	return !bytes.Equal(masked[0][:size], masked[1][:size])
}
