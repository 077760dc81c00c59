package process

import (
	stdelf "debug/elf"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/elf"
)

// This file finds the modules among the mappings.

// setMappings finds the modules among the mappings and publishes both. A
// module that is still where it was keeps its identity.
func (t *Target) setMappings(mappings []Mapping) {
	previous := map[Mapping]*Module{}
	if old := t.layout.Load(); old != nil {
		for _, m := range slices.Concat(old.modules, old.copies) {
			previous[m.first] = m
		}
	}
	next := &layout{mappings: mappings}
	files := surveyFiles(mappings)
	for i := range mappings {
		if mappings[i].Module != nil {
			continue
		}
		if first := files.movedFrom(mappings[i:]); first != nil {
			next.add(t.moduleAt(mappings[i:], *first, previous))
		}
		if first := mappings[i]; first.Module == nil && first.Offset == 0 && files[first.Path].hasCode {
			next.add(t.moduleAt(mappings[i:], first, previous))
		}
	}
	next.findCopies(previous)
	for _, m := range next.modules {
		delete(previous, m.first)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range previous {
		if m.Original == nil {
			t.retired = append(t.retired, m)
		}
	}
	t.layout.Store(next)
}

func (l *layout) add(m *Module) {
	if m != nil {
		l.modules = append(l.modules, m)
	}
}

// mappedFiles says how each file is mapped. Only files with code are looked
// at: reading any other could wait on a slow device.
type mappedFiles map[string]struct{ hasStart, hasRest, hasCode bool }

func surveyFiles(mappings []Mapping) mappedFiles {
	files := mappedFiles{}
	for i := range mappings {
		m := &mappings[i]
		if !strings.HasPrefix(m.Path, "/") && m.Path != vdsoPath {
			continue
		}
		f := files[m.Path]
		f.hasStart, f.hasRest = f.hasStart || m.Offset == 0, f.hasRest || m.Offset != 0
		// Code just below a later part of the file may be its text, moved onto other memory.
		f.hasCode = f.hasCode || m.MayHoldCode() || m.Offset != 0 && i > 0 && mappings[i-1].Executable
		files[m.Path] = f
	}
	return files
}

// movedFrom returns the next mapping, if the first may hold the start of its
// file: text that begins with the ELF header, and was moved onto other memory.
func (files mappedFiles) movedFrom(mappings []Mapping) *Mapping {
	if len(mappings) < 2 || !mappings[0].Executable {
		return nil
	}
	next := &mappings[1]
	if f := files[next.Path]; f.hasRest && !f.hasStart && next.Path != mappings[0].Path {
		return next
	}
	return nil
}

// moduleAt returns the module that starts the mappings, if first maps an ELF file that is loaded there.
func (t *Target) moduleAt(mappings []Mapping, first Mapping, previous map[Mapping]*Module) *Module {
	m := previous[first]
	if m == nil || m.Original != nil || m.Start != mappings[0].Start {
		m = t.newModule(mappings[0].Range, first)
	}
	switch {
	case m.segments != nil && m.claim(mappings):
		return m
	case m.header == nil && t.Core != "" && first.Offset == 0 && m.claimUnseen(mappings):
		return m
	}
	return nil
}

// newModule reads the ELF header at the start of a range. The module has no segments if there is none.
func (t *Target) newModule(start Range, first Mapping) *Module {
	m := &Module{Path: first.Path, Range: start, target: t, first: first, header: make([]byte, pageSize)}
	m.fileLoader = m.load
	var headers *elf.File
	if t.readHeld(m.header, m.Start) == nil {
		headers, _ = elf.ParseSegments(m.Path, m.header)
	} else {
		m.header = nil
	}
	if m.header == nil && t.Core != "" {
		headers = t.headersOnDisk(&first)
	}
	if headers == nil || headers.Segment(stdelf.PT_LOAD) == nil {
		return m
	}
	load := headers.Segment(stdelf.PT_LOAD)
	m.Bias = m.Start - Addr(load.Addr-load.Offset)
	if c, ok := t.source.(*core); ok && m.header == nil && m.Path == t.Exe && m.Bias+Addr(headers.Entry) != c.notes.auxv[atEntry] {
		return m // another program has taken its path
	}
	m.segments = headers.Segments
	for _, s := range m.segments {
		switch {
		case s.Type == stdelf.PT_LOAD && m.Path != vdsoPath:
			m.End = max(m.End, m.Bias+Addr(s.Addr+s.Size))
		case s.Type == stdelf.PT_NOTE && m.BuildID == nil && m.header != nil:
			if notes := make([]byte, min(s.FileSize, pageSize)); t.readHeld(notes, m.Bias+Addr(s.Addr)) == nil {
				m.BuildID = elf.BuildIDIn(notes, s.Align)
			}
		}
	}
	return m
}

// headersOnDisk returns the segments of a mapped file, or nil.
func (t *Target) headersOnDisk(m *Mapping) *elf.File {
	opened, err := t.OpenMapped(m)
	if err != nil {
		return nil
	}
	defer opened.Close()
	page := make([]byte, pageSize)
	n, _ := opened.ReadAt(page, 0)
	headers, _ := elf.ParseSegments(m.Path, page[:n])
	return headers
}

func (m *Module) isFileOf(mapping *Mapping) bool {
	return mapping.Path == m.Path && mapping.inode == m.first.inode
}

// claim marks the mappings, from the module's first on, that are its segments.
// It claims none if the file is merely mapped as data.
func (m *Module) claim(mappings []Mapping) bool {
	// Programs that want huge pages move their text onto other memory. It counts
	// as theirs once a later part of the file is found in its place.
	var own, moved []*Mapping
	hasCode := false
	for i := 0; i < len(mappings) && mappings[i].Start < m.End; i++ {
		mapping := &mappings[i]
		for _, s := range m.segments {
			start := m.Bias + Addr(s.Addr)
			if s.Type != stdelf.PT_LOAD || mapping.End <= start || mapping.Start >= start+Addr(s.Size) {
				continue
			}
			isCode := s.Flags&stdelf.PF_X != 0 && mapping.MayHoldCode()
			switch {
			case m.isFileOf(mapping) && mapping.Start-Addr(mapping.Offset) == start-Addr(s.Offset):
				hasCode = hasCode || isCode || len(moved) > 0
				own, moved = append(append(own, moved...), mapping), nil
			case isCode && !m.isFileOf(mapping):
				moved = append(moved, mapping)
			}
		}
	}
	if !hasCode {
		return false
	}
	for _, mapping := range own {
		mapping.Module = m
	}
	return true
}

// claimUnseen is claim for a core that lacks a file's first page, when no file with its layout is at
// hand. It goes by the name, since other files hold code too, and takes the file's mappings in a row.
func (m *Module) claimUnseen(mappings []Mapping) bool {
	isExe := m.Path == m.target.Exe
	if name := path.Base(m.Path); !isExe && !strings.HasSuffix(name, ".so") && !strings.Contains(name, ".so.") {
		return false
	}
	n := 1
	for n < len(mappings) && m.isFileOf(&mappings[n]) && mappings[n].Start-m.Start >= Addr(mappings[n].Offset) {
		n++
	}
	// A file that is loaded has code and data. One mapping is of a file that is only read.
	if n < 2 || !slices.ContainsFunc(mappings[:n], func(m Mapping) bool { return m.MayHoldCode() }) {
		return false
	}
	m.segments, m.End, m.Bias = nil, mappings[n-1].End, m.Start
	if isExe && m.Start < 1<<32 { // the kernel puts a position-independent program far higher
		m.Bias = 0
	}
	for i := range n {
		mappings[i].Module = m
	}
	return true
}

// findCopies gives a module to each further mapping of a loaded file's code.
func (l *layout) findCopies(previous map[Mapping]*Module) {
	// A module that is one mapping has no data, so it is itself a copy if its file is loaded elsewhere.
	parts := map[*Module]int{}
	for i := range l.mappings {
		if m := l.mappings[i].Module; m != nil {
			parts[m]++
		}
	}
	loaded := map[string]*Module{}
	for _, m := range l.modules {
		if parts[m] > 1 {
			loaded[m.Path] = m
		}
	}
	for i := range l.mappings {
		mapping := &l.mappings[i]
		original := loaded[mapping.Path]
		if original == nil || parts[mapping.Module] > 1 || !mapping.MayHoldCode() || !original.isFileOf(mapping) {
			continue
		}
		key := *mapping
		key.Module = nil
		m := previous[key]
		if m == nil || m.Original != original {
			m = original.copyAt(key)
		}
		if m != nil {
			parts[mapping.Module], mapping.Module, l.copies = 0, m, append(l.copies, m)
		}
	}
	l.modules = slices.DeleteFunc(l.modules, func(m *Module) bool { return parts[m] == 0 })
}

// copyAt returns the copy of the module that a mapping of its file is, or nil if that has none of its code.
func (m *Module) copyAt(mapping Mapping) *Module {
	for _, s := range m.segments {
		overlaps := mapping.Offset < s.Offset+s.FileSize && s.Offset < mapping.Offset+mapping.Size()
		if s.Type == stdelf.PT_LOAD && s.Flags&stdelf.PF_X != 0 && overlaps {
			return &Module{
				Range: mapping.Range, Path: m.Path, BuildID: m.BuildID, Original: m, fileLoader: m.load, target: m.target, first: mapping,
				Bias: mapping.Start - Addr(mapping.Offset) - Addr(s.Addr-s.Offset),
			}
		}
	}
	return nil
}

// findProgram corrects Exe if the kernel ran the dynamic loader, which then
// loaded the program. The loader fills in DT_DEBUG in the program alone.
func (t *Target) findProgram() {
	modules := t.Modules()
	i := slices.IndexFunc(modules, func(m *Module) bool { return m.Path == t.Exe })
	if i < 0 || modules[i].segment(stdelf.PT_INTERP) != nil || modules[i].segment(stdelf.PT_DYNAMIC) == nil {
		return
	}
	memory := t.NewCache()
	for _, m := range modules {
		if m.segment(stdelf.PT_INTERP) != nil && debugTag(memory, m.segment(stdelf.PT_DYNAMIC), m.Bias) != 0 {
			t.loader, t.Exe = t.Exe, m.Path
			return
		}
	}
}

func (m *Module) segment(kind stdelf.ProgType) *elf.Segment {
	return (&elf.File{Segments: m.segments}).Segment(kind)
}

// debugTag returns the address of the loader's r_debug, from a loaded dynamic segment, or 0.
func debugTag(memory Memory, dynamic *elf.Segment, bias Addr) Addr {
	const entrySize, longest = 16, 64 << 10
	r := Reader{Memory: memory}
	for at := uint64(0); dynamic != nil && at < min(dynamic.Size, longest) && r.Err == nil; at += entrySize {
		if entry := bias + Addr(dynamic.Addr+at); stdelf.DynTag(r.U64(entry)) == stdelf.DT_DEBUG {
			return r.Pointer(entry + 8)
		}
	}
	return 0
}
