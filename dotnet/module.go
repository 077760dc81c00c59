// Package dotnet reads .NET assemblies and resolves the references between them,
// with no .NET installed.
//
// [Load] gives a [Module]: its metadata, IL and symbols. A [Resolver] finds
// assemblies in the directories it is given, and follows a reference to its
// definition. [Check] and [Dependencies] do that for whole folders, with the
// frameworks and files that .NET's host would choose.
//
// Everything here is safe for concurrent use.
package dotnet

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/dotnet/internal/bundle"
	"github.com/sonde-tools/sonde/dotnet/internal/host"
	"github.com/sonde-tools/sonde/dotnet/internal/store"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/pe"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// ErrNotAssembly is wrapped by the error for a file that is something else, such
// as a native DLL, rather than a damaged assembly.
var ErrNotAssembly = errors.New("not a .NET assembly")

// Options say how to load a module. The zero value defers all work and reads no
// symbols.
type Options struct {
	// Immediate validates every table, signature and method body before the
	// load returns. Otherwise a fault shows when that part is read.
	Immediate bool

	// Symbols reads the PDB that is embedded in the module or lies beside it.
	Symbols bool

	// PDB is read for the module's symbols instead. A [Resolver] ignores it.
	PDB io.Reader

	// SymbolProvider is asked for symbols first. If it returns nil and no error,
	// PDB and Symbols apply.
	SymbolProvider func(*Module) (Symbols, error)

	// Warn is told why a module comes without the symbols that were asked for. A
	// [Resolver] may call it from several goroutines.
	Warn func(error)
}

// A Module is one file of an assembly. Nearly every assembly has just one.
type Module struct {
	// Path is absolute. It is empty for a module from [LoadReader], and leads
	// through the application's file for one from a bundle.
	Path string

	// Assembly is zero if the module is not the main one of its assembly.
	Assembly AssemblyName

	Metadata *metadata.Reader

	image   *pe.File
	library *library
	symbols Symbols

	indexTypes mapfile.Once
	types      nameIndex
	members    []atomic.Pointer[nameIndex] // by TypeDef row

	readGrants mapfile.Once
	granted    grants
}

// Load reads the module at a path or file:// URL. It keeps a copy of the file and
// no handle, so the file may then be overwritten or deleted.
func Load(path string, options Options) (*Module, error) {
	path, err := normalisePath(path)
	if err != nil {
		return nil, err
	}
	return newLibrary(options).loadFirst(path, options)
}

// LoadReader reads a module of the given size from r. Unless the load is
// immediate, r must stay readable for as long as method bodies are wanted.
func LoadReader(r io.ReaderAt, size int64, options Options) (*Module, error) {
	image, err := openReader(r, size, options.Immediate)
	if err != nil {
		return nil, explain("the input", err)
	}
	return newLibrary(options).newModule("", image, options)
}

func openReader(r io.ReaderAt, size int64, whole bool) (*pe.File, error) {
	if !whole {
		return pe.Open(r, size, pe.Flat)
	}
	data, err := io.ReadAll(io.NewSectionReader(r, 0, size))
	if err != nil {
		return nil, err
	}
	return pe.Parse(data)
}

// LoadBundle reads the assemblies of a single-file application.
func LoadBundle(path string, options Options) ([]*Module, error) {
	path, err := normalisePath(path)
	if err != nil {
		return nil, err
	}
	l := newLibrary(options)
	if err := l.files.Mount(path); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var modules []*Module
	for dirs := []string{path}; len(dirs) > 0; dirs = dirs[1:] {
		folder := l.files.Folder(dirs[0])
		for _, name := range folder.Folders {
			dirs = append(dirs, filepath.Join(folder.Path, name))
		}
		for _, name := range folder.Files {
			if !host.IsAssemblyName(name) {
				continue
			}
			m, err := l.load(filepath.Join(folder.Path, name))
			if err == nil {
				modules = append(modules, m)
			} else if !errors.Is(err, ErrNotAssembly) {
				return nil, err
			}
		}
	}
	return modules, nil
}

// A library loads each file once.
type library struct {
	files   *store.Store
	options Options
	modules sync.Map // path to func() (*Module, error)
}

func newLibrary(options Options) *library {
	options.PDB = nil // it belongs to one module
	return &library{files: new(store.Store), options: options}
}

func (l *library) load(path string) (*Module, error) { return l.loadFirst(path, l.options) }

// loadFirst uses the given options if the file has not been loaded yet.
func (l *library) loadFirst(path string, options Options) (*Module, error) {
	load, ok := l.modules.Load(path)
	if !ok {
		load, _ = l.modules.LoadOrStore(path, sync.OnceValues(func() (*Module, error) {
			data, err := l.files.Read(path)
			if err != nil {
				return nil, err
			}
			return l.parse(path, data, options)
		}))
	}
	return load.(func() (*Module, error))()
}

