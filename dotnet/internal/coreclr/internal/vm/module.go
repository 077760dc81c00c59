package vm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/pe"
	"github.com/sonde-tools/sonde/process"
)

// A Module is a loaded assembly.
type Module struct {
	Addr Addr
	// Name is the assembly's simple name.
	Name string
	// Metadata is nil if it cannot be had, and Problem then says why.
	Metadata *metadata.Reader
	Problem  error
	// Image is nil for an assembly that the process emitted.
	Image *pe.File
	// Flat is where the process has the file's bytes.
	Flat process.Range

	path      string // of the mapped file, if there is one
	allocator Addr
	// stamp is memory that differs if the module is unloaded or grows. It is nil for one that can do neither.
	stamp   []byte
	stampAt Addr
	symbols func() pdb.Symbols
	// references has the *Type of each TypeRef that has been looked up.
	references sync.Map
}

// module reads a Module.
func (v *View) module(addr Addr) *Module {
	if cached, ok := v.modules.Load(addr); ok {
		if m := cached.(*Module); m.stamp == nil || v.locate(addr).Flat == m.Flat && bytes.Equal(v.Bytes(m.stampAt, len(m.stamp)), m.stamp) {
			return m
		}
	}
	m := v.locate(addr)
	if v.Err != nil {
		return m
	}
	if m.Problem = v.load(m); m.Problem != nil {
		m.Metadata, m.Image = nil, nil
		if m.Name = strings.TrimSuffix(path.Base(m.path), ".dll"); m.path == "" {
			m.Name = "the assembly at " + addr.String()
		}
		if m.stamp == nil && v.coreLib != nil { // most emitted modules hold only dynamic methods
			v.Target.Warnf("the methods of %s have no names: %v", m.Name, m.Problem)
		}
	}
	if m.stamp == nil && v.coreLib != nil && m.allocator != v.coreLib.allocator {
		m.stamp = []byte{}
	}
	v.modules.Store(addr, m)
	return m
}

// locate finds where a module's file, or an emitted module's metadata, lies in memory.
func (v *View) locate(addr Addr) *Module {
	m := &Module{Addr: addr, allocator: v.Pointer(addr + v.l.Module.LoaderAllocator), symbols: func() pdb.Symbols { return nil }}
	var size uint32
	if image := v.peImage(addr); image != 0 {
		flat := v.Pointer(image + v.l.PEImage.LoadedImageLayout - 8)
		m.Flat.Start, size = v.Pointer(flat+v.l.PEImageLayout.Base), v.U32(flat+v.l.PEImageLayout.Size)
	} else if l := &v.l.Module; l.DynamicMetadata != absent {
		if saved := v.Pointer(addr + l.DynamicMetadata); saved != 0 {
			m.Flat.Start, size = saved+4, v.U32(saved)
		}
	} else if buffer := v.Pointer(addr + l.DynamicMetadataBuffer); buffer != 0 {
		m.Flat.Start, size = v.Pointer(buffer+16), v.U32(buffer) // an SBuffer
	}
	m.Flat.End = m.Flat.Start + Addr(size)
	return m
}

func (v *View) peImage(module Addr) Addr {
	return v.Pointer(v.Pointer(module+v.l.Module.PEAssembly) + v.l.PEAssembly.PEImage)
}

// Loaded returns where the process runs a module from: apart from Flat, if it has machine code.
func (v *View) Loaded(m *Module) (loaded process.Range) {
	if m.Image != nil {
		layout := v.Pointer(v.peImage(m.Addr) + v.l.PEImage.LoadedImageLayout)
		loaded.Start = v.Pointer(layout + v.l.PEImageLayout.Base)
		loaded.End = loaded.Start + Addr(v.U32(layout+v.l.PEImageLayout.Size))
	}
	return loaded
}

