// Package pdb finds and reads the symbols of managed code: portable PDBs, those
// embedded in an image, and Windows PDBs.
package pdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

// Symbols are what a PDB says of each method. They are safe for concurrent use,
// and a fault in one method's leaves the others readable.
type Symbols interface {
	SequencePoints(method metadata.Token) ([]metadata.SequencePoint, error)
	Locals(method metadata.Token) []metadata.Local
}

// Parse reads a PDB of either format, which must belong to image. The result
// refers to data.
func Parse(data []byte, image *pe.File) (Symbols, error) {
	views, err := image.CodeViews()
	if err != nil {
		return nil, err
	}
	var symbols Symbols
	var matches func(pe.CodeView) bool
	switch {
	case bytes.HasPrefix(data, []byte(metadata.Magic)):
		r, err := parsePortable(data)
		if err != nil {
			return nil, err
		}
		symbols, matches = r, func(v pe.CodeView) bool {
			return bytes.Equal(r.PDBID(), binary.LittleEndian.AppendUint32(v.GUID[:], v.Stamp))
		}
	case bytes.HasPrefix(data, []byte(msfMagic)):
		w, err := parseWindows(data)
		if err != nil {
			return nil, err
		}
		symbols, matches = w, w.matches
	default:
		return nil, errors.New("it is neither a portable nor a Windows PDB")
	}
	if len(views) == 0 {
		return nil, errors.New("the assembly was built without a PDB, so this one is not its own")
	}
	if !slices.ContainsFunc(views, matches) {
		return nil, advice.Errorf("it belongs to another build of the assembly; use the PDB that was built with it")
	}
	return symbols, nil
}

func parsePortable(data []byte) (*metadata.Reader, error) {
	r, err := metadata.Parse(data)
	if err == nil && r.PDBID() == nil {
		err = errors.New("it is metadata, but has no #Pdb stream")
	}
	return r, err
}

// Embedded returns the symbols that an image holds, or nil if it holds none.
func Embedded(image *pe.File) (Symbols, error) {
	entries, err := image.DebugEntries()
	i := slices.IndexFunc(entries, func(e pe.DebugEntry) bool { return e.Type == pe.DebugEmbeddedPDB })
	if i < 0 {
		return nil, err
	}
	r, err := inflate(image, entries[i])
	if err != nil {
		return nil, fmt.Errorf("the embedded PDB: %w", err)
	}
	return r, nil
}

func inflate(image *pe.File, entry pe.DebugEntry) (*metadata.Reader, error) {
	data, err := image.DebugData(entry)
	if err != nil {
		return nil, err
	}
	in := binread.New("header", data)
	if string(in.Bytes(4)) != "MPDB" {
		return nil, errors.New("it does not start with MPDB")
	}
	size := in.U32()
	inflated, err := compressed.Inflate(in.Rest(), uint64(size))
	if err != nil {
		return nil, err
	}
	return parsePortable(inflated)
}

// ErrNone means that an image has no PDB, in it or beside it.
var ErrNone = errors.New("no PDB")

// Find returns the symbols of the image whose file is called name: those embedded
// in it, or else those in a file beside it, which sibling reads by its base name.
func Find(image *pe.File, name string, sibling func(name string) ([]byte, error)) (Symbols, error) {
	symbols, failure := Embedded(image)
	if symbols != nil {
		return symbols, nil
	}
	stem := strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
	names := []string{stem + ".pdb"}
	views, _ := image.CodeViews()
	for _, view := range views {
		// An assembly may be renamed after it is built. Only a base name is taken from it.
		built := path.Base(strings.ReplaceAll(view.Path, `\`, "/"))
		if strings.EqualFold(path.Ext(built), ".pdb") && filepath.IsLocal(built) && !slices.Contains(names, built) {
			names = append(names, built)
		}
	}
	for _, candidate := range names {
		data, err := sibling(candidate)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			if symbols, err = Parse(data, image); err == nil {
				return symbols, nil
			}
		}
		if failure == nil {
			failure = fmt.Errorf("%s: %w", candidate, err)
		}
	}
	if failure == nil {
		failure = fmt.Errorf("%w: none is embedded, and there is no %s beside it", ErrNone, names[0])
	}
	return nil, failure
}

// Line returns the point that covers an IL offset. As in the runtime's own stack
// traces, hidden code counts as part of the statement before it.
func Line(points []metadata.SequencePoint, offset uint32) (metadata.SequencePoint, bool) {
	for _, p := range slices.Backward(points) {
		if p.Offset <= offset && !p.Hidden() {
			return p, p.File != ""
		}
	}
	return metadata.SequencePoint{}, false
}
