package dwarf

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// maxAttributes bounds the work for one entry, whose attributes may take no
// bytes at all. Compilers stay under 30.
const maxAttributes = 255

// An abbrev is the shape of an entry (7.5.3).
type abbrev struct {
	tag         uint16
	hasChildren bool
	hasCode     bool // it has low_pc or ranges
	size        int  // of all its attributes, or -1 if that varies
	attributes  []attributeSpec
}

type attributeSpec struct {
	name, form uint16
	size       int8  // -1 if it varies
	constant   int64 // of formImplicitConst
}

type abbrevKey struct {
	offset uint64
	encoding
}

type abbrevTable struct {
	dense  []abbrev // codes 1, 2, 3..., as compilers number them
	sparse map[uint64]*abbrev
}

func (t *abbrevTable) find(code uint64) *abbrev {
	if code-1 < uint64(len(t.dense)) {
		return &t.dense[code-1]
	}
	return t.sparse[code]
}

// abbrevTable returns the table at an offset, which units may share.
func (d *Data) abbrevTable(key abbrevKey) (*abbrevTable, error) {
	d.mu.Lock()
	table := d.abbrevs[key]
	d.mu.Unlock()
	if table != nil {
		return table, nil
	}
	err := d.abbrev.parse(key.offset, func(r *binread.Reader) {
		table = &abbrevTable{sparse: map[uint64]*abbrev{}}
		var specs []attributeSpec
		for code := r.ULEB(); code != 0; code = r.ULEB() {
			if a := key.readAbbrev(r, &specs); code == uint64(len(table.dense))+1 {
				table.dense = append(table.dense, a)
			} else {
				table.sparse[code] = new(a)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("abbreviations at %#x: %w", key.offset, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.abbrevs[key] = table
	return table, nil
}

// findAbbrev reads one abbreviation without keeping its table. Finding the unit
// for an address may read the first entry of every unit, and no other.
func (d *Data) findAbbrev(key abbrevKey, wanted uint64) (found *abbrev, err error) {
	err = d.abbrev.parse(key.offset, func(r *binread.Reader) {
		specs := make([]attributeSpec, 0, 16)
		for code := r.ULEB(); code != 0; code = r.ULEB() {
			specs = specs[:0]
			if a := key.readAbbrev(r, &specs); code == wanted {
				found = new(a)
				return
			}
		}
	})
	if err == nil && found == nil {
		err = fmt.Errorf("no abbreviation %d", wanted)
	}
	return found, err
}

// readAbbrev reads what follows a code, and keeps its attributes in specs.
func (e encoding) readAbbrev(r *binread.Reader, specs *[]attributeSpec) abbrev {
	a := abbrev{tag: uint16(r.ULEB()), hasChildren: r.U8() != 0}
	first := len(*specs)
	for {
		spec := attributeSpec{name: uint16(r.ULEB()), form: uint16(r.ULEB())}
		if spec.name == 0 && spec.form == 0 {
			break
		}
		if len(*specs)-first == maxAttributes {
			r.Failf("more than %d attributes", maxAttributes)
			break
		}
		if spec.form == formImplicitConst {
			spec.constant = r.SLEB()
		}
		spec.size = int8(e.size(spec.form))
		if spec.size < 0 || a.size < 0 {
			a.size = -1
		} else {
			a.size += int(spec.size)
		}
		a.hasCode = a.hasCode || spec.name == atLowPC || spec.name == atRanges
		*specs = append(*specs, spec)
	}
	a.attributes = (*specs)[first:]
	return a
}
