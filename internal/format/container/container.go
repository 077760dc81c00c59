// Package container lists the files of a package: tar, cpio, zip, deb, rpm, or a saved container image.
//
// Nothing is ever written under a name that a package gives. What must be unpacked goes
// whole into memory or into one nameless temporary file, and a link is only its text.
package container

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

// A File is one entry of a package.
type File struct {
	// Path is cleaned, relative, and unique in its Package.
	Path string
	// Mode is as chmod takes it, followed by any extended attributes. Owner is "user:group". Each is empty where the format has none.
	Mode, Owner string
	IsDir       bool
	// Link is the text of a symbolic link.
	Link string
	// Stored is the file's bytes as the package has them. Two files whose Stored are equal are equal.
	Stored []byte
	// Size is that of its content.
	Size uint64

	damage  error
	inflate func() (*Blob, error) // nil if Stored is the content
}

// Content returns the file's bytes, to be closed before the package is.
func (f *File) Content() (*Blob, error) {
	switch {
	case f.damage != nil:
		return nil, f.damage
	case f.inflate != nil:
		return f.inflate()
	}
	return &Blob{Data: f.Stored}, nil
}

// A Package is a list of files.
type Package struct {
	Files []File

	allowance *Allowance
	index     map[string]int
	blobs     []*Blob
}

// Is reports whether data is a package, as it stands: a compressed tar file is not.
func Is(data []byte) bool {
	return isTar(data) || isCPIO(data) || isZip(data) || IsDeb(data) || isRPM(data)
}

// Open lists a package, whose bytes must outlive it. Damage after its start is one more
// file, whose Content is the error, so that what came before can still be compared.
func Open(data []byte, allowance *Allowance) (*Package, error) {
	p := &Package{allowance: allowance, index: map[string]int{}}
	var err error
	switch {
	case IsDeb(data):
		err = p.addDeb(data)
	case isRPM(data):
		err = p.addRPM(data)
	case isTar(data):
		p.addTar("", data)
		err = p.applyLayers()
	case isCPIO(data):
		p.addCPIO(data)
	default:
		err = p.addZip(data)
	}
	if err == nil && len(p.Files) > MostFiles {
		err = errTooManyFiles
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// MostFiles bounds the files of one package.
const MostFiles = 1 << 20

var errTooManyFiles = fmt.Errorf("it has more than the limit of %d files", MostFiles)

// Release stops counting what has been read of the unpacked files as this process's memory.
func (p *Package) Release() {
	for _, blob := range p.blobs {
		blob.release()
	}
}

// Close releases what was unpacked.
func (p *Package) Close() (err error) {
	for _, blob := range p.blobs {
		err = errors.Join(err, blob.Close())
	}
	p.blobs = nil
	return err
}

func cleanPath(name string) string { return strings.TrimLeft(path.Clean(name), "/") }

// add replaces a file of the same path, as unpacking would.
func (p *Package) add(f File) {
	if f.Path = cleanPath(f.Path); f.Path == "." || f.Path == "" {
		return
	}
	if at, known := p.index[f.Path]; known {
		p.Files[at] = f
		return
	}
	p.index[f.Path], p.Files = len(p.Files), append(p.Files, f)
}

func (p *Package) find(name string) *File {
	if at, known := p.index[cleanPath(name)]; known {
		return &p.Files[at]
	}
	return nil
}

// addText adds a file that stands for something which the format keeps elsewhere.
func (p *Package) addText(name string, text []byte) {
	p.add(File{Path: name, Stored: text, Size: uint64(len(text))})
}

// addRest stands for whatever follows damage.
func (p *Package) addRest(folder string, cause error) {
	p.add(File{Path: folder + "(the rest)", damage: fmt.Errorf("the package is cut short or damaged: %w", cause)})
}

// unpack returns data's content, which lasts as long as the package. With damage, it returns what came before.
func (p *Package) unpack(data []byte) ([]byte, error) {
	blob, err := Unpack(data, p.allowance)
	if blob == nil && err == nil {
		return data, nil
	} else if blob == nil {
		return nil, err
	}
	p.blobs = append(p.blobs, blob)
	return blob.Data, err
}
