package diff

// doubtSlides looks at nameless data, which are cut out at the addresses in use
// and pair wherever they are. If the code turns from one element of a nameless
// array to another, that reads as a variable that moved. But a variable that
// moves shifts its neighbours, or another takes its place.
func doubtSlides(p *pairing, outcomes []outcome) {
	const witnesses = 2 // on each side
	var data []int32
	for a, b := range p.a.partner {
		if s := p.a.symbol(int32(a)); b != none && s.Datum && !s.Alias && (s.Anonymous || s.Address != 0) {
			data = append(data, int32(a))
		}
	}
	shift := func(a int32) uint64 { return p.b.symbol(p.a.partner[a]).Address - p.a.symbol(a).Address }
	var taken map[uint64]bool
	for i, a := range data {
		if !p.a.symbol(a).Anonymous || !p.b.symbol(p.a.partner[a]).Anonymous || !p.used[a].Load() {
			continue
		}
		var expected uint64
		agreeing, others := 0, 0
		for _, neighbour := range data[max(0, i-witnesses):min(len(data), i+witnesses+1)] {
			if neighbour == a {
				continue
			}
			if others++; others == 1 {
				expected = shift(neighbour)
			}
			if shift(neighbour) == expected {
				agreeing++
			}
		}
		if agreeing < max(others, witnesses) || shift(a) == expected {
			continue
		}
		if taken == nil {
			taken = map[uint64]bool{}
			for _, datum := range data {
				taken[p.b.symbol(p.a.partner[datum]).Address] = true
			}
		}
		if o := &outcomes[a]; !taken[p.a.symbol(a).Address+expected] && o.doubt == "" {
			o.doubt = "it has no name, and moved while its neighbours did not; the code may now use another part of one variable"
		}
	}
}
