package process

import (
	"bytes"
	stdelf "debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process/arch"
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
	// Original is nil unless this is a second mapping of some of another module's code, as
	// V8 makes of its builtins. Such a copy has its own Bias, and only ModuleAt returns it.
	Original *Module

	target   *Target
	first    Mapping       // the lowest mapping of the file
	segments []elf.Segment // nil if neither a core nor a file has the headers
	header   []byte        // the first page in memory; nil if a core lacks it

	fileLoader // load, or its Original's
	once       sync.Once
	file       *elf.File
	err        error
}

type fileLoader = modulefile.Loader

// load is modulefile.Of, which is how other packages get a module's File.
func (m *Module) load() (*elf.File, error) {
	if m.Original != nil {
		return m.Original.load()
	}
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
		} else if m.target.Core == "" {
			m.target.Warnf("%v", m.err)
		} else {
			m.target.Warnf("%v; give a copy of it with %v or %v", m.err, advice.Exe, advice.Sysroot)
		}
	})
	return m.file, m.err
}

// FileAddr returns the address that the file's symbols and tables have for
// addr. It is the same in every mapping of the same code.
func (m *Module) FileAddr(addr Addr) uint64 { return uint64(addr - m.Bias) }

// Lookup returns the address of a symbol that the module defines, which is never in a copy.
func (m *Module) Lookup(name string) (Addr, bool) {
	if m.Original != nil {
		return m.Original.Lookup(name)
	}
	f, err := m.load()
	if err != nil {
		return 0, false
	}
	symbol, ok := f.Lookup(name)
	if !ok {
		return 0, false
	}
	return Addr(symbol.Value) + m.Bias, true
}

// HasNote reports whether the module's first page has an ELF note of an owner. It opens no file.
func (m *Module) HasNote(owner string) bool {
	for _, s := range m.segments {
		if s.Type != stdelf.PT_NOTE || s.Offset >= uint64(len(m.header)) {
			continue
		}
		data := m.header[s.Offset:]
		for note := range elf.Notes(data[:min(s.FileSize, uint64(len(data)))], s.Align) {
			if note.Owner == owner {
				return true
			}
		}
	}
	return false
}

func (m *Module) close() {
	m.once.Do(func() { m.err = fs.ErrClosed })
	m.file.Close()
}

func (m *Module) fromDisk() (*elf.File, error) {
	problem := fmt.Errorf("%s has no file", m.Path)
	mismatched := false
	candidates := m.target.source.candidates(&m.first)
	if c, ok := m.target.source.(*core); ok && c.servers != nil {
		candidates = append(candidates, c.served(m))
	}
	for _, c := range candidates {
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
	case m.segments == nil:
		return fmt.Errorf("%s is not used: its layout is not the one in the core", f.Name)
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

// archOf returns the architecture of an ELF file, or an error that names the one it has.
func archOf(f *elf.File) (*arch.Arch, error) {
	switch {
	case f.Is64 && f.Machine == elf.MachineAMD64:
		return arch.AMD64, nil
	case f.Is64 && f.Machine == elf.MachineARM64:
		return arch.ARM64, nil
	}
	return nil, advice.Errorf("%s is for %s; sonde reads x86-64 and arm64", f.Name, f.MachineName())
}
