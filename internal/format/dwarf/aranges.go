package dwarf

import (
	"cmp"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/interval"
)

// A unitIndex maps addresses to the offsets of units.
type unitIndex = interval.Index[uint64]

type arangeIndex struct {
	unitIndex
	listed map[uint64]bool // the units that .debug_aranges speaks for
}

// unitFor returns the unit that covers pc, or nil. A program can mix objects
// that have .debug_aranges (gcc) with ones that do not (clang).
func (d *Data) unitFor(pc uint64) (*Unit, error) {
	offset, ok := d.byAranges().Find(pc)
	if !ok {
		index, err := d.byRanges()
		if offset, ok = index.Find(pc); !ok {
			return nil, err
		}
	}
	d.inflateBeside(offset)
	return d.unitAt(offset)
}

// Listed reports whether .debug_aranges has pc. If not, Frames has to look at
// every unit, and so to inflate all of them.
func (d *Data) Listed(pc uint64) bool {
	_, ok := d.byAranges().Find(pc)
	return ok
}

// inflateBeside starts inflating the sections that the unit at offset will
// need, while the caller inflates .debug_info. Their offsets are known only
// once the unit is read, but linkers keep every section in the same order.
func (d *Data) inflateBeside(offset uint64) {
	share := min(1, float64(offset)/float64(max(1, d.info.Size())))
	for _, section := range d.sideSections() {
		section.inflateAhead(uint64(share * float64(section.Size())))
	}
}

// readAranges reads .debug_aranges (6.1.2). It is only a short cut: the units
// that a damaged table leaves out are found by their own ranges.
func (d *Data) readAranges() *arangeIndex {
	index := &arangeIndex{listed: map[uint64]bool{}}
	for offset := uint64(0); offset < d.aranges.Size(); {
		set, offsetSize, err := d.aranges.contribution(offset)
		if err != nil {
			break
		}
		offset += uint64(len(set))
		r := binread.New(".debug_aranges", set)
		r.Skip(lengthSize(offsetSize))
		version, unit, addressSize, segmentSize := r.U16(), r.Uint(offsetSize), int(r.U8()), r.U8()
		if version != 2 || segmentSize != 0 || addressSize != 4 && addressSize != 8 {
			continue
		}
		r.Align(2 * addressSize)
		for r.Len() >= 2*addressSize && r.Err() == nil {
			if low, size := r.Uint(addressSize), r.Uint(addressSize); d.isCode(Range{low, low + size}) {
				index.Add(low, low+size, unit)
			}
		}
		index.listed[unit] = r.Err() == nil
	}
	index.Seal()
	return index
}

// readUnitRanges indexes the units that .debug_aranges does not list. With an
// error, it returns the units that it could read.
func (d *Data) readUnitRanges() (index *unitIndex, firstErr error) {
	index = &unitIndex{}
	defer index.Seal()
	listed := d.byAranges().listed
	d.inflateBeside(d.info.Size())
	for offset := uint64(0); offset < d.info.Size(); {
		data, _, err := d.info.contribution(offset)
		if err != nil {
			return index, cmp.Or(firstErr, err)
		}
		if !listed[offset] {
			firstErr = cmp.Or(firstErr, d.addUnitRanges(index, offset))
		}
		if index.Len() > d.rangeLimit(d.info.Size()) {
			return index, errTooManyRanges
		}
		offset += uint64(len(data))
	}
	return index, firstErr
}

func (d *Data) addUnitRanges(index *unitIndex, offset uint64) error {
	u, err := d.readUnit(offset, nil)
	if err != nil {
		return err
	}
	ranges, err := u.root.ranges()
	for _, r := range ranges {
		index.Add(r.Low, r.High, offset)
	}
	return u.wrap(err)
}
