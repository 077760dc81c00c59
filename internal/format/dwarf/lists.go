package dwarf

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Range is the addresses from Low up to, but without, High.
type Range struct{ Low, High uint64 }

var errTooManyRanges = errors.New("more address ranges than the sections can hold")

// rangeLimit bounds the ranges kept for size bytes of entries. Without it, many
// entries could all point at one long list.
func (d *Data) rangeLimit(size uint64) int {
	return int(min(size+d.ranges.Size()+d.rnglists.Size()+d.loc.Size()+d.loclists.Size(), math.MaxInt32))
}

func (u *Unit) rangeLimit() int {
	return u.data.rangeLimit(uint64(len(u.bytes)) + u.linked().data.ranges.Size())
}

// isCode reports whether a range is neither empty nor discarded by the linker.
// A range that lld moved to the last address wraps around.
func (d *Data) isCode(r Range) bool { return r.Low < r.High && r.Low >= d.config.TextStart }

// ranges returns the addresses of the entry's code (2.17).
func (e entry) ranges() ([]Range, error) {
	u := e.unit
	var ranges []Range
	if list := e.get(atRanges); list.present() {
		locations, err := u.readList(list, false)
		for _, l := range locations {
			ranges = append(ranges, l.Range)
		}
		return ranges, err
	}
	lowPC, highPC := e.get(atLowPC), e.get(atHighPC)
	if !lowPC.present() || !highPC.present() {
		return nil, nil
	}
	low, lowErr := u.address(lowPC)
	high, highErr := u.address(highPC)
	if err := cmp.Or(lowErr, highErr); err != nil {
		return nil, err
	}
	if !highPC.isAddress() {
		high += low
	}
	if r := (Range{low, high}); u.linked().data.isCode(r) {
		ranges = append(ranges, r)
	}
	return ranges, nil
}

// A listReader reads a range list or a location list, which differ in little
// more than the expression after each range.
type listReader struct {
	*binread.Reader
	unit           *Unit
	hasExpressions bool
	base           uint64
	list           []Location
}

func (u *Unit) readList(v value, hasExpressions bool) ([]Location, error) {
	section, offset, err := u.findList(v, hasExpressions)
	if err != nil {
		return nil, err
	}
	var l listReader
	err = section.parse(offset, func(r *binread.Reader) {
		l = listReader{Reader: r, unit: u, hasExpressions: hasExpressions, base: u.baseAddress}
		if u.version >= 5 || u.skeleton != nil && hasExpressions {
			l.readEntries()
		} else {
			l.readPairs()
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list at %#x: %w", offset, err)
	}
	return l.list, nil
}

func (u *Unit) findList(v value, hasExpressions bool) (*Section, uint64, error) {
	switch {
	case u.version >= 5:
		section, base := u.data.rnglists, u.rnglistsBase
		if hasExpressions {
			section, base = u.data.loclists, u.loclistsBase
		}
		if v.form != formRnglistx && v.form != formLoclistx {
			return section, v.number, nil
		}
		offset, err := section.element(base, v.number, u.offsetSize)
		return section, base + offset, err
	case hasExpressions:
		return u.data.loc, v.number, nil
	case u.skeleton != nil:
		return u.skeleton.data.ranges, u.skeleton.root.get(atGNURangesBase).number + v.number, nil
	}
	return u.data.ranges, v.number, nil
}

// readPairs reads .debug_ranges or .debug_loc.
func (l *listReader) readPairs() {
	size := l.unit.addressSize
	for {
		switch low, high := l.Uint(size), l.Uint(size); {
		case low == 0 && high == 0:
			return
		case low == math.MaxUint64>>(64-8*size):
			l.base = high
		default:
			l.addRelative(low, high)
		}
	}
}

// Kinds of entry in a location list (7.7.3). A range list has no default entry,
// so its later kinds are numbered one lower (7.25).
const (
	listEnd = iota
	listBaseIndex
	listIndexIndex
	listIndexLength
	listOffsetPair
	listDefault
	listBase
	listStartEnd
	listStartLength
	listGNUViewPair
)

// readEntries reads .debug_rnglists, .debug_loclists or GNU's .debug_loc.dwo.
func (l *listReader) readEntries() {
	size := l.unit.addressSize
	for {
		kind := int(l.U8())
		if !l.hasExpressions && kind >= listDefault {
			kind++
		}
		switch kind {
		case listEnd:
			return
		case listBaseIndex:
			l.base = l.indexed()
		case listIndexIndex:
			l.add(l.indexed(), l.indexed())
		case listIndexLength:
			if low := l.indexed(); l.unit.version < 5 {
				l.add(low, low+uint64(l.U32()))
			} else {
				l.add(low, low+l.ULEB())
			}
		case listOffsetPair:
			l.addRelative(l.ULEB(), l.ULEB())
		case listDefault:
			l.list = append(l.list, Location{unit: l.unit, expression: l.expression()})
		case listBase:
			l.base = l.Uint(size)
		case listStartEnd:
			l.add(l.Uint(size), l.Uint(size))
		case listStartLength:
			low := l.Uint(size)
			l.add(low, low+l.ULEB())
		case listGNUViewPair:
			l.ULEB()
			l.ULEB()
		default:
			l.Failf("unknown kind of list entry %#x", kind)
		}
	}
}

func (l *listReader) indexed() uint64 {
	address, err := l.unit.indexedAddress(l.ULEB())
	if err != nil {
		l.Failf("%v", err)
	}
	return address
}

func (l *listReader) addRelative(low, high uint64) {
	if discarded := l.base+low < l.base || l.base != 0 && l.base < l.unit.linked().data.config.TextStart; discarded {
		l.expression()
		return
	}
	l.add(l.base+low, l.base+high)
}

func (l *listReader) add(low, high uint64) {
	location := Location{Range: Range{low, high}, unit: l.unit, expression: l.expression()}
	if l.unit.linked().data.isCode(location.Range) {
		l.list = append(l.list, location)
	}
}

func (l *listReader) expression() []byte {
	switch {
	case !l.hasExpressions:
		return nil
	case l.unit.version < 5:
		return l.Bytes(uint64(l.U16()))
	}
	return l.Bytes(l.ULEB())
}
