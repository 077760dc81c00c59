package elfcode

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"sort"
	"strconv"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
)

// debugInfo reads the file's DWARF when a facet first needs it.
type debugInfo struct {
	data      func() *dwarf.Data
	own       *dwarf.Data // an object's, which the file must close
	lines     func() (lineTable, error)
	functions func() (map[uint64]dwarf.Function, error)

	alignments func() map[uint64]uint64 // by address
}

// A lineTable holds the rows of all units, by address.
type lineTable struct {
	rows  []lineRow
	files []string
}

type lineRow struct {
	address    uint64
	file, line uint32
}

func (d *debugInfo) init(f *file) {
	d.data = sync.OnceValue(func() *dwarf.Data {
		switch {
		case !f.isObject():
			return f.debug.DWARF()
		case f.Section(".debug_info") != nil:
			d.own = dwarf.New(dwarf.Config{Sections: f.relocatedDebugSection, TextStart: objectGap})
		}
		return d.own
	})
	d.lines, d.functions = sync.OnceValues(d.readLines), sync.OnceValues(d.readFunctions)
	d.alignments = sync.OnceValue(f.readAlignments)
}

func (d *debugInfo) close() {
	if d.own != nil {
		d.own.Close()
	}
}

func (f *file) relocatedDebugSection(name string) *dwarf.Section {
	s := f.Section(name)
	if s == nil {
		return nil
	}
	section := dwarf.ELFSection(f.File, s)
	data, err := section.All()
	if relocations := f.relocationsFor(s); relocations != nil && err == nil {
		return dwarf.Bytes(f.relocate(data, 0, relocations))
	}
	return section // which gives its reader the same error
}

// eachUnit visits the units that can be read, and returns the first fault.
func (d *debugInfo) eachUnit(visit func(*dwarf.Unit) error) (first error) {
	if d.data() == nil {
		return nil
	}
	for unit, err := range d.data().Units() {
		if err == nil {
			err = visit(unit)
		}
		first = cmp.Or(first, err)
	}
	return first
}

func (d *debugInfo) readLines() (t lineTable, err error) {
	numbers := map[string]uint32{}
	err = d.eachUnit(func(unit *dwarf.Unit) error {
		rows, err := unit.Rows()
		for i, row := range rows {
			// Of several rows for one address, the last describes the instruction.
			if row.EndSequence || i+1 < len(rows) && rows[i+1].Address == row.Address {
				continue
			}
			number, ok := numbers[row.File]
			if !ok {
				// Directories differ from one checkout to the next.
				number, t.files = uint32(len(t.files)), append(t.files, path.Base(row.File))
				numbers[row.File] = number
			}
			t.rows = append(t.rows, lineRow{row.Address, number, uint32(row.Line)})
		}
		return err
	})
	// An inline function that the linker kept once is described by every unit that had it.
	slices.SortStableFunc(t.rows, func(a, b lineRow) int { return cmp.Compare(a.address, b.address) })
	t.rows = slices.CompactFunc(t.rows, func(a, b lineRow) bool { return a.address == b.address })
	return t, err
}

func (d *debugInfo) readFunctions() (map[uint64]dwarf.Function, error) {
	byStart := map[uint64]dwarf.Function{}
	return byStart, d.eachUnit(func(unit *dwarf.Unit) error {
		functions, err := unit.Functions()
		for _, function := range functions {
			for _, r := range function.Ranges {
				if _, seen := byStart[r.Low]; !seen {
					byStart[r.Low] = function
				}
			}
		}
		return err
	})
}

func (f *file) readAlignments() map[uint64]uint64 {
	if f.info.data() == nil {
		return nil
	}
	// One that damage hides is as one that the compiler left out. The facets of debug information report the damage.
	list, _ := f.info.data().Alignments()
	byAddress := make(map[uint64]uint64, len(list))
	for _, a := range list {
		if a.ThreadLocal {
			a.Address += threadBase
		}
		// Linkers leave the entries of variables that they dropped, at some other address.
		if a.Address%a.Bytes == 0 {
			byAddress[a.Address] = max(byAddress[a.Address], a.Bytes)
		}
	}
	return byAddress
}

// doubtDebugInfo makes a fault in the debug information part of the function's verdict.
func (l *loader) doubtDebugInfo(err error) {
	if err != nil && l.function.Unknown == "" {
		l.function.Unknown = "its debug information is damaged: " + err.Error()
	}
}

func (l *loader) addLines() {
	t, err := l.info.lines()
	l.doubtDebugInfo(err)
	for part, own := range l.parts {
		var last lineRow
		for i := sort.Search(len(t.rows), func(i int) bool { return t.rows[i].address >= own.start }); i < len(t.rows) && t.rows[i].address < own.end; i++ {
			if row := t.rows[i]; row.line != last.line || row.file != last.file {
				l.addLine(code.At(part, int64(row.address-own.start)), t.files[row.file], int(row.line))
				last = row
			}
		}
	}
}

func (l *loader) addLine(place code.Target, file string, line int) {
	l.function.AddFact(code.Boundaries, code.SourceLine, file+":"+strconv.Itoa(line), place)
}

func (l *loader) addVariables() {
	functions, err := l.info.functions()
	function, ok := functions[l.parts[0].start]
	if !ok {
		l.doubtDebugInfo(err)
		return
	}
	variables, err := function.Variables()
	l.doubtDebugInfo(err)
	for _, v := range variables {
		name := v.Name
		if v.Scope != "" {
			name = v.Scope + "::" + name
		}
		if len(v.Locations) == 0 {
			l.function.AddFact(code.Vars, name, "optimised out")
		}
		for _, location := range v.Locations {
			l.addLocation(name, location)
		}
	}
}

func (l *loader) addLocation(name string, location dwarf.Location) {
	var targets []code.Target
	if location.Range != (dwarf.Range{}) {
		if location.Low == location.High {
			return
		}
		start, ok := l.locate(location.Low)
		if !ok {
			return // of another copy, which the linker dropped
		}
		targets = append(targets, start, code.At(int(start.Index), start.Offset+int64(location.High-location.Low)))
	}
	value := location.Describe(func(address uint64) string {
		// An address of a constant is given by no name: that would add the constant to the function.
		it := l.items.at(address)
		if place, ok := l.locate(address); ok {
			targets = append(targets, place)
		} else if it != nil && it.kind <= kindDatum {
			targets = append(targets, l.targetIn(it, address))
		} else if it != nil && it.kind == kindConstant {
			const longest = 64
			return fmt.Sprintf("%q", l.from(address)[:min(it.end-address, longest)])
		} else {
			return "(unnamed)"
		}
		return "#" + strconv.Itoa(len(targets))
	})
	l.function.AddFact(code.Vars, name, value, targets...)
}
