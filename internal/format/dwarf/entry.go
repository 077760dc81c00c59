package dwarf

import (
	"fmt"
	"iter"
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
)

const unitName = "entries"

// An entry is a debugging information entry. Its attributes are known to be in
// bounds, and are decoded one at a time when they are asked for.
type entry struct {
	*abbrev
	unit   *Unit
	offset uint64 // in the unit
	values uint64 // where its attributes start
}

// get returns the first of the attributes named that the entry has.
func (e entry) get(names ...uint16) value {
	wanted := slices.IndexFunc(e.attributes, func(spec attributeSpec) bool { return slices.Contains(names, spec.name) })
	if wanted < 0 {
		return value{}
	}
	spec := e.attributes[wanted]
	if spec.form == formImplicitConst {
		return value{form: formSdata, number: uint64(spec.constant)}
	}
	r := binread.At(unitName, e.unit.bytes, e.values)
	e.unit.skip(&r, e.attributes[:wanted])
	return e.unit.read(&r, spec.form)
}

func (e encoding) skip(r *binread.Reader, specs []attributeSpec) {
	var pending uint64
	for _, spec := range specs {
		if spec.size >= 0 {
			pending += uint64(spec.size)
			continue
		}
		r.Skip(pending)
		pending = 0
		e.read(r, spec.form)
	}
	r.Skip(pending)
}

// A cursor reads an entry and its descendants in file order.
type cursor struct {
	entry     // the current one
	depth int // of the current entry; the first has 0

	r       binread.Reader
	abbrevs *abbrevTable
}

// walk returns a cursor whose first entry is the one at offset.
func (u *Unit) walk(offset uint64) cursor {
	c := cursor{entry: entry{unit: u}, r: binread.At(unitName, u.bytes, offset)}
	var err error
	if c.abbrevs, err = u.abbrevs(); err != nil {
		c.r.Failf("%v", err)
	}
	return c
}

// next moves to the next entry, and reports whether there is one.
func (c *cursor) next() bool {
	if c.abbrev != nil {
		if c.hasChildren {
			c.depth++
		}
		if c.depth == 0 {
			return false
		}
	}
	for c.r.Len() > 0 && c.r.Err() == nil {
		c.offset = c.r.Offset()
		code := c.r.ULEB()
		if code == 0 {
			if c.depth--; c.depth <= 0 {
				return false
			}
			continue
		}
		if c.abbrev = c.abbrevs.find(code); c.abbrev == nil {
			c.r.Failf("no abbreviation %d", code)
			return false
		}
		c.values = c.r.Offset()
		if c.size >= 0 {
			c.r.Skip(uint64(c.size))
		} else {
			c.unit.skip(&c.r, c.attributes)
		}
		return c.r.Err() == nil
	}
	return false
}

// nextOutside moves to the first entry that is not a descendant of the current.
func (c *cursor) nextOutside() bool {
	for depth := c.depth; c.next(); {
		if c.depth <= depth {
			return true
		}
	}
	return false
}

func (c *cursor) err() error { return c.unit.wrap(c.r.Err()) }

// entryAt returns the entry at an offset in the unit.
func (u *Unit) entryAt(offset uint64) (entry, error) {
	c := u.walk(offset)
	if c.next() {
		return c.entry, nil
	}
	if err := c.err(); err != nil {
		return entry{}, err
	}
	return entry{}, u.wrap(fmt.Errorf("no entry at +%#x", offset))
}

// An entryID tells an entry from all others.
type entryID struct {
	data   *Data
	offset uint64
}

func (e entry) id() entryID { return entryID{e.unit.data, e.unit.offset + e.offset} }

// children yields the entry's own children. A fault goes into *failure, unless that is nil or has one.
func (e entry) children(failure *error) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		c := e.unit.walk(e.offset)
		c.next()
		for more := c.next(); more; more = c.nextSibling() {
			if !yield(c.entry) {
				return
			}
		}
		if failure != nil && *failure == nil {
			*failure = c.err()
		}
	}
}

// nextSibling is nextOutside, by the short cut that gcc gives.
func (c *cursor) nextSibling() bool {
	if c.hasChildren {
		if sibling := c.get(atSibling); sibling.form == formRef4 && sibling.number >= c.r.Offset() {
			c.r.Seek(sibling.number)
			c.abbrev = nil // so that next does not descend
			return c.next()
		}
	}
	return c.nextOutside()
}
