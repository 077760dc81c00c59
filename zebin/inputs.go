package zebin

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/ar"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
)

// A Member is one file of a fat binary.
type Member struct {
	// Name is the pointer size and the device: "64.12.55.8", "64.tgllp".
	Name string
	Data []byte
}

// Members lists the files of a fat binary, which is an ar archive, without
// those that only align the next.
func Members(archive []byte) ([]Member, error) {
	all, err := ar.Members("the archive", archive)
	var members []Member
	for _, m := range all {
		if !strings.HasPrefix(m.Name, "pad_") || Identify(m.Data) != Other {
			members = append(members, Member{m.Name, m.Data})
		}
	}
	return members, err
}

// An Input is a zebin that [Each] found.
type Input struct {
	// Path is the file's, or for a member "archive(member)".
	Path string

	// Name is a relative path that no other input has, for naming what is made
	// of this one. It is "." if the only path given was a zebin.
	Name string
}

// A Result is what came of one input.
type Result[T any] struct {
	Input
	Value T
	Err   error

	// Skipped marks a file in a directory or archive that is for Intel GPUs but
	// is no zebin. Err says what it is.
	Skipped bool
}

// Each calls fn, on all processors, for each zebin among paths: files, fat
// binaries and directories of both. data is valid only during the call. The
// results are in the order of the paths, and an error costs only its own input.
func Each[T any](paths []string, fn func(in Input, data []byte) (T, error)) ([]Result[T], error) {
	files, err := listFiles(paths)
	if err != nil {
		return nil, err
	}
	found := make([][]Result[T], len(files))
	err = parallel.For(len(files), func(i int) error {
		file, err := mapfile.Open(files[i].Path)
		if err != nil {
			found[i] = []Result[T]{{Input: files[i].Input, Err: cmp.Or(errors.Unwrap(err), err)}}
			return nil
		}
		defer file.Close()
		found[i] = visit(files[i].Input, file.Data, files[i].named, fn)
		return nil
	})
	results := slices.Concat(found...)
	if err == nil && len(results) == 0 {
		err = fmt.Errorf("there is no zebin in %s", strings.Join(paths, ", "))
	}
	return results, err
}

// visit handles a file. One that the user did not name may be anything else.
func visit[T any](in Input, data []byte, named bool, fn func(Input, []byte) (T, error)) []Result[T] {
	switch format := Identify(data); {
	case format == Zebin:
		value, err := fn(in, data)
		return []Result[T]{{Input: in, Value: value, Err: err}}
	case format == Other && !named:
		return nil
	case format != Archive:
		return []Result[T]{{Input: in, Err: format.refusal(), Skipped: !named}}
	}
	members, err := Members(data)
	var results []Result[T]
	names := make(nameSet)
	for _, m := range members {
		if Identify(m.Data) != Archive {
			member := Input{in.Path + "(" + m.Name + ")", filepath.Join(in.Name, names.claim(m.Name))}
			results = append(results, visit(member, m.Data, false, fn)...)
		}
	}
	if named && err == nil && len(results) == 0 {
		err = errors.New("an archive with no zebin in it")
	}
	if err != nil {
		results = append(results, Result[T]{Input: in, Err: err})
	}
	return results
}

type listedFile struct {
	Input
	named bool
}

func listFiles(paths []string) ([]listedFile, error) {
	var files []listedFile
	names := make(nameSet)
	for _, path := range paths {
		name := "."
		if len(paths) > 1 {
			name = names.claim(filepath.Base(path))
		}
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, listedFile{Input{path, name}, true})
			continue
		}
		err := fs.WalkDir(os.DirFS(path), ".", func(inner string, entry fs.DirEntry, err error) error {
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			in := Input{filepath.Join(path, inner), filepath.Join(name, inner)}
			regular := entry.Type().IsRegular()
			if entry.Type() == fs.ModeSymlink {
				info, err := os.Stat(in.Path)
				regular = err == nil && info.Mode().IsRegular()
			}
			if regular {
				files = append(files, listedFile{in, false})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// A nameSet hands out the names of one directory's entries.
type nameSet map[string]int

func (s nameSet) claim(name string) string {
	name = strings.Map(func(r rune) rune {
		if r < ' ' || r == '/' || r == '\\' || r == ':' {
			return '_'
		}
		return r
	}, name[:min(len(name), 240)])
	if name == "." || !filepath.IsLocal(name) {
		name = "_" + name
	}
	for stem := strings.ToLower(name); s[strings.ToLower(name)] > 0; s[stem]++ {
		name = fmt.Sprintf("%s~%d", stem, s[stem]+1)
	}
	s[strings.ToLower(name)]++
	return name
}
