package diff

// doubtSlides looks at nameless data, which are cut out at the addresses in use
// and pair wherever they are. If the code turns from one element of a nameless
// array to another, or a zero-filled array grows, that reads as a variable that
// moved. So one that may be part of the same array on both sides must keep its
// distance from it, but for what its own alignment explains.
func doubtSlides(p *pairing, outcomes []outcome) {
	arraysA, arraysB := p.a.arrays(), p.b.arrays()
	addresses := func(a int32) addressPair {
		return addressPair{p.a.symbol(a).Address, p.b.symbol(p.a.partner[a]).Address}
	}
	shift := func(a int32) uint64 { return addresses(a)[1] - addresses(a)[0] }
	for a, array := range arraysA {
		b := p.a.partner[a]
		other, ok := arraysB[b]
		if !ok || !p.used[a].Load() || p.a.partner[array] == none || p.b.partner[other] == none || shift(array) != shift(p.b.partner[other]) {
			continue
		}
		if o := &outcomes[a]; hasSlid(addresses(a), addresses(array)) && o.doubt == "" && outcomes[array].changed == 0 {
			o.doubt = "it has no name, and is at another distance from " + p.a.symbol(array).Name + "; the code may use another element of that, or its size changed; compare files with symbols to tell"
		}
	}
}

// arrays maps each nameless datum to the one of which it may be an element.
func (s *side) arrays() map[int32]int32 {
	byName, arrays := map[string]int32{}, map[int32]int32{}
	for i := range s.source.Symbols {
		if symbol := &s.source.Symbols[i]; symbol.Anonymous && symbol.Datum {
			if array, ok := byName[symbol.Scope]; ok {
				arrays[int32(i)] = array
			}
			byName[symbol.Name] = int32(i)
		}
	}
	return arrays
}