func (v *View) load(m *Module) (err error) {
	v = v.Fork()
	if v.peImage(m.Addr) == 0 {
		m.stamp = []byte{}
		if data := v.Bytes(m.Flat.Start, int(m.Flat.Size())); v.Err == nil {
			return m.parseMetadata(data)
		}
		return v.Err
	}
	data, modified, err := v.imageBytes(m)
	if err != nil {
		return err
	}
	if m.Image, err = pe.Parse(data); err != nil {
		return v.notTheFile(m, err)
	}
	header, err := m.Image.CLIHeader()
	if err != nil {
		return err
	}
	root, err := m.Image.Bytes(header.Metadata)
	if err != nil {
		return err
	}
	if err := m.parseMetadata(root); err != nil {
		return err
	}
	section := m.Image.SectionAt(header.Metadata.RVA)
	rootAt := m.Flat.Start + Addr(header.Metadata.RVA-section.RVA+section.Offset)
	if err := v.identify(m, root, rootAt); err != nil {
		return v.notTheFile(m, err)
	}
	vm := v.VM
	// An assembly that was inflated from a single-file application has no path of its own.
	beside := cmp.Or(m.path, v.recordedPath(m), v.Target.Exe)
	m.symbols = sync.OnceValue(func() pdb.Symbols { return vm.findSymbols(m, path.Dir(beside), modified) })
	return nil
}

func (vm *VM) notTheFile(m *Module, cause error) error {
	if vm.Target.Core == "" || m.path == "" {
		return cause
	}
	return advice.Errorf("%s is not the file that the process had loaded (%w); give its files with %v", m.path, cause, advice.Sysroot)
}

func (m *Module) parseMetadata(root []byte) (err error) {
	if m.Metadata, err = metadata.Parse(root); err != nil {
		return err
	}
	m.Name = m.simpleName(metadata.Assembly.Token(1))
	return nil
}

// identify compares a module's file with what the process knows of it. A core
// often leaves the file's pages out, but the runtime's heap has the extent of its metadata.
func (v *View) identify(m *Module, root []byte, rootAt Addr) error {
	importer := v.Fork()
	known := importer.Pointer(importer.Pointer(m.Addr+v.l.Module.PEAssembly)+v.l.PEAssembly.MDImport) + v.l.MDImport.Metadata
	at, size := importer.Pointer(known), importer.U32(known+8)
	if v.Target.Core != "" && m.Flat.Contains(at) && (at != rootAt || int(size) != len(root)) && importer.Err == nil {
		return errors.New("its metadata has another extent")
	}
	for _, stream := range m.Metadata.Streams {
		if stream.Name != "#GUID" || len(stream.Data) < 16 {
			continue
		}
		// A stream's header is its offset, its size and its name (II.24.2.2).
		name := bytes.Index(root, []byte(stream.Name))
		if name < 8 {
			continue
		}
		mvid, at := stream.Data[:16], rootAt+Addr(binary.LittleEndian.Uint32(root[name-8:]))
		if loaded := v.Bytes(at, 16); v.Err == nil && !bytes.Equal(loaded, mvid) {
			return errors.New("it has another MVID")
		}
		if v.coreLib != nil && m.allocator != v.coreLib.allocator && v.Err == nil {
			m.stampAt, m.stamp = at, slices.Clone(mvid)
		}
	}
	return nil
}

// imageBytes returns a module's file, which may be part of a single-file application.
// If it comes from disk, the time at which it was modified is set.
func (v *View) imageBytes(m *Module) (data []byte, modified time.Time, err error) {
	if mapping := v.Target.MappingAt(m.Flat.Start); mapping != nil && isFile(mapping) {
		m.path = mapping.Path
		var file *mappedFile
		if file, err = v.files.open(v.Target, mapping); err == nil {
			start := mapping.Offset + uint64(m.Flat.Start-mapping.Start)
			if end := start + m.Flat.Size(); end == uint64(len(file.Data)) || start > 0 && end < uint64(len(file.Data)) {
				return file.Data[start:end], file.info.ModTime(), nil
			}
			if v.Target.Core != "" {
				return nil, modified, v.notTheFile(m, errors.New("it has another size"))
			}
		}
	}
	data = make([]byte, min(m.Flat.Size(), maxImageSize))
	if unread := v.Target.Read(data, m.Flat.Start); unread != nil && err != nil && v.Target.Core != "" {
		return nil, modified, advice.Errorf("%w; give the process's files with %v", err, advice.Sysroot)
	} else if unread != nil {
		return nil, modified, unread
	}
	return data, modified, nil
}

