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

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/zebin/internal/fat"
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
	all, err := fat.Members(archive)
	var members []Member
	for _, m := range all {
		members = append(members, Member{m.Name, m.Data})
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
// binaries, directories of both, and members, written as FILE:MEMBER. data is
// valid only during the call. The results are in the order of the paths, and an
// error costs only its own input.
func Each[T any](paths []string, fn func(in Input, data []byte) (T, error)) ([]Result[T], error) {
	return visitor[T]{fn: fn}.each(paths)
}

// EachFile is [Each], but gives fn a fat binary whole.
func EachFile[T any](paths []string, fn func(in Input, data []byte) (T, error)) ([]Result[T], error) {
	return visitor[T]{fn: fn, whole: true}.each(paths)
}

type visitor[T any] struct {
	fn    func(Input, []byte) (T, error)
	whole bool
}

func (v visitor[T]) each(paths []string) ([]Result[T], error) {
	files, err := listFiles(paths)
	if err != nil {
		return nil, err
	}
	found := make([][]Result[T], len(files))
	err = parallel.For(len(files), func(i int) error {
		file, err := mapfile.Open(files[i].file)
		if err != nil {
			found[i] = []Result[T]{{Input: files[i].Input, Err: cmp.Or(errors.Unwrap(err), err)}}
			return nil
		}
		defer file.Close()
		if data, err := member(file.Data, files[i].member); err != nil {
			found[i] = []Result[T]{{Input: files[i].Input, Err: err}}
		} else {
			found[i] = v.visit(files[i].Input, data, files[i].named)
		}
		return nil
	})
	results := slices.Concat(found...)
	if err == nil && len(results) == 0 {
		err = fmt.Errorf("there is no zebin in %s", strings.Join(paths, ", "))
	}
	return results, err
}

// member returns one file of a fat binary, or all of data if path is empty.
func member(data []byte, path string) ([]byte, error) {
	if path == "" {
		return data, nil
	}
	if Identify(data) != Archive {
		return nil, advice.Errorf("the file is not a fat binary, so it has no member %q; name the file alone", path)
	}
	members, err := fat.Members(data)
	var paths []string
	for _, m := range members {
		if m.Path == path {
			return m.Data, nil
		}
		paths = append(paths, m.Path)
	}
	return nil, cmp.Or(err, advice.Errorf("there is no member %q; name one of %s", path, strings.Join(paths, ", ")))
}

func holdsZebin(archive []byte) bool {
	members, _ := Members(archive)
	return slices.ContainsFunc(members, func(m Member) bool { return Identify(m.Data) == Zebin })
}

// visit handles a file. One that the user did not name may be anything else.
func (v visitor[T]) visit(in Input, data []byte, named bool) []Result[T] {
	switch format := Identify(data); {
	case format == Zebin, format == Archive && v.whole && holdsZebin(data):
		value, err := v.fn(in, data)
		return []Result[T]{{Input: in, Value: value, Err: err}}
	case format == Other && !named:
		return nil
	case format != Archive:
		return []Result[T]{{Input: in, Err: format.refusal(), Skipped: !named}}
	}
	members, err := fat.Members(data)
	var results []Result[T]
	for _, m := range members {
		if Identify(m.Data) != Archive {
			inner := Input{in.Path + "(" + m.Name + ")", filepath.Join(in.Name, m.File)}
			results = append(results, v.visit(inner, m.Data, false)...)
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
	file, member string
	named        bool
}

// splitMember finds the longest path that exists and that a colon follows. A whole path that exists comes first.
func splitMember(name string) (file, member string) {
	for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], ':') {
		if _, err := os.Stat(name[:end]); err == nil && end != len(name)-1 {
			return name[:end], name[min(end+1, len(name)):]
		}
	}
	return name, ""
}

func listFiles(paths []string) ([]listedFile, error) {
	var files []listedFile
	names := make(fat.NameSet)
	for _, path := range paths {
		name := "."
		if len(paths) > 1 {
			name = names.Claim(filepath.Base(path))
		}
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			file, member := splitMember(path)
			files = append(files, listedFile{Input{path, name}, file, member, true})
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
				files = append(files, listedFile{in, in.Path, "", false})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}
