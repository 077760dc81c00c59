package diff

import "github.com/sonde-tools/sonde/code"

// references compares two references, each of which may have several readings.
func (c *comparer) references(a, b *code.Ref) likeness {
	likeliest := c.targets(&a.Target, &b.Target)
	if likeliest == equal || len(a.Or)+len(b.Or) == 0 {
		return likeliest
	}
	// If one variable stands where another stood, the code may have turned from
	// one to the other, and a reading that both share proves nothing by itself.
	kind := a.Target.Kind
	traded := kind == b.Target.Kind && (kind == code.Defined || kind == code.Constant) && a.Target.Offset == b.Target.Offset
	result := likeliest
	for i := -1; i < len(a.Or); i++ {
		for j := -1; j < len(b.Or); j++ {
			shared := reading(a, i)
			if c.targets(shared, reading(b, j)) != equal {
				continue
			}
			if !traded || i < 0 || j < 0 || c.isSupported(shared) {
				return equal
			}
			result = doubtful
		}
	}
	if result == doubtful {
		c.reason = "an address in it now names another variable, unless it is a number or counts from a neighbour; compare the object files to tell"
	}
	return result
}

func reading(r *code.Ref, i int) *code.Target {
	if i < 0 {
		return &r.Target
	}
	return &r.Or[i]
}

// isSupported reports whether there is other evidence for a reading of side A,
// as when a loop that ends at an array's end also takes its start.
func (c *comparer) isSupported(t *code.Target) bool {
	if t.Kind != code.Defined {
		return t.Kind != code.Address
	}
	if c.referred == nil {
		c.referred = map[int32]bool{}
		for i := range c.fa.Blocks {
			for _, r := range c.fa.Blocks[i].Refs {
				if r.Target.Kind == code.Defined {
					c.referred[r.Target.Index] = true
				}
			}
		}
	}
	return c.referred[t.Index]
}