func (l *library) parse(path string, data []byte, options Options) (*Module, error) {
	image, err := pe.Parse(data)
	var m *Module
	if err == nil {
		m, err = l.newModule(path, image, options)
	} else {
		err = explain(path, err)
	}
	if errors.Is(err, ErrNotAssembly) {
		if _, notBundle := bundle.Parse(data); notBundle == nil {
			err = fmt.Errorf("%s is a single-file application, and so %w itself", path, ErrNotAssembly)
		}
	}
	return m, err
}

// explain names the file in an error, and tells another kind of file from damage.
func explain(name string, err error) error {
	switch {
	case errors.Is(err, pe.ErrNative):
		return fmt.Errorf("%s holds only native code, and is %w", name, ErrNotAssembly)
	case errors.Is(err, pe.ErrNotPE):
		return fmt.Errorf("%s is %w", name, ErrNotAssembly)
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (l *library) newModule(path string, image *pe.File, options Options) (*Module, error) {
	m := &Module{Path: path, image: image, library: l}
	err := m.readMetadata()
	if err == nil && options.Immediate {
		err = m.validate()
	}
	if err != nil {
		return nil, explain(m.name(), err)
	}
	if m.symbols, err = m.findSymbols(options); err != nil && options.Warn != nil {
		options.Warn(fmt.Errorf("%s has no symbols: %w", m.name(), err))
	}
	return m, nil
}

// name is what messages call the module.
func (m *Module) name() string {
	if m.Path == "" {
		return "the input"
	}
	return m.Path
}

func (m *Module) readMetadata() error {
	header, err := m.image.CLIHeader()
	if err != nil {
		return err
	}
	if err := m.image.CheckSize(); err != nil {
		return err
	}
	data, err := m.image.Bytes(header.Metadata)
	if err != nil {
		return fmt.Errorf("metadata: %w", err)
	}
	if m.Metadata, err = metadata.Parse(data); err != nil {
		return err
	}
	if m.Metadata.Rows(metadata.Assembly) > 0 {
		m.Assembly = definedName(m.Metadata)
	}
	return m.Metadata.Err()
}

func (m *Module) validate() error {
	if err := m.Metadata.Validate(); err != nil {
		return err
	}
	for row := range m.Metadata.Rows(metadata.MethodDef) {
		method := metadata.MethodDef.Token(row + 1)
		body, err := m.Body(method)
		if err == nil && body != nil {
			err = m.Metadata.ValidateBody(body)
		}
		if err != nil {
			return fmt.Errorf("method %v: %w", method, err)
		}
	}
	return nil
}

// Body returns a method's IL, or nil if it has none: it is abstract, external,
// or the native code of a mixed-mode image.
func (m *Module) Body(method metadata.Token) (*metadata.Body, error) {
	if method.Table() != metadata.MethodDef || !m.Metadata.Has(method) {
		return nil, advice.Errorf("%s has no method %v; its methods are %v to %v", m.name(), method,
			metadata.MethodDef.Token(1), metadata.MethodDef.Token(m.Metadata.Rows(metadata.MethodDef)))
	}
	body, err := m.body(method)
	if body.Size == 0 {
		return nil, err
	}
	return &body, nil
}

// body returns one whose Size is zero if there is none.
func (m *Module) body(method metadata.Token) (metadata.Body, error) {
	rva := m.Metadata.BodyAddress(method)
	if rva == 0 {
		return metadata.Body{}, nil
	}
	data, err := m.image.From(rva)
	if err != nil {
		return metadata.Body{}, err
	}
	return metadata.ParseBody(data, rva)
}

// References returns the assemblies that the module names, in the order of its
// AssemblyRef table.
func (m *Module) References() []AssemblyName {
	names := make([]AssemblyName, m.Metadata.Rows(metadata.AssemblyRef))
	for i := range names {
		names[i] = referencedName(m.Metadata, uint32(i)+1)
	}
	return names
}

// Modules returns m and then the other modules of its assembly, which it loads
// from m's directory. A failure is a [*ResolveError].
func (m *Module) Modules() ([]*Module, error) {
	const noMetadata = 0x1
	modules := []*Module{m}
	for row := uint32(1); row <= m.Metadata.Rows(metadata.File); row++ {
		if m.Metadata.Uint(metadata.FileFlags, row)&noMetadata == 0 {
			other, err := m.sibling(m.Metadata.String(metadata.FileName, row))
			if err != nil {
				return modules, err
			}
			modules = append(modules, other)
		}
	}
	return modules, nil
}

// sibling loads another module of m's assembly. A failure is a [*ResolveError].
func (m *Module) sibling(name string) (*Module, error) {
	failure := &ResolveError{Name: AssemblyName{Name: strings.Clone(name)}}
	if m.Path == "" || !filepath.IsLocal(name) || filepath.Base(name) != name {
		return nil, failure
	}
	failure.Searched = []string{filepath.Dir(m.Path)}
	path, present := m.library.files.Find(filepath.Join(failure.Searched[0], name))
	if !present {
		return nil, failure
	}
	other, err := m.library.load(path)
	if err != nil {
		failure.Rejected = []Rejection{judge(failure.Name, path, nil, err)}
		return nil, failure
	}
	return other, nil
}
