package dwarf

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

var errNoSupplement = errors.New("part of the debug information is in a supplementary file")

// openSplit returns the unit that a skeleton stands for (3.1.3), or the unit
// itself if it is whole.
func (u *Unit) openSplit() (*Unit, error) {
	file := u.root.get(atDwoName, atGNUDwoName)
	if !file.present() || u.skeleton != nil {
		return u, nil
	}
	name, nameErr := u.text(file)
	directory, directoryErr := u.text(u.root.get(atCompDir))
	if err := cmp.Or(nameErr, directoryErr); err != nil {
		return nil, u.wrap(err)
	}
	problem := errors.New("is missing")
	if u.data.config.Split != nil {
		for candidate := range u.data.config.Split(name, directory) {
			split, err := candidate.findSplit(u)
			if split != nil {
				return split, nil
			}
			problem = errors.New("is from another build")
			if err != nil {
				problem = advice.Damagedf("is damaged: %w", err)
			}
		}
	}
	return nil, fmt.Errorf("split debug information %s %w", name, problem)
}

// findSplit returns the other half of skeleton, or nil if d does not hold it.
func (d *Data) findSplit(skeleton *Unit) (*Unit, error) {
	if d.cuIndex != nil {
		var err error
		if d, err = d.unpack(skeleton.splitID); d == nil {
			return nil, err
		}
	}
	for offset := uint64(0); offset < d.info.Size(); {
		u, err := d.readUnit(offset, skeleton)
		if err != nil || u.splitID == skeleton.splitID {
			return u, err
		}
		offset = u.end()
	}
	return nil, nil
}

// unpack returns one unit's share of the sections of a package (7.3.5), or nil
// if the package does not hold that unit.
func (d *Data) unpack(id uint64) (*Data, error) {
	index, err := d.cuIndex.All()
	if err != nil {
		return nil, err
	}
	r := binread.New(".debug_cu_index", index)
	version, columns, units, slots := r.U32(), uint64(r.U32()), uint64(r.U32()), uint64(r.U32())
	const maxColumns = 8
	if version != 2 && version != 5 || columns > maxColumns {
		return nil, fmt.Errorf(".debug_cu_index has version %d and %d columns", version, columns)
	}
	ids, rows := r.Sub(8*slots), r.Sub(4*slots)
	kinds := r.Sub(4 * columns)
	offsets, sizes := r.Sub(4*columns*units), r.Sub(4*columns*units)
	if r.Err() != nil {
		return nil, r.Err()
	}
	var row uint64
	for probe, slot := uint64(0), id; probe < slots; probe, slot = probe+1, slot+(id>>32|1) {
		ids.Seek(8 * (slot & (slots - 1)))
		rows.Seek(4 * (slot & (slots - 1)))
		if candidate := uint64(rows.U32()); candidate == 0 || ids.U64() == id {
			row = candidate
			break
		}
	}
	if row == 0 || row > units {
		return nil, nil
	}
	offsets.Seek(4 * columns * (row - 1))
	sizes.Seek(4 * columns * (row - 1))
	shares := map[string]*Section{".debug_str": d.str}
	for range columns {
		name, section := d.packedSection(version, kinds.U32())
		offset, size := uint64(offsets.U32()), uint64(sizes.U32())
		if section == nil {
			continue
		}
		data, err := section.slice(offset, size)
		if err != nil {
			return nil, err
		}
		shares[name] = Bytes(data)
	}
	return New(Config{Sections: func(name string) *Section { return shares[name] }}), nil
}

// packedSection returns the section that a column of the index is for. Version
// 2 is GNU's format for DWARF 4.
func (d *Data) packedSection(version, kind uint32) (string, *Section) {
	switch {
	case kind == 1:
		return ".debug_info", d.info
	case kind == 3:
		return ".debug_abbrev", d.abbrev
	case kind == 5 && version == 2:
		return ".debug_loc", d.loc
	case kind == 5:
		return ".debug_loclists", d.loclists
	case kind == 6:
		return ".debug_str_offsets", d.strOffsets
	case kind == 8 && version == 5:
		return ".debug_rnglists", d.rnglists
	}
	return "", nil
}