// maxImageSize bounds an assembly that has to be copied out of memory.
const maxImageSize = 256 << 20

// isFile tells a file from shared anonymous memory, which has a path too.
func isFile(m *process.Mapping) bool {
	return strings.HasPrefix(m.Path, "/") && !strings.HasPrefix(m.Path, "/dev/zero") && !strings.HasPrefix(m.Path, "/memfd:")
}

// recordedPath reads the SString that a PEImage starts with. It serves for an assembly
// that was loaded after the target's mappings were listed.
func (v *View) recordedPath(m *Module) string {
	const representation, utf16, longest = 7, 4, 8192
	v = v.Fork()
	text := v.peImage(m.Addr)
	size := v.U32(text)
	if size < 2 || size > longest || v.U32(text+8)&representation != utf16 {
		return ""
	}
	return DecodeUTF16(v.Bytes(v.Pointer(text+16), int(size-2)))
}

func (vm *VM) findSymbols(m *Module, dir string, modified time.Time) pdb.Symbols {
	symbols, err := pdb.Find(m.Image, m.Name+".dll", func(name string) ([]byte, error) {
		f, err := vm.Target.Open(path.Join(dir, name))
		if err != nil {
			return nil, err
		}
		file, err := vm.files.keep(f)
		if err != nil {
			return nil, err
		}
		return file.Data, nil
	})
	if err != nil {
		if !errors.Is(err, pdb.ErrNone) {
			vm.Target.Warnf("the methods of %s have no lines: %v", m.Name, err)
		}
		return nil
	}
	if core, err := os.Stat(vm.Target.Core); err == nil && modified.After(core.ModTime()) {
		vm.Target.Warnf("%s is newer than the core, which may hold too little to tell two builds apart; if it was rebuilt since, its lines are those of the new build", m.path)
	}
	return symbols
}

// Symbols returns the module's PDB, or nil.
func (m *Module) Symbols() pdb.Symbols { return m.symbols() }

// name returns the full name of a type or member, or else the module and the token.
func (m *Module) name(t metadata.Token) string {
	if m.Metadata != nil && m.Metadata.Has(t) {
		if name, err := m.Metadata.FullName(t); err == nil {
			return strings.Clone(name)
		}
	}
	return fmt.Sprintf("[%s]%v", m.Name, t)
}

func (m *Module) simpleName(t metadata.Token) string {
	if m.Metadata != nil && m.Metadata.Has(t) {
		return strings.Clone(m.Metadata.Name(t))
	}
	return t.String()
}

// declares reports whether a member is a type's, or may be for all that is known.
func (m *Module) declares(owner, member metadata.Token) bool {
	if m == nil {
		return false
	}
	return m.Metadata == nil || m.Metadata.Has(member) && m.Metadata.Parent(member) == owner
}

// genericParameters returns "T=" for each of the count parameters of a type or method.
func (m *Module) genericParameters(owner metadata.Token, count int) []string {
	list := make([]string, count)
	if count > 0 && m.Metadata != nil {
		for row := range m.Metadata.Find(metadata.GenericParamOwner, owner) {
			if i := int(m.Metadata.Uint(metadata.GenericParamNumber, row)); i < count {
				list[i] = m.Metadata.String(metadata.GenericParamName, row) + "="
			}
		}
	}
	return list
}
