package dwarf

import (
	"fmt"
	"sync"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/interval"
)

// A Unit is a compilation unit (7.5.1).
type Unit struct {
	encoding
	data   *Data
	offset uint64 // in .debug_info
	bytes  []byte // header included
	root   entry
	// skeleton is the half of a split unit that stayed in the linked file.
	skeleton *Unit
	splitID  uint64

	baseAddress                                          uint64
	strOffsetsBase, addrBase, rnglistsBase, loclistsBase uint64

	abbrevOffset uint64

	abbrevs   func() (*abbrevTable, error)
	full      func() (*Unit, error) // the unit with the entries: this or its split half
	lines     func() (*lineTable, error)
	functions func() (*interval.Index[*subprogram], error)
	scopes    func() (*interval.Index[uint64], error)
}

func (u *Unit) end() uint64 { return u.offset + uint64(len(u.bytes)) }

// linked returns the half of the unit that has addresses and lines.
func (u *Unit) linked() *Unit {
	if u.skeleton != nil {
		return u.skeleton
	}
	return u
}

func (u *Unit) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("unit at .debug_info+%#x: %w", u.offset, err)
}

// readUnit reads a unit's header and first entry.
func (d *Data) readUnit(offset uint64, skeleton *Unit) (*Unit, error) {
	u := &Unit{data: d, offset: offset, skeleton: skeleton}
	if err := u.readHeader(); err != nil {
		return nil, u.wrap(err)
	}
	if err := u.readBases(); err != nil {
		return nil, u.wrap(err)
	}
	u.full = sync.OnceValues(u.openSplit)
	u.lines = sync.OnceValues(u.readLines)
	u.functions = sync.OnceValues(u.indexFunctions)
	u.scopes = sync.OnceValues(u.indexScopes)
	return u, nil
}

func (u *Unit) readHeader() (err error) {
	if u.bytes, u.offsetSize, err = u.data.info.contribution(u.offset); err != nil {
		return err
	}
	r := binread.New("header", u.bytes)
	r.Skip(lengthSize(u.offsetSize))
	var key abbrevKey
	switch u.version = r.U16(); u.version {
	case 2, 3, 4:
		key.offset = r.Uint(u.offsetSize)
		u.addressSize = int(r.U8())
	case 5:
		kind := r.U8()
		u.addressSize = int(r.U8())
		key.offset = r.Uint(u.offsetSize)
		switch kind {
		case unitSkeleton, unitSplitCompile:
			u.splitID = r.U64()
		case unitType, unitSplitType:
			r.Skip(8 + uint64(u.offsetSize))
		}
	default:
		return fmt.Errorf("DWARF version %d is not supported", u.version)
	}
	if u.addressSize != 4 && u.addressSize != 8 {
		return fmt.Errorf("addresses of %d bytes are not supported", u.addressSize)
	}
	key.encoding, u.abbrevOffset = u.encoding, key.offset
	u.abbrevs = sync.OnceValues(func() (*abbrevTable, error) { return u.data.abbrevTable(key) })

	u.root = entry{abbrev: &abbrev{}, unit: u, offset: r.Offset()}
	if r.Len() == 0 {
		return r.Err()
	}
	if code := r.ULEB(); code != 0 {
		if u.root.abbrev, err = u.data.findAbbrev(key, code); err != nil {
			return err
		}
	}
	u.root.values = r.Offset()
	u.skip(&r, u.root.attributes)
	return r.Err()
}

// readBases reads what the unit's indexes and relative addresses count from.
func (u *Unit) readBases() (err error) {
	if id := u.root.get(atGNUDwoID); id.present() {
		u.splitID = id.number
	}
	if u.skeleton != nil {
		u.baseAddress = u.skeleton.baseAddress
		if u.version >= 5 {
			// Each table follows the only header in its section (7.26, 7.28).
			u.strOffsetsBase = lengthSize(u.offsetSize) + 4
			u.rnglistsBase = lengthSize(u.offsetSize) + 8
			u.loclistsBase = u.rnglistsBase
		}
		return nil
	}
	u.strOffsetsBase = u.root.get(atStrOffsetsBase).number
	u.addrBase = u.root.get(atAddrBase, atGNUAddrBase).number
	u.rnglistsBase = u.root.get(atRnglistsBase).number
	u.loclistsBase = u.root.get(atLoclistsBase).number
	u.baseAddress, err = u.address(u.root.get(atLowPC))
	return err
}
