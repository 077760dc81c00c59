package process

import (
	"cmp"
	stdelf "debug/elf"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

// findModules works out the address space. NT_FILE names the mapped files; a
// core without it (from qemu, or with too many mappings) has the loader's own list.
func (c *core) findModules() {
	t := c.target
	entry := c.notes.auxv[atEntry]
	files := c.notes.files
	if i := slices.IndexFunc(files, func(m Mapping) bool { return m.Contains(entry) }); i >= 0 {
		t.Exe = files[i].Path
	}
	if len(files) == 0 {
		t.setMappings(c.mappings(nil))
		files = c.filesFromLoader()
	}
	t.setMappings(c.mappings(files))
	t.findProgram()
}

// mappings merges the files' ranges with the core's segments. Either may lack what the other has.
func (c *core) mappings(files []Mapping) []Mapping {
	files = slices.Clone(files)
	slices.SortStableFunc(files, func(a, b Mapping) int { return cmp.Compare(a.Start, b.Start) })
	var merged []Mapping
	var covered Addr
	add := func(m Mapping) {
		if m.Start = max(m.Start, covered); m.Start >= m.End {
			return
		}
		if s := c.segmentAt(m.Start); s != nil {
			m.Readable, m.Writable, m.Executable = s.Flags&stdelf.PF_R != 0, s.Flags&stdelf.PF_W != 0, s.Flags&stdelf.PF_X != 0
			m.LeftOut = s.FileSize == 0
			// createdump writes a part of a mapping, or several as one segment with the mode of the first.
			m.unknownMode = m.unknownMode && m.Range != Range{Addr(s.Addr), Addr(s.Addr + s.Size)}
		}
		if m.Path == "" && m.Start == c.notes.auxv[atSysinfoEhdr] {
			m.Path = vdsoPath
		}
		merged, covered = append(merged, m), m.End
	}
	addFile := func() {
		if files[0].Start >= covered {
			add(files[0])
		}
		files = files[1:]
	}
	for _, s := range c.segments {
		start, end := Addr(s.Addr), Addr(s.Addr+s.Size)
		for len(files) > 0 && files[0].Start < end {
			add(Mapping{Range: Range{start, files[0].Start}})
			addFile()
		}
		add(Mapping{Range: Range{start, end}})
	}
	for len(files) > 0 {
		addFile()
	}
	return merged
}

// filesFromLoader follows the executable's DT_DEBUG to the dynamic loader's link_map list.
func (c *core) filesFromLoader() []Mapping {
	const longestPath, mostLibraries = 4096, 10000
	t := c.target
	memory := t.NewCache()
	r := Reader{Memory: memory}
	t.Exe = r.CString(c.notes.auxv[atExecFn], longestPath)
	if !strings.HasPrefix(t.Exe, "/") {
		// The kernel writes a core in the working directory, which the path was relative to.
		dir, _ := filepath.Abs(filepath.Dir(t.Core))
		t.Exe = path.Join("/", filepath.ToSlash(dir), cmp.Or(t.Exe, c.notes.name))
	}
	exe := t.headersOnDisk(&Mapping{Path: t.Exe})
	if exe == nil {
		t.Warnf("%s does not list its files; name the executable with %v", t.Core, advice.Exe)
		return nil
	}
	bias := c.notes.auxv[atEntry] - Addr(exe.Entry)
	if bias%pageSize != 0 || exe.Type == stdelf.ET_EXEC && bias != 0 {
		t.Warnf("%s is not used: its entry point is not the one in the core", cmp.Or(c.options.Exe, t.Exe))
		return nil
	}
	files := segmentMappings(exe, bias)

	r = Reader{Memory: memory}
	var link Addr
	if debug := debugTag(memory, exe.Segment(stdelf.PT_DYNAMIC), bias); debug != 0 {
		link = r.Pointer(debug + 8) // r_debug.r_map
	}
	seen := map[Addr]bool{}
	for ; link != 0 && !seen[link] && len(seen) < mostLibraries; link = r.Pointer(link + 24) {
		seen[link] = true
		bias, dynamic := r.Pointer(link), r.Pointer(link+16)
		name := (&Reader{Memory: memory}).CString(r.Pointer(link+8), longestPath)
		if name == "" && bias == c.notes.auxv[atBase] && exe.Segment(stdelf.PT_INTERP) != nil {
			name = c.interpreter(exe.Segment(stdelf.PT_INTERP))
		}
		if !strings.HasPrefix(name, "/") {
			continue
		}
		switch lib := t.headersOnDisk(&Mapping{Path: name}); {
		case lib == nil:
			t.Warnf("cannot open %s; give a copy of it with %v", name, advice.Sysroot)
		case lib.Machine != exe.Machine || lib.Segment(stdelf.PT_DYNAMIC) == nil || bias+Addr(lib.Segment(stdelf.PT_DYNAMIC).Addr) != dynamic:
			t.Warnf("%s is not used: its layout is not the one in the core; give the right copy with %v", name, advice.Sysroot)
		default:
			files = append(files, segmentMappings(lib, bias)...)
		}
	}
	return files
}

// interpreter reads the loader's path from the executable, for a core that left out the page with it.
func (c *core) interpreter(s *elf.Segment) string {
	exe, err := c.target.OpenMapped(&Mapping{Path: c.target.Exe})
	if err != nil {
		return ""
	}
	defer exe.Close()
	name := make([]byte, min(s.FileSize, pageSize))
	n, _ := exe.ReadAt(name, int64(s.Offset))
	return strings.TrimRight(string(name[:n]), "\x00")
}

// segmentMappings lists the mappings that loading a file at a bias makes.
func segmentMappings(f *elf.File, bias Addr) []Mapping {
	var mappings []Mapping
	for _, s := range f.Segments {
		if s.Type == stdelf.PT_LOAD {
			start, end := bias+Addr(s.Addr), bias+Addr(s.Addr+s.FileSize)
			mappings = append(mappings, Mapping{
				Range: Range{start &^ (pageSize - 1), (end + pageSize - 1) &^ (pageSize - 1)},
				Path:  f.Name, Offset: s.Offset &^ (pageSize - 1), unknownMode: true,
			})
		}
	}
	return mappings
}
