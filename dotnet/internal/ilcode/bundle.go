package ilcode

import (
	"io/fs"
	"path"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/bundle"
)

// IsBundle reports whether data is a single-file application, sound or not.
func IsBundle(data []byte) bool { return bundle.Is(data) }

// OpenBundle opens a single-file application as a container. Files that are not
// assemblies, and the native host, go to openOther.
func OpenBundle(data []byte, openOther func(name string, data []byte) (*code.Source, error)) (*code.Source, error) {
	files, err := bundle.Parse(data)
	if err != nil {
		return nil, err
	}
	const hostName = "(host)"
	s := &code.Source{Members: []code.Member{{Path: hostName, Open: func() (*code.Source, error) {
		return openOther(hostName, bundle.Host(data, files))
	}}}}
	byPath := map[string]*bundle.File{hostName: nil}
	for i := range files {
		f := &files[i]
		if _, taken := byPath[f.Path]; taken {
			s.Skipped = append(s.Skipped, code.Skip{File: f.Path, Reason: "the bundle has two files of this name"})
			continue
		}
		byPath[f.Path] = f
		sibling := func(name string) ([]byte, error) {
			if other := byPath[path.Join(path.Dir(f.Path), name)]; other != nil {
				return other.Data()
			}
			return nil, fs.ErrNotExist
		}
		s.Members = append(s.Members, code.Member{Path: f.Path, Open: func() (*code.Source, error) {
			content, err := f.Data()
			if err != nil {
				return nil, err
			}
			if member, err := open(content, f.Path, sibling); err == nil {
				return member, nil
			}
			return openOther(f.Path, content)
		}})
	}
	return s, nil
}
