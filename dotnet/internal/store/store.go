// Package store is the view of the file system that .NET's loader has: names
// match without regard to case, and a single-file application is a folder.
package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/dotnet/internal/bundle"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// A Store lists each folder once. It is safe for concurrent use.
type Store struct {
	// Mapped makes Read map files rather than copy them. What it returns is then
	// valid until Close, and must be touched only under mapfile.Guard.
	Mapped bool

	folders sync.Map // path to func() *Folder
	bundled sync.Map // path to *bundle.File

	mu       sync.Mutex
	mappings []*mapfile.File
}

// A Folder is the listing of one directory.
type Folder struct {
	Path    string
	Files   []string // sorted
	Folders []string // sorted; links to folders are left out, as they may loop
	Err     error

	byLowerName func() map[string][]string
}

func newFolder(path string) *Folder {
	f := &Folder{Path: path}
	f.byLowerName = sync.OnceValue(func() map[string][]string {
		index := make(map[string][]string, len(f.Files))
		for _, name := range f.Files {
			lower := strings.ToLower(name)
			index[lower] = append(index[lower], name)
		}
		return index
	})
	return f
}

// Folder lists a directory.
func (s *Store) Folder(path string) *Folder {
	list, ok := s.folders.Load(path)
	if !ok {
		list, _ = s.folders.LoadOrStore(path, sync.OnceValue(func() *Folder { return readFolder(path) }))
	}
	return list.(func() *Folder)()
}

func readFolder(path string) *Folder {
	f := newFolder(path)
	var entries []fs.DirEntry
	entries, f.Err = os.ReadDir(path)
	for _, entry := range entries {
		if entry.IsDir() {
			f.Folders = append(f.Folders, entry.Name())
		} else {
			f.Files = append(f.Files, entry.Name())
		}
	}
	return f
}

// Matches returns the paths of the files that have a name, in any case. One that
// has it exactly comes first.
func (f *Folder) Matches(name string) []string {
	var paths []string
	for _, match := range f.byLowerName()[strings.ToLower(name)] {
		at := len(paths)
		if match == name {
			at = 0
		}
		paths = slices.Insert(paths, at, filepath.Join(f.Path, match))
	}
	return paths
}

// Find returns the path of a file as it is spelled on disk.
func (s *Store) Find(path string) (string, bool) {
	if paths := s.Folder(filepath.Dir(path)).Matches(filepath.Base(path)); len(paths) > 0 {
		return paths[0], true
	}
	return path, false
}

// Read returns the content of a regular file.
func (s *Store) Read(path string) ([]byte, error) {
	data, mapping, err := s.borrow(path)
	s.keep(mapping)
	return data, err
}

func (s *Store) keep(mapping *mapfile.File) {
	if mapping != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.mappings = append(s.mappings, mapping)
	}
}

// smallFile is the size up to which copying a file costs less than mapping it,
// faulting it in and unmapping it.
const smallFile = 128 << 10

var smallBuffers = sync.Pool{New: func() any { return new([smallFile]byte) }}

// Lend is Read for a file that is needed only briefly: the content is valid until
// use returns.
func (s *Store) Lend(path string, use func(data []byte) error) error {
	if !s.Mapped || s.InBundle(path) {
		data, err := s.Read(path)
		if err != nil {
			return err
		}
		return use(data)
	}
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() <= smallFile {
		buffer := smallBuffers.Get().(*[smallFile]byte)
		defer smallBuffers.Put(buffer)
		data := buffer[:info.Size():info.Size()]
		if _, err := io.ReadFull(f, data); err != nil {
			return &fs.PathError{Op: "read", Path: path, Err: err}
		}
		return use(data)
	}
	mapping, err := mapfile.Map(f)
	if err != nil {
		return err
	}
	defer mapping.Close()
	return use(mapping.Data)
}

// borrow returns a file's content, and the mapping, if any, that holds it.
func (s *Store) borrow(path string) ([]byte, *mapfile.File, error) {
	if file, ok := s.bundled.Load(path); ok {
		data, err := file.(*bundle.File).Data()
		return data, nil, err
	}
	if s.Mapped {
		file, err := mapfile.Open(path)
		if err != nil {
			return nil, nil, err
		}
		return file.Data, file, nil
	}
	data, err := readRegular(path)
	return data, nil, err
}

func readRegular(path string) ([]byte, error) {
	f, err := mapfile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, nil
}

// Sibling returns a function that reads the files beside path, by name. Those of
// a bundle's file may also lie beside the bundle.
func (s *Store) Sibling(path string) func(name string) ([]byte, error) {
	return func(name string) ([]byte, error) {
		dir := filepath.Dir(path)
		if _, inBundle := s.bundled.Load(path); inBundle {
			if found, ok := s.Find(filepath.Join(dir, name)); ok {
				return s.Read(found)
			}
			dir = filepath.Dir(dir)
		}
		// The exact name spares listing a large folder.
		data, err := s.Read(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			if found, ok := s.Find(filepath.Join(dir, name)); ok {
				return s.Read(found)
			}
		}
		return data, err
	}
}

// Mount makes the single-file application at path a folder of the same path. It
// returns bundle.ErrNotBundle for any other file.
func (s *Store) Mount(path string) error {
	data, mapping, err := s.borrow(path)
	if err != nil {
		return err
	}
	files, err := bundle.Parse(data)
	if err != nil {
		return errors.Join(err, mapping.Close())
	}
	s.keep(mapping)
	folders := map[string]*Folder{path: newFolder(path)}
	var folder func(dir string) *Folder
	folder = func(dir string) *Folder {
		if folders[dir] == nil {
			folders[dir] = newFolder(dir)
			parent := folder(filepath.Dir(dir))
			parent.Folders = append(parent.Folders, filepath.Base(dir))
		}
		return folders[dir]
	}
	for i := range files {
		if !filepath.IsLocal(files[i].Path) {
			continue
		}
		inner := filepath.Join(path, files[i].Path)
		s.bundled.Store(inner, &files[i])
		f := folder(filepath.Dir(inner))
		f.Files = append(f.Files, filepath.Base(inner))
	}
	for dir, f := range folders {
		slices.Sort(f.Files)
		slices.Sort(f.Folders)
		s.folders.Store(dir, func() *Folder { return f })
	}
	return nil
}

// InBundle reports whether a file is part of a mounted bundle.
func (s *Store) InBundle(path string) bool {
	_, ok := s.bundled.Load(path)
	return ok
}

// Close releases what a Mapped store has read.
func (s *Store) Close() {
	for _, m := range s.mappings {
		m.Close()
	}
	s.mappings = nil
}
