package process

import (
	"bytes"
	stdelf "debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

const vdsoPath = "[vdso]"

// A Module is a loaded ELF file: the executable, a library or the vDSO.
type Module struct {
	Range
	// Path is the file's path in the target's view of the file system.
	Path string
	// Bias is what was added to the file's virtual addresses when it was loaded.
	Bias Addr
	// BuildID is the GNU build ID of what is loaded, or nil.
	BuildID []byte

	target   *Target
	first    Mapping
	segments []elf.Segment
	header   []byte // the first page in memory; nil if a core lacks it

	once sync.Once
	file *elf.File
	err  error
}

// File returns the module's file, checked to be the one that is loaded. If a
// live process's file cannot be had, it is rebuilt from memory, with no sections.
// The first failure is also a warning of the target. Read it under mapfile.Guard.
func (m *Module) File() (*elf.File, error) {
	m.once.Do(func() {
		m.err = mapfile.ErrChanged // which stays if it faults
		if m.Path == vdsoPath {
			m.file, m.err = m.fromMemory()
			return
		}
		if m.file, m.err = m.fromDisk(); m.err == nil {
			return
		}
		if image, err := m.fromMemory(); err == nil {
			m.target.Warnf("%v; using its image in memory, which names only exported functions", m.err)
			m.file, m.err = image, nil
		} else {
			m.target.Warnf("%v; give a copy of it with %v or %v", m.err, advice.Exe, advice.Sysroot)
		}
	})
	return m.file, m.err
}

// Lookup returns the address of a symbol that the module defines.
func (m *Module) Lookup(name string) (Addr, bool) {
	f, err := m.File()
	if err != nil {
		return 0, false
	}
	symbol, ok := f.Lookup(name)
	if !ok {
		return 0, false
	}
	return Addr(symbol.Value) + m.Bias, true
}

func (m *Module) close() {
	m.once.Do(func() { m.err = fs.ErrClosed })
	m.file.Close()
}

func (m *Module) fromDisk() (*elf.File, error) {
	problem := fmt.Errorf("%s has no file", m.Path)
	mismatched := false
	for _, c := range m.target.source.candidates(&m.first) {
		opened, err := c.open()
		if err != nil {
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok && !mismatched {
				problem = fmt.Errorf("cannot open %s: %w", pathErr.Path, pathErr.Err)
			}
			continue
		}
		name := opened.Name()
		if m.target.Core == "" {
			name = m.Path
		}
		f, err := elf.MapLoaded(name, opened)
		opened.Close()
		if err == nil && !c.exact {
			err = m.check(f)
		}
		if err == nil {
			return f, nil
		}
		f.Close()
		problem, mismatched = err, true
	}
	return nil, problem
}

// check says why a file is not the one that is loaded.
func (m *Module) check(f *elf.File) error {
	const ehdrSize = 64 // strip changes the ELF header, and nothing else that is loaded
	switch id := f.BuildID(); {
	case m.BuildID != nil && id == nil:
		return fmt.Errorf("%s is not used: it has no build ID, but the process loaded %x", f.Name, m.BuildID)
	case m.BuildID != nil && !bytes.Equal(id, m.BuildID):
		return fmt.Errorf("%s is not used: its build ID is %x, but the process loaded %x", f.Name, id, m.BuildID)
	case m.BuildID != nil && f.IsDebugOnly():
		return fmt.Errorf("%s is not used: it holds debug information and no code (name its folder with %v)", f.Name, advice.DebugDirs)
	case m.BuildID != nil:
		return nil
	case m.header == nil:
		m.target.Warnf("the core lacks the first page of %s, so %s could not be checked by build ID", m.Path, f.Name)
		return nil
	}
	end := uint64(len(m.header))
	if first := f.Segment(stdelf.PT_LOAD); first != nil && first.Flags&stdelf.PF_W == 0 {
		end = min(end, first.FileSize, uint64(len(f.Data)))
	} else {
		end = 0
	}
	if !slices.Equal(f.Segments, m.segments) || end > ehdrSize && !bytes.Equal(f.Data[ehdrSize:end], m.header[ehdrSize:end]) {
		return fmt.Errorf("%s is not used: its headers differ from those that the process loaded", f.Name)
	}
	return nil
}

// fromMemory rebuilds the loaded part of the file.
func (m *Module) fromMemory() (*elf.File, error) {
	if m.Path == vdsoPath { // mapped whole, sections and all
		data, err := m.target.readSome(m.Start, m.End)
		if err != nil {
			return nil, err
		}
		return elf.Parse(m.Path, data)
	}
	var size uint64
	for _, s := range m.segments {
		if s.Type == stdelf.PT_LOAD {
			if s.FileSize > m.Size() || s.Offset > m.Size() || s.Offset+s.FileSize > 4*maxRead {
				return nil, advice.Damagedf("%s has corrupt program headers", m.Path)
			}
			size = max(size, s.Offset+s.FileSize)
			if last := m.Bias + Addr(s.Addr+s.FileSize) - 1; s.FileSize > 0 && !m.target.holds(last) {
				return nil, m.target.unreadable(last)
			}
		}
	}
	data := make([]byte, size)
	for _, s := range m.segments {
		if s.Type == stdelf.PT_LOAD {
			if err := m.target.readHeld(data[s.Offset:s.Offset+s.FileSize], m.Bias+Addr(s.Addr)); err != nil {
				return nil, err
			}
		}
	}
	f, err := elf.ParseSegments(m.Path, data)
	if err == nil {
		f.ImageBias = uint64(m.Bias)
	}
	return f, err
}

// readHeld is Read without a core's recourse to the mapped files.
func (t *Target) readHeld(p []byte, addr Addr) error {
	if c, ok := t.source.(*core); ok {
		if n := c.readDumped(p, addr); n < len(p) {
			return &UnreadableError{addr + Addr(n), "it is not in the core"}
		}
		return nil
	}
	return t.Read(p, addr)
}

func (t *Target) holds(addr Addr) bool { return t.readHeld(make([]byte, 1), addr) == nil }

// setMappings finds the modules among the mappings and publishes both. A
// module that is still where it was keeps its identity.
func (t *Target) setMappings(mappings []Mapping) {
	previous := map[Mapping]*Module{}
	if old := t.layout.Load(); old != nil {
		for _, m := range old.modules {
			previous[m.first] = m
		}
	}
	// Only files with code are looked at: reading any other could wait on a slow device.
	hasCode := map[string]bool{}
	for _, m := range mappings {
		hasCode[m.Path] = hasCode[m.Path] || m.MayHoldCode()
	}
	next := &layout{mappings: mappings}
	for i, first := range mappings {
		if first.Module != nil || first.Offset != 0 || !hasCode[first.Path] || !strings.HasPrefix(first.Path, "/") && first.Path != vdsoPath {
			continue
		}
		module := previous[first]
		if module == nil {
			module = t.newModule(first)
		}
		if module != nil && module.claim(mappings[i:]) {
			next.modules = append(next.modules, module)
			delete(previous, first)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range previous {
		t.retired = append(t.retired, m)
	}
	t.layout.Store(next)
}

// newModule reads the ELF header at the start of a mapping. It returns nil if there is none.
func (t *Target) newModule(first Mapping) *Module {
	m := &Module{Path: first.Path, Range: first.Range, target: t, first: first, header: make([]byte, pageSize)}
	var headers *elf.File
	if t.readHeld(m.header, first.Start) == nil {
		headers, _ = elf.ParseSegments(m.Path, m.header)
	} else if m.header = nil; t.Core != "" {
		headers = t.headersOnDisk(&first)
	}
	if headers == nil || headers.Segment(stdelf.PT_LOAD) == nil {
		return nil
	}
	m.segments = headers.Segments
	load := headers.Segment(stdelf.PT_LOAD)
	m.Bias = first.Start - Addr(load.Addr-load.Offset)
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

// claim marks the mappings, from the module's first on, that are its segments.
// It claims none if the file is merely mapped as data.
func (m *Module) claim(mappings []Mapping) bool {
	var own []*Mapping
	hasCode := false
	for i := 0; i < len(mappings) && mappings[i].Start < m.End; i++ {
		mapping := &mappings[i]
		sameFile := mapping.Path == m.Path && mapping.inode == m.first.inode
		for _, s := range m.segments {
			start := m.Bias + Addr(s.Addr)
			if s.Type != stdelf.PT_LOAD || mapping.End <= start || mapping.Start >= start+Addr(s.Size) {
				continue
			}
			inPlace := sameFile && mapping.Start-Addr(mapping.Offset) == start-Addr(s.Offset)
			isCode := s.Flags&stdelf.PF_X != 0 && mapping.MayHoldCode()
			// Programs that move their text to huge pages leave it in an anonymous mapping.
			if inPlace || isCode && mapping.inode == 0 && mapping.Path == "" && len(own) > 0 {
				own, hasCode = append(own, mapping), hasCode || isCode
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
