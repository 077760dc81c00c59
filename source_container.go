package sonde

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/ar"
	"github.com/sonde-tools/sonde/world"
)

// openMember opens a file in a container: as code if it can, and else as bytes.
func openMember(in input) (*code.Source, error) {
	in.isMember = true
	s, err := openCode(in)
	if err != nil {
		s = bytesSource(in.name, "contents", in.data)
		if !errors.Is(err, world.ErrNotCode) {
			s.Warnings = []string{fmt.Sprintf("%v; it is compared as bytes", err)}
		}
	}
	return s, nil
}

func bytesSource(name, what string, data []byte) *code.Source {
	return code.NewSource(name, "", &code.Function{Name: what, Blocks: []code.Block{{Bytes: data}}})
}

// openDirectory lists every file below dir. above holds dir and the directories
// from which links led to it.
func openDirectory(dir string, above []fs.FileInfo, options *Options) (*code.Source, error) {
	s := &code.Source{Name: dir}
	var walk func(relative string) error
	walk = func(relative string) error {
		entries, err := os.ReadDir(filepath.Join(dir, relative))
		for _, entry := range entries {
			inner := filepath.Join(relative, entry.Name())
			path, member := filepath.Join(dir, inner), code.Member{Path: filepath.ToSlash(inner)}
			switch kind := entry.Type(); {
			case kind.IsDir():
				if err := walk(inner); err != nil {
					s.Skipped = append(s.Skipped, code.Skip{File: member.Path, Reason: err.Error()})
				}
				continue
			case kind.IsRegular():
				member.Open = func() (*code.Source, error) { return openFile(path, options, openMember) }
			case kind&fs.ModeSymlink != 0:
				member.Open = func() (*code.Source, error) { return openLink(path, inner, above, options) }
			default:
				s.Skipped = append(s.Skipped, code.Skip{File: member.Path, Reason: "not a regular file", Harmless: true})
				continue
			}
			s.Members = append(s.Members, member)
		}
		return err
	}
	if err := walk(""); err != nil {
		return nil, err
	}
	return s, nil
}

// openLink follows a link that leaves the directory, as those of a build cache
// do. Any other is compared by its text, since what it names is compared anyway.
func openLink(path, inner string, above []fs.FileInfo, options *Options) (*code.Source, error) {
	text, err := os.Readlink(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil, !filepath.IsAbs(text) && filepath.IsLocal(filepath.Join(filepath.Dir(inner), text)):
	case info.Mode().IsRegular():
		return openFile(path, options, openMember)
	case info.IsDir() && !slices.ContainsFunc(above, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) }):
		if path, err = filepath.EvalSymlinks(path); err != nil { // or the kernel's limit on links in one path would be met
			return nil, err
		}
		return openDirectory(path, append(slices.Clip(above), info), options)
	}
	return bytesSource(path, "link", []byte(text)), nil
}

// rustc names an object after hashes of its crate and its compiler.
var rustObjectHash = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[-.][0-9a-f]{12,16}\b`) })

func openArchive(in input) (*code.Source, error) {
	members, err := ar.Members(in.name, in.data)
	if err != nil {
		return nil, err
	}
	s := &code.Source{}
	taken := map[string]int{}
	for _, m := range members {
		path := m.Name
		if m.Thin {
			path = filepath.Base(path)
		}
		if strings.HasSuffix(path, ".rcgu.o") {
			path = rustObjectHash().ReplaceAllString(path, "")
		}
		for base := path; taken[path] > 0; taken[base]++ { // ar keeps two objects of one name
			path = fmt.Sprintf("%s#%d", base, taken[base]+1)
		}
		taken[path]++
		s.Members = append(s.Members, code.Member{Path: path, Open: func() (*code.Source, error) { return openArchived(in, m) }})
	}
	return s, nil
}

func openArchived(archive input, m ar.Member) (*code.Source, error) {
	open := func(in input) (*code.Source, error) {
		if ar.Is(in.data) && (m.Thin || archive.path == "") {
			return bytesSource(in.name, "contents", in.data), nil // so that nesting has an end
		}
		return openMember(in)
	}
	switch {
	case !m.Thin:
		return open(input{name: archive.name + "(" + m.Name + ")", data: m.Data, options: archive.options})
	case filepath.IsAbs(m.Name):
		return openFile(m.Name, archive.options, open)
	}
	return openFile(filepath.Join(filepath.Dir(archive.path), m.Name), archive.options, open)
}
