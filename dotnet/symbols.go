package dotnet

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/sonde-tools/sonde/dotnet/internal/pdb"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// Symbols map a module's IL to its source. They must be safe for concurrent use.
type Symbols interface {
	// SequencePoints returns a method's points in the order of their offsets.
	SequencePoints(method metadata.Token) ([]metadata.SequencePoint, error)
}

// ErrNoLine is wrapped by the error for IL that came from no line of source.
var ErrNoLine = errors.New("no source line")

func (m *Module) findSymbols(options Options) (Symbols, error) {
	if options.SymbolProvider != nil {
		symbols, err := options.SymbolProvider(m)
		if err != nil {
			return nil, err
		}
		if symbols != nil {
			return symbols, nil
		}
	}
	switch {
	case options.PDB != nil:
		var data bytes.Buffer
		if _, err := io.Copy(&data, options.PDB); err != nil {
			return nil, err
		}
		return pdb.Parse(data.Bytes(), m.image)
	case !options.Symbols:
		return nil, nil
	case m.Path == "":
		symbols, err := pdb.Embedded(m.image)
		if symbols == nil && err == nil {
			err = errors.New("no PDB is embedded, and none was given")
		}
		return symbols, err
	}
	return pdb.Find(m.image, m.Path, m.library.files.Sibling(m.Path))
}

// Symbols returns the module's symbols, or nil if it came without.
func (m *Module) Symbols() Symbols { return m.symbols }

// Line returns the statement that the IL at an offset in a method came from. As
// in .NET's own stack traces, code that the compiler added belongs to the
// statement before it.
func (m *Module) Line(method metadata.Token, offset uint32) (metadata.SequencePoint, error) {
	var none metadata.SequencePoint
	body, err := m.Body(method)
	if err != nil {
		return none, err
	}
	name, _ := m.Metadata.FullName(method)
	switch {
	case body == nil:
		return none, fmt.Errorf("%s has no IL, and so %w", name, ErrNoLine)
	case int64(offset) >= int64(len(body.Code)):
		return none, advice.Errorf("IL offset %#x is past the end of %s, which has %#x bytes; is this the same build?", offset, name, len(body.Code))
	case m.symbols == nil:
		return none, fmt.Errorf("%s was loaded without symbols", m.name())
	}
	points, err := m.symbols.SequencePoints(method)
	if err != nil {
		return none, err
	}
	point, ok := pdb.Line(points, offset)
	if !ok {
		return none, fmt.Errorf("the PDB has %w for IL offset %#x of %s", ErrNoLine, offset, name)
	}
	return point, nil
}

// Line is [Module.Line] for a single question about a file, of which it reads
// only the pages that hold the answer. The symbols are those at pdbPath or, if
// that is empty, those in or beside the assembly.
func Line(path, pdbPath string, method metadata.Token, offset uint32) (point metadata.SequencePoint, err error) {
	if path, err = normalisePath(path); err != nil {
		return point, err
	}
	l := newLibrary(Options{})
	l.files.Mapped = true
	defer l.files.Close()
	err = mapfile.Guard(func() error {
		m, err := l.load(path)
		if err != nil {
			return err
		}
		if m.symbols, err = m.symbolsAt(pdbPath); err != nil {
			return advice.Errorf("%s has no symbols: %w; give its PDB with %v", path, err, advice.PDB)
		}
		point, err = m.Line(method, offset)
		return err
	})
	return point, err
}

func (m *Module) symbolsAt(path string) (Symbols, error) {
	if path == "" {
		return m.findSymbols(Options{Symbols: true})
	}
	path, err := normalisePath(path)
	if err != nil {
		return nil, err
	}
	data, err := m.library.files.Read(path)
	if err != nil {
		return nil, err
	}
	symbols, err := pdb.Parse(data, m.image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return symbols, nil
}
