package symbols

import (
	stdelf "debug/elf"
	"iter"
	"math"
	"path"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/dwarf"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

// openDebugInfo returns the module's DWARF, or nil if it has none.
func (t *Table) openDebugInfo() *dwarf.Data {
	if t.search.NoDWARF {
		return nil
	}
	found := t.debugFile()
	if found.File == nil {
		found = foundFile{t.file, inTarget(t.path)}
	}
	if found.File == nil || !hasDWARF(found.File) {
		return nil
	}
	data := dwarf.New(dwarf.Config{
		Sections:   dwarf.ELFSections(found.File),
		TextStart:  textStart(found.File),
		Supplement: func() (dwarf.Sections, error) { return t.findSupplement(found) },
		Split: func(name, directory string) iter.Seq[*dwarf.Data] {
			return t.splitCandidates(found.place, name, directory)
		},
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.debugData = append(t.debugData, data)
	return data
}

// textStart returns the lowest address of code. It is found by sections, since
// an executable segment may start at 0 with the ELF header.
func textStart(file *elf.File) uint64 {
	start := uint64(math.MaxUint64)
	for i := range file.Sections {
		if s := &file.Sections[i]; s.Flags&stdelf.SHF_EXECINSTR != 0 {
			start = min(start, s.Addr)
		}
	}
	return start
}

// findSupplement finds the file that dwz moved shared entries to.
func (t *Table) findSupplement(from foundFile) (dwarf.Sections, error) {
	name, id := supplementLink(from.File)
	places := append(t.placesByID(id), from.place.beside(name))
	for _, dir := range t.search.Dirs {
		places = append(places, ours(dir, path.Base(name)), ours(dir, ".dwz", path.Base(name)))
	}
	found := t.first(places, func(file *elf.File) bool {
		got := file.BuildID()
		if file.Section(".debug_sup") != nil {
			_, got = supplementLink(file)
		}
		return t.checkID(file, got, id)
	})
	if found.File == nil {
		found = t.download(id)
	}
	if found.File == nil {
		return nil, advice.Errorf("cannot find its supplementary debug file %s; give its folder with %v", name, advice.DebugDirs)
	}
	return dwarf.ELFSections(found.File), nil
}

// supplementLink reads .debug_sup (DWARF 5, 7.3.6) or GNU's forerunner of it.
func supplementLink(file *elf.File) (name string, id []byte) {
	if r := readSection(file, ".gnu_debugaltlink"); r.Len() > 0 {
		return r.CString(), r.Rest()
	}
	r := readSection(file, ".debug_sup")
	r.Skip(3) // version and is_supplementary
	return r.CString(), r.Bytes(r.ULEB())
}

// splitCandidates yields the packages and .dwo files that may hold a unit.
func (t *Table) splitCandidates(debugFile place, name, directory string) iter.Seq[*dwarf.Data] {
	pack := path.Base(t.path) + ".dwp"
	places := []place{inTarget(t.path + ".dwp"), debugFile.beside(pack)}
	for _, dir := range t.search.Dirs {
		places = append(places, ours(dir, pack), ours(dir, name), ours(dir, path.Base(name)))
	}
	if path.IsAbs(name) {
		places = append(places, inTarget(name))
	} else {
		places = append(places, inTarget(directory, name), inTarget(path.Dir(t.path), name))
	}
	places = append(places, debugFile.beside(path.Base(name)))
	return func(yield func(*dwarf.Data) bool) {
		for _, p := range places {
			if data := t.openSplit(p); data != nil && !yield(data) {
				return
			}
		}
	}
}

// openSplit remembers what it finds, because every unit asks for the package.
func (t *Table) openSplit(p place) *dwarf.Data {
	t.mu.Lock()
	data, known := t.splitFiles[p]
	t.mu.Unlock()
	if known {
		return data
	}
	if file := t.open(p); file != nil {
		t.keep(file)
		data = dwarf.New(dwarf.Config{Sections: dwarf.ELFSections(file)})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.splitFiles[p] = data
	return data
}
