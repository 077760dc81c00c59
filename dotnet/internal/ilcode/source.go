// Package ilcode opens a .NET assembly as a [code.Source].
//
// Each method is a function of IL, and its ReadyToRun machine code is a second
// one. Types, resources and the manifest are data. A token is an address, and so
// is replaced by what it names.
package ilcode

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/internal/r2r"
	"github.com/sonde-tools/sonde/dotnet/internal/store"
	"github.com/sonde-tools/sonde/dotnet/internal/texts"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// CIL is the Arch of IL.
const CIL = "cil"

// ErrNotAssembly is the error for a file that is something else, such as a native DLL.
var ErrNotAssembly = errors.New("not a .NET assembly")

// An assembly is one module on its way to being a source. The source's symbols
// are the methods by row, the types by row, the machine code, and other data.
type assembly struct {
	*names
	image    *pe.File
	header   pe.CLIHeader
	compiled *compiled // nil if there is no machine code that can be read
	data     []func(*loader) error
	list     []code.Symbol

	findSymbols func() (pdb.Symbols, error)
	loaders     sync.Pool
}

// A loader builds one function at a time.
type loader struct {
	*assembly
	f    *code.Function
	want code.Facets

	printer    metadata.Printer // with each type's assembly
	plain      metadata.Printer // for the names of symbols
	text       []byte           // the fact being built
	scratch    []byte           // the name being built
	signature  metadata.Signature
	flagText   map[flagKey]string
	texts      texts.Store
	signatures [256]knownSignature
	frames     codeinfo.Describer
	decoding   struct { // the decoder last used
		r2r.Decoder
		printer *metadata.Printer
	}
	operands []operand
	fixups   []codeinfo.Fixup
	foreign  error // why a token in a ReadyToRun signature has no name
}

// Open reads an assembly, to whose bytes the source refers. If path is not empty,
// a PDB may be read from beside it.
func Open(data []byte, path string) (*code.Source, error) {
	if path == "" {
		return open(data, "", nil)
	}
	return open(data, filepath.Base(path), new(store.Store).Sibling(path))
}

func open(data []byte, name string, sibling func(string) ([]byte, error)) (*code.Source, error) {
	a, err := parse(data)
	if errors.Is(err, pe.ErrNative) || errors.Is(err, pe.ErrNotPE) {
		return nil, ErrNotAssembly
	}
	if err != nil {
		return nil, err
	}
	a.findSymbols = sync.OnceValues(func() (pdb.Symbols, error) {
		if sibling == nil {
			return pdb.Embedded(a.image)
		}
		return pdb.Find(a.image, name, sibling)
	})
	s := &code.Source{Arch: CIL, Loader: a.load}
	l := a.loader()
	defer a.loaders.Put(l)
	if err := a.openCompiled(s); err != nil {
		return nil, err
	}
	count := a.Rows(metadata.MethodDef) + a.Rows(metadata.TypeDef) + a.Rows(metadata.ManifestResource) + 8
	if a.compiled != nil {
		count += uint32(len(a.compiled.methods))
	}
	s.Symbols = make([]code.Symbol, 0, count)
	l.listMethods(s)
	for row := range a.Rows(metadata.TypeDef) {
		t := metadata.TypeDef.Token(row + 1)
		s.Symbols = append(s.Symbols, l.symbol(a.typeName(t), func() string { return l.realName(t) }))
		s.Symbols[len(s.Symbols)-1].Datum = true
	}
	if err := l.listCompiled(s); err != nil {
		return nil, err
	}
	a.listData(s)
	a.list = s.Symbols
	return s, l.plain.Err()
}

func parse(data []byte) (*assembly, error) {
	image, err := pe.Parse(data)
	if err != nil {
		return nil, err
	}
	a := &assembly{image: image}
	if a.header, err = image.CLIHeader(); err != nil {
		return nil, err
	}
	if err := image.CheckSize(); err != nil {
		return nil, err
	}
	root, err := image.Bytes(a.header.Metadata)
	if err != nil {
		return nil, fmt.Errorf("metadata: %w", err)
	}
	r, err := metadata.Parse(root)
	if err == nil {
		err = r.Validate()
	}
	if err != nil {
		return nil, err
	}
	a.names = newNames(r, a.body)
	return a, nil
}

// symbols returns nil if there are none.
func (a *assembly) symbols() pdb.Symbols {
	symbols, _ := a.findSymbols() // the manifest says why
	return symbols
}

func (a *assembly) loader() *loader {
	if l, ok := a.loaders.Get().(*loader); ok {
		return l
	}
	return &loader{
		assembly: a,
		printer:  metadata.Printer{Reader: a.Reader, Rename: a.scopedName, Exact: true},
		plain:    metadata.Printer{Reader: a.Reader, Rename: a.plainName},
		flagText: map[flagKey]string{},
	}
}

// symbol pairs by key. Where that has a stand-in for a compiler's counter, the
// name that is shown is the real one.
func (l *loader) symbol(key string, realName func() string) code.Symbol {
	if len(l.generated) == 0 || !strings.Contains(key, labelOpens) {
		return code.Symbol{Name: key}
	}
	return code.Symbol{Name: realName(), Key: key}
}

func (l *loader) realName(t metadata.Token) string {
	p := metadata.Printer{Reader: l.Reader}
	if t.Table() == metadata.MethodDef {
		return string(l.appendMethodName(nil, &p, t, nil, nil))
	}
	return string(p.AppendName(nil, t))
}

func (a *assembly) load(i int, want code.Facets, f *code.Function) error {
	l := a.loader()
	defer a.loaders.Put(l)
	l.f, l.want = f, want
	err := l.loadSymbol(i)
	if printErr := l.printer.Err(); err == nil {
		err = printErr
	}
	return err
}

func (l *loader) loadSymbol(i int) error {
	name := l.list[i].Name
	if i < int(l.Rows(metadata.MethodDef)) {
		l.f.Reset(name, CIL)
		return l.loadMethod(metadata.MethodDef.Token(uint32(i) + 1))
	}
	l.f.Reset(name, "")
	if i -= int(l.Rows(metadata.MethodDef)); i < int(l.Rows(metadata.TypeDef)) {
		return l.loadType(metadata.TypeDef.Token(uint32(i) + 1))
	}
	i -= int(l.Rows(metadata.TypeDef))
	if c := l.compiled; c != nil {
		if i < len(c.methods) {
			return l.loadCompiled(&c.methods[i])
		}
		i -= len(c.methods)
	}
	return l.data[i](l)
}

// body returns a method's IL; its Size is zero if it has none.
func (a *assembly) body(r *metadata.Reader, method metadata.Token) (metadata.Body, error) {
	rva := r.BodyAddress(method)
	if rva == 0 {
		return metadata.Body{}, nil
	}
	data, err := a.image.From(rva)
	if err != nil {
		return metadata.Body{}, err
	}
	return metadata.ParseBody(data, rva)
}
