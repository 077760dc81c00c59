package dwarf

import "cmp"

// UnitName returns the name of the unit that covers pc, or "".
func (d *Data) UnitName(pc uint64) (string, error) {
	u, err := d.unitFor(pc)
	if u == nil {
		return "", err
	}
	if u.root.get(atName).present() {
		names, err := u.root.names()
		return names.Name, err
	}
	full, err := u.full() // a skeleton leaves the name to its split half
	if err != nil {
		return "", err
	}
	names, err := full.root.names()
	return names.Name, err
}

// An InlinedCall is where the code of one call that was inlined lies.
type InlinedCall struct {
	Names
	Ranges []Range
}

// InlinedCalls returns the unit's inlined calls, each before those within it.
func (u *Unit) InlinedCalls() (calls []InlinedCall, err error) {
	if u, err = u.full(); err != nil {
		return nil, err
	}
	budget := u.rangeLimit()
	c := u.walk(u.root.offset)
	for c.next() {
		if c.tag != tagInlined {
			continue
		}
		ranges, rangesErr := c.ranges()
		names, namesErr := c.names()
		if budget -= len(ranges); budget < 0 {
			return calls, u.wrap(errTooManyRanges)
		}
		calls, err = append(calls, InlinedCall{names, ranges}), cmp.Or(err, rangesErr, namesErr)
	}
	return calls, cmp.Or(c.err(), err)
}
