package sonde

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/ar"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/container"
	"github.com/sonde-tools/sonde/internal/inputs"
	"github.com/sonde-tools/sonde/world"
)

// openMember opens a file in a container: as code if it can, and else as bytes.
func openMember(in input) (*code.Source, error) {
	in.isMember = true
	s, err := openCode(in)
	switch {
	case err == nil:
	case errors.Is(err, world.ErrNotCode):
		s = code.NewFile(in.name, in.data, unreadKind(in.data))
	default:
		s = code.NewFile(in.name, in.data, &code.Unread{Reason: err.Error(), Container: ar.Is(in.data) || container.Is(in.data) || compressed.Is(in.data)})
		s.Warnings = []string{fmt.Sprintf("%v; it is compared as bytes", err)}
	}
	s.Bytes = in.data
	return s, nil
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
			member.Mode = modeOf(os.Lstat(path))
			switch kind := entry.Type(); {
			case kind.IsDir():
				if err := walk(inner); err != nil {
					s.Skipped = append(s.Skipped, code.Skip{File: member.Path, Reason: err.Error()})
				}
				member.Open = func() (*code.Source, error) { return &code.Source{Name: path}, nil } // it counts by its mode alone
			case kind.IsRegular():
				member.Open = func() (*code.Source, error) { return openFile(path, options, openMember) }
			case kind&fs.ModeSymlink != 0:
				member.Link, _ = os.Readlink(path)
				member.Mode, member.Open = followLink(path, inner, above, options)
			default:
				s.Skipped = append(s.Skipped, code.Skip{File: member.Path, Reason: "not a regular file", Harmless: true})
				continue
			}
			inputs.AddPath(path) // even if it is never opened
			s.Members = append(s.Members, member)
		}
		return err
	}
	if err := walk(""); err != nil {
		return nil, err
	}
	return s, nil
}

// modeOf returns a file's permissions as chmod takes them, where the system has any.
func modeOf(info fs.FileInfo, err error) string {
	if err != nil || runtime.GOOS == "windows" {
		return ""
	}
	bits := uint32(info.Mode().Perm())
	for i, special := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if info.Mode()&special != 0 {
			bits |= 0o1000 << i
		}
	}
	return fmt.Sprintf("%04o", bits)
}

// followLink follows a link that leaves the directory, as those of a build cache
// do. Any other is compared by its text, since what it names is compared anyway.
func followLink(path, inner string, above []fs.FileInfo, options *Options) (mode string, open func() (*code.Source, error)) {
	text, err := os.Readlink(path)
	if err != nil {
		return "", func() (*code.Source, error) { return nil, err }
	}
	info, err := os.Stat(path)
	switch {
	case err != nil, !filepath.IsAbs(text) && filepath.IsLocal(filepath.Join(filepath.Dir(inner), text)):
	case info.Mode().IsRegular():
		return modeOf(info, nil), func() (*code.Source, error) { return openFile(path, options, openMember) }
	case info.IsDir() && !slices.ContainsFunc(above, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) }):
		return modeOf(info, nil), func() (*code.Source, error) {
			dir, err := filepath.EvalSymlinks(path) // or the kernel's limit on links in one path would be met
			if err != nil {
				return nil, err
			}
			return openDirectory(dir, append(slices.Clip(above), info), options)
		}
	}
	return "", func() (*code.Source, error) { return linkSource(path, text), nil }
}
