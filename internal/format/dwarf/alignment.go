package dwarf

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
)

// An Alignment is what the source asked of a function or of a variable with static storage (2.24).
type Alignment struct {
	Address     uint64
	ThreadLocal bool // Address is an offset in thread-local storage
	Bytes       uint64
}

// Alignments returns those that the file states, and the first fault. It reads
// only the units whose abbreviations have the attribute.
func (d *Data) Alignments() (found []Alignment, first error) {
	if d.abbrev == nil {
		return nil, nil
	}
	// Most files never state one, and then .debug_info need not be inflated.
	if abbrevs, err := d.abbrev.All(); err != nil || !bytes.Contains(abbrevs, []byte{atAlignment, 1}) { // in LEB128
		return nil, err
	}
	d.info.inflateAhead(d.info.Size())
	for u, err := range d.Units() {
		if err == nil {
			found, err = u.appendAlignments(found)
		}
		first = cmp.Or(first, err)
	}
	return found, first
}

func (u *Unit) appendAlignments(found []Alignment) ([]Alignment, error) {
	if has, err := u.data.abbrevsHave(u.abbrevOffset, atAlignment); err != nil || !has {
		return found, err
	}
	c := u.walk(u.root.offset)
	for c.next() {
		var a Alignment
		switch {
		case c.tag == tagVariable:
			a = u.staticPlace(c.get(atLocation))
		case c.tag == tagSubprogram && c.hasCode:
			a.Address, _ = u.address(c.get(atLowPC)) // one that has several ranges has no low_pc
		}
		if a.Address == 0 && !a.ThreadLocal {
			continue
		}
		if a.Bytes = c.alignment(); a.Bytes > 0 {
			found = append(found, a)
		}
	}
	return found, c.err()
}

// abbrevsHave looks for an attribute in the table at an offset, in a fraction of the time that building the table takes.
func (d *Data) abbrevsHave(offset, attribute uint64) (found bool, err error) {
	err = d.abbrev.parse(offset, func(r *binread.Reader) {
		for !found && r.ULEB() != 0 {
			r.ULEB() // the tag
			r.Skip(1)
			for name, form := r.ULEB(), r.ULEB(); name|form != 0; name, form = r.ULEB(), r.ULEB() {
				if form == formImplicitConst {
					r.SLEB()
				}
				found = found || name == attribute
			}
		}
	})
	return found, err
}

// staticPlace reads a location that is nothing but an address. Any other gives zero.
func (u *Unit) staticPlace(location value) (a Alignment) {
	if !location.isBlock() {
		return a
	}
	r := binread.New("expression", location.bytes)
	name, operand := operation(r.U8())
	switch operand {
	case "a":
		a.Address = r.Uint(u.addressSize)
	case "4", "8":
		a.Address = r.Uint(int(operand[0] - '0'))
	case "A", "C":
		a.Address, _ = u.indexedAddress(r.ULEB())
	}
	if name == "const" {
		name, _ = operation(r.U8())
		a.ThreadLocal = name == "form_tls_address"
	}
	if name != "addr" && !a.ThreadLocal || r.Len() > 0 || r.Err() != nil {
		return Alignment{}
	}
	return a
}

// alignment returns that of an entry, or else of its declaration or its type.
func (e entry) alignment() uint64 {
	for range maxOrigins {
		if stated := e.get(atAlignment); stated.present() {
			return stated.number
		}
		next := e.get(atAbstractOrigin, atSpecification)
		if !next.present() && slices.Contains([]uint16{tagVariable, tagArray, tagTypedef, tagConst, tagVolatile, tagAtomic}, e.tag) {
			next = e.get(atType)
		}
		if !next.present() {
			break
		}
		var err error
		if e, err = e.unit.follow(next); err != nil {
			break
		}
	}
	return 0
}
