// Package dwarf reads DWARF 2 to 5 for what describes code: functions, inlined
// calls, lines, variables and types. Section numbers in comments are those
// of the DWARF 5 standard.
//
// Nothing is parsed or inflated until it is asked for, and strings point into
// the sections until they are returned. The standard debug/dwarf needs every
// section inflated whole before its first answer (BenchmarkFirstAnswer has the
// difference), and reads neither split units nor supplementary files.
package dwarf

import (
	"fmt"
	"iter"
	"sort"
	"sync"
)

// Sections returns the section with a name such as ".debug_info", or nil.
type Sections func(name string) *Section

// Config says where the debug information is. Only Sections is required. The
// functions that open other files are called when a look-up first needs them.
type Config struct {
	Sections Sections
	// TextStart is the lowest address of code. Linkers leave the descriptions
	// of discarded functions in place, moved to address 0 or near it, so what
	// starts below TextStart is dropped.
	TextStart uint64
	// Supplement opens the file that dwz moved shared entries to.
	Supplement func() (Sections, error)
	// Split yields the files, .dwp or .dwo, that may hold the other half of a
	// skeleton unit. One is used only if it has the unit's ID.
	Split func(name, directory string) iter.Seq[*Data]
}

// Data is the debug information of one file. It is safe for concurrent use.
type Data struct {
	config Config

	info, abbrev, str, strOffsets, addr *Section
	line, lineStr, aranges, cuIndex     *Section
	ranges, rnglists, loc, loclists     *Section

	supplement func() (*Data, error)
	byAranges  func() *arangeIndex
	byRanges   func() (*unitIndex, error)
	typeIndex  func() *typeIndex

	types, definitions sync.Map // of entryID to *Type

	mu      sync.Mutex
	units   map[uint64]*Unit // by offset
	starts  []uint64         // where units start, in order; the last is not yet read
	abbrevs map[abbrevKey]*abbrevTable
}

// New returns the debug information that config describes, having read none.
func New(config Config) *Data {
	open := config.Sections
	d := &Data{
		config: config,
		info:   open(".debug_info"), abbrev: open(".debug_abbrev"),
		str: open(".debug_str"), strOffsets: open(".debug_str_offsets"), addr: open(".debug_addr"),
		line: open(".debug_line"), lineStr: open(".debug_line_str"),
		aranges: open(".debug_aranges"), cuIndex: open(".debug_cu_index"),
		ranges: open(".debug_ranges"), rnglists: open(".debug_rnglists"),
		loc: open(".debug_loc"), loclists: open(".debug_loclists"),
		units:   map[uint64]*Unit{},
		starts:  []uint64{0},
		abbrevs: map[abbrevKey]*abbrevTable{},
	}
	d.supplement = sync.OnceValues(d.openSupplement)
	d.byAranges = sync.OnceValue(d.readAranges)
	d.byRanges = sync.OnceValues(d.readUnitRanges)
	d.typeIndex = sync.OnceValue(d.indexTypes)
	return d
}

func (d *Data) openSupplement() (*Data, error) {
	if d.config.Supplement == nil {
		return nil, errNoSupplement
	}
	sections, err := d.config.Supplement()
	if err != nil {
		return nil, err
	}
	return New(Config{Sections: sections}), nil
}

// Close ends the work in the background. Call it before unmapping the file.
func (d *Data) Close() {
	d.info.close()
	for _, section := range d.sideSections() {
		section.close()
	}
}

// sideSections returns those that are inflated in the background.
func (d *Data) sideSections() [5]*Section {
	return [...]*Section{d.abbrev, d.line, d.str, d.rnglists, d.ranges}
}

// Units yields the units in file order, and ends after an error.
func (d *Data) Units() iter.Seq2[*Unit, error] {
	return func(yield func(*Unit, error) bool) {
		for offset := uint64(0); offset < d.info.Size(); {
			u, err := d.unitAt(offset)
			if !yield(u, err) || err != nil {
				return
			}
			offset = u.end()
		}
	}
}

// unitAt returns the unit whose header is at offset.
func (d *Data) unitAt(offset uint64) (*Unit, error) {
	d.mu.Lock()
	u := d.units[offset]
	d.mu.Unlock()
	if u != nil {
		return u, nil
	}
	u, err := d.readUnit(offset, nil)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if first := d.units[offset]; first != nil {
		return first, nil
	}
	d.units[offset] = u
	return u, nil
}

// unitHolding returns the unit that the entry at offset belongs to.
func (d *Data) unitHolding(offset uint64) (*Unit, error) {
	start, err := d.unitStart(offset)
	if err != nil {
		return nil, err
	}
	return d.unitAt(start)
}

func (d *Data) unitStart(offset uint64) (uint64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for last := d.starts[len(d.starts)-1]; last <= offset; {
		data, _, err := d.info.contribution(last)
		if err != nil {
			return 0, fmt.Errorf("reference to .debug_info+%#x: %w", offset, err)
		}
		last += uint64(len(data))
		d.starts = append(d.starts, last)
	}
	return d.starts[sort.Search(len(d.starts), func(i int) bool { return d.starts[i] > offset })-1], nil
}
